// Package differential sends the same requests to Apache Kafka and to Kontiki, and
// compares the replies field by field. Each cluster is one controller (101) and two
// brokers (1 and 2), started from the same properties. `make interop` runs it.
//
// To cover an API, add a file that registers scenarios:
//
//	func init() {
//		scenario("DescribeCluster", func(s session) {
//			for _, version := range s.versions(kmsg.DescribeCluster) {
//				ask(s, &kmsg.DescribeClusterRequest{Version: version, EndpointType: 1})
//			}
//		})
//	}
//
// session_test.go has all that a scenario uses. A scenario sees only Kafka's replies and
// writes requests in Kafka's terms. The IDs that a server chooses are paired when they
// first appear in replies, and translated in the requests for Kontiki; rules_test.go
// names those fields, and whatever else may differ between two correct servers.
//
// Transactions end some time after EndTxn is answered. txn_producer_test.go has a producer
// that waits for that, and txnScenario also compares the records that coordinators stored.
//
// TestRightsAgainstKafka starts both clusters again with SASL and an authorizer, and sends every
// API as users with no rights, with one operation at a time, with some, and with all.
//
// The run fails on a difference that declared_test.go does not declare, on a declared one
// that no longer occurs, and on an advertised version that no scenario sent.
//
// Kafka is slow to start. To keep one running while you work:
//
//	go test -tags interop ./test/differential -v -timeout 0 -hold /tmp/kafka.json
//	go test -tags interop ./test/differential -reuse /tmp/kafka.json -run /Produce -seed 7
//
// WithABrokerDown raises the epochs of coordinators, so start a new Kafka after it.
package differential
