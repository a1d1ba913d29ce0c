package peer

import (
	"context"
	"encoding/binary"
	"errors"
	"fmt"
	"io"
	"net"
	"slices"
	"sync/atomic"
	"syscall"
	"time"

	"github.com/twmb/franz-go/pkg/kerr"
	"github.com/twmb/franz-go/pkg/kmsg"
	"github.com/twmb/franz-go/pkg/sasl"

	"github.com/kontiki-log/kontiki/internal/reactor"
	"github.com/kontiki-log/kontiki/internal/wire"
)

// Conn is a connection to one node. It takes one call at a time; only Close may
// be called from another goroutine.
type Conn struct {
	socket        net.Conn
	transport     net.Conn // beneath any TLS
	guest         *reactor.Guest
	address       string
	formatter     *kmsg.RequestFormatter
	versions      map[int16]versionRange
	maxReplyBytes int

	mechanism sasl.Mechanism // nil without a login
	renewAt   time.Time      // when to log in again, or zero for never

	correlationID int32
	out, in       buffer
	closed        atomic.Bool
}

type versionRange struct{ min, max int16 }

// Do sends req in the highest version that both sides know, and returns a reply
// that is the caller's to keep. If ctx ends first, the Conn is closed.
func (c *Conn) Do(ctx context.Context, req kmsg.Request) (kmsg.Response, error) {
	return c.do(ctx, time.Time{}, req)
}

func (c *Conn) do(ctx context.Context, deadline time.Time, req kmsg.Request) (kmsg.Response, error) {
	if err := ctx.Err(); err != nil {
		return nil, c.failed(req, err)
	}
	stop := context.AfterFunc(ctx, func() { c.Close() })
	resp := req.ResponseKind()
	err := c.exchange(deadline, req, resp, true)
	c.out.shed() // There may be no later call to drop it.
	if !stop() {
		c.Close() // Before the Conn can be reused, as the function may not have run yet.
		if err != nil {
			err = c.failed(req, ctx.Err())
		}
	}
	if err != nil {
		return nil, err
	}
	return resp, nil
}

// DoInto is Do for the hot path: it allocates nothing beyond what kmsg does to
// fill resp, whose byte slices alias a buffer that the next call reuses. The zero
// deadline is none.
func (c *Conn) DoInto(deadline time.Time, req kmsg.Request, resp kmsg.Response) error {
	return c.exchange(deadline, req, resp, false)
}

// Version is the version in which req would be sent.
func (c *Conn) Version(req kmsg.Request) (int16, error) {
	if wire.IsOwn(req.Key()) {
		return req.MaxVersion(), nil
	}
	served, ok := c.versions[req.Key()]
	if !ok {
		return 0, wire.Errorf(kerr.UnsupportedVersion, "%s does not serve %s", c.address, nameOf(req))
	}
	if served.min > req.MaxVersion() {
		return 0, wire.Errorf(kerr.UnsupportedVersion, "%s serves %s from version %d, and this build knows up to %d",
			c.address, nameOf(req), served.min, req.MaxVersion())
	}
	return min(served.max, req.MaxVersion()), nil
}

// Close ends the connection and any call on it.
func (c *Conn) Close() error {
	if c.closed.Swap(true) {
		return nil
	}
	return c.socket.Close()
}

func (c *Conn) exchange(deadline time.Time, req kmsg.Request, resp kmsg.Response, keep bool) error {
	version, err := c.Version(req)
	if err != nil {
		return err
	}
	if !c.renewAt.IsZero() && time.Until(c.renewAt) <= 0 {
		if err := c.renew(deadline); err != nil {
			return c.failed(req, err)
		}
	}
	req.SetVersion(version)
	resp.SetVersion(version)
	if err = c.send(deadline, req); err == nil {
		err = c.receive(resp, keep)
	}
	if err != nil {
		c.Close()
		return c.failed(req, err)
	}
	return nil
}

func (c *Conn) send(deadline time.Time, req kmsg.Request) error {
	if err := c.socket.SetDeadline(deadline); err != nil {
		return err
	}
	c.correlationID++
	c.out.bytes = c.formatter.AppendRequest(c.out.reuse()[:0], req, c.correlationID)
	c.out.used(len(c.out.bytes))
	_, err := c.socket.Write(c.out.bytes)
	return err
}

func (c *Conn) receive(resp kmsg.Response, keep bool) error {
	frame, err := c.readFrame(keep)
	if err != nil {
		return err
	}
	_, body, err := wire.ParseResponseHeader(frame[wire.SizeBytes:], resp.Key(), resp.GetVersion())
	if err != nil {
		return err
	}
	if err := resp.ReadFrom(body); err != nil {
		return fmt.Errorf("the reply is malformed: %w", err)
	}
	return nil
}

// prefixBytes is a reply's size and correlation ID.
const prefixBytes = wire.SizeBytes + 4

// readFrame reads one reply with its size: into new memory if it is to be kept.
// Nothing can follow the reply, so the first read takes all that has arrived.
func (c *Conn) readFrame(keep bool) ([]byte, error) {
	frame := c.in.reuse()
	n, err := io.ReadAtLeast(c.socket, frame, prefixBytes)
	if err != nil {
		return nil, err
	}
	size := wire.SizeBytes + int(binary.BigEndian.Uint32(frame))
	switch {
	case int32(binary.BigEndian.Uint32(frame[wire.SizeBytes:])) != c.correlationID || n > size:
		return nil, fmt.Errorf("the answer starts with %q, and is not Kafka's reply to this request", frame[:prefixBytes])
	case size-wire.SizeBytes > c.maxReplyBytes:
		return nil, fmt.Errorf("the reply has %d bytes; the limit is %d", size-wire.SizeBytes, c.maxReplyBytes)
	case keep:
		frame = append(make([]byte, 0, size), frame[:n]...)
	default:
		frame = slices.Grow(frame[:n], size-n)
		c.in.bytes = frame
		c.in.used(size)
	}
	if _, err = io.ReadFull(c.socket, frame[n:size]); errors.Is(err, io.EOF) {
		err = io.ErrUnexpectedEOF // The reply had begun, so the request was read.
	}
	return frame[:size], err
}

// alive reports whether an idle connection is still open, as far as the kernel knows.
func (c *Conn) alive() bool {
	socket, ok := c.transport.(syscall.Conn)
	if !ok {
		return true
	}
	raw, err := socket.SyscallConn()
	if err != nil {
		return false
	}
	var peekErr error
	err = raw.Control(func(fd uintptr) {
		_, _, peekErr = syscall.Recvfrom(int(fd), make([]byte, 1), syscall.MSG_PEEK|syscall.MSG_DONTWAIT)
	})
	return err == nil && errors.Is(peekErr, syscall.EAGAIN)
}

func (c *Conn) failed(req kmsg.Request, err error) error {
	return fmt.Errorf("%s to %s: %w", nameOf(req), c.address, err)
}

func nameOf(req kmsg.Request) string {
	if wire.IsOwn(req.Key()) {
		return fmt.Sprintf("request %d", req.Key())
	}
	return kmsg.NameForKey(req.Key())
}
