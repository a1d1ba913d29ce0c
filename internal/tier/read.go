package tier

import (
	"errors"
	"fmt"

	"github.com/kontiki-log/kontiki/internal/batch"
	"github.com/kontiki-log/kontiki/internal/vfs"
	"github.com/kontiki-log/kontiki/logstore"
)

// How many blocks are read ahead of one that was waited for, and of one that was itself read ahead.
// Each request takes half of that, so two are under way.
const (
	firstWindow = 4
	fullWindow  = 32
)

var errUndiscovered = errors.New("the metadata was restored, and the partition's remote segments have not been found again yet")

// Wanted is a read of what is no longer on the disk.
type Wanted struct {
	From, UpTo logstore.Offset
	MaxBytes   int
	// AtLeastOne gives the first batch whatever its size.
	AtLeastOne bool
	// Aborts asks for the aborted transactions.
	Aborts bool
	Waiter Waiter
}

// Records is the outcome of a read. The caller must release its Range.
type Records struct {
	vfs.Range
	Aborted []logstore.AbortedTransaction
	// Resume, if it is not 0, says that the next record is on the disk, from there on.
	Resume logstore.Offset
}

// Read never waits. If the batches are not at hand it gives none, and the waiter is woken when they are.
// While the cache or the queue is full it may not be, and the reader has to ask again.
func (p *Partition) Read(w Wanted) (Records, error) {
	state := p.state.Load()
	known, err := p.readable(state)
	if err != nil {
		return Records{}, err
	}
	c := p.s.cache
	c.mu.Lock()
	at, err := p.locate(state, known, int64(w.From), w.Waiter)
	c.mu.Unlock()
	if at.entry == nil {
		return Records{Resume: logstore.Offset(at.resume)}, err
	}

	first, last, end := span(at.entry.data, w)
	if first == last {
		at.entry.Unpin()
		return Records{}, nil
	}
	records := Records{Range: vfs.Range{Source: at.entry, Offset: int64(first), Length: last - first, Fresh: true}}
	if w.Aborts {
		records.Aborted = at.index.aborted(int64(w.From), end)
	}
	if last == len(at.entry.data) {
		localStart := int64(p.log.Start())
		c.mu.Lock()
		c.spend(at.entry)
		p.readAhead(at, localStart)
		c.mu.Unlock()
	}
	return records, nil
}

// readable returns the catalog, if it is known.
func (p *Partition) readable(state *State) (*catalog, error) {
	switch {
	case p.s.store == nil:
		return nil, errNoStore
	case state.undiscovered:
		return nil, errUndiscovered
	}
	return p.knownCatalog(state.Remote), nil
}

// A place is a pinned block, and what it belongs to.
type place struct {
	catalog        *catalog
	index          *index
	segment, block int
	entry          *entry
	resume         int64
}

// locate finds the first block that ends after an offset. It needs cache.mu.
func (p *Partition) locate(state *State, known *catalog, offset int64, w Waiter) (at place, err error) {
	if at.catalog = known; known == nil {
		if at.catalog, err = p.cachedCatalog(state, w); at.catalog == nil {
			return at, err
		}
	}
	segments, asked := at.catalog.Segments, offset
	for at.segment = at.catalog.after(offset); at.segment < len(segments) && segments[at.segment].Base <= offset; at.segment++ {
		s := &segments[at.segment]
		if at.index, err = p.cachedIndex(s, w); at.index == nil {
			return at, err
		}
		if at.block = at.index.after(offset); at.block < len(at.index.Blocks) {
			at.entry, err = p.cachedBlock(s, at.index, at.block, w)
			return at, err
		}
		offset = s.End // Compaction had left a gap.
	}
	if offset > asked {
		return place{resume: offset}, nil
	}
	return at, fmt.Errorf("offset %d of %v is neither in the remote store nor on the leader's disk", offset, p.log.ID())
}

// span picks whole batches from a block, and gives their bounds in bytes and the offset after them.
func span(data []byte, w Wanted) (first, last int, end int64) {
	for first < len(data) && batch.Batch(data[first:]).NextOffset() <= int64(w.From) {
		first += batch.Batch(data[first:]).Size()
	}
	for last = first; last < len(data); {
		b := batch.Batch(data[last:])
		if b.NextOffset() > int64(w.UpTo) || last-first+b.Size() > w.MaxBytes && (last > first || !w.AtLeastOne) {
			break
		}
		last, end = last+b.Size(), b.NextOffset()
	}
	return first, last, end
}

// readAhead keeps the blocks after a place coming, up to where the disk has them. It needs cache.mu.
func (p *Partition) readAhead(at place, localStart int64) {
	window := firstWindow
	if at.entry.ahead {
		window = fullWindow
	}
	run := min(window, int(p.s.cache.limit/blockBytes/4)) / 2
	next := at.block + 1
	for i, distance := at.segment, 0; i < len(at.catalog.Segments) && distance <= run; i, next = i+1, 0 {
		s := &at.catalog.Segments[i]
		if s.Base >= localStart {
			return
		}
		x, _ := p.cachedIndex(s, nil) // The reader finds out when it gets there.
		if x == nil {
			distance += int(s.Bytes/blockBytes) + 1
			continue
		}
		remote := min(x.after(localStart-1)+1, len(x.Blocks))
		for ; next < remote && distance <= run; next, distance = next+1, distance+1 {
			if p.s.cache.find(key{s.ID, next}) == nil {
				p.downloadRun(s, x, next, min(next+run, remote), true)
			}
		}
	}
}

// recheckLoss asks again for what was last found bad, which may have been put back, or garbled only on its way.
func (p *Partition) recheckLoss() {
	p.mu.Lock()
	lost := p.loss
	p.mu.Unlock()
	if lost.err != nil && p.state.Load().needs(lost.end) {
		got, _ := p.Read(Wanted{From: logstore.Offset(lost.end - 1), Waiter: make(waker, 1)}) // The download notes how it ends.
		got.Release()
	}
}
