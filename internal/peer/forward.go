package peer

import (
	"context"
	"net/netip"
	"reflect"

	"github.com/twmb/franz-go/pkg/kerr"
	"github.com/twmb/franz-go/pkg/kmsg"

	"github.com/kontiki-log/kontiki/internal/wire"
)

// Forward has the active controller run a client's request (KIP-590). frame is the
// request's header and body, and the result is the reply's.
// unjudged has a controller without an authorizer refuse it.
//
// If the request had to be repeated after an attempt whose outcome is unknown,
// refusals become REQUEST_TIMED_OUT: the first attempt may have created the very
// topic that the second finds to exist.
func (q *Quorum) Forward(ctx context.Context, frame []byte, principal string, client netip.Addr, unjudged bool) ([]byte, error) {
	req := kmsg.NewPtrEnvelopeRequest()
	req.RequestData = frame
	req.RequestPrincipal = []byte(principal)
	req.ClientHostAddress = client.Unmap().AsSlice()
	if unjudged {
		wire.Unjudged.Put(&req.UnknownTags)
	}
	resp, uncertain, err := q.send(ctx, req)
	var reply []byte
	if err == nil {
		envelope := resp.(*kmsg.EnvelopeResponse)
		reply, err = envelope.ResponseData, wire.ErrorFor(envelope.ErrorCode, nil)
	}
	switch {
	case err != nil && uncertain:
		return nil, doubt(err)
	case err != nil:
		return nil, err
	case uncertain:
		return doubtReply(frame, reply)
	}
	return reply, nil
}

func doubt(last error) error {
	return wire.Errorf(kerr.RequestTimedOut, "the request may have taken effect, as a controller failed while handling it; the last attempt ended with: %v", last)
}

// doubtReply replaces the refusals in reply, and keeps its successes.
func doubtReply(request, reply []byte) ([]byte, error) {
	header, _, err := wire.ParseRequestHeader(request)
	if err != nil {
		return nil, doubt(err)
	}
	_, body, err := wire.ParseResponseHeader(reply, header.Key, header.Version)
	if err != nil {
		return nil, doubt(err)
	}
	resp := kmsg.ResponseForKey(header.Key)
	if resp == nil {
		return nil, doubt(kerr.UnsupportedVersion)
	}
	resp.SetVersion(header.Version)
	if err := resp.ReadFrom(body); err != nil {
		return nil, doubt(err)
	}
	doubtRefusals(reflect.ValueOf(resp).Elem())
	return resp.AppendTo(wire.AppendResponseHeader(nil, header)), nil
}

// doubtRefusals relies on kmsg giving error fields the same names in every reply.
func doubtRefusals(v reflect.Value) {
	if v.Kind() == reflect.Slice && v.Type().Elem().Kind() == reflect.Struct {
		for i := range v.Len() {
			doubtRefusals(v.Index(i))
		}
	}
	if v.Kind() != reflect.Struct {
		return
	}
	for _, field := range v.Fields() {
		doubtRefusals(field)
	}
	code := v.FieldByName("ErrorCode")
	// ELECTION_NOT_NEEDED says that the wish is met, whichever attempt met it.
	if !code.IsValid() || code.Int() == 0 || code.Int() == int64(kerr.ElectionNotNeeded.Code) {
		return
	}
	if message := v.FieldByName("ErrorMessage"); message.IsValid() {
		text, _ := message.Interface().(*string)
		message.Set(reflect.ValueOf(wire.Message(doubt(wire.ErrorFor(int16(code.Int()), text)))))
	}
	code.SetInt(int64(kerr.RequestTimedOut.Code))
}
