//go:build sim

package sim

import (
	"fmt"
	"slices"
	"time"

	"github.com/twmb/franz-go/pkg/kerr"
	"github.com/twmb/franz-go/pkg/kmsg"

	"github.com/kontiki-log/kontiki/internal/batch"
	"github.com/kontiki-log/kontiki/metadata"
)

const (
	// lastingTopic has records deleted, and passingTopic is deleted and made anew. Requests
	// that go by name could not be told which topic they meant if one topic had both.
	lastingTopic = "orders"
	passingTopic = "scratch"
)

// streams is the workload of plain topics: idempotent producers, consumers, and an administrator who deletes.
type streams struct {
	*world
	topicSettings map[string]string
	compacts      bool
	// pace is the longest that a producer rests.
	pace time.Duration
	// running counts the clients, and producing those of them that write.
	running, producing int
}

func newStreams(w *world) workload {
	s := &streams{world: w, pace: oneOf[time.Duration](w, 500, 1200) * time.Millisecond, topicSettings: map[string]string{}}
	if w.chance(60) {
		s.topicSettings["internal.segment.bytes"] = oneOf(w, "150", "500")
	}
	if !w.plan.retains {
		s.topicSettings["retention.bytes"] = oneOf(w, "100", "600")
	}
	if w.chance(12) && !w.plan.reckless {
		s.topicSettings["cleanup.policy"], s.topicSettings["min.cleanable.dirty.ratio"] = "compact,delete", "0.1"
		s.topicSettings["internal.segment.bytes"], s.compacts = "300", true
	}
	return s
}

func (s *streams) settings(file map[string]string) {
	if s.compacts {
		file["log.cleaner.backoff.ms"] = "500"
	}
}

func (s *streams) done() bool { return s.running == 0 }

// verify requires of every replica the last record of each key, which compaction must leave.
func (s *streams) verify() {
	if !s.compacts {
		return
	}
	topic := s.image.Topic(lastingTopic)
	for index, p := range topic.Partitions() {
		id := metadata.PartitionID{Topic: topic.ID, Index: index}
		written := lastOffsets(slices.Collect(s.ledger(id).batches()))
		for _, replica := range p.Replicas {
			b := s.brokers[replica-1]
			c := b.copyOf(id)
			c.compared = 0
			batches := s.compare(b, c, c.end)
			held, start := lastOffsets(batches), int64(c.log.Start()) // Retention may have run since the last step.
			for key, offset := range written {
				if offset >= start && held[key] != offset {
					s.fail("%s lacks the last record of key %s in %s, at %d", b.name, key, c.ledger.name, offset)
				}
			}
			if len(batches) > 0 && batches[0].BaseOffset() > start {
				s.count("log compacted")
			}
		}
	}
}

func lastOffsets(batches []batch.Batch) map[string]int64 {
	last := map[string]int64{}
	for _, b := range batches {
		for record, err := range b.Records(1 << 20) {
			if err != nil {
				panic(err) // Its checksum has been checked.
			}
			last[string(record.Key)] = record.Offset
		}
	}
	return last
}

func (s *streams) run(name string, run func(*client)) {
	s.running++
	s.spawn(name, func(c *client) {
		run(c)
		s.running--
	})
}

func (s *streams) start() {
	s.run("founder", func(c *client) {
		topic := c.createTopic(lastingTopic, oneOf[int32](s.world, 1, 1, 2), s.topicSettings)
		if topic == nil {
			return
		}
		anyPartition := func() metadata.PartitionID {
			return metadata.PartitionID{Topic: topic.ID, Index: s.rand.Int32N(topic.PartitionCount())}
		}
		for i := range int32(2) {
			s.producing++
			s.run(fmt.Sprint("producer", i), func(c *client) {
				s.produce(c, metadata.PartitionID{Topic: topic.ID, Index: i % topic.PartitionCount()})
				s.producing--
			})
		}
		if !s.plan.reckless {
			s.run("consumer", func(c *client) { s.consume(c, anyPartition()) })
			s.run("lister", func(c *client) {
				for !s.calm && c.sleep(s.upTo(time.Second)) {
					s.listOffset(c, anyPartition(), oneOf[int64](s.world, latest, latest, earliest))
				}
			})
		}
		if s.chance(30) {
			s.run("scatterer", func(c *client) { s.scatter(c, anyPartition()) })
		}
		if s.chance(35) {
			s.run("deleter", func(c *client) {
				for c.sleep(s.upTo(1500*time.Millisecond)) && !s.calm {
					id := anyPartition()
					s.deleteRecords(c, id, s.chooseDeletion(id))
				}
				s.finishDeletions(c, topic)
			})
		}
	})
	if s.chance(20) {
		s.run("recreator", s.recreate)
	}
}

// recreate makes a topic, has it written to and deletes it, over and over.
func (s *streams) recreate(c *client) {
	for {
		topic := c.createTopic(passingTopic, 1, s.topicSettings)
		if topic == nil {
			return
		}
		s.run("scribbler", func(c *client) { s.produce(c, metadata.PartitionID{Topic: topic.ID}) })
		for s.image.TopicByID(topic.ID) != nil {
			if !c.sleep(s.upTo(2*time.Second)) || s.calm {
				return
			}
			c.ask(c.anyBroker(), &kmsg.DeleteTopicsRequest{Topics: []kmsg.DeleteTopicsRequestTopic{{TopicID: topic.ID}}, TimeoutMillis: 1000})
		}
		s.count("topic deleted")
	}
}

