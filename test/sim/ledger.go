//go:build sim

package sim

import (
	"bytes"
	"fmt"
	"iter"
	"math"
	"strings"

	"github.com/kontiki-log/kontiki/internal/batch"
	"github.com/kontiki-log/kontiki/metadata"
)

// crcOffset is where a batch's CRC starts. From there on no broker changes it.
const crcOffset = 17

// A ledger is what has been committed to one partition: all that was acknowledged, was read, or
// lay below the high watermark of any replica. Whoever shows an offset first settles it for good.
type ledger struct {
	w    *world
	name string
	// at has the batch that holds each offset, or nil where nobody has shown one yet.
	at []batch.Batch
	// compacted says that a replica may hold less of a batch than was written, or none of it.
	compacted bool
	// A start may be as high as deletable. None that can lead is below deleted.
	deletable, deleted int64
	asked              int64 // The highest offset in a DeleteRecords.

	// Sequences have been checked below ordered, and newest has each producer's last batch there.
	ordered int64
	newest  map[int64]batch.Batch
}

// ledger returns an empty one for a partition that has none.
func (w *world) ledger(id metadata.PartitionID) *ledger {
	l := w.ledgers[id]
	if l == nil {
		l = &ledger{w: w, name: fmt.Sprintf("%v-%d", id.Topic, id.Index), newest: map[int64]batch.Batch{}}
		if topic := w.image.TopicByID(id.Topic); topic != nil {
			l.name, l.compacted = fmt.Sprintf("%s-%d", topic.Name, id.Index), strings.Contains(topic.Config["cleanup.policy"], "compact")
			if topic.Config["retention.bytes"] != "" || w.plan.reckless {
				l.deletable = math.MaxInt64
			}
		}
		w.ledgers[id] = l
	}
	return l
}

func (l *ledger) end() int64 { return int64(len(l.at)) }

// batches iterates in order of offset.
func (l *ledger) batches() iter.Seq[batch.Batch] {
	return func(yield func(batch.Batch) bool) {
		for offset, b := range l.at {
			if b != nil && b.BaseOffset() == int64(offset) && !yield(b) {
				return
			}
		}
	}
}

// commit enters a batch that witness shows as committed, and keeps it. Its leader epoch may be -1, for unknown.
func (l *ledger) commit(witness string, b batch.Batch) {
	if grown := b.NextOffset() - l.end(); grown > 0 {
		l.at = append(l.at, make([]batch.Batch, grown)...)
	}
	for offset := b.BaseOffset(); offset < b.NextOffset(); offset++ {
		known := l.at[offset]
		if known != nil && !l.same(known, b) {
			l.w.fail("%s shows %s in %s, where %s was committed", witness, spellBatch(b), l.name, spellBatch(known))
		}
		if known == nil || known.LeaderEpoch() < 0 {
			l.at[offset] = b
		}
	}
	for l.ordered < l.end() && l.at[l.ordered] != nil {
		l.checkSequence()
	}
}

func (l *ledger) same(a, b batch.Batch) bool {
	if a.BaseOffset() != b.BaseOffset() || min(a.LeaderEpoch(), b.LeaderEpoch()) >= 0 && a.LeaderEpoch() != b.LeaderEpoch() {
		return false
	}
	return bytes.Equal(a[crcOffset:], b[crcOffset:]) ||
		l.compacted && a.LastOffset() == b.LastOffset() && a.ProducerID() == b.ProducerID() && a.BaseSequence() == b.BaseSequence()
}

// checkSequence finds doubles, gaps and reordering in the batch at l.ordered. A replica
// that was filled after a producer's last batch had been deleted cannot know of that producer.
func (l *ledger) checkSequence() {
	b := l.at[l.ordered]
	l.ordered = b.NextOffset()
	if b.ProducerID() < 0 || b.BaseSequence() < 0 || l.compacted {
		return
	}
	before := l.newest[b.ProducerID()]
	l.newest[b.ProducerID()] = b
	if before == nil || before.BaseOffset() < l.deletable || b.ProducerEpoch() > before.ProducerEpoch() {
		return
	}
	if b.ProducerEpoch() < before.ProducerEpoch() || b.BaseSequence() != before.LastSequence()+1 {
		l.w.fail("in %s, %s follows %s", l.name, spellBatch(b), spellBatch(before))
	}
}

// checkComplete runs last. Only what could be deleted or compacted may have passed unseen.
func (l *ledger) checkComplete() {
	for l.ordered < l.end() {
		if l.at[l.ordered] != nil {
			l.checkSequence()
		} else if l.ordered++; l.ordered > l.deletable && !l.compacted {
			l.w.fail("nobody has shown offset %d of %s", l.ordered-1, l.name)
		}
	}
}
