package logstore

import (
	"context"
	"time"

	"github.com/kontiki-log/kontiki/internal/config"
)

// leastRollAge keeps records with old timestamps from making max.compaction.lag.ms roll at every look.
const leastRollAge = time.Minute

// compaction is what a log remembers of the cleaner. Times are in Unix milliseconds.
type compaction struct {
	// cleanedTo is the first dirty offset: below it, no key has two records.
	cleanedTo int64
	// horizon is when the first of the tombstones and markers below cleanedTo may go, or 0 if there is none.
	horizon     int64
	pausedUntil int64
	cancel      context.CancelFunc // Set while the log is being compacted.
}

// abort ends a cleaning without waiting for it. It will change nothing more in the log.
func (c *compaction) abort() {
	if c.cancel != nil {
		c.cancel()
	}
}

// cleaningPlan is the outcome of a look at a log.
type cleaningPlan struct {
	needed    bool
	urgency   float64
	end       int64 // The segments before this offset may be compacted.
	dueMillis int64 // When time alone may change the outcome.
}

// reached reports whether a time has come, and otherwise makes the plan due then.
func (p *cleaningPlan) reached(millis int64, now time.Time) bool {
	if millis > now.UnixMilli() {
		p.dueMillis = min(p.dueMillis, millis)
		return false
	}
	return true
}

// planCleaning decides whether the log needs compaction, and rolls an active
// segment that has reached max.compaction.lag.ms.
func (l *Log) planCleaning(now time.Time) (cleaningPlan, error) {
	l.upkeepMu.Lock()
	defer l.upkeepMu.Unlock()
	plan := cleaningPlan{dueMillis: noLimit}
	l.mu.Lock()
	c, state, err := l.config.Value(), l.compaction, l.usable()
	if err != nil || !c.Compact || c.Held || !plan.reached(state.pausedUntil, now) {
		l.mu.Unlock()
		return plan, err
	}
	err = l.rollIfLagging(&plan, &c, now)
	first, limit := l.segmentAt(l.start.Load()), l.cleanableLimit()
	if limit < l.segmentAt(l.recovery.segment) {
		plan.dueMillis = now.UnixMilli() // The high watermark moves too often to tell the cleaner.
	}
	segments := l.segments[min(first, limit) : limit+1] // Only a holder of upkeepMu changes these.
	l.mu.Unlock()
	if err == nil {
		err = l.weigh(&plan, segments, &c, state, now)
	}
	return plan, err
}

// cleanableLimit is the place of the first segment that compaction must leave
// alone. A record may erase an earlier one only once neither a truncation nor a
// crash can take it back: it is committed, and synced, and no transaction at or
// before it is undecided. Damage stops it too. It needs mu.
func (l *Log) cleanableLimit() int {
	return l.segmentAt(min(l.lastStable(l.highWatermark.Load()), l.recovery.segment, l.soundUpTo()))
}

// rollIfLagging needs mu.
func (l *Log) rollIfLagging(plan *cleaningPlan, c *config.Topic, now time.Time) error {
	s := l.active()
	if s.size == 0 || c.MaxCompactionLag == noLimit {
		return nil
	}
	since := l.activeSinceMillis
	if first := s.index.FirstTimestamp; first >= 0 {
		since = min(since, first)
	}
	due := max(since+c.MaxCompactionLag.Milliseconds(), l.activeSinceMillis+min(c.MaxCompactionLag, leastRollAge).Milliseconds())
	if !plan.reached(due, now) {
		return nil
	}
	return l.roll(l.end.Load(), now)
}

// weigh judges all segments but the last, which only says where they end.
func (l *Log) weigh(plan *cleaningPlan, segments []*logSegment, c *config.Topic, state compaction, now time.Time) error {
	var cleanBytes, dirtyBytes int64
	var overdue bool
	for i, s := range segments[:len(segments)-1] {
		end := segments[i+1].base
		if end <= state.cleanedTo || s.size == 0 {
			cleanBytes, plan.end = cleanBytes+s.size, end
			continue
		}
		if c.MinCompactionLag > 0 || c.MaxCompactionLag != noLimit {
			first, newest, err := l.timesOf(s)
			if err != nil {
				return err
			}
			if c.MinCompactionLag > 0 && !plan.reached(newest+c.MinCompactionLag.Milliseconds(), now) {
				break
			}
			overdue = overdue || c.MaxCompactionLag != noLimit && plan.reached(first+c.MaxCompactionLag.Milliseconds(), now)
		}
		dirtyBytes, plan.end = dirtyBytes+s.size, end
	}
	if cleanBytes+dirtyBytes == 0 {
		return nil
	}
	plan.urgency = float64(dirtyBytes) / float64(cleanBytes+dirtyBytes)
	plan.needed = plan.urgency > c.MinCleanableDirtyRatio
	if overdue || state.horizon != 0 && plan.reached(state.horizon, now) {
		plan.needed, plan.urgency = true, plan.urgency+1 // A deadline goes before any ratio.
	}
	return nil
}
