package replica

import (
	"math"
	"slices"
	"sync"
	"time"

	"github.com/kontiki-log/kontiki/metadata"
)

const (
	// throttleBurst is how much unused time a throttle can make up for.
	throttleBurst = 200 * time.Millisecond
	// shortestHold bounds how often the replicas that wait are looked at.
	shortestHold = 50 * time.Millisecond
	longestHold  = time.Hour
)

// A throttle paces the replicas that are catching up on one side of a broker (KIP-73).
// A batch cannot be split, so a read may overdraw it, and the next waits until that is paid off.
type throttle struct {
	mu      sync.Mutex
	rate    int64 // bytes a second
	credit  float64
	at      time.Time // of credit
	waiting []heldBack
	waits   map[heldBack]bool
	timer   *time.Timer
}

// heldBack is what a throttle has turned away.
type heldBack interface {
	// tryAgain is called with no lock held.
	tryAgain(*wakeups)
}

// setRate takes effect at once, also for those who wait.
func (t *throttle) setRate(now time.Time, rate int64) {
	t.mu.Lock()
	defer t.mu.Unlock()
	if rate == t.rate {
		return
	}
	t.refill(now)
	if t.rate == math.MaxInt64 {
		t.credit = 0
	}
	t.rate = rate
	if t.timer != nil && len(t.waiting) > 0 {
		t.timer.Reset(0)
	}
}

func (t *throttle) refill(now time.Time) {
	if now.After(t.at) {
		rate := float64(t.rate)
		t.credit, t.at = min(t.credit+rate*now.Sub(t.at).Seconds(), rate*throttleBurst.Seconds()), now
	}
}

// admits reports whether h may read now. If not, h is told when to try again.
func (t *throttle) admits(now time.Time, h heldBack) bool {
	t.mu.Lock()
	defer t.mu.Unlock()
	if t.refill(now); t.rate == math.MaxInt64 || t.rate > 0 && t.credit >= 0 {
		return true
	}
	if len(t.waiting) == 0 {
		hold := longestHold
		if t.rate > 0 {
			hold = time.Duration(min(-t.credit/float64(t.rate), hold.Seconds()) * float64(time.Second))
		}
		t.waits, t.timer = map[heldBack]bool{}, time.AfterFunc(max(hold+time.Millisecond, shortestHold), t.release)
	}
	if !t.waits[h] {
		t.waits[h], t.waiting = true, append(t.waiting, h)
	}
	return false
}

func (t *throttle) charge(now time.Time, bytes int) {
	t.mu.Lock()
	defer t.mu.Unlock()
	if t.refill(now); t.rate != math.MaxInt64 {
		t.credit -= float64(bytes)
	}
}

// release lets those who wait try again, the longest first.
func (t *throttle) release() {
	w := newWakeups()
	for _, h := range t.takeWaiting() {
		h.tryAgain(w)
	}
	w.run()
}

func (t *throttle) takeWaiting() []heldBack {
	t.mu.Lock()
	defer t.mu.Unlock()
	if t.timer != nil {
		t.timer.Stop()
	}
	waiting := t.waiting
	t.waiting, t.waits, t.timer = nil, nil, nil
	return waiting
}

// throttling says which of a broker's throttles apply to a replica.
type throttling struct {
	asLeader bool
	// asFollower is false while it is in the ISR.
	asFollower bool
	// move is the partition's state while it has a throttled move, which slows only the replicas that it adds.
	move *metadata.Partition
}

// moveRate is the lowest throttle of the moves that a broker has a part in. The plan's
// holds between its moves as well, or else each would start with the last one's debt forgiven.
func moveRate(img *metadata.Image, self metadata.BrokerID) int64 {
	rate := int64(math.MaxInt64)
	if plan := img.Plan(); plan.IsRunning() && plan.Throttle > 0 {
		rate = plan.Throttle
	}
	for id := range img.Reassigning() {
		if p := img.Partition(id); p.Throttle > 0 && (p.Leader == self || slices.Contains(p.Adding, self)) {
			rate = min(rate, p.Throttle)
		}
	}
	return rate
}

// throttles reports whether the leader's throttle applies to a follower. It needs the partition's lock.
func (p *partition) throttles(follower metadata.BrokerID) bool {
	return p.throttlesFollowers || p.throttledMove != nil && slices.Contains(p.throttledMove.Adding, follower)
}

// setThrottling needs the partition's lock.
func (p *partition) setThrottling(w *wakeups, next throttling) {
	if p.throttlesFollowers && !next.asLeader || p.throttledMove != nil && next.move == nil {
		p.notify(w, grew)
	}
	p.throttlesFollowers, p.throttledMove = next.asLeader, next.move
	if p.throttled.Swap(next.asFollower) && !next.asFollower && p.fetcher != nil {
		p.fetcher.askAgain(p, p.epoch)
	}
}
