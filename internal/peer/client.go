package peer

import (
	"context"
	"errors"
	"io"
	"net"
	"sync"
	"syscall"

	"github.com/twmb/franz-go/pkg/kmsg"

	"github.com/kontiki-log/kontiki/internal/wire"
)

const maxIdleConns = 4

// Doer is a Conn, a Client or a Quorum.
type Doer interface {
	Do(context.Context, kmsg.Request) (kmsg.Response, error)
}

// Ask sends one of Kontiki's own requests. A refusal is an error with its Kafka code.
func Ask[Q, A any](ctx context.Context, to Doer, own wire.Own[Q, A], body Q) (A, error) {
	resp, err := to.Do(ctx, own.Request(body))
	if err != nil {
		var none A
		return none, err
	}
	answer := resp.(*wire.OwnResponse[Q, A])
	return answer.Body, answer.Err()
}

// Client sends requests to one address, dialling as needed. It is safe for
// concurrent use, and each call in flight has a connection to itself.
type Client struct {
	dialer  Dialer
	address string

	mu     sync.Mutex
	idle   []*Conn
	busy   map[*Conn]struct{}
	closed bool
}

// Client returns a client of address, without connecting.
func (d Dialer) Client(address string) *Client {
	return &Client{dialer: d, address: address, busy: map[*Conn]struct{}{}}
}

// Do sends req and waits for its reply until ctx ends. req must be safe to repeat:
// if a pooled connection turns out to be broken, it is sent again on a new one.
func (c *Client) Do(ctx context.Context, req kmsg.Request) (kmsg.Response, error) {
	if conn := c.takeIdle(); conn != nil {
		resp, err := conn.Do(ctx, req)
		c.release(conn)
		if !hungUp(err) {
			return resp, err
		}
	}
	conn, err := c.dial(ctx)
	if err != nil {
		return nil, err
	}
	defer c.release(conn)
	return conn.Do(ctx, req)
}

func hungUp(err error) bool {
	return errors.Is(err, io.EOF) || errors.Is(err, syscall.ECONNRESET) || errors.Is(err, syscall.EPIPE)
}

// Close ends every connection and the calls on them. Later calls fail with net.ErrClosed.
func (c *Client) Close() {
	c.mu.Lock()
	conns := c.idle
	for conn := range c.busy {
		conns = append(conns, conn)
	}
	c.idle, c.closed = nil, true
	c.mu.Unlock()
	closeAll(conns)
}

// acquire returns a connection, which the caller must release.
func (c *Client) acquire(ctx context.Context) (*Conn, error) {
	if conn := c.takeIdle(); conn != nil {
		return conn, nil
	}
	return c.dial(ctx)
}

// takeIdle returns the latest used connection that is still open, or nil. Taking
// the latest keeps a lone caller, such as a heartbeat, on one connection.
func (c *Client) takeIdle() *Conn {
	for {
		c.mu.Lock()
		if len(c.idle) == 0 {
			c.mu.Unlock()
			return nil
		}
		conn := c.idle[len(c.idle)-1]
		c.idle = c.idle[:len(c.idle)-1]
		c.busy[conn] = struct{}{}
		c.mu.Unlock()
		if conn.alive() {
			return conn
		}
		conn.Close()
		c.release(conn)
	}
}

func (c *Client) dial(ctx context.Context) (*Conn, error) {
	c.mu.Lock()
	closed := c.closed
	c.mu.Unlock()
	if closed {
		return nil, net.ErrClosed
	}
	conn, err := c.dialer.Dial(ctx, c.address)
	if err != nil {
		return nil, err
	}
	c.mu.Lock()
	if closed = c.closed; !closed {
		c.busy[conn] = struct{}{}
	}
	c.mu.Unlock()
	if closed {
		conn.Close()
		return nil, net.ErrClosed
	}
	return conn, nil
}

func (c *Client) release(conn *Conn) {
	c.mu.Lock()
	delete(c.busy, conn)
	keep := !c.closed && !conn.closed.Load() && len(c.idle) < maxIdleConns
	if keep {
		c.idle = append(c.idle, conn)
	}
	c.mu.Unlock()
	if !keep {
		conn.Close()
	}
}

// dropIdle closes the pooled connections, when one like them has failed.
func (c *Client) dropIdle() {
	c.mu.Lock()
	conns := c.idle
	c.idle = nil
	c.mu.Unlock()
	closeAll(conns)
}

func closeAll(conns []*Conn) {
	for _, conn := range conns {
		conn.Close()
	}
}
