package replica

import (
	"cmp"
	"time"

	"github.com/twmb/franz-go/pkg/kmsg"
)

// isThrottled is false for as long after a follower has drawn level as its leader may
// hold the high watermark back for it, which begins before it is in the ISR.
func (s *fetcherSession) isThrottled(entry *followed, now time.Time) bool {
	return entry.partition.throttled.Load() && now.Sub(entry.levelAt) > s.fetcher.m.maxLag
}

// account charges the follower's throttle for what a throttled partition has been sent.
func (s *fetcherSession) account(entry *followed, now time.Time, reply *kmsg.FetchResponseTopicPartition) {
	if bytes := len(reply.RecordBatches); bytes > 0 && s.isThrottled(entry, now) {
		s.fetcher.m.followerThrottle.charge(now, bytes)
		s.charged = true
	}
	if reply.DivergingEpoch.EndOffset >= 0 {
		return
	}
	// Under steady writes a follower is never at the end, only where the end was.
	if goal := cmp.Or(entry.goal, reply.HighWatermark); goal > 0 && int64(entry.partition.log.End()) >= goal {
		entry.levelAt = now
	}
	entry.goal = reply.HighWatermark
}

// pace leaves the throttled partitions out of the session while the throttle is overdrawn.
func (s *fetcherSession) pace() {
	hold := func(entry *followed) {
		if entry.resting || !entry.partition.throttled.Load() {
			return
		}
		if now := time.Now(); s.isThrottled(entry, now) && !s.fetcher.m.followerThrottle.admits(now, entry.partition) {
			s.leaveOut(entry)
		}
	}
	for _, entry := range s.moved {
		hold(entry)
	}
	if s.charged {
		// The leader would also serve those that the last reply had no room for.
		for _, entry := range s.all {
			hold(entry)
		}
		s.charged = false
	}
}

func (p *partition) tryAgain(*wakeups) {
	p.mu.Lock()
	defer p.mu.Unlock()
	if p.fetcher != nil {
		p.fetcher.askAgain(p, p.epoch)
	}
}