// consume reads, at times from a follower, until it has all that the producers wrote.
func (s *streams) consume(c *client, id metadata.PartitionID) {
	l := s.ledger(id)
	for offset := int64(0); (s.producing > 0 || offset < l.end()) && c.sleep(s.upTo(s.pace)); {
		from, epoch := c.route(id)
		if s.mishap(200) {
			from = c.anyBroker()
		}
		asked := kmsg.NewFetchRequestTopicPartition()
		asked.Partition, asked.FetchOffset, asked.CurrentLeaderEpoch = id.Index, offset, epoch
		asked.PartitionMaxBytes = oneOf[int32](s.world, 200, 1<<20)
		req := kmsg.NewPtrFetchRequest()
		req.MinBytes, req.MaxWaitMillis = 1, 300
		req.Topics = []kmsg.FetchRequestTopic{{TopicID: id.Topic, Partitions: []kmsg.FetchRequestTopicPartition{asked}}}
		deleted, rotten := l.deleted, s.rotting(from)
		resp, ok := c.ask(from, req).(*kmsg.FetchResponse)
		if !ok || rotten || s.rotting(from) { // A broker sends what it does not yet know to be damaged.
			continue
		}
		switch got := resp.Topics[0].Partitions[0]; {
		case got.ErrorCode == kerr.OffsetOutOfRange.Code && s.stillLeads(id, from, epoch):
			if offset >= l.deletable {
				s.fail("offset %d of %s is out of range on its leader, b%d", offset, l.name, from)
			}
			offset = max(offset, s.listOffset(c, id, earliest))
		case got.ErrorCode == kerr.OffsetOutOfRange.Code:
		case got.ErrorCode != 0:
			c.retriable("a fetch", got.ErrorCode)
		case offset < deleted && s.stillLeads(id, from, epoch):
			s.fail("b%d serves offset %d of %s, which was deleted up to %d", from, offset, l.name, deleted)
		default:
			for _, b := range s.batchesIn(fmt.Sprintf("a fetch from b%d", from), l, offset, got.RecordBatches) {
				s.count("batch read")
				offset = b.NextOffset()
			}
		}
	}
}

func (s *streams) rotting(id metadata.BrokerID) bool { return id > 0 && s.brokers[id-1].rotting }

// stillLeads reports whether an answer must be up to date. A deposed leader may give an old one.
func (s *streams) stillLeads(id metadata.PartitionID, leader metadata.BrokerID, epoch int32) bool {
	p := s.image.Partition(id)
	return p.Leader == leader && int32(p.LeaderEpoch) == epoch
}

// The timestamps of ListOffsets.
const (
	latest   = -1
	earliest = -2
)

// listOffset returns -1 if it is not told.
func (s *streams) listOffset(c *client, id metadata.PartitionID, which int64) int64 {
	l := s.ledger(id)
	leader, epoch := c.route(id)
	req := kmsg.NewPtrListOffsetsRequest()
	req.Topics = []kmsg.ListOffsetsRequestTopic{{Topic: lastingTopic, Partitions: []kmsg.ListOffsetsRequestTopicPartition{
		{Partition: id.Index, CurrentLeaderEpoch: epoch, Timestamp: which},
	}}}
	least := map[int64]int64{latest: l.end(), earliest: l.deleted}[which]
	resp, ok := c.ask(leader, req).(*kmsg.ListOffsetsResponse)
	if !ok {
		return -1
	}
	got := resp.Topics[0].Partitions[0]
	if c.retriable("a list of offsets", got.ErrorCode); got.ErrorCode != 0 {
		return -1
	}
	if s.count("offset listed"); got.Offset < least && s.stillLeads(id, leader, epoch) {
		s.fail("b%d lists offset %d of %s for %d, which had reached %d", leader, got.Offset, l.name, which, least)
	}
	return got.Offset
}

func (s *streams) chooseDeletion(id metadata.PartitionID) int64 {
	if s.plan.reckless {
		return latest
	}
	end := s.ledger(id).end()
	return oneOf(s.world, end, s.rand.Int64N(end+1))
}

// finishDeletions repeats what went unanswered. Half a deletion may leave a record one copy, which can rot.
func (s *streams) finishDeletions(c *client, topic *metadata.Topic) {
	for i := range topic.PartitionCount() {
		id := metadata.PartitionID{Topic: topic.ID, Index: i}
		for l := s.ledger(id); l.deleted < l.asked && c.sleep(s.upTo(time.Second)); {
			s.deleteRecords(c, id, l.asked)
		}
	}
}

func (s *streams) deleteRecords(c *client, id metadata.PartitionID, before int64) {
	l := s.ledger(id)
	l.deletable, l.asked = max(l.deletable, before), max(l.asked, before)
	leader, _ := c.route(id)
	resp, ok := c.ask(leader, &kmsg.DeleteRecordsRequest{
		TimeoutMillis: int32(requestTimeout.Milliseconds()),
		Topics:        []kmsg.DeleteRecordsRequestTopic{{Topic: lastingTopic, Partitions: []kmsg.DeleteRecordsRequestTopicPartition{{Partition: id.Index, Offset: before}}}},
	}).(*kmsg.DeleteRecordsResponse)
	if ok && resp.Topics[0].Partitions[0].ErrorCode == 0 {
		s.count("records deleted")
		s.note("%s is deleted up to %d", l.name, before)
		l.deleted = max(l.deleted, before)
	}
}
