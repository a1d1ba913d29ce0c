package logstore

import (
	"cmp"
	"context"
	"errors"
	"math"
	"slices"
	"time"

	"golang.org/x/time/rate"

	"github.com/kontiki-log/kontiki/internal/batch"
	"github.com/kontiki-log/kontiki/internal/config"
	"github.com/kontiki-log/kontiki/logstore/internal/fdcache"
	"github.com/kontiki-log/kontiki/logstore/internal/keymap"
	"github.com/kontiki-log/kontiki/logstore/internal/producers"
	"github.com/kontiki-log/kontiki/logstore/internal/segment"
)

// throttleBytes is how much the cleaner reads and writes between two checks of its rate and for an abort.
const throttleBytes = 64 << 10

// cleaning is the compaction of one log. It takes a pass for each map full of keys:
// first the dirty records are mapped, and then every segment up to the last of
// them is sifted, oldest first, so that a value is gone before its tombstone is.
type cleaning struct {
	ctx     context.Context
	log     *Log
	config  config.Topic
	now     time.Time
	limiter *rate.Limiter
	unpaid  int // Bytes that the limiter has not heard of.
	sifter  batch.Sifter
	spill   []byte
	// anchors are offsets, rising, whose batches stay even if they lose every record.
	anchors []int64
	// live is the producers that have not expired, as of the end of the cleaning.
	live map[int64]producers.State
	// lastMarkers is the offset of each live producer's last marker among the dirty batches.
	lastMarkers map[int64]int64

	// Of the present pass:
	keys     *keymap.Map
	mappedTo int64
	horizon  int64             // The earliest of the tombstones and markers that stay, or 0.
	remains  map[int64]remains // By producer.
	aborted  abortedSet        // Of the source that is being scanned.
}

func (t cleanerThread) clean(ctx context.Context, l *Log, now time.Time) error {
	ctx, cancel := context.WithCancel(ctx)
	defer cancel()
	c := &cleaning{ctx: ctx, log: l, now: now, limiter: t.limiter}
	l.mu.Lock()
	c.config, l.compaction.cancel = l.config.Value(), cancel
	l.mu.Unlock()
	err := c.run(t.keyBytes)
	l.mu.Lock()
	defer l.mu.Unlock()
	l.compaction.cancel = nil
	// After an abort, a read may have met a file that was being cut.
	return cmp.Or(ctx.Err(), err)
}

func (c *cleaning) run(keyBytes int64) error {
	l, began := c.log, time.Now()
	plan, err := l.planCleaning(c.now)
	if err != nil || !plan.needed {
		return err
	}
	if err := c.findAnchors(plan.end); err != nil {
		return err
	}
	passes := 0
	for ; c.mappedTo < plan.end; passes++ {
		if err := c.pass(keyBytes, plan.end); err != nil {
			return err
		}
	}
	l.dir.logger.Debug("compacted a log", "log", l.id, "up_to", plan.end, "passes", passes, "took", time.Since(began))
	return nil
}

// findAnchors picks the batches from which a replica that copies the log learns
// its state: the first of each leader epoch, and those that a live producer may send again.
// Those are its last before end, since a later one may yet be truncated.
func (c *cleaning) findAnchors(end int64) error {
	l := c.log
	l.upkeepMu.Lock()
	defer l.upkeepMu.Unlock()
	if err := c.ctx.Err(); err != nil {
		return err
	}
	then, err := l.replayProducers(end)
	if err != nil {
		return err
	}
	// A marker past the end has decided each of these, and no crash may take that back.
	if then.table.OpenCount() > 0 {
		if _, err := l.Sync(); err != nil {
			return err
		}
	}
	ids := then.table.IDs()
	c.live, c.lastMarkers = map[int64]producers.State{}, map[int64]int64{}
	l.mu.Lock()
	for _, id := range ids {
		if l.producers.Knows(id) {
			c.live[id], _ = then.table.State(id)
			c.anchors = then.table.AppendRetriable(c.anchors, id)
		}
	}
	for _, e := range l.epochs.written {
		c.anchors = append(c.anchors, int64(e.Offset))
	}
	l.mu.Unlock()
	slices.Sort(c.anchors)
	return nil
}

