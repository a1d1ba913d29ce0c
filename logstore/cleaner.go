package logstore

import (
	"context"
	"errors"
	"sync"
	"sync/atomic"
	"time"

	"golang.org/x/time/rate"

	"github.com/kontiki-log/kontiki/internal/pause"
	"github.com/kontiki-log/kontiki/logstore/internal/fdcache"
)

const (
	// leastRest keeps a backoff of 0 from spinning while a log waits for its high watermark.
	leastRest = 10 * time.Millisecond
	// setAsideFor is how long a log that could not be compacted is left alone.
	setAsideFor = 10 * time.Minute
)

// CleanerOptions configures compaction. With no Threads there is none.
type CleanerOptions struct {
	// Threads is how many logs are compacted at once.
	Threads int
	// DedupeBufferBytes bounds the memory for keys, over all threads.
	DedupeBufferBytes int64
	// IOBytesPerSecond bounds what all threads read and write. It must be positive.
	IOBytesPerSecond float64
	// Backoff is how long a thread rests when no log needs it.
	Backoff time.Duration
}

// setCleaner starts compaction, or changes its options. A change abandons the
// copies that are being written, and does not wait for that.
func (s *Store) setCleaner(o CleanerOptions) {
	c := s.cleaner
	c.mu.Lock()
	defer c.mu.Unlock()
	if o != c.options {
		c.options = o
		c.reconfigured.Raise()
	}
}

// cleaner decides which log is compacted next. It looks at a log only when
// something has happened to it, or at a time that an earlier look has set.
type cleaner struct {
	store              *Store
	reconfigured, wake pause.Signal

	runs, busyNanos atomic.Int64

	pickMu sync.Mutex // Held to choose a log, and so while looking at those that are due.

	mu      sync.Mutex
	options CleanerOptions
	due     map[*Log]int64   // When to look at each, in Unix milliseconds.
	nextDue int64            // None is due earlier.
	ready   map[*Log]float64 // How urgently each needs compaction.
	busy    map[*Log]bool
	held    *Log // It is being moved.
}

func newCleaner(s *Store) *cleaner {
	return &cleaner{
		store: s, reconfigured: pause.NewSignal(), wake: pause.NewSignal(),
		due: map[*Log]int64{}, nextDue: noLimit, ready: map[*Log]float64{}, busy: map[*Log]bool{},
	}
}

// nominate has the cleaner look at the log, if it is compacted. It needs mu.
func (l *Log) nominate(dueMillis int64) {
	if l.closed || dueMillis == noLimit || !l.config.Value().Compact {
		return
	}
	c := l.dir.store.cleaner
	c.mu.Lock()
	defer c.mu.Unlock()
	if earlier, known := c.due[l]; !known || dueMillis < earlier {
		c.due[l], c.nextDue = dueMillis, min(c.nextDue, dueMillis)
		c.wake.Raise()
	}
}

func (c *cleaner) forget(l *Log) {
	c.mu.Lock()
	defer c.mu.Unlock()
	delete(c.due, l)
	delete(c.ready, l)
}

// run keeps the threads in step with the options, until it is stopped.
func (c *cleaner) run(stop <-chan struct{}) {
	var o CleanerOptions
	for stopped := false; !stopped; {
		ctx, cancel := context.WithCancel(context.Background())
		limiter := rate.NewLimiter(rate.Limit(o.IOBytesPerSecond), throttleBytes)
		var threads sync.WaitGroup
		for range o.Threads {
			thread := cleanerThread{c, o.DedupeBufferBytes / int64(o.Threads), limiter}
			threads.Go(func() { thread.run(ctx, o.Backoff) })
		}
		select {
		case <-stop:
			stopped = true
		case <-c.reconfigured:
		}
		cancel()
		threads.Wait()
		c.mu.Lock()
		o = c.options
		c.mu.Unlock()
	}
}

// cleanerThread compacts one log at a time.
type cleanerThread struct {
	*cleaner
	keyBytes int64
	limiter  *rate.Limiter
}

