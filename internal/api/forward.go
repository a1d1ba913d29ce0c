package api

import (
	"context"
	"errors"
	"fmt"
	"net/netip"
	"slices"
	"strings"
	"time"

	"github.com/twmb/franz-go/pkg/kerr"
	"github.com/twmb/franz-go/pkg/kmsg"

	"github.com/kontiki-log/kontiki/internal/wire"
)

// defaultForwardTimeout applies to a request that names no timeout. It is the
// default of Kafka's request.timeout.ms.
const defaultForwardTimeout = 30 * time.Second

// Forwarder takes a request, as header and body, to the active controller in an
// Envelope (KIP-590), and returns the reply's header and body. A controller
// without an authorizer refuses one that is unjudged.
type Forwarder interface {
	Forward(ctx context.Context, frame []byte, principal string, client netip.Addr, unjudged bool) ([]byte, error)
}

// Forwarded routes R to the active controller, byte for byte in both directions.
// If no answer comes within the request's timeout, the reply is REQUEST_TIMED_OUT.
func Forwarded[R kmsg.Request](minVersion, maxVersion int16, to Forwarder) Draft {
	return Parked(minVersion, maxVersion, func(c *Call, req R) {
		answer, err := forward(c.Context(), to, c, req, c.frame)
		if err != nil {
			c.answer(req, nil, err)
			return
		}
		c.relay(req, answer)
	}).onOwnGoroutine()
}

// Forward sends a request of the broker's own making to the active controller,
// on behalf of the caller of on, which may have been completed, or as the broker itself
// if on is nil. It waits no longer than ctx and the request's timeout. Version 0 is
// taken to mean the newest.
func Forward(ctx context.Context, to Forwarder, on *Call, req kmsg.Request) (kmsg.Response, error) {
	if on == nil {
		on = new(Call)
	}
	if req.GetVersion() == 0 {
		req.SetVersion(req.MaxVersion())
	}
	frame := kmsg.NewRequestFormatter(kmsg.FormatterClientID(on.ClientID)).AppendRequest(nil, req, on.header.CorrelationID)
	answer, err := forward(ctx, to, on, req, frame[wire.SizeBytes:])
	if err != nil {
		return nil, err
	}
	resp := req.ResponseKind()
	_, body, err := wire.ParseResponseHeader(answer, req.Key(), req.GetVersion())
	if err == nil {
		err = resp.ReadFrom(body)
	}
	if err != nil {
		return nil, fmt.Errorf("decode the controller's reply to %s: %w", kmsg.NameForKey(req.Key()), err)
	}
	return resp, nil
}

func forward(ctx context.Context, to Forwarder, on *Call, req kmsg.Request, frame []byte) ([]byte, error) {
	timeout := defaultForwardTimeout
	if timed, ok := req.(kmsg.TimeoutRequest); ok && timed.Timeout() > 0 {
		timeout = time.Duration(timed.Timeout()) * time.Millisecond
	}
	ctx, cancel := context.WithTimeout(ctx, timeout)
	defer cancel()
	// One who may act as a node could send any Envelope itself.
	unjudged := on.server != nil && !on.IsNode()
	answer, err := to.Forward(ctx, frame, on.Principal, on.Remote.Addr(), unjudged)
	switch {
	case err == nil:
		return answer, nil
	case errors.Is(err, kerr.SecurityDisabled):
		return nil, wire.Errorf(kerr.SecurityDisabled, "this broker has an authorizer, but the active controller has none to judge the request: set authorizer.class.name on every controller")
	case errors.Is(ctx.Err(), context.Canceled):
		return nil, ctx.Err()
	case ctx.Err() != nil, errors.Is(err, context.DeadlineExceeded):
		return nil, wire.Errorf(kerr.RequestTimedOut, "no active controller answered %s in time: %v", kmsg.NameForKey(req.Key()), err)
	}
	return nil, err
}

// Envelope is the controller's side of forwarding. Unless active returns an error,
// it runs the inner request through the same table, as the original caller. If
// that handler returns NOT_CONTROLLER, the Envelope carries the code, so that the
// broker tries another controller.
func Envelope(active func() error) Draft {
	return Parked(0, 0, func(c *Call, req *kmsg.EnvelopeRequest) {
		err := active()
		if err == nil {
			err = c.open(req)
		}
		if err != nil {
			c.answer(req, nil, err)
		}
	})
}

// forwardable has the APIs that may come in an Envelope. None of them touches the connection's session.
var forwardable = []kmsg.Key{
	kmsg.CreateTopics, kmsg.DeleteTopics, kmsg.CreatePartitions, kmsg.AlterConfigs, kmsg.IncrementalAlterConfigs,
	kmsg.ElectLeaders, kmsg.AlterPartitionAssignments, kmsg.ListPartitionReassignments,
	kmsg.CreateACLs, kmsg.DeleteACLs, kmsg.AlterUserSCRAMCredentials, kmsg.AlterClientQuotas,
	kmsg.UpdateFeatures, kmsg.UnregisterBroker, kmsg.UnregisterController, kmsg.DescribeQuorum, kmsg.AddRaftVoter, kmsg.RemoveRaftVoter,
}

// firstCaller is on whose behalf an Envelope comes. One that names nobody is its sender's own.
func (c *Call) firstCaller(req *kmsg.EnvelopeRequest) (principal string, client netip.Addr, err error) {
	if len(req.RequestPrincipal)+len(req.ClientHostAddress) == 0 {
		return c.Principal, c.Remote.Addr(), nil
	}
	if principal = string(req.RequestPrincipal); !strings.Contains(principal, ":") {
		return "", client, wire.Errorf(kerr.PrincipalDeserializationFailure, "the principal %.200q is not of the form type:name", principal)
	}
	client, ok := netip.AddrFromSlice(req.ClientHostAddress)
	if !ok && len(req.ClientHostAddress) > 0 { // Without one, only ACLs for any host apply.
		return "", client, wire.Errorf(kerr.InvalidRequest, "a client address has 4 or 16 bytes, not %d", len(req.ClientHostAddress))
	}
	return principal, client, nil
}

// open starts the request inside an Envelope.
func (c *Call) open(req *kmsg.EnvelopeRequest) error {
	if !c.IsGuarded() && wire.Unjudged.IsIn(&req.UnknownTags) {
		return kerr.SecurityDisabled
	}
	principal, client, err := c.firstCaller(req)
	if err != nil {
		return err
	}
	route, err := c.server.route(len(req.RequestData), req.RequestData)
	if err != nil {
		return err
	}
	if !slices.Contains(forwardable, kmsg.Key(route.key)) {
		return wire.Errorf(kerr.InvalidRequest, "%s cannot be forwarded", route.name)
	}
	return c.server.start(&Call{
		Listener: c.Listener, Principal: principal, Remote: netip.AddrPortFrom(client.Unmap(), 0),
		server: c.server, session: c.session, request: c.request, envelope: c,
	}, req.RequestData)
}
