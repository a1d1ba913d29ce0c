package coordinator

import (
	"slices"
	"time"

	"github.com/kontiki-log/kontiki/internal/batch"
	"github.com/kontiki-log/kontiki/internal/config"
	"github.com/kontiki-log/kontiki/metadata"
)

// Machine is the state of one partition. It has no I/O, clock or lock but its Step's.
type Machine interface {
	// Replay applies a stored record, which is valid only during the call. An
	// error keeps the partition out of service.
	Replay(Record) error
	// Start is the first step, once all that was replayed has committed.
	Start(*Step)
	// Publish is a step in which Step.Image and Step.Config have changed.
	Publish(*Step, metadata.Delta)
	// Deadline is when Tick is next due, or the zero time. It is asked after every step.
	Deadline() time.Time
	// Tick is a step for timers. It may come early.
	Tick(*Step)
	// Abandon is the last call. The machine fails the requests that it has parked with err.
	Abandon(err error)
}

// Record is one key's new value. A nil Value deletes the key.
type Record struct {
	Offset     int64
	Key, Value []byte
}

// RecordOverhead is about what a record takes in a batch besides its key and value.
const RecordOverhead = 16

// SizeOf is about how many bytes records take in a batch.
func SizeOf(records []Record) (bytes int) {
	for _, r := range records {
		bytes += RecordOverhead + len(r.Key) + len(r.Value)
	}
	return bytes
}

// Step is one event's turn with a machine: what it may know, and what it causes.
type Step struct {
	Now    time.Time
	Image  *metadata.Image
	Config *config.Config
	// Epoch is the leader epoch in which this broker coordinates.
	Epoch metadata.LeaderEpoch
	// Stalled is COORDINATOR_NOT_AVAILABLE while too few replicas are in sync for
	// anything to commit. A request that can be refused untouched should be.
	Stalled error
	// Doubtful says that another broker may coordinate by now. A reply that waits for no
	// record of its own should be refused if old state would do harm.
	Doubtful bool
	// End is the offset that the next record written will get.
	End int64

	Records []Record
	Replies []Reply

	log Log
	// failure is that of an append, after which the step writes nothing more.
	failure error
}

// Reply is an answer that must wait until all offsets below After have committed.
// Send is called once: with nil, or with NOT_COORDINATOR or COORDINATOR_NOT_AVAILABLE
// if that cannot be confirmed. It runs after the step, on any goroutine, so it must
// not touch the machine.
type Reply struct {
	After int64
	Send  func(error)
	// Patient makes it wait for as long as the epoch lasts.
	Patient bool
}

// AfterStep is the After of a reply that waits for every record of its step and of
// all earlier ones.
const AfterStep = -1

// Write stores a change that the machine has made to its memory. The step keeps the slices.
func (s *Step) Write(key, value []byte) {
	s.Records = append(s.Records, Record{Offset: s.End, Key: key, Value: value})
	s.End++
}

// Flush ends a batch: what the step has written so far may commit without the rest.
// It is for work that cannot be left to another step, and may outgrow a segment.
func (s *Step) Flush() { s.flush(nil) }

// flush returns scratch, perhaps grown.
func (s *Step) flush(scratch []batch.Record) []batch.Record {
	if len(s.Records) > 0 && s.failure == nil {
		var b batch.Batch
		b, scratch = s.build(batch.BuildOptions{}, scratch)
		_, s.failure = s.log.Append(b, s.Now)
	}
	s.Records = nil
	return scratch
}

func (s *Step) build(o batch.BuildOptions, scratch []batch.Record) (batch.Batch, []batch.Record) {
	records := slices.Grow(scratch[:0], len(s.Records))
	for _, record := range s.Records {
		records = append(records, batch.Record{Timestamp: s.Now.UnixMilli(), Key: record.Key, Value: record.Value})
	}
	defer clear(records)
	return batch.Build(o, records...), records
}

// Reply queues an answer that may have seen any of the machine's state.
func (s *Step) Reply(send func(error)) { s.ReplyAfter(AfterStep, send) }

// ReplyAfter queues an answer that has seen only what the log holds below offset.
func (s *Step) ReplyAfter(offset int64, send func(error)) {
	s.Replies = append(s.Replies, Reply{After: offset, Send: send})
}