func (t cleanerThread) run(ctx context.Context, backoff time.Duration) {
	for t.awaitWork(ctx) {
		cleaned := map[*directory]bool{}
		for ctx.Err() == nil {
			l := t.cleanNext(ctx, time.Now())
			if l == nil {
				break
			}
			cleaned[l.home()] = true
		}
		for d := range cleaned {
			_ = d.checkpoint() // It only records progress, and the periodic one tries again.
		}
		pause.For(ctx, max(backoff, leastRest), nil)
	}
}

// awaitWork returns false once ctx has ended.
func (c *cleaner) awaitWork(ctx context.Context) bool {
	for ctx.Err() == nil {
		c.mu.Lock()
		nextDue, ready := c.nextDue, len(c.ready) > 0
		c.mu.Unlock()
		if ready || nextDue <= time.Now().UnixMilli() {
			return true
		}
		var due <-chan time.Time
		if nextDue != noLimit {
			due = time.After(time.Until(time.UnixMilli(nextDue)))
		}
		select {
		case <-ctx.Done():
		case <-c.wake:
		case <-due:
		}
	}
	return false
}

// cleanNext compacts the log that needs it most, and returns it, or nil.
func (t cleanerThread) cleanNext(ctx context.Context, now time.Time) *Log {
	l := t.pick(now)
	if l == nil {
		return nil
	}
	began := time.Now()
	err := t.clean(ctx, l, now)
	if t.busyNanos.Add(int64(time.Since(began))); err == nil {
		t.runs.Add(1)
	}
	t.mu.Lock()
	delete(t.busy, l)
	t.mu.Unlock()
	l.reconsider(0, err, now)
	return l
}

func (c *cleaner) pick(now time.Time) (neediest *Log) {
	c.pickMu.Lock()
	defer c.pickMu.Unlock()
	for _, l := range c.takeDue(now.UnixMilli()) {
		if plan, err := l.planCleaning(now); err != nil || !plan.needed {
			l.reconsider(plan.dueMillis, err, now)
		} else {
			c.mu.Lock()
			c.ready[l] = plan.urgency
			c.mu.Unlock()
		}
	}
	c.mu.Lock()
	defer c.mu.Unlock()
	for l, urgency := range c.ready {
		if neediest == nil || urgency > c.ready[neediest] {
			neediest = l
		}
	}
	if neediest != nil {
		delete(c.ready, neediest)
		c.busy[neediest] = true
		c.wake.Raise() // Another thread takes over the watch.
	}
	return neediest
}

func (c *cleaner) takeDue(nowMillis int64) (logs []*Log) {
	c.mu.Lock()
	defer c.mu.Unlock()
	if c.nextDue > nowMillis {
		return nil
	}
	c.nextDue = noLimit
	for l, due := range c.due {
		if due > nowMillis {
			c.nextDue = min(c.nextDue, due)
			continue
		}
		delete(c.due, l)
		if !c.busy[l] && l != c.held { // Its thread, or the mover, nominates it again.
			logs = append(logs, l)
		}
	}
	return logs
}

// reconsider sets the next look at a log, after a look or a cleaning that ended with err.
func (l *Log) reconsider(dueMillis int64, err error, now time.Time) {
	var wait time.Duration
	switch {
	case errors.Is(err, ErrClosed) || errors.Is(err, ErrOffline):
		return
	case errors.Is(err, context.Canceled):
	case errors.Is(err, ErrDiskFull):
		l.home().space.cleanerWarnings.Do(func() {
			l.home().logger.Warn("postponing compaction until there is room for a copy of a segment", "log", l.id, "error", err)
		})
		wait = cleanerPause
	case fdcache.Exhausted(err):
		l.home().logger.Warn("postponing the compaction of a log", "log", l.id, "error", err)
		wait = 50 * retryInterval
	case err != nil:
		l.home().logger.Error("cannot compact a log, so it will grow; its records are as they were",
			"log", l.id, "error", err, "retry_in", setAsideFor)
		wait = setAsideFor
	}
	l.mu.Lock()
	defer l.mu.Unlock()
	if err != nil {
		dueMillis = now.Add(wait).UnixMilli()
		l.compaction.pausedUntil = dueMillis
	}
	l.nominate(dueMillis)
}
