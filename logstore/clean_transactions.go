package logstore

import (
	"slices"
	"sort"

	"github.com/kontiki-log/kontiki/internal/batch"
	"github.com/kontiki-log/kontiki/logstore/internal/aborts"
	"github.com/kontiki-log/kontiki/logstore/internal/segment"
)

// remains is what a pass has left so far of a producer's present transaction.
type remains int8

const (
	nothing remains = iota
	headers         // Of emptied batches.
	someRecords
)

// abortedSet is the aborted transactions that overlap a source, by producer and then by marker.
type abortedSet map[int64][]aborts.Entry

func (c *cleaning) findAborted(s source) error {
	entries, err := c.log.abortsOverlapping(s.logSegment, s.base, s.end)
	c.aborted = abortedSet{}
	for _, e := range entries {
		c.aborted[e.ProducerID] = append(c.aborted[e.ProducerID], e)
	}
	return err
}

// of finds the aborted transaction that a batch belongs to, or ends.
func (a abortedSet) of(b batch.Batch) (aborts.Entry, bool) {
	if !b.IsTransactional() {
		return aborts.Entry{}, false
	}
	entries := a[b.ProducerID()]
	i := sort.Search(len(entries), func(i int) bool { return entries[i].Marker >= b.LastOffset() })
	if i == len(entries) || entries[i].First > b.LastOffset() {
		return aborts.Entry{}, false
	}
	return entries[i], true
}

// follow notes a batch that stays.
func (o *segmentCopy) follow(b batch.Batch) {
	switch id := b.ProducerID(); {
	case b.IsControl():
		if e, aborted := o.aborted.of(b); aborted && e.Marker == b.LastOffset() {
			o.aborts.Add(e)
		}
	case !b.IsTransactional():
	case b.RecordCount() > 0:
		o.remains[id] = someRecords
	default:
		o.remains[id] = max(o.remains[id], headers)
	}
}

// siftMarker returns what is left of a control batch. A marker's time starts once its
// transaction's records have gone, so that whoever has read one finds the marker too.
func (o *segmentCopy) siftMarker(scan *segment.Scanner) (b batch.Batch, changed bool, err error) {
	if b, err = o.read(scan); err != nil || b.BaseOffset() >= o.mappedTo {
		return b, false, err
	}
	m, isMarker := b.Marker()
	if !isMarker {
		return b, false, nil
	}
	left, begunFrom := o.remains[m.ProducerID], o.afterMarker[m.ProducerID]
	delete(o.remains, m.ProducerID)
	o.afterMarker[m.ProducerID] = b.NextOffset()

	horizon, stamped := b.DeleteHorizon()
	switch {
	case left == someRecords:
		return b, false, nil
	case !stamped:
		horizon = o.now.UnixMilli() + o.config.DeleteRetention.Milliseconds()
		o.horizon = earlierHorizon(o.horizon, horizon)
		b, changed, _, err = o.sifter.Sift(b, horizon, func(batch.Entry) bool { return true })
		return b, changed, err
	case horizon > o.now.UnixMilli():
		o.horizon = earlierHorizon(o.horizon, horizon)
		return b, false, nil
	case o.config.KeepMarkers:
		return b, false, nil
	// Without its marker, even an emptied batch would open a transaction in a copy of the log.
	case left == headers, o.keeps(b), o.endsLiveProducer(b):
		return b, false, nil
	}
	if needed, err := o.openInSnapshot(m.ProducerID, begunFrom, b.BaseOffset()); needed || err != nil {
		return b, false, err
	}
	return o.sifter.Empty(b), true, nil
}

// endsLiveProducer reports whether a marker may be the last word of a live
// producer, from which a copy of the log learns its epoch and its coordinator's.
func (c *cleaning) endsLiveProducer(b batch.Batch) bool {
	p, live := c.live[b.ProducerID()]
	return live && b.ProducerEpoch() == p.Epoch && b.BaseOffset() > p.LastOffset && b.BaseOffset() >= c.lastMarkers[b.ProducerID()]
}

// openInSnapshot reports whether a producer has a transaction open in any snapshot of the
// group between two offsets. A replay from there would never end it without its marker.
func (o *segmentCopy) openInSnapshot(producerID, from, to int64) (bool, error) {
	if o.openAt == nil {
		if err := o.whileWanted(o.readSnapshots); err != nil {
			return false, err
		}
	}
	return slices.ContainsFunc(o.openAt[producerID], func(offset int64) bool { return from <= offset && offset <= to }), nil
}

func (o *segmentCopy) readSnapshots() error {
	l := o.log
	l.mu.Lock()
	offsets := slices.DeleteFunc(slices.Clone(l.snapshots), func(offset int64) bool { return offset <= o.base || offset >= o.end })
	l.mu.Unlock()
	o.openAt = map[int64][]int64{}
	for _, offset := range append(offsets, o.base) {
		then, err := l.replayProducers(offset)
		if err != nil {
			return err
		}
		for _, id := range then.table.Open() {
			o.openAt[id] = append(o.openAt[id], offset)
		}
	}
	return nil
}