func (c *cleaning) anchored(b batch.Batch) bool {
	i, _ := slices.BinarySearch(c.anchors, b.BaseOffset())
	return i < len(c.anchors) && c.anchors[i] <= b.LastOffset()
}

func (c *cleaning) pass(keyBytes, end int64) (err error) {
	if c.keys, err = keymap.New(keyBytes); err != nil {
		return err
	}
	defer c.keys.Free()
	c.mappedTo, c.horizon, c.remains = end, 0, map[int64]remains{}
	if err := c.mapKeys(); err != nil {
		return err
	}
	c.keys.Seal()
	for next := int64(0); ; {
		g, err := c.groupFrom(next)
		if err == nil && len(g.sources) == 0 {
			break
		} else if err == nil {
			err = c.rewrite(g)
		}
		if err == nil {
			next = g.end
		} else if !errors.Is(err, fdcache.ErrRetired) || c.ctx.Err() != nil { // Else retention took part of it.
			return err
		}
	}
	l := c.log
	l.mu.Lock()
	defer l.mu.Unlock()
	if c.ctx.Err() == nil {
		l.compaction.cleanedTo, l.compaction.horizon = max(l.compaction.cleanedTo, c.mappedTo), c.horizon
		l.dir.noteChange()
	}
	return c.ctx.Err()
}

// source is a closed segment that is not empty.
type source struct {
	*logSegment
	size, end int64
}

// sourceAt returns the first source that ends after an offset and after the log's
// start, unless it begins at or after mappedTo.
func (c *cleaning) sourceAt(offset int64) (source, bool) {
	l := c.log
	l.mu.Lock()
	defer l.mu.Unlock()
	for i := l.segmentAt(max(offset, l.start.Load())); i+1 < len(l.segments) && l.segments[i].base < c.mappedTo; i++ {
		if s := l.segments[i]; s.size > 0 {
			return source{s, s.size, l.endOf(i)}, true
		}
	}
	return source{}, false
}

// scan visits the batches of a source from an offset on, until visit returns false.
func (c *cleaning) scan(s source, from int64, visit func(*segment.Scanner) (bool, error)) error {
	if err := c.findAborted(s); err != nil {
		return err
	}
	return c.log.inspect(s.logSegment, func(v *segment.View) error {
		scan, more, err := v.ScanAt(from)
		if err != nil {
			return err
		}
		defer scan.Close()
		for ; more; more = scan.Next() {
			if more, err = visit(scan); !more || err != nil {
				return err
			}
		}
		return scan.Err()
	})
}

// read returns the whole of a scanner's batch, which is valid until it moves on.
func (c *cleaning) read(scan *segment.Scanner) (batch.Batch, error) {
	if err := c.spend(scan.Header.Size()); err != nil {
		return nil, err
	}
	return scan.Borrow(&c.spill)
}

// spend waits until so many more bytes may be read or written.
func (c *cleaning) spend(bytes int) error {
	for c.unpaid += bytes; c.unpaid >= throttleBytes; c.unpaid -= throttleBytes {
		if err := c.limiter.WaitN(c.ctx, throttleBytes); err != nil {
			return err
		}
	}
	return nil
}

// mapKeys maps the dirty records, and lowers mappedTo to the first that does not fit.
func (c *cleaning) mapKeys() error {
	c.log.mu.Lock()
	from := c.log.compaction.cleanedTo
	c.log.mu.Unlock()
	put := func(e batch.Entry) bool {
		if e.Offset >= from && e.Key != nil && !c.keys.Put(e.Key, e.Offset) {
			c.mappedTo = e.Offset
		}
		return e.Offset < c.mappedTo
	}
	mapBatch := func(scan *segment.Scanner) (bool, error) {
		b, err := c.read(scan)
		if err != nil {
			return false, err
		}
		if _, live := c.live[b.ProducerID()]; live && b.IsControl() {
			c.lastMarkers[b.ProducerID()] = b.BaseOffset()
		}
		if _, aborted := c.aborted.of(b); aborted || b.IsControl() {
			return true, nil // It supersedes nothing.
		}
		if err := c.sifter.Entries(b, put); err != nil {
			return false, scan.Corrupt("%v", err)
		}
		return b.NextOffset() < c.mappedTo, nil
	}
	for s, ok := c.sourceAt(from); ok; s, ok = c.sourceAt(s.end) {
		if err := cmp.Or(c.scan(s, from, mapBatch), c.ctx.Err()); err != nil && !errors.Is(err, fdcache.ErrRetired) {
			return err
		}
	}
	return nil
}

