package reactor

import (
	"fmt"
	"maps"
	"slices"
	"sync"
	"sync/atomic"
	"time"

	"golang.org/x/sys/unix"
)

// orders are what a processor can be told to do to all its connections.
type orders uint8

const (
	orderSweep  orders = 1 << iota // close those that are idle or stalled
	orderTrim                      // close those that exceed Limits.Total
	orderFinish                    // close each once it is owed nothing, then stop
	orderAbort                     // close them now
)

const (
	socketEvents = unix.EPOLLIN | unix.EPOLLOUT | unix.EPOLLRDHUP
	goneEvents   = unix.EPOLLRDHUP | unix.EPOLLHUP | unix.EPOLLERR
)

// inPlaceBytes is the size up to which a processor handles a request itself.
const inPlaceBytes = 128 << 10

// What a descriptor in a processor's set is.
const (
	connTag int32 = iota
	guestTag
	bellTag
)

// processor reads the sockets of one epoll set, cuts frames, and does the work that is small.
type processor struct {
	server   *Server
	requests requestChannel
	bell     int // an eventfd in the set, rung by post
	poller
	watchdog
	// handedOn says that another goroutine has been given work, for which it had best have this thread.
	handedOn atomic.Bool
	// flushing counts the connections that someone is writing to.
	flushing sync.WaitGroup

	// Owned by the goroutine in run.
	conns     map[int32]*Conn
	ready     connQueue
	visits    []*guestSocket
	sequels   []Sequel
	now       time.Duration
	idleTimer *time.Timer // nil while no sweep is due
	finishing bool

	mu      sync.Mutex
	inbox   []*Conn // new, or with something changed
	guests  map[int32]*guestSocket
	orders  orders
	stopped bool
}

func newProcessor(s *Server, queued int) (p *processor, err error) {
	p = &processor{server: s, requests: make(requestChannel, queued), conns: map[int32]*Conn{}, guests: map[int32]*guestSocket{}}
	if err := p.open(); err != nil {
		return nil, err
	}
	if p.bell, err = unix.Eventfd(0, unix.EFD_CLOEXEC|unix.EFD_NONBLOCK); err == nil {
		if err = p.watch(p.bell, unix.EPOLLIN, bellTag); err != nil {
			_ = unix.Close(p.bell)
		}
	}
	if err != nil {
		p.poller.close()
		return nil, err
	}
	p.initWatchdog(p.resume)
	return p, nil
}

// post asks the processor, from any goroutine, to look at c, if any, and obey o.
func (p *processor) post(c *Conn, o orders) {
	p.mu.Lock()
	defer p.mu.Unlock()
	if p.stopped {
		return
	}
	if len(p.inbox) == 0 && p.orders == 0 {
		ring(p.bell)
	}
	if c != nil {
		p.inbox = append(p.inbox, c)
	}
	p.orders |= o
}

// run gives each ready connection a turn, and looks for events between rounds.
func (p *processor) run() {
	for {
		for range p.ready.length {
			if !p.turn(p.ready.pop()) {
				return
			}
		}
		if !p.runSequels() || !p.visit() {
			return
		}
		if p.finishing && len(p.conns) == 0 {
			p.stop()
			return
		}
		p.look()
	}
}

func (p *processor) stop() {
	p.mu.Lock()
	p.stopped = true
	guests := slices.Collect(maps.Values(p.guests))
	p.mu.Unlock()
	for _, s := range guests {
		_ = s.Close()
	}
	if p.idleTimer != nil {
		p.idleTimer.Stop()
	}
	_ = unix.Close(p.bell)
	p.poller.close()
	close(p.requests)
	p.server.processing.Done()
}

// resume carries on in place of a goroutine that is stuck, in a request of c if there is one.
func (p *processor) resume(c *Conn) {
	if c != nil {
		p.ready.push(c)
	}
	p.server.working.Go(p.run)
}

// look takes in events, and waits for some if there is nothing else to do.
func (p *processor) look() {
	var events []unix.EpollEvent
	if p.ready.length > 0 {
		events = p.poll()
	} else {
		events = p.wait(p.handedOn.Swap(false))
	}
	p.now = p.server.now()
	rung := false
	for _, event := range events {
		switch event.Pad {
		case bellTag:
			rung = true
		case guestTag:
			p.noticeGuest(event)
		default:
			if c := p.conns[event.Fd]; c != nil && c.notice(event.Events) {
				p.ready.push(c)
			}
		}
	}
	if rung {
		p.readInbox()
	}
}

