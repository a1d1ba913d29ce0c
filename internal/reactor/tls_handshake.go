package reactor

import (
	"crypto/tls"
	"errors"
	"fmt"
	"net"
)

// handshakeBytes bounds what a peer may send in a handshake. Java allows a chain of certificates half of it.
const handshakeBytes = 64 << 10

var (
	errNotTLS        = errors.New("the listener expects TLS, but this is plaintext; set the client's security.protocol to SSL or SASL_SSL")
	errLongHandshake = fmt.Errorf("it exceeds %d bytes", handshakeBytes)
	errLeftHandshake = errors.New("the peer closed the connection, as it would on a timeout or if it did not trust this node's certificate")
)

// A handshakeQueue bounds the handshakes that compute at once. New ones pass both its stages
// and those under way only the second, so that in a storm some finish rather than all time out.
type handshakeQueue struct{ opening, computing chan struct{} }

func newHandshakeQueue(atOnce int) handshakeQueue {
	return handshakeQueue{make(chan struct{}, atOnce), make(chan struct{}, atOnce)}
}

// awaitHello reads a new connection until its first record is whole. Until then it costs no goroutine.
func (c *Conn) awaitHello() {
	in, l := &c.in, c.tls
	n, full := l.fill(0)
	l.tidy()
	l.trickle.await(l.fd, l.lacking())
	switch unread := l.unread(); {
	case len(unread) > 0 && unread[0] != handshakeRecord:
		c.acceptor.tally.failedHandshakes.Add(1)
		c.refuse(errNotTLS)
	case l.nextRecord() == 0:
		in.readable, in.ended = full || n > 0 && in.peerClosed, l.ended != nil
		in.pending = in.readable
	default:
		// The connection stays readable, since the handshake may leave bytes behind.
		l.begun = true
		c.mu.Lock()
		c.handshaking, c.writing = true, true
		c.mu.Unlock()
		c.processor.flushing.Add(1)
		c.processor.handedOn.Store(true)
		go c.shakeHands()
	}
}

// shakeHands runs as the connection's writer, which keeps the descriptor from being closed under it.
func (c *Conn) shakeHands() {
	s := c.processor.server
	h := &handshake{link: c.tls, conn: c, queue: s.clientHandshakes, allowance: handshakeBytes}
	if c.acceptor.Internal {
		h.queue = s.internalHandshakes
	}
	err := h.run()
	switch {
	case err == nil:
		c.acceptor.tally.handshakes.Add(1)
		if c.acceptor.Screen == nil {
			c.MarkLoggedIn()
		}
	case !c.givenUp():
		c.acceptor.tally.failedHandshakes.Add(1)
		// The error may quote a whole list from the peer, such as its cipher suites.
		c.warn(fmt.Errorf("the TLS handshake failed: %.500w", err))
	}
	c.mu.Lock()
	c.handshaking = false
	if err != nil {
		c.doomed, c.refusing = true, true
	}
	c.mu.Unlock()
	c.flush(true)
}

// givenUp reports whether this side has decided to close a connection that is still in its handshake.
func (c *Conn) givenUp() bool {
	c.mu.Lock()
	defer c.mu.Unlock()
	return c.refusing
}

// A handshake is the net.Conn beneath TLS until the session is up. Unlike its link it waits for
// the peer, and it gives up its place in the queue while it does, so a slow peer holds up nobody.
type handshake struct {
	*link
	conn      *Conn
	queue     handshakeQueue
	allowance int

	answered           bool // something has been sent
	opening, computing bool // the places that it holds
}

func (h *handshake) run() error {
	if err := h.takePlace(); err != nil {
		h.leavePlace()
		return err
	}
	session := newTLSSession(tls.Server, h, h.conn.acceptor.TLS)
	err := session.Handshake()
	h.leavePlace()
	h.flush()
	if err != nil {
		return err
	}
	state := session.ConnectionState()
	session.beneath.Conn = h.link
	h.session, h.state = session, &state
	h.tidy()
	return nil
}

func (h *handshake) takePlace() error {
	if !h.answered {
		// Only here does a peer that has closed lose its turn. Once answered, it may have sent requests, which must be executed.
		select {
		case h.queue.opening <- struct{}{}:
			h.opening = true
		case <-h.conn.ctx.Done():
			return errLeftHandshake
		}
	}
	h.queue.computing <- struct{}{}
	h.computing = true
	if h.conn.givenUp() {
		return net.ErrClosed
	}
	h.beginSealing(0)
	return nil
}

func (h *handshake) leavePlace() {
	if h.computing {
		<-h.queue.computing
	}
	if h.opening {
		<-h.queue.opening
	}
	h.opening, h.computing = false, false
}

// flush sends what TLS has written. If the peer is gone, reading finds that out.
func (h *handshake) flush() {
	for h.endSealing(); ; <-h.conn.writable {
		n, err := h.drain(0)
		h.answered = h.answered || n > 0
		if !errors.Is(err, errSocketFull) {
			freeBuffer(&h.sending)
			return
		}
	}
}

func (h *handshake) Read(b []byte) (int, error) {
	if h.nextRecord() == 0 {
		h.leavePlace()
		h.flush()
		if err := h.awaitRecord(); err != nil {
			return 0, err
		}
		if err := h.takePlace(); err != nil {
			return 0, err
		}
	}
	n := h.take(b)
	if h.allowance -= n; h.allowance < 0 {
		return 0, errLongHandshake
	}
	return n, nil
}

func (h *handshake) awaitRecord() error {
	for h.nextRecord() == 0 {
		n, _ := h.fill(0)
		h.tidy() // A wait follows in any case: for more bytes, or for a place.
		h.trickle.await(h.fd, h.lacking())
		if h.ended != nil {
			return errLeftHandshake
		} else if n == 0 {
			<-h.conn.writable
		}
	}
	return nil
}
