package health

import (
	"fmt"
	"slices"
	"time"

	"github.com/kontiki-log/kontiki/metadata"
)

// longTransaction is Kafka's default transaction.timeout.ms. A shorter one that will end is no finding.
const longTransaction = time.Minute

// Fate is what will become of an open transaction, as its coordinator says.
type Fate int

// Only a transaction that Hangs needs an operator.
const (
	Unjudged Fate = iota // Some coordinator did not answer.
	Running
	Ending
	Hangs
)

// Holdup is a transaction that a broker reported as open, with what the coordinators say of it.
type Holdup struct {
	OpenTransaction
	Broker metadata.BrokerID
	Fate   Fate
	// ID is empty if no coordinator knows the producer.
	ID string
}

// AbortCommand names a transaction by its place, which is safe in a shell and cannot mean a later transaction.
func AbortCommand(topic string, partition int32, firstOffset int64) string {
	return fmt.Sprintf("kctl txn abort --topic %s --partition %d --start-offset %d", topic, partition, firstOffset)
}

func (h Holdup) name() string {
	if h.ID == "" {
		return fmt.Sprintf("A transaction of producer %d", h.ProducerID)
	}
	return fmt.Sprintf("The transaction of %q (producer %d)", h.ID, h.ProducerID)
}

func (h Holdup) age() time.Duration {
	return (time.Duration(h.AgeMillis) * time.Millisecond).Truncate(time.Second)
}

func (h Holdup) abortCommand() string { return AbortCommand(h.Topic, h.Partition, h.FirstOffset) }

// ofHangingTransactions has a finding for each partition, since each is aborted by itself.
func (f Facts) ofHangingTransactions() (findings []Finding) {
	for _, h := range f.Holdups {
		if h.Fate == Hangs {
			findings = append(findings, Finding{Severity: Problem, Code: "transaction-hanging", Nodes: []metadata.BrokerID{h.Broker},
				What: fmt.Sprintf("%s hangs on %s-%d: it has been open for %v, and no coordinator will end it. Readers with read_committed stop at offset %d, %s short of the end.",
					h.name(), h.Topic, h.Partition, h.age(), h.FirstOffset, count(int(h.Lag), "offset")),
				Remedy: fmt.Sprintf("Run `%s`.", h.abortCommand())})
		}
	}
	return findings
}

// ofLongTransactions has a finding for each producer, whose oldest partition comes first in Holdups.
func (f Facts) ofLongTransactions() (findings []Finding) {
	var producers []int64
	byProducer := make(map[int64][]Holdup)
	for _, h := range f.Holdups {
		if h.Fate != Hangs && h.age() >= longTransaction {
			if byProducer[h.ProducerID] = append(byProducer[h.ProducerID], h); len(byProducer[h.ProducerID]) == 1 {
				producers = append(producers, h.ProducerID)
			}
		}
	}
	for _, producer := range producers {
		findings = append(findings, longTransactionFinding(byProducer[producer]))
	}
	return findings
}

func longTransactionFinding(parts []Holdup) Finding {
	h, found := parts[0], Finding{Severity: Warning, Code: "transaction-long"}
	var places Sample
	for _, part := range parts {
		places.add("%s-%d at offset %d", part.Topic, part.Partition, part.FirstOffset)
		found.Nodes = append(found.Nodes, part.Broker)
	}
	slices.Sort(found.Nodes)
	found.Nodes, found.Count, found.Examples = slices.Compact(found.Nodes), places.Count, places.Examples
	found.What = fmt.Sprintf("%s has been open for %v, and holds back readers with read_committed on %s.", h.name(), h.age(), count(places.Count, "partition"))
	switch h.Fate {
	case Running:
		found.Remedy = fmt.Sprintf("Its producer or its timeout will end it. To end it now, run `%s`.", h.abortCommand())
	case Ending:
		found.Remedy = "Its coordinator is ending it, and finishes once each of its partitions has a leader and enough replicas. `kctl txn list` shows them."
	default:
		found.Remedy = "Its coordinator could not be asked. Put any problem above right, and run `kctl txn list`."
	}
	return found
}
