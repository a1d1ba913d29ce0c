package logstore

import (
	"bytes"
	"slices"
	"time"

	"github.com/kontiki-log/kontiki/internal/batch"
	"github.com/kontiki-log/kontiki/metadata"
)

// promise is what a log may be after a crash. An operation loosens it when it
// begins, and tightens it when it has succeeded.
type promise struct {
	batches               history // The log holds a prefix of these, from its start on.
	synced                Offset  // The prefix reaches at least this far.
	leastStart, mostStart Offset
	foundEnd              Offset // As of the last start. After a leap it may be past the last batch.
	committed             Offset // No high watermark is larger.

	mustExist bool
	cutting   bool // A truncation or Reset is under way, and may have emptied the log anywhere.
	compacted bool
	rotten    bool // A range may be damaged, but it must be known to be.
}

func (p *promise) end() Offset {
	if len(p.batches) == 0 {
		return max(p.mostStart, p.foundEnd)
	}
	return max(p.mostStart, p.foundEnd, Offset(p.batches[len(p.batches)-1].NextOffset()))
}

// keepBelow forgets the batches that end after an offset.
func (p *promise) keepBelow(end Offset) {
	p.batches = slices.DeleteFunc(slices.Clone(p.batches), func(b batch.Batch) bool { return Offset(b.NextOffset()) > end })
}

// adopt checks a log's offsets against the promise, which is then for the log as it is.
func (p *promise) adopt(t tester, l *Log) {
	t.Helper()
	start, highWatermark, end := l.Start(), l.HighWatermark(), l.End()
	switch emptied := p.cutting && start == end; {
	case start > highWatermark || highWatermark > end || highWatermark > max(p.committed, start):
		t.Fatalf("start %d, high watermark %d, end %d, with %d committed", start, highWatermark, end, p.committed)
	case emptied:
	case start < p.leastStart || start > p.mostStart:
		t.Fatalf("the start is %d, want %d to %d", start, p.leastStart, p.mostStart)
	case end < p.synced || end > p.end():
		t.Fatalf("the end is %d, want %d to %d", end, p.synced, p.end())
	}
	p.keepBelow(end)
	p.foundEnd = end
	if l.sizeBytes() == 0 && l.producers.Len() == 0 && (p.cutting || end > p.synced) {
		p.batches = nil // The start has passed all that survived, and the producers have gone too.
	}
	p.leastStart, p.mostStart, p.committed, p.cutting = start, start, highWatermark, false
}

// check compares all that a log says with the batches that it should hold.
func (p *promise) check(t tester, l *Log) {
	t.Helper()
	live := slices.DeleteFunc(slices.Clone(p.batches), func(b batch.Batch) bool { return Offset(b.NextOffset()) <= l.Start() })
	held := readAll(t, l)
	if p.compacted {
		p.checkCompacted(t, l, live, held)
	} else if !slices.EqualFunc(held, live, func(a, b batch.Batch) bool { return bytes.Equal(a, b) }) {
		t.Fatalf("the log holds %d batches that are not the model's %d", len(held), len(live))
	}
	for _, b := range held {
		last := Offset(b.LastOffset())
		equal(t, "batch read by offset", bytes.Equal(read(t, l, last, l.End(), 1, true), b), true)
		equal(t, "epoch", l.EpochAt(last), metadata.LeaderEpoch(b.LeaderEpoch()))
		if records := recordsIn(t, l.Start(), b); len(records) > 0 {
			found, _, err := l.OffsetForTime(records[0].Timestamp, l.End())
			ok(t, err)
			equal(t, "record found by time", found, records[0].Found)
		}
	}
	if len(held) > 0 {
		equal(t, "last epoch", l.LastBatchEpoch(), metadata.LeaderEpoch(held[len(held)-1].LeaderEpoch()))
	}
	equal(t, "last stable offset", lastStable(l), p.batches.lastStable(l, l.HighWatermark()))
	p.batches.checkCommitted(t, l, held, 1<<20)
	for _, b := range slices.Backward(p.batches) {
		if b.ProducerID() == idempotentProducer {
			retry, err := l.Append(slices.Clone(b), 0, l.LastBatchEpoch(), time.Now())
			ok(t, err)
			equal(t, "a retry's result", retry, Appended{Offset(b.BaseOffset()), Offset(b.NextOffset()), b.MaxTimestamp(), true})
			break
		}
	}
}

// checkCompacted lets a record go only if it was aborted, or a decided one has replaced it.
func (p *promise) checkCompacted(t tester, l *Log, live, held []batch.Batch) {
	t.Helper()
	got, unaborted := recordsIn(t, l.Start(), held...), recordsIn(t, l.Start(), p.batches.unaborted(live)...)
	open := slices.DeleteFunc(p.batches.transactions(), func(x transaction) bool { return x.marker != noLimit })
	want := slices.DeleteFunc(recordsIn(t, l.Start(), live...), func(r record) bool {
		return !slices.Contains(got, r) && (!slices.Contains(unaborted, r) || slices.ContainsFunc(unaborted, func(later record) bool {
			return later.key == r.key && later.Offset > r.Offset && (len(open) == 0 || later.Offset < open[0].first)
		}))
	})
	if !slices.Equal(got, want) {
		t.Fatalf("the log holds %.600s, want %.600s", showRecords(got), showRecords(want))
	}
}
