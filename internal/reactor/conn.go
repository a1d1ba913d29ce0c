package reactor

import (
	"context"
	"net/netip"
	"sync"
	"sync/atomic"
	"time"

	"golang.org/x/sys/unix"

	"github.com/kontiki-log/kontiki/internal/pause"
)

// maxHeldBytes is the memory in a connection's unanswered requests and unsent
// replies at which no more of its requests are read.
const maxHeldBytes = 1 << 20

// Conn is one peer's connection.
type Conn struct {
	Listener string
	Remote   netip.AddrPort
	// Session is the Handler's own, for use by the request that is executing.
	Session any

	processor  *processor
	acceptor   *acceptor
	tls        *link // nil if the listener is plaintext
	fd         int
	ctx        context.Context
	cancel     context.CancelFunc
	writable   pause.Signal // tells the drainer to try again
	lastActive atomic.Int64 // by Server.now
	stranger   atomic.Bool  // it has yet to finish TLS and log in
	loginTimer *time.Timer  // set on adoption, for a stranger

	// Owned by the processor.
	in              input
	adopted, queued bool
	evicted         bool // the doorman has stopped counting it
	nextReady       *Conn

	mu          sync.Mutex
	first, last *Request // started, and their replies not yet sent
	inFlight    int      // how many those are
	completed   int      // how many of them are complete
	replies     int      // how many requests are done with, up to youngReplies
	heldBytes   int
	mutedUntil  time.Duration // by Server.now; 0 unless throttled
	muteTimer   *time.Timer
	handshaking bool // a goroutine has the socket, and counts as writing
	executing   bool // a request has started and has not proceeded
	writing     bool // a completer or the drainer is sending
	watched     bool // the processor wants to hear of any change to these fields
	refusing    bool // no more requests start
	finishing   bool // the server is closing
	deaf        bool // replies are dropped
	doomed      bool // to be closed at once
	closed      bool
}

func newConn(p *processor, fd int, a *acceptor, remote netip.AddrPort) *Conn {
	c := &Conn{Listener: a.Name, Remote: remote, processor: p, acceptor: a, fd: fd, writable: pause.NewSignal()}
	c.ctx, c.cancel = context.WithCancel(context.Background())
	if a.TLS != nil {
		c.tls = &link{fd: fd, local: a.addr, remote: remote}
	}
	return c
}

// NewConn returns a Conn without a socket, for requests that no Server has read.
func NewConn(ctx context.Context, listener string) *Conn { return &Conn{Listener: listener, ctx: ctx} }

// Context ends when the peer or the server closes the connection.
func (c *Conn) Context() context.Context { return c.ctx }

func (c *Conn) warn(reason error) {
	c.processor.server.warn("closing a connection", "listener", c.Listener, "remote", c.Remote, "reason", reason)
}

func (c *Conn) touch(now time.Duration) { c.lastActive.Store(int64(now)) }

// idleFor is the time without traffic. A peer that awaits a long poll or is throttled is not idle,
// nor is one whose bytes await their turn.
func (c *Conn) idleFor(now time.Duration) time.Duration {
	c.mu.Lock()
	defer c.mu.Unlock()
	if c.first != nil && !c.first.completed || c.mutedUntil != 0 || c.queued && c.in.readable {
		return 0
	}
	return max(now-time.Duration(c.lastActive.Load()), 0)
}

// notice takes in epoll's events, and reports whether c needs a turn.
func (c *Conn) notice(events uint32) bool {
	if events&(unix.EPOLLOUT|goneEvents) != 0 {
		c.writable.Raise()
	}
	if events&goneEvents != 0 {
		c.in.peerClosed = true
		c.cancel()
	}
	if events&(unix.EPOLLIN|goneEvents) == 0 {
		return false
	}
	c.in.readable, c.in.pending = true, true
	if c.tls != nil {
		c.tls.readable = true
		c.writable.Raise() // A handshake waits in the same way.
	}
	return true
}

// wake gets c a turn, from any goroutine.
func (c *Conn) wake() { c.processor.post(c, 0) }

func (c *Conn) changedLocked() {
	if c.watched {
		c.watched = false
		c.wake()
	}
}

func (c *Conn) finish(abort bool) {
	c.cancel()
	c.mu.Lock()
	defer c.mu.Unlock()
	c.refusing, c.finishing, c.doomed = true, true, c.doomed || abort
}

// beginTurn reports whether to read.
func (c *Conn) beginTurn() bool {
	c.mu.Lock()
	c.watched = false
	read, refusing := c.mayReadLocked(), c.refusing
	c.mu.Unlock()
	if refusing {
		c.in.release() // Closing may yet wait for a long poll.
	}
	return read
}

