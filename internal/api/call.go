package api

import (
	"context"
	"errors"
	"fmt"
	"net/netip"

	"github.com/twmb/franz-go/pkg/kerr"
	"github.com/twmb/franz-go/pkg/kmsg"

	"github.com/kontiki-log/kontiki/internal/quota"
	"github.com/kontiki-log/kontiki/internal/reactor"
	"github.com/kontiki-log/kontiki/internal/vfs"
	"github.com/kontiki-log/kontiki/internal/wire"
)

// anonymous is the principal of a caller that has not authenticated.
const anonymous = "User:ANONYMOUS"

// Call is one request being served. Exactly one of Reply, ReplyFetch, NoReply and
// Hangup completes it, which implies Proceed (once the handler has returned).
// Its methods never block, and are safe from any goroutine and after the
// connection has closed. A Call is never reused, so its fields stay valid.
type Call struct {
	ClientID  string
	Listener  string
	Principal string // such as "User:alice"
	// Remote is the caller's address. It has no port if the request was forwarded.
	Remote netip.AddrPort

	server   *Server
	session  *session
	request  Request
	meter    *meter // nil without an HTTP listener
	header   wire.RequestHeader
	frame    []byte // header and body, until Proceed
	envelope *Call  // that this one came in, if any

	amend func(kmsg.Response) // a Rule's last word on the reply, if it has one
	bill  bill
}

// Context ends when the connection closes.
func (c *Call) Context() context.Context { return c.request.Conn().Context() }

// IsForwarded reports whether a broker sent the request on behalf of its client.
func (c *Call) IsForwarded() bool { return c.envelope != nil }

// Proceed says that the request has taken effect, so the connection's next may
// start; replies stay in order. The request's []byte fields become invalid. It
// may be called more than once, and after the Call is complete.
func (c *Call) Proceed() { c.request.Proceed() }

// Then has s run soon after the handler returns, when other requests that are at hand have had their turns.
// Only a Parked handler itself may call it, once.
func (c *Call) Then(s reactor.Sequel) {
	if c.bill.held {
		s.Run()
	} else {
		c.request.Then(s)
	}
}

// Aside runs the rest of a handler on a goroutine of its own, where its waits delay no other connection.
func (c *Call) Aside(rest func()) {
	if client := c.bill.client; client.Has(quota.RequestTime) {
		c.server.blocking.Go(func() { c.server.quotas.timeAside(client, rest) })
	} else {
		c.server.blocking.Go(rest)
	}
}

// Reply answers with resp, whose version it sets. It keeps nothing of resp.
func (c *Call) Reply(resp kmsg.Response) {
	resp.SetVersion(c.header.Version)
	if c.amend != nil {
		c.amend(resp)
	}
	if c.meter != nil {
		c.meter.countErrors(resp)
	}
	if c.bill.client != nil {
		c.throttle(resp)
	}
	if c.envelope != nil {
		c.envelope.Reply(&kmsg.EnvelopeResponse{ResponseData: resp.AppendTo(wire.AppendResponseHeader(nil, c.header))})
		return
	}
	reply := reactor.NewReply()
	reply.Bytes = resp.AppendTo(wire.AppendResponseHeader(reply.Bytes, c.header))
	c.request.Reply(reply)
}

// ReplyFetch answers with resp and, for each of its partitions in order, a Range
// of records, which may be zero. It takes ownership of the Ranges, but keeps
// nothing of resp or of the slice.
func (c *Call) ReplyFetch(resp *kmsg.FetchResponse, records []vfs.Range) {
	resp.Version = c.header.Version
	if c.meter != nil {
		c.meter.countErrors(resp)
	}
	if c.bill.kind == quota.Fetch {
		chargeRecords(c.bill.client, records)
	}
	if c.bill.client != nil {
		c.throttle(resp)
	}
	reply := reactor.NewReply()
	var few [16]int
	next := 0
	bytes, cuts := wire.AppendFetchResponse(wire.AppendResponseHeader(reply.Bytes, c.header), resp, func(_, _ int) int {
		next++
		return records[next-1].Length
	}, few[:0])
	reply.Bytes = bytes
	if c.bill.kind == quota.Fetch {
		c.bill.client.Charge(quota.Fetch, float64(len(bytes)))
	}
	for _, file := range records {
		if file.Length == 0 {
			file.Release()
			continue
		}
		reply.Splice(cuts[0], file)
		cuts = cuts[1:]
	}
	c.request.Reply(reply)
}

// relay answers req with the header and body that the controller gave.
func (c *Call) relay(req kmsg.Request, answer []byte) {
	if c.bill.client != nil {
		answer = c.throttleRelayed(req, answer)
	}
	reply := reactor.NewReply()
	reply.Bytes = append(reply.Bytes, answer...)
	c.request.Reply(reply)
}

// NoReply completes a request that expects no answer.
func (c *Call) NoReply() {
	if c.bill.client != nil {
		c.throttle(nil)
	}
	c.request.NoReply()
}

// Hangup closes the connection once its earlier requests have been answered. The
// reason, if any, is logged.
func (c *Call) Hangup(reason error) { c.request.Hangup(reason) }

// answer completes c with what a handler returned.
func (c *Call) answer(req kmsg.Request, resp kmsg.Response, err error) {
	switch {
	case err == nil:
		c.Reply(resp)
	case c.abandon(err):
	case c.envelope != nil && errors.Is(err, kerr.NotController):
		c.envelope.Reply(&kmsg.EnvelopeResponse{ErrorCode: kerr.NotController.Code})
	default:
		c.refuse(req, err)
	}
}

// abandon hangs up if err only says that the connection is closing. Clients retry
// after a lost connection, but not after an unknown error.
func (c *Call) abandon(err error) bool {
	if c.Context().Err() == nil || wire.Code(err) != kerr.UnknownServerError.Code {
		return false
	}
	c.Hangup(nil)
	return true
}

func (c *Call) refuse(req kmsg.Request, err error) {
	name := kmsg.NameForKey(req.Key())
	if wire.Code(err) == kerr.UnknownServerError.Code {
		c.server.faults.Do(func() { c.server.log.Error("a request failed", "api", name, "remote", c.Remote, "error", err) })
	}
	produce, isProduce := req.(*kmsg.ProduceRequest)
	if resp := ErrorReply(req, err); resp != nil && (!isProduce || produce.Acks != 0) {
		c.Reply(resp)
		return
	}
	c.Hangup(fmt.Errorf("%s failed, and has no reply that can say so: %w", name, err))
}
