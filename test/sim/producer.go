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

// maxInFlight is how many batches of one producer a partition remembers.
const maxInFlight = 5

// A producer writes to one partition, idempotently, and retries without end.
type producer struct {
	*client
	partition metadata.PartitionID
	ledger    *ledger

	id       int64 // -1 until it has one
	sequence int32
	waiting  []batch.Batch
	// acknowledged is the offset of its last batch that was, or -1.
	acknowledged int64
}

// produce returns once a batch that was made in the calm is acknowledged, or the topic is deleted.
func (s *streams) produce(c *client, id metadata.PartitionID) {
	p := &producer{client: c, partition: id, ledger: s.ledger(id), id: -1}
	for last := false; s.image.Partition(id) != nil && (!last || len(p.waiting) > 0 || p.id < 0); {
		if p.id < 0 {
			last = false
			p.identify()
		}
		for n := oneOf(s.world, 1, 1, 1, 1, 1, 1, 2, maxInFlight); n > 0 && p.id >= 0 && !last && len(p.waiting) < maxInFlight; n-- {
			p.waiting, last = append(p.waiting, p.nextBatch()), s.calm
		}
		if p.flush(); !c.sleep(s.awhile(s.pace) + time.Duration(len(p.waiting))*retryPause/maxInFlight) {
			return
		}
	}
}

func (p *producer) identify() {
	if resp, ok := p.ask(p.anyBroker(), kmsg.NewPtrInitProducerIDRequest()).(*kmsg.InitProducerIDResponse); ok {
		if p.retriable("an ID", resp.ErrorCode); resp.ErrorCode == 0 {
			p.id, p.sequence, p.acknowledged = resp.ProducerID, 0, -1
		}
	}
}

func (p *producer) nextBatch() batch.Batch {
	options := batch.BuildOptions{Idempotent: true, ProducerID: p.id, BaseSequence: p.sequence}
	records := make([]batch.Record, 1+p.w.rand.IntN(3))
	for i := range records {
		records[i] = batch.Record{Timestamp: time.Now().UnixMilli(), Key: []byte{'a' + byte(p.w.rand.IntN(6))}, Value: fmt.Appendf(nil, "%d/%d", p.id, p.sequence)}
		p.sequence++
	}
	return batch.Build(options, records...)
}

// flush sends the batches that wait, all at once. The first goes alone until it is
// acknowledged, since a partition takes any sequence from a producer that it does not know.
func (p *producer) flush() {
	leader, _ := p.route(p.partition)
	var calls []call
	for i, b := range p.waiting {
		if i > 0 && (p.acknowledged < 0 || calls[0].socket != p.sockets[leader] || calls[0].socket == nil) {
			break
		}
		calls = append(calls, p.send(leader, produceRequest(p.partition, -1, b)))
	}
	sent, settled := p.waiting, 0
	for i, sending := range calls {
		if resp, ok := p.await(sending).(*kmsg.ProduceResponse); ok && p.hear(sent[i], &resp.Topics[0].Partitions[0], i == settled) && i == settled {
			settled++
		}
	}
	if p.waiting = sent[settled:]; p.id < 0 {
		p.waiting = nil
	}
}

// hear reports whether b was acknowledged. next says that all before it have been.
func (p *producer) hear(b batch.Batch, answer *kmsg.ProduceResponseTopicPartition, next bool) bool {
	switch {
	case answer.ErrorCode == 0:
		p.w.count("batch acknowledged")
		b = slices.Clone(b)
		b.Assign(answer.BaseOffset, -1)
		if !p.w.plan.reckless {
			p.ledger.commit("an acknowledgement to "+p.host.name, b)
		}
		if next {
			p.acknowledged = answer.BaseOffset
		}
		return true
	case answer.BaseOffset != -1:
		p.w.fail("%s was refused a write, with offset %d", p.host.name, answer.BaseOffset)
	case answer.ErrorCode != kerr.OutOfOrderSequenceNumber.Code:
		p.retriable("a write", answer.ErrorCode)
	case !next:
	case p.acknowledged < p.ledger.deletable && p.ledger.deletable > 0: // A replica may have forgotten it.
		p.id = -1
	default:
		p.w.fail("%s was told that %s is out of order in %s", p.host.name, spellBatch(b), p.ledger.name)
	}
	return false
}

func produceRequest(id metadata.PartitionID, acks int16, b batch.Batch) *kmsg.ProduceRequest {
	return &kmsg.ProduceRequest{
		Acks: acks, TimeoutMillis: int32(requestTimeout.Milliseconds()),
		Topics: []kmsg.ProduceRequestTopic{{TopicID: id.Topic, Partitions: []kmsg.ProduceRequestTopicPartition{{Partition: id.Index, Records: b}}}},
	}
}

// scatter writes with acks=1, also to leaders that have been deposed. It is promised nothing, and leaves tails to truncate.
func (s *streams) scatter(c *client, id metadata.PartitionID) {
	for n := 0; c.sleep(s.upTo(s.pace/2)) && !s.calm; n++ {
		if p := c.metadata().Partition(id); p != nil {
			record := batch.Record{Timestamp: time.Now().UnixMilli(), Key: []byte("loose"), Value: fmt.Append(nil, n)}
			c.ask(p.Leader, produceRequest(id, 1, batch.Build(batch.BuildOptions{}, record)))
		}
	}
}
