package logstore

import (
	"bytes"
	"context"
	"errors"
	"io"
	"io/fs"
	"slices"
	"sync"
	"sync/atomic"
	"time"

	"github.com/kontiki-log/kontiki/internal/pause"
	"github.com/kontiki-log/kontiki/internal/vfs"
	"github.com/kontiki-log/kontiki/logstore/internal/fdcache"
)

// scrubber looks for damage: at once where it is suspected, and everywhere in passes.
type scrubber struct {
	store      *Store
	wake       pause.Signal
	beganEmpty bool // No log had a record at Open.

	bytes, passes  atomic.Int64
	lastPassMillis atomic.Int64 // When the latest whole pass began.

	mu      sync.Mutex
	tasks   map[*Log]*task
	order   []*Log
	reviews map[*Log]*time.Timer
	options ScrubOptions
	retuned chan struct{} // Closed when options change.
}

// task is what a log needs of the scrubber now.
type task struct {
	announce bool    // OnDamage has yet to hear.
	review   bool    // Its holes may be no more: they are from before Open, or the disk may read again.
	reviews  int     // How many have gone before.
	suspects []int64 // The bases of segments.
}

func newScrubber(s *Store) *scrubber {
	return &scrubber{
		store: s, wake: pause.NewSignal(), retuned: make(chan struct{}),
		tasks: map[*Log]*task{}, reviews: map[*Log]*time.Timer{},
	}
}

// Suspect has the segment that holds an offset checked soon, as readers get it. It does not wait.
func (l *Log) Suspect(from Offset) {
	l.mu.Lock()
	defer l.mu.Unlock()
	base := l.segments[l.segmentAt(int64(from))].base
	l.dir.store.scrubber.note(l, func(t *task) {
		if !slices.Contains(t.suspects, base) {
			t.suspects = append(t.suspects, base)
		}
	})
}

func (c *scrubber) note(l *Log, change func(*task)) {
	c.mu.Lock()
	defer c.mu.Unlock()
	if c.tasks[l] == nil {
		c.tasks[l], c.order = &task{}, append(c.order, l)
	}
	change(c.tasks[l])
	c.wake.Raise()
}

func (c *scrubber) run(stop <-chan struct{}) {
	ctx, cancel := context.WithCancel(context.Background())
	var workers sync.WaitGroup
	workers.Go(func() { c.runPasses(ctx) })
	workers.Go(func() {
		for pause.Until(ctx, c.wake) {
			began := time.Now()
			c.serve(ctx)
			pause.For(ctx, time.Since(began), nil) // However often it is asked, it leaves the disk half of the time.
		}
	})
	<-stop
	cancel()
	workers.Wait()
}

// unseenRetryInterval is the wait after seeUnseen has failed. read_committed consumers wait too.
const unseenRetryInterval = 5 * time.Second

// serve does the tasks that are waiting.
func (c *scrubber) serve(ctx context.Context) {
	c.mu.Lock()
	tasks, order := c.tasks, c.order
	c.tasks, c.order = map[*Log]*task{}, nil
	c.mu.Unlock()
	for _, l := range order {
		if notify := c.store.options.OnDamage; notify != nil && tasks[l].announce {
			notify(l)
		}
	}
	unpaced := func(int) error { return ctx.Err() }
	for _, l := range order {
		for _, base := range tasks[l].suspects {
			c.complain(ctx, l, l.scrubSegment(base, false, unpaced))
		}
		if tasks[l].review {
			bases, _ := l.damagedSegments()
			for _, base := range bases {
				c.complain(ctx, l, l.scrubSegment(base, true, unpaced))
			}
		}
		c.planReview(l, tasks[l])
		l.upkeepMu.Lock()
		err := l.seeUnseen()
		l.upkeepMu.Unlock()
		c.complain(ctx, l, err)
		if err != nil && !errors.Is(err, ErrClosed) && !errors.Is(err, ErrOffline) {
			time.AfterFunc(unseenRetryInterval, func() { c.note(l, func(*task) {}) })
		}
	}
}

