package reactor

import (
	"slices"
	"sync"
	"time"
)

const (
	// smallFrameBytes is the size up to which a frame that is not bulk is outside
	// the budget. Heartbeats and the fetches of a session are far below it.
	smallFrameBytes = 64 << 10
	// hugeFrameBytes is above what clients send with their default settings.
	hugeFrameBytes = 2 << 20
)

// budget bounds the memory in frames. Its lanes do not lend to each other, so
// writes cannot starve the fetches that release them, and a few huge frames
// cannot starve ordinary writes.
type budget struct{ bulk, reserve, huge lane }

// init shares out total. While any frame waits, remind is called at every interval.
func (b *budget) init(total int, interval time.Duration, remind func()) {
	for l, limit := range map[*lane]int{&b.bulk: total / 2, &b.reserve: total / 4, &b.huge: total / 4} {
		l.limit, l.interval, l.remind = limit, interval, remind
	}
}

// laneFor returns nil for a frame that need not ask.
func (b *budget) laneFor(size int, bulk bool) *lane {
	switch {
	case size <= inputBytes, size <= smallFrameBytes && !bulk:
		return nil
	case bulk && size > hugeFrameBytes:
		return &b.huge
	case bulk:
		return &b.bulk
	}
	return &b.reserve
}

// lane grants memory first come, first served. An empty lane grants any size,
// so a frame that is larger than the limit still gets its turn.
type lane struct {
	limit    int
	interval time.Duration
	remind   func()

	mu        sync.Mutex
	used      int
	waiting   []*claim
	reminding bool
}

// claim is a connection's place in a lane's queue.
type claim struct {
	lane    *lane
	conn    *Conn
	size    int
	granted bool // guarded by lane.mu
}

// acquire takes size bytes and returns nil, or else a claim to them. When that
// is granted, c is woken.
func (l *lane) acquire(c *Conn, size int) *claim {
	l.mu.Lock()
	defer l.mu.Unlock()
	if len(l.waiting) == 0 && l.fits(size) {
		l.used += size
		return nil
	}
	waiter := &claim{lane: l, conn: c, size: size}
	l.waiting = append(l.waiting, waiter)
	if !l.reminding {
		l.reminding = true
		time.AfterFunc(l.interval, l.tick)
	}
	return waiter
}

func (l *lane) fits(size int) bool { return l.used == 0 || l.used+size <= l.limit }

func (l *lane) release(size int) {
	l.mu.Lock()
	l.used -= size
	var granted []*claim
	for len(l.waiting) > 0 && l.fits(l.waiting[0].size) {
		first := l.waiting[0]
		l.waiting[0], l.waiting = nil, l.waiting[1:]
		l.used += first.size
		first.granted = true
		granted = append(granted, first)
	}
	l.mu.Unlock()
	for _, waiter := range granted {
		waiter.conn.wake()
	}
}

func (l *lane) contended() bool {
	l.mu.Lock()
	defer l.mu.Unlock()
	return len(l.waiting) > 0
}

func (l *lane) tick() {
	l.mu.Lock()
	again := len(l.waiting) > 0
	l.reminding = again
	l.mu.Unlock()
	if again {
		l.remind()
		time.AfterFunc(l.interval, l.tick)
	}
}

func (w *claim) isGranted() bool {
	w.lane.mu.Lock()
	defer w.lane.mu.Unlock()
	return w.granted
}

// withdraw gives up the claim, granted or not.
func (w *claim) withdraw() {
	l, refund := w.lane, 0
	l.mu.Lock()
	if w.granted {
		refund = w.size
	}
	l.waiting = slices.DeleteFunc(l.waiting, func(other *claim) bool { return other == w })
	l.mu.Unlock()
	l.release(refund)
}