func (p *processor) readInbox() {
	p.mu.Lock()
	inbox, o := p.inbox, p.orders
	p.inbox, p.orders = nil, 0
	p.mu.Unlock()
	for _, c := range inbox {
		if !c.adopted {
			p.adopt(c)
		}
		c.in.pending = c.in.pending || c.in.claim != nil
		p.ready.push(c)
	}
	if o&orderSweep != 0 {
		p.sweep()
	}
	if o&orderTrim != 0 {
		p.trim()
	}
	if o&(orderFinish|orderAbort) != 0 {
		p.finishing = true
		for _, c := range p.conns {
			c.finish(o&orderAbort != 0)
			p.ready.push(c)
		}
	}
}

func (p *processor) adopt(c *Conn) {
	c.adopted = true
	c.touch(p.now)
	p.conns[int32(c.fd)] = c
	c.demandLogin()
	if err := p.watch(c.fd, socketEvents, connTag); err != nil {
		c.warn(fmt.Errorf("add the socket to epoll: %w", err))
		p.close(c)
	}
	if p.idleTimer == nil {
		p.sweepIn(p.server.options.IdleTimeout)
	}
}

// turn reads and starts at most one request. It returns false if that stalled
// and the processor now belongs to another goroutine.
func (p *processor) turn(c *Conn) bool {
	if c.beginTurn() {
		c.readFrame()
	}
	if r := c.startNext(); r != nil && !p.dispatch(r) {
		return false
	}
	switch c.endTurn() {
	case nextTurn:
		p.ready.push(c)
	case nextClose:
		p.close(c)
	case nextDivert:
		p.divert(c)
	case nextEvent:
	}
	return true
}

// dispatch handles a small request in place when that overtakes nobody, which
// saves waking another thread. Large ones are worth the handlers' parallelism.
func (p *processor) dispatch(r *Request) bool {
	if len(r.frame.bytes) > inPlaceBytes || len(p.requests) > 0 || p.stuck.Load() || p.server.options.alwaysQueue {
		p.handedOn.Store(true)
		p.requests <- r
		return true
	}
	ticket := p.enter(r.conn)
	sequel, proceeded := r.execute()
	if !p.leave(ticket) {
		follow(sequel)
		return false
	}
	if sequel != nil {
		p.sequels = append(p.sequels, sequel)
	}
	if !proceeded {
		p.handedOn.Store(true)
	}
	return true
}

// runSequels returns false if one stalled and the processor now belongs to another goroutine.
func (p *processor) runSequels() bool {
	for len(p.sequels) > 0 {
		sequel := pop(&p.sequels)
		ticket := p.enter(nil)
		if sequel.Run(); !p.leave(ticket) {
			return false
		}
	}
	return true
}

func pop[T any](stack *[]T) T {
	last := len(*stack) - 1
	item := (*stack)[last]
	*stack = slices.Delete(*stack, last, last+1)
	return item
}

func (p *processor) close(c *Conn) {
	delete(p.conns, int32(c.fd))
	if !c.evicted {
		p.server.leave(c)
	}
	p.forget(c.fd)
	c.close()
}

// sweep closes idle connections, and those that sit on memory that others await.
func (p *processor) sweep() {
	o := &p.server.options
	nextDue := o.IdleTimeout
	for _, c := range p.conns {
		if err := c.in.stalled(p.now, o.stallTimeout); err != nil {
			c.warn(err)
			p.close(c)
		} else if left := o.IdleTimeout - c.idleFor(p.now); o.IdleTimeout > 0 && left <= 0 {
			o.Logger.Debug("closing an idle connection", "listener", c.Listener, "remote", c.Remote)
			p.close(c)
		} else {
			nextDue = min(nextDue, left)
			if next := c.in.next; next != nil && next.frame.awaited() {
				p.ready.push(c) // It may be throttled.
			}
		}
	}
	p.sweepIn(max(nextDue, o.IdleTimeout/16)) // Each sweep visits all, so they must be few.
}

func (p *processor) sweepIn(delay time.Duration) {
	if p.idleTimer != nil {
		p.idleTimer.Stop()
		p.idleTimer = nil
	}
	if p.server.options.IdleTimeout > 0 && len(p.conns) > 0 {
		p.idleTimer = time.AfterFunc(delay, func() { p.post(nil, orderSweep) })
	}
}

// connQueue is a first-in, first-out queue that holds a connection at most once.
type connQueue struct {
	first, last *Conn
	length      int
}

func (q *connQueue) push(c *Conn) {
	if c.queued {
		return
	}
	if q.length == 0 {
		q.first = c
	} else {
		q.last.nextReady = c
	}
	q.last, c.queued = c, true
	q.length++
}

func (q *connQueue) pop() *Conn {
	c := q.first
	q.first, c.nextReady, c.queued = c.nextReady, nil, false
	if q.length--; q.length == 0 {
		q.last = nil
	}
	return c
}