// reviewWaits come between the looks at bytes that a disk has refused. It may only have been away
// for a moment, and a log with no other replica would stay blocked until the next pass.
var reviewWaits = []time.Duration{10 * time.Second, time.Minute, 10 * time.Minute, time.Hour, 6 * time.Hour}

func (c *scrubber) planReview(l *Log, done *task) {
	if _, unreadable := l.damagedSegments(); !unreadable || !done.announce && !done.review {
		return
	}
	reviews := done.reviews
	if done.announce {
		reviews = 0
	}
	c.mu.Lock()
	defer c.mu.Unlock()
	if timer := c.reviews[l]; timer != nil {
		timer.Stop()
		delete(c.reviews, l)
	}
	if reviews < len(reviewWaits) {
		c.reviews[l] = time.AfterFunc(reviewWaits[reviews], func() {
			c.note(l, func(t *task) {
				t.review, t.reviews = true, reviews+1
				delete(c.reviews, l)
			})
		})
	}
}

func (c *scrubber) complain(ctx context.Context, l *Log, err error) {
	if err != nil && ctx.Err() == nil && !errors.Is(err, ErrClosed) && !errors.Is(err, ErrOffline) && !errors.Is(err, fdcache.ErrRetired) {
		c.store.options.Logger.Warn("cannot check a log for damage", "log", l.id, "error", err)
	}
}

// scrubAttempts bounds the checks of one segment that truncations or moves may void in a row.
const scrubAttempts = 3

// scrubSegment checks the segment that holds an offset, and its indexes. If direct, it
// reads past the page cache, and forgets damage that has gone. pace hears of each read.
func (l *Log) scrubSegment(offset int64, direct bool, pace func(bytes int) error) (err error) {
	for range scrubAttempts {
		history := l.history.Load()
		if err = l.tryScrub(offset, direct, pace); err == nil || !l.overtaken(history, err) {
			break
		}
	}
	return err
}

func (l *Log) tryScrub(offset int64, direct bool, pace func(int) error) error {
	// Under upkeepMu the name is the segment's, and no truncation is half done.
	l.upkeepMu.Lock()
	l.mu.Lock()
	s, err, history := l.segments[l.segmentAt(offset)], l.usable(), l.history.Load()
	empty := s.size == 0
	l.mu.Unlock()
	if err != nil || empty {
		l.upkeepMu.Unlock()
		return err
	}
	file, err := vfs.OpenReader(l.dir.disk, s.file.Path(), direct)
	l.upkeepMu.Unlock()
	var source io.ReaderAt = bytes.NewReader(nil)
	if err == nil {
		defer file.Close()
		source = pacedReader{file, pace}
	} else if !errors.Is(err, fs.ErrNotExist) {
		return err
	}

	v, _ := l.privateView(s, source)
	known, audit := v.Holes, v.Audit()
	if direct {
		v.Holes = l.unseenHoles(known)
	}
	if err := l.examine(v, audit); err != nil {
		return err
	}
	faults, sameHoles := audit.Faults(), slices.Equal(known, v.Holes)
	if len(faults) == 0 && sameHoles {
		return nil
	}
	l.upkeepMu.Lock()
	defer l.upkeepMu.Unlock()
	if v.File = s.file; s.file.Pin() == nil { // For what has been appended since.
		defer s.file.Unpin()
	} else {
		v.File = bytes.NewReader(nil)
	}
	if err = l.installDurably(s, v, history); err == nil && sameHoles {
		l.dir.logger.Warn("rebuilt an index that did not match its segment", "file", v.Stem+faults[0].Suffix, "reason", faults[0].Reason)
	}
	return err
}

type pacedReader struct {
	file io.ReaderAt
	pace func(int) error
}

func (r pacedReader) ReadAt(p []byte, offset int64) (int, error) {
	if err := r.pace(len(p)); err != nil {
		return 0, err
	}
	return r.file.ReadAt(p, offset)
}
