package reactor

import (
	"errors"
	"fmt"
	"os"
	"sync"
	"syscall"
	"time"

	"golang.org/x/sys/unix"
)

// orders are what a processor can be told to do to all its connections.
type orders uint8

const (
	orderSweep  orders = 1 << iota // close those that are idle or stalled
	orderFinish                    // close each once it is owed nothing, then stop
	orderAbort                     // close them now
)

// processor reads the sockets of one edge-triggered epoll set and cuts frames.
// It waits for that set in Go's poller, so it needs no thread of its own.
type processor struct {
	server  *Server
	epollFD int
	epoll   *os.File
	raw     syscall.RawConn
	bell    int // an eventfd in the set, rung by post
	watchdog

	// Owned by the goroutine in run.
	conns     map[int32]*Conn
	ready     connQueue
	events    [64]unix.EpollEvent
	polled    int
	pollFunc  func(uintptr) bool
	now       time.Duration
	idleTimer *time.Timer // nil while no sweep is due
	finishing bool

	mu      sync.Mutex
	inbox   []*Conn // new, or with something changed
	orders  orders
	stopped bool
}

func newProcessor(s *Server) (*processor, error) {
	fd, err := unix.EpollCreate1(unix.EPOLL_CLOEXEC)
	if err != nil {
		return nil, err
	}
	err = unix.SetNonblock(fd, true) // This makes NewFile put it in Go's poller.
	p := &processor{server: s, epollFD: fd, epoll: os.NewFile(uintptr(fd), "epoll"), conns: map[int32]*Conn{}}
	if err == nil {
		p.raw, err = p.epoll.SyscallConn()
	}
	if err == nil {
		p.bell, err = unix.Eventfd(0, unix.EFD_CLOEXEC|unix.EFD_NONBLOCK)
	}
	if err != nil {
		return nil, errors.Join(err, p.epoll.Close())
	}
	if err := p.watch(p.bell, unix.EPOLLIN); err != nil {
		return nil, errors.Join(err, p.epoll.Close(), unix.Close(p.bell))
	}
	p.pollFunc = func(epoll uintptr) bool {
		p.polled = pollNow(epoll, p.events[:])
		return p.polled > 0
	}
	p.initWatchdog(p.resume)
	return p, nil
}

func (p *processor) watch(fd int, events uint32) error {
	return unix.EpollCtl(p.epollFD, unix.EPOLL_CTL_ADD, fd, &unix.EpollEvent{Events: events | unix.EPOLLET, Fd: int32(fd)})
}

// post asks the processor, from any goroutine, to look at c, if any, and obey o.
func (p *processor) post(c *Conn, o orders) {
	p.mu.Lock()
	defer p.mu.Unlock()
	if p.stopped {
		return
	}
	if len(p.inbox) == 0 && p.orders == 0 {
		signal(p.bell)
	}
	if c != nil {
		p.inbox = append(p.inbox, c)
	}
	p.orders |= o
}

// run gives each ready connection a turn, and looks for events between rounds.
func (p *processor) run() {
	for !p.finishing || len(p.conns) > 0 {
		p.poll()
		for range p.ready.length {
			if !p.turn(p.ready.pop()) {
				return
			}
		}
	}
	p.mu.Lock()
	p.stopped = true
	p.mu.Unlock()
	if p.idleTimer != nil {
		p.idleTimer.Stop()
	}
	_ = unix.Close(p.bell)
	_ = p.epoll.Close()
	p.server.processing.Done()
}

// resume carries on in place of a goroutine that is stuck in a request of c.
func (p *processor) resume(c *Conn) {
	p.ready.push(c)
	p.server.working.Go(p.run)
}

func (p *processor) poll() {
	if p.ready.length > 0 {
		p.pollFunc(uintptr(p.epollFD))
	} else if err := p.raw.Read(p.pollFunc); err != nil {
		panic(fmt.Sprintf("reactor: wait for epoll: %v", err))
	}
	p.now = p.server.now()
	rung := false
	for _, event := range p.events[:p.polled] {
		if int(event.Fd) == p.bell {
			rung = true
		} else if c := p.conns[event.Fd]; c != nil && c.notice(event.Events) {
			p.ready.push(c)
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
	p.server.open[c.Listener].Add(1)
	if err := p.watch(c.fd, unix.EPOLLIN|unix.EPOLLOUT|unix.EPOLLRDHUP); err != nil {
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
	case nextEvent:
	}
	return true
}

// dispatch handles a small request in place when that overtakes nobody, which
// saves waking another thread. Large ones are worth the handlers' parallelism.
func (p *processor) dispatch(r *Request) bool {
	s := p.server
	if len(r.frame.bytes) > smallFrameBytes || len(s.requests) > 0 || p.stuck.Load() || s.options.alwaysQueue {
		s.requests <- r
		return true
	}
	ticket := p.enter(r.conn)
	r.execute()
	return p.leave(ticket)
}

func (p *processor) close(c *Conn) {
	delete(p.conns, int32(c.fd))
	p.server.open[c.Listener].Add(-1)
	// Closing alone would leave it in the set while any duplicate is open.
	_ = unix.EpollCtl(p.epollFD, unix.EPOLL_CTL_DEL, c.fd, nil)
	c.close()
}

// sweep closes idle connections, and those that sit on memory that others await.
func (p *processor) sweep() {
	o := &p.server.options
	nextDue := o.IdleTimeout
	for _, c := range p.conns {
		if err := c.in.stalled(p.now, o.StallTimeout); err != nil {
			c.warn(err)
			p.close(c)
		} else if left := o.IdleTimeout - c.idleFor(p.now); o.IdleTimeout > 0 && left <= 0 {
			o.Logger.Debug("closing an idle connection", "listener", c.Listener, "remote", c.Remote)
			p.close(c)
		} else {
			nextDue = min(nextDue, left)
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
