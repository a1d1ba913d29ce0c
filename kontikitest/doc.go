// Package kontikitest starts a whole Kafka-compatible cluster inside a Go test.
//
// The cluster is the real thing: the code of kbroker and kcontroller, with raft,
// replication, files and sockets, in the test's own process. It needs Linux and
// nothing else. Each cluster has a loopback address and a temporary directory of
// its own, so tests can run in parallel.
//
//	func TestOrders(t *testing.T) {
//		cluster := kontikitest.Start(t, kontikitest.Options{})
//		client, err := kgo.NewClient(kgo.SeedBrokers(cluster.BootstrapServers()...))
//		...
//	}
//
// Brokers have the IDs from 1 and controllers those from 101. Like t.Fatal, the
// methods that take an ID must be called from the test's own goroutine.
package kontikitest
