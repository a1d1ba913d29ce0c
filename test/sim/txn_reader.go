//go:build sim

package sim

import (
	"fmt"
	"slices"
	"time"

	"github.com/twmb/franz-go/pkg/kerr"
	"github.com/twmb/franz-go/pkg/kmsg"
)

const readCommitted = 1

// A committedReader reads one partition as a read_committed consumer does.
type committedReader struct {
	*coordinated
	audit    *audit
	position int64
	// stable is the last stable offset that ListOffsets last gave, in stableEpoch.
	stable      int64
	stableEpoch int32
}

func (x *coordinated) runReaders(c *client) {
	for c.sleep(x.w.upTo(x.pace)) {
		switch r := x.readers[x.w.rand.IntN(len(x.readers))]; {
		case x.rarely(5):
			// Starting in the middle of a transaction needs the aborts that began earlier.
			if len(r.audit.records) > 0 {
				r.position = oneOf(x.w, r.audit.records...).at
			}
		case x.rarely(20):
			r.listStable(c)
		default:
			r.fetch(c)
		}
	}
}

func (r *committedReader) listStable(c *client) {
	state := r.w.image.Partition(r.w.idOf(r.audit.place))
	req := &kmsg.ListOffsetsRequest{ReplicaID: -1, IsolationLevel: readCommitted, TimeoutMillis: 1000, Topics: []kmsg.ListOffsetsRequestTopic{{
		Topic:      r.audit.topic,
		Partitions: []kmsg.ListOffsetsRequestTopicPartition{{Partition: r.audit.index, CurrentLeaderEpoch: int32(state.LeaderEpoch), Timestamp: -1}},
	}}}
	resp, ok := c.ask(state.Leader, req).(*kmsg.ListOffsetsResponse)
	if !ok || resp.Topics[0].Partitions[0].ErrorCode != 0 {
		return
	}
	stable := resp.Topics[0].Partitions[0].Offset
	// Replicas disagree on a transaction whose records were deleted before some of them were filled.
	if stable < r.stable && (r.cleanup != deleting || stable > r.audit.ledger.deletable) {
		r.w.fail("R36: the last stable offset of %v went from %d in epoch %d to %d in epoch %d", r.audit.place, r.stable, r.stableEpoch, stable, state.LeaderEpoch)
	}
	r.stable, r.stableEpoch = stable, int32(state.LeaderEpoch)
	r.checkStable(stable)
}

func (r *committedReader) checkStable(stable int64) {
	horizon, deletable := r.w.horizon(r.audit.place), r.audit.ledger.deletable
	r.book.claim(func() string {
		for _, e := range r.audit.records {
			if e.at >= deletable && e.at < stable && e.endedAt >= horizon {
				return fmt.Sprintf("R36: %v was said to be stable up to %d, while %v was open from %d", r.audit.place, stable, e.txn, e.at)
			}
		}
		return ""
	})
}

func (r *committedReader) fetch(c *client) {
	asked := kmsg.NewFetchRequestTopicPartition()
	asked.Partition, asked.FetchOffset, asked.PartitionMaxBytes = r.audit.index, r.position, 1<<20
	if r.rarely(30) {
		asked.PartitionMaxBytes = 1 + r.w.rand.Int32N(400)
	}
	req := kmsg.NewPtrFetchRequest()
	req.Version, req.ReplicaID, req.IsolationLevel, req.MaxBytes, req.SessionEpoch = 12, -1, readCommitted, 1<<20, -1
	req.Topics = []kmsg.FetchRequestTopic{{Topic: r.audit.topic, Partitions: []kmsg.FetchRequestTopicPartition{asked}}}
	resp, ok := c.ask(c.leaderOf(r.audit.topic, r.audit.index), req).(*kmsg.FetchResponse)
	if !ok || len(resp.Topics) == 0 {
		return
	}
	// A deposed leader may have less than the reader has seen, as it names no epoch.
	result := resp.Topics[0].Partitions[0]
	if result.ErrorCode == kerr.OffsetOutOfRange.Code {
		r.position = max(r.position, r.audit.ledger.deletable)
	}
	if result.ErrorCode != 0 {
		if err := kerr.TypedErrorForCode(result.ErrorCode); !err.Retriable {
			r.expect(req, err, kerr.OffsetOutOfRange)
		}
		return
	}
	if result.LastStableOffset > result.HighWatermark {
		r.w.fail("R36: %v is stable up to %d, above its high watermark of %d", r.audit.place, result.LastStableOffset, result.HighWatermark)
	}
	if result.LastStableOffset < result.HighWatermark {
		r.w.count("reader held back")
	}
	r.checkStable(result.LastStableOffset)
	r.consume(result)
}