func (c *Conn) mayReadLocked() bool {
	in := &c.in
	if c.refusing || in.next != nil || in.ended || !in.pending || in.diverted || c.handshaking {
		return false
	}
	// A frame that has been begun is finished, so that it gives its memory back.
	if in.frame.buffer != nil || in.claim != nil {
		return true
	}
	// What a stranger may send next depends on the request that is executing.
	if c.mutedUntil != 0 || c.executing && c.stranger.Load() {
		return false
	}
	if c.deaf || c.inFlight < c.processor.server.options.maxInFlight && c.heldBytes < maxHeldBytes {
		return true
	}
	// What a peer sent before it left must not wait behind replies that it will not read.
	c.deaf = in.peerClosed
	return c.deaf
}

// mayStartLocked lets no throttle keep memory that other connections wait for.
func (c *Conn) mayStartLocked() bool {
	next := c.in.next
	return next != nil && !c.executing && !c.refusing && (c.mutedUntil == 0 || next.frame.awaited())
}

// startNext returns the request that has been read ahead, if its time has come.
func (c *Conn) startNext() *Request {
	if c.in.next == nil {
		return nil
	}
	c.mu.Lock()
	if !c.mayStartLocked() {
		c.mu.Unlock()
		return nil
	}
	r := c.in.next
	c.in.next, c.executing, r.handling = nil, true, r.refusal == nil
	if !c.deaf {
		c.enlistLocked(r)
	}
	c.mu.Unlock()
	if r.refusal != nil {
		r.Hangup(r.refusal)
		return nil
	}
	return r
}

func (c *Conn) enlistLocked(r *Request) {
	if c.first == nil {
		c.first = r
	} else {
		c.last.next = r
	}
	c.last, r.listed = r, true
	c.inFlight++
}

// delistLocked removes the first request, and hands over its reply, if any.
func (c *Conn) delistLocked() *Reply {
	r := c.first
	if c.first = r.next; c.first == nil {
		c.last = nil
	}
	c.inFlight--
	c.heldBytes -= r.heldBytes
	if r.completed {
		c.completed--
	}
	reply := r.reply
	r.next, r.reply, r.listed = nil, nil, false
	return reply
}

// nextStep is what a connection needs after a turn.
type nextStep int

const (
	nextEvent nextStep = iota
	nextTurn
	nextClose
	nextDivert
)

func (c *Conn) endTurn() nextStep {
	c.mu.Lock()
	defer c.mu.Unlock()
	in := &c.in
	switch {
	case c.closed:
		return nextEvent
	case c.overLocked():
		return nextClose
	case c.mayStartLocked(), c.mayReadLocked():
		return nextTurn
	case in.diverted && c.quietLocked():
		return nextDivert
	}
	c.watched = in.next != nil || in.pending || in.ended || in.diverted || c.refusing
	return nextEvent
}

func (c *Conn) quietLocked() bool { return c.first == nil && !c.executing && !c.writing && !c.refusing }

func (c *Conn) overLocked() bool {
	switch {
	case c.doomed, c.refusing && c.in.peerClosed && !c.writing:
		return true
	case c.finishing:
		return c.completed == 0 && (c.last == nil || !c.last.handling)
	case c.in.ended && c.in.next == nil && !c.refusing:
		// A peer that closed only its sending side still gets the answers that are at hand.
		return c.deaf || !c.writing && (c.last == nil || !c.last.handling)
	}
	return false
}

// close is called by the processor. If a reply is being sent, the sender lets go
// of the socket when it notices.
func (c *Conn) close() {
	c.cancel()
	c.in.release()
	c.mu.Lock()
	c.closed, c.refusing, c.deaf, c.watched = true, true, true, false
	stopTimer(c.loginTimer)
	stopTimer(c.muteTimer)
	writing := c.writing
	// A writer with nothing to send is about to let go, and can still end the stream properly.
	if c.handshaking || writing && c.first != nil && c.first.completed {
		_ = unix.Shutdown(c.fd, unix.SHUT_RDWR)
	}
	c.mu.Unlock()
	if writing {
		c.writable.Raise()
	} else {
		c.dispose()
	}
}

func stopTimer(t *time.Timer) {
	if t != nil {
		t.Stop()
	}
}

// dispose frees the socket and the unsent replies of a closed connection.
func (c *Conn) dispose() {
	c.closeSocket()
	if c.tls != nil {
		c.tls.release()
	}
	var unsent []*Reply
	c.mu.Lock()
	for c.first != nil {
		unsent = append(unsent, c.delistLocked())
	}
	c.mu.Unlock()
	for _, reply := range unsent {
		reply.release()
	}
}
