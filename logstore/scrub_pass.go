package logstore

import (
	"context"
	"path/filepath"
	"slices"
	"time"

	"golang.org/x/time/rate"

	"github.com/kontiki-log/kontiki/internal/pause"
	"github.com/kontiki-log/kontiki/internal/vfs"
	"github.com/kontiki-log/kontiki/logstore/internal/checkpoint"
	"github.com/kontiki-log/kontiki/metadata"
)

const (
	// scrubDelay keeps a pass that is due out of the way of a broker that has just started.
	scrubDelay = 10 * time.Second
	// scrubSaveInterval is the most work that a crash makes a pass do again, beside one segment.
	scrubSaveInterval = 30 * time.Second
	// scrubVisitBytes is what opening a log or a segment counts for, so that many small ones are paced too.
	scrubVisitBytes = 64 << 10
)

// ScrubOptions configures the background scrub, which reads every segment and checks it.
type ScrubOptions struct {
	// Interval is the time from the start of one pass to the start of the next. 0 turns the scrub off.
	Interval time.Duration
	// BytesPerSecond is how fast it reads, over all directories. 0 means no limit.
	BytesPerSecond int64
}

// setScrub starts, changes or stops the scrub. It is off until the first call.
func (s *Store) setScrub(o ScrubOptions) {
	c := s.scrubber
	c.mu.Lock()
	defer c.mu.Unlock()
	if o != c.options {
		close(c.retuned)
		c.options, c.retuned = o, make(chan struct{})
	}
}

// scrubPass is the scrub's way through the logs, by name, under one set of options.
type scrubPass struct {
	*scrubber
	progress checkpoint.Scrub
	saved    time.Time
	limiter  *rate.Limiter
}

func (c *scrubber) runPasses(ctx context.Context) {
	var p *scrubPass
	for ctx.Err() == nil {
		c.mu.Lock()
		o, retuned := c.options, c.retuned
		c.mu.Unlock()
		tuned, cancel := context.WithCancel(ctx)
		var done chan struct{}
		if o.Interval > 0 {
			if done = make(chan struct{}); p == nil {
				p = c.resumePass()
			}
			go func() {
				defer close(done)
				p.repeat(tuned, o)
			}()
		}
		select {
		case <-ctx.Done():
		case <-retuned:
		}
		if cancel(); done != nil {
			<-done
		}
	}
}

// resumePass takes up the latest progress that any directory has.
func (c *scrubber) resumePass() *scrubPass {
	p := &scrubPass{scrubber: c, limiter: rate.NewLimiter(rate.Inf, 0), saved: time.Now()}
	for _, d := range c.store.dirs {
		if d.failure() != nil {
			continue
		}
		data, _ := vfs.ReadFile(d.disk, filepath.Join(d.path, checkpoint.ScrubFile)) // Without it, a pass is due.
		if saved, err := checkpoint.DecodeScrub(data); err == nil && saved.Saves > p.progress.Saves {
			p.progress = saved
		}
	}
	// A store that is new has nothing to check until an interval has passed.
	if p.progress.Saves == 0 && c.beganEmpty {
		p.progress.LastBegan = time.Now().UnixMilli()
	}
	p.lastPassMillis.Store(p.progress.LastBegan)
	return p
}

func (p *scrubPass) repeat(ctx context.Context, o ScrubOptions) {
	if p.limiter = rate.NewLimiter(rate.Inf, 0); o.BytesPerSecond > 0 {
		p.limiter = rate.NewLimiter(rate.Limit(o.BytesPerSecond), scrubVisitBytes)
	}
	pause.For(ctx, min(o.Interval, scrubDelay), nil)
	if p.progress.Saves == 0 {
		p.save()
	}
	for ctx.Err() == nil {
		// A clock that was once ahead must not put the next pass off.
		if since := time.Since(time.UnixMilli(p.progress.LastBegan)); p.progress.Began == 0 && since >= 0 {
			pause.For(ctx, o.Interval-since, nil)
		}
		if ctx.Err() == nil {
			p.run(ctx)
			pause.For(ctx, leastRest, nil)
		}
	}
}

// run begins a pass or goes on with one, until it or ctx ends.
func (p *scrubPass) run(ctx context.Context) {
	if p.progress.Began == 0 {
		p.progress.Began = time.Now().UnixMilli()
	}
	defer p.save()
	reached := &Log{id: ID{Name: p.progress.Name, Partition: metadata.PartitionID{Index: p.progress.Partition}}}
	logs := p.store.Logs()
	first, _ := slices.BinarySearchFunc(logs, reached, compareLogs)
	for _, l := range logs[first:] {
		if l.id.Name != p.progress.Name || l.id.Partition.Index != p.progress.Partition {
			p.progress.Name, p.progress.Partition, p.progress.Offset = l.id.Name, l.id.Partition.Index, 0
		}
		if p.visit(ctx, l); ctx.Err() != nil {
			return
		}
	}
	for _, d := range p.store.dirs {
		d.renewCheckpoints()
	}
	p.progress = checkpoint.Scrub{Saves: p.progress.Saves, LastBegan: p.progress.Began}
	p.lastPassMillis.Store(p.progress.LastBegan)
	p.passes.Add(1)
}

// visit checks the segments that a log has now, from where the pass has reached.
func (p *scrubPass) visit(ctx context.Context, l *Log) {
	pace := func(bytes int) error {
		for ; bytes > 0; bytes -= scrubVisitBytes {
			if err := p.limiter.WaitN(ctx, min(bytes, scrubVisitBytes)); err != nil {
				return err
			}
		}
		return nil
	}
	read := func(bytes int) error {
		p.bytes.Add(int64(bytes))
		return pace(bytes)
	}
	end := int64(l.End())
	if end == 0 {
		return
	}
	for offset := max(p.progress.Offset, int64(l.Start())); offset < end; offset = max(p.progress.Offset, int64(l.Start())) {
		if pace(scrubVisitBytes) != nil {
			return
		}
		p.complain(ctx, l, l.scrubSegment(offset, true, read))
		if ctx.Err() != nil {
			return
		}
		p.complain(ctx, l, l.scrubAborts(offset))
		l.mu.Lock()
		p.progress.Offset = l.endOf(l.segmentAt(offset))
		l.mu.Unlock()
		if p.progress.Offset <= offset { // It has been truncated.
			break
		}
		if time.Since(p.saved) >= scrubSaveInterval {
			p.save()
		}
	}
	if pace(scrubVisitBytes) == nil {
		p.complain(ctx, l, l.scrubSidecars())
	}
}

// save writes the progress to every directory, so that it outlives the loss of one.
func (p *scrubPass) save() {
	p.progress.Saves++
	p.saved = time.Now()
	for _, d := range p.store.dirs {
		if d.failure() == nil && !d.full() {
			_ = d.check(vfs.WriteAtomic(d.disk, filepath.Join(d.path, checkpoint.ScrubFile), p.progress.Encode())) // The next save tries again.
		}
	}
}

// renewCheckpoints has the next checkpoint write all of its files, which an idle directory would leave to rot.
func (d *directory) renewCheckpoints() {
	d.checkpointMu.Lock()
	defer d.checkpointMu.Unlock()
	clear(d.offsetFiles[:])
	clear(d.starts[:])
	d.noteChange()
}

func (d *directory) hasRecords() bool {
	return slices.ContainsFunc(d.list(), func(l *Log) bool { return l.End() > l.Start() })
}
