package replica

import (
	"fmt"
	"testing"
	"time"

	"github.com/twmb/franz-go/pkg/kmsg"

	"github.com/kontiki-log/kontiki/internal/batch"
	"github.com/kontiki-log/kontiki/internal/wire"
	"github.com/kontiki-log/kontiki/metadata"
)

// A transactor is a transactional producer at one epoch. The test plays its coordinator.
type transactor struct {
	id      int64
	epoch   int16
	version int16
}

// txnWrite is a request whose question to the coordinator, if it has one, waits for answer.
type txnWrite struct {
	sent
	asked    []metadata.PartitionID
	reply    func([]error)
	appended bool
}

func (x transactor) batch(sequence int32, value string) batch.Batch {
	return batch.Build(batch.BuildOptions{Transactional: true, ProducerID: x.id, ProducerEpoch: x.epoch, BaseSequence: sequence},
		batch.Record{Timestamp: time.Now().UnixMilli(), Value: []byte(value)})
}

func (x transactor) request(b *testBroker, replicated bool, writes ...Write) *txnWrite {
	s := &txnWrite{sent: sent{writes: writes, done: make(chan struct{})}}
	b.Produce(writes, ProduceOptions{
		Replicated: replicated, Timeout: time.Hour, Appended: func() { s.appended = true }, Done: func() { close(s.done) },
		Transaction: Transaction{Version: x.version, Enlist: func(_ int64, _ int16, partitions []metadata.PartitionID, done func([]error)) {
			s.asked, s.reply = partitions, done
		}},
	})
	return s
}

// start sends a batch with acks=1.
func (x transactor) start(b *testBroker, sequence int32, value string) *txnWrite {
	return x.request(b, false, Write{TopicPartition: orders0, Records: x.batch(sequence, value)})
}

// write is start with a coordinator that agrees at once.
func (x transactor) write(b *testBroker, sequence int32, value string) string {
	return x.start(b, sequence, value).answer(nil)
}

func (s *txnWrite) answer(err error) string {
	if s.reply != nil {
		errs := make([]error, len(s.asked))
		for i := range errs {
			errs[i] = err
		}
		s.reply(errs)
	}
	return s.String()
}

func (x transactor) next() transactor {
	x.epoch++
	return x
}

func (x transactor) marker(commit bool, coordinatorEpoch int32) batch.Marker {
	if x.version >= 2 {
		x.epoch++
	}
	return batch.Marker{ProducerID: x.id, ProducerEpoch: x.epoch, Commit: commit, CoordinatorEpoch: coordinatorEpoch}
}

func (x transactor) commit(b *testBroker) *sentMarker { return b.mark(x.marker(true, 1), x.version) }
func (x transactor) abort(b *testBroker) *sentMarker  { return b.mark(x.marker(false, 1), x.version) }

type sentMarker struct {
	writes []MarkerWrite
	done   chan struct{}
}

func (b *testBroker) mark(m batch.Marker, version int16) *sentMarker {
	s := &sentMarker{[]MarkerWrite{{TopicPartition: orders0, Marker: m, Version: version}}, make(chan struct{})}
	b.WriteMarkers(s.writes, time.Second, func() { close(s.done) })
	return s
}

func (s *sentMarker) String() string {
	select {
	case <-s.done:
		return codeName(wire.Code(s.writes[0].Err))
	default:
		return "waiting"
	}
}

func stable(req *kmsg.FetchRequest) *kmsg.FetchRequest {
	req.IsolationLevel = readCommitted
	return req
}

// visible is what a read_committed client makes of one partition's reply.
func visible(t *testing.T, p *kmsg.FetchResponseTopicPartition) (seen string) {
	t.Helper()
	expect(t, "fetch", codeName(p.ErrorCode), "NONE")
	aborting := map[int64]bool{}
	listed := map[int]bool{}
	for b, rest, err := batch.Next(p.RecordBatches); err == nil; b, rest, err = batch.Next(rest) {
		for i, a := range p.AbortedTransactions {
			if !listed[i] && a.FirstOffset <= b.LastOffset() {
				listed[i], aborting[a.ProducerID] = true, true
			}
		}
		if m, isMarker := b.Marker(); isMarker {
			aborting[m.ProducerID] = aborting[m.ProducerID] && m.Commit
		} else if !b.IsTransactional() || !aborting[b.ProducerID()] {
			seen += values(t, b)
		}
	}
	return seen
}

// readCommitted is the committed values from an offset on, with the last stable offset and the high watermark.
func (w *world) readCommitted(id metadata.BrokerID, from int64) string {
	w.t.Helper()
	p := only(<-w.brokers[id].poll(stable(w.consumerFetch(from))))
	return fmt.Sprintf("%q lso=%d hw=%d", visible(w.t, p), p.LastStableOffset, p.HighWatermark)
}

// replicateAll brings the followers' logs and high watermarks level with the leader's.
func (w *world) replicateAll(leader metadata.BrokerID, followers ...metadata.BrokerID) {
	w.t.Helper()
	for range 2 {
		for _, id := range followers {
			w.catchUp(id, leader)
		}
	}
}
