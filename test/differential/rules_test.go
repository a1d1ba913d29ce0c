//go:build interop

package differential

import (
	"cmp"
	"slices"

	"github.com/twmb/franz-go/pkg/kerr"
	"github.com/twmb/franz-go/pkg/kmsg"

	"github.com/kontiki-log/kontiki/internal/batch"
)

// What may differ between two correct servers. Besides these tables: each cluster's host
// and directory stand for the other's, as do two times read from the clock during the run.

// chosenByServer has the fields whose values a server makes up, each with the value that
// means none. Fields of one kind share their pairs of values.
var chosenByServer = map[string]struct {
	kind string
	none any
}{
	"ClusterID":  {"cluster", ""},
	"TopicID":    {"topic", [16]byte{}},
	"ProducerID": {"producer", int64(-1)},
	"MemberID":   {"member", ""},
	"LeaderID":   {"member", ""}, // Where it is a string.
	"SessionID":  {"fetch session", int32(0)},

	"ProducerIDFilters":  {"producer", int64(-1)},
	"PreviousProducerID": {"producer", int64(-1)},
	"NextProducerID":     {"producer", int64(-1)},
}

// prose has the fields whose wording is free. Where Kafka says something, so must Kontiki.
var prose = map[string]bool{"ErrorMessage": true, "Documentation": true}

// nullIsEmpty has the lists for which null and empty mean the same.
var nullIsEmpty = map[string]bool{"AbortedTransactions": true}

// identifying has the fields by which the items of two lists are matched, in any order.
// Items with none of them are matched by position, and so are those of ordered lists.
var identifying = []string{"Topic", "Partition", "Name", "NodeID", "ReplicaID", "ApiKey", "ResourceType", "ResourceName", "Group", "Key", "TransactionalID", "User"}

// ordered has the lists whose order is part of the protocol.
var ordered = map[string]bool{
	"DescribeTopicPartitions.Topics":                   true,
	"DescribeTopicPartitions.Topics.Partitions":        true,
	"Fetch.Topics.Partitions.RecordBatches":            true,
	"DescribeConfigs.Resources.Configs.ConfigSynonyms": true,
}

// equivalent has the fields with their own notion of equality.
var equivalent = map[string]func(kafka, kontiki any) bool{
	"Metadata.ControllerID":        sameRole,
	"DescribeCluster.ControllerID": sameRole,

	"DescribeTransactions.TransactionStates.Topics.Partitions": sameSet[int32],
	"ListTransactions.UnknownStateFilters":                     sameSet[string],
	transactionsTopic + ".Value.Topics.Partitions":             sameSet[int32],

	// An offset in the metadata log.
	"ApiVersions.FinalizedFeaturesEpoch": func(kafka, kontiki any) bool { return (kafka.(int64) < 0) == (kontiki.(int64) < 0) },
}

// sameRole allows for brokers, which name any live broker as the controller.
func sameRole(kafka, kontiki any) bool {
	isBroker := func(id any) bool { return id.(int32) >= 1 && id.(int32) <= brokerCount }
	return kafka == kontiki || isBroker(kafka) && isBroker(kontiki)
}

func sameSet[T cmp.Ordered](kafka, kontiki any) bool {
	return slices.Equal(slices.Sorted(slices.Values(kafka.([]T))), slices.Sorted(slices.Values(kontiki.([]T))))
}

// sortForbidden orders the forbidden topics that end a page of DescribeTopicPartitions. Kafka has them in the order of a hash table.
func sortForbidden(resp kmsg.Response) {
	page, ok := resp.(*kmsg.DescribeTopicPartitionsResponse)
	if !ok {
		return
	}
	first := len(page.Topics)
	for first > 0 && page.Topics[first-1].ErrorCode == kerr.TopicAuthorizationFailed.Code {
		first--
	}
	slices.SortFunc(page.Topics[first:], func(a, b kmsg.DescribeTopicPartitionsResponseTopic) int { return cmp.Compare(*a.Topic, *b.Topic) })
}

// dropIdleAborts leaves out of a Fetch reply the aborted transactions that begin after its
// records. How many of those are listed depends on where an index happens to have entries.
func dropIdleAborts(resp kmsg.Response) {
	fetched, ok := resp.(*kmsg.FetchResponse)
	if !ok {
		return
	}
	for _, t := range fetched.Topics {
		for i := range t.Partitions {
			p, end := &t.Partitions[i], int64(0)
			for b, rest, err := batch.Next(p.RecordBatches); err == nil; b, rest, err = batch.Next(rest) {
				end = b.NextOffset()
			}
			p.AbortedTransactions = slices.DeleteFunc(p.AbortedTransactions, func(a kmsg.FetchResponseTopicPartitionAbortedTransaction) bool {
				return a.FirstOffset >= end
			})
		}
	}
}
