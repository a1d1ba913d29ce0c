package reactor

import (
	"slices"
	"sync"
	"sync/atomic"
	"time"
)

const (
	// smallFrameBytes is the size up to which a frame that is not bulk is outside
	// the budget. Heartbeats and the fetches of a session are far below it.
	smallFrameBytes = 64 << 10
	// tokenBytes is that size before a login. It holds a large OAuth token, so strangers
	// who fill their lane cannot keep clients, or other nodes, from logging in.
	tokenBytes = 16 << 10
	// hugeFrameBytes is above what clients send with their default settings.
	hugeFrameBytes = 2 << 20
)

// budget bounds the memory in frames. Its lanes do not lend to each other, so
// writes cannot starve the fetches that release them, and a few huge frames
// cannot starve ordinary writes. Peers that have yet to log in have a small lane on top of the total.
type budget struct{ bulk, reserve, huge, strangers lane }

// init shares out total. While any frame waits, remind is called at every interval.
func (b *budget) init(total int, interval time.Duration, remind func()) {
	for l, limit := range map[*lane]int{&b.bulk: total / 2, &b.reserve: total / 4, &b.huge: total / 4, &b.strangers: total / 16} {
		l.limit, l.interval, l.remind = limit, interval, remind
	}
}

// laneFor returns nil for a frame that need not ask.
func (b *budget) laneFor(size int, bulk, stranger bool) *lane {
	switch {
	case size <= inputBytes, stranger && size <= tokenBytes:
		return nil
	case stranger:
		return &b.strangers
	case size <= smallFrameBytes && !bulk:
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

	// No lock is taken while nobody waits.
	used   atomic.Int64
	queued atomic.Bool // waiting is not empty; it changes under mu

	mu        sync.Mutex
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
	if !l.queued.Load() && l.take(size) {
		return nil
	}
	waiter := &claim{lane: l, conn: c, size: size}
	l.mu.Lock()
	l.waiting = append(l.waiting, waiter)
	l.queued.Store(true)
	if !l.reminding {
		l.reminding = true
		time.AfterFunc(l.interval, l.tick)
	}
	l.mu.Unlock()
	l.grant() // A release may have come before it could see the queue.
	return waiter
}

func (l *lane) take(size int) bool {
	for {
		used := l.used.Load()
		if used > 0 && used+int64(size) > int64(l.limit) {
			return false
		}
		if l.used.CompareAndSwap(used, used+int64(size)) {
			return true
		}
	}
}

func (l *lane) release(size int) {
	if l.used.Add(-int64(size)); l.queued.Load() {
		l.grant()
	}
}

func (l *lane) grant() {
	l.mu.Lock()
	var granted []*claim
	for len(l.waiting) > 0 && l.take(l.waiting[0].size) {
		first := l.waiting[0]
		l.waiting[0], l.waiting = nil, l.waiting[1:]
		first.granted = true
		granted = append(granted, first)
	}
	l.queued.Store(len(l.waiting) > 0)
	l.mu.Unlock()
	for _, waiter := range granted {
		waiter.conn.wake()
	}
}

func (l *lane) contended() bool { return l.queued.Load() }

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