// group is neighbouring segments that become one.
type group struct {
	sources []source
	// next is the offset after its last batch, and end the base of the segment that follows.
	next, end int64
}

// groupFrom takes as many sources from an offset on as one segment may hold.
func (c *cleaning) groupFrom(offset int64) (g group, err error) {
	var size, indexBytes, oldest int64
	for s, ok := c.sourceAt(offset); ok; s, ok = c.sourceAt(s.end) {
		summary, err := c.log.summaryOf(s.logSegment)
		if err != nil {
			return group{}, err
		}
		size, indexBytes = size+s.size, indexBytes+summary.IndexBytes
		if len(g.sources) == 0 {
			oldest = summary.FirstTimestamp
		} else if s.base != g.end || !segment.Fits(g.sources[0].base, summary.Next-1) || c.tooFarApart(oldest, summary.MaxTimestamp) ||
			size > min(c.config.SegmentBytes, math.MaxInt32) || indexBytes > int64(c.config.SegmentIndexBytes) {
			break
		}
		g = group{append(g.sources, s), summary.Next, s.end}
	}
	return g, nil
}

// tooFarApart keeps merging from defeating retention, which goes by a segment's newest record.
func (c *cleaning) tooFarApart(oldest, newest int64) bool {
	return c.config.Delete && c.config.RetentionAge >= 0 &&
		newest-oldest > max(c.config.SegmentAge, c.config.RetentionAge/10).Milliseconds()
}

// rewrite replaces a group with what is left of it.
func (c *cleaning) rewrite(g group) error {
	out := newSegmentCopy(c, g)
	defer out.discard()
	// Damage before the log's start is left behind, so the copy shares nothing with its source.
	if c.log.hasHoles(g.sources[0].logSegment) {
		if err := out.diverge(); err != nil {
			return err
		}
	}
	for _, s := range g.sources {
		err := c.scan(s, s.base, func(scan *segment.Scanner) (bool, error) {
			sift := c.sift
			if scan.Header.IsControl() {
				sift = out.siftMarker
			}
			b, changed, err := sift(scan)
			if err != nil {
				return false, err
			}
			if b.RecordCount() == 0 && !out.keeps(b) {
				return true, out.diverge()
			}
			return true, out.add(b, changed)
		})
		if err != nil {
			return err
		}
	}
	return out.install()
}

// sift returns what is left of a scanner's batch of data.
func (c *cleaning) sift(scan *segment.Scanner) (b batch.Batch, changed bool, err error) {
	if h := scan.Header; h.RecordCount() > 0 && c.keys.AllSuperseded(h.BaseOffset(), h.LastOffset()) {
		return c.sifter.Empty(h), true, c.spend(min(h.Size(), segment.HeaderWindow)) // Mapping has checked its CRC.
	}
	if b, err = c.read(scan); err != nil || b.BaseOffset() >= c.mappedTo {
		return b, false, err
	}
	if _, aborted := c.aborted.of(b); aborted && b.RecordCount() > 0 {
		return c.sifter.Empty(b), true, nil
	}
	horizon, stamped := b.DeleteHorizon()
	expired := stamped && horizon <= c.now.UnixMilli()
	// A tombstone's time starts only when the values before it go.
	if !stamped {
		if horizon = batch.NoTimestamp; b.NextOffset() <= c.mappedTo {
			horizon = c.now.UnixMilli() + c.config.DeleteRetention.Milliseconds()
		}
	}
	b, changed, tombstones, err := c.sifter.Sift(b, horizon, func(e batch.Entry) bool {
		return e.Offset >= c.mappedTo || e.Key != nil && (!e.Tombstone || !expired) && !c.keys.Superseded(e.Key, e.Offset)
	})
	if err != nil {
		return nil, false, scan.Corrupt("%v", err)
	}
	if tombstones && horizon > 0 {
		c.horizon = earlierHorizon(c.horizon, horizon)
	}
	return b, changed, nil
}

// earlierHorizon takes 0 for none.
func earlierHorizon(a, b int64) int64 { return cmp.Or(min(a, b), a, b) }