func (r *committedReader) consume(result kmsg.FetchResponseTopicPartition) {
	aborts, aborting := result.AbortedTransactions, map[int64]bool{}
	from, seen := r.position, map[int64]fate{}
	for _, b := range r.w.batchesIn("a read_committed fetch", r.audit.ledger, r.position, result.RecordBatches) {
		if b.NextOffset() > result.LastStableOffset {
			r.w.fail("R36: a reader of %v got offset %d, and the last stable offset is %d", r.audit.place, b.LastOffset(), result.LastStableOffset)
		}
		aborts = slices.DeleteFunc(aborts, func(a kmsg.FetchResponseTopicPartitionAbortedTransaction) bool {
			begun := a.FirstOffset <= b.LastOffset()
			aborting[a.ProducerID] = aborting[a.ProducerID] || begun
			return begun
		})
		if marker, ok := b.Marker(); ok && !marker.Commit {
			delete(aborting, marker.ProducerID)
		} else if !b.IsControl() && b.RecordCount() > 0 {
			seen[b.BaseOffset()] = fateOf(!aborting[b.ProducerID()])
			r.w.count("record read as " + string(seen[b.BaseOffset()]))
		}
		r.position = b.NextOffset()
	}
	to := r.position
	r.book.claim(func() string { return r.checkRead(from, to, seen) })
}

// checkRead is given what a reader took each record for. Only compaction may have hidden one.
func (r *committedReader) checkRead(from, to int64, seen map[int64]fate) string {
	for i, record := range r.audit.records {
		supersedes := func(later *storedRecord) bool { return later.key() == record.key() && later.outcome == fateCommitted }
		switch took, met := seen[record.at]; {
		case record.at < from || record.at >= to:
		case met && took != record.outcome:
			return fmt.Sprintf("R36: a reader of %v took offset %d for %s, and by its marker it is %s", r.audit.place, record.at, took, record.outcome)
		case met:
		case record.outcome == fateCommitted && !slices.ContainsFunc(r.audit.records[i+1:], supersedes):
			return fmt.Sprintf("R25: a reader of %v missed offset %d, the last that was committed for its key", r.audit.place, record.at)
		default:
			r.w.count("transaction's record compacted away")
		}
	}
	return ""
}

// runPruner deletes records, with no regard for transactions.
func (x *coordinated) runPruner(c *client) {
	for c.sleep(x.w.upTo(1500*time.Millisecond)) && !x.w.calm {
		x.book.catchUp()
		a := oneOf(x.w, x.readers...).audit
		before := a.next - x.w.rand.Int64N(min(a.next, 3)+1)
		a.ledger.deletable = max(a.ledger.deletable, before)
		if slices.ContainsFunc(a.records, func(r *storedRecord) bool { return r.at < before && r.outcome == fateOpen }) {
			x.w.count("open transaction's records deleted")
		}
		c.ask(c.leaderOf(a.topic, a.index), &kmsg.DeleteRecordsRequest{TimeoutMillis: 500, Topics: []kmsg.DeleteRecordsRequestTopic{
			{Topic: a.topic, Partitions: []kmsg.DeleteRecordsRequestTopicPartition{{Partition: a.index, Offset: before}}},
		}})
	}
}
