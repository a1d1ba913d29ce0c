package api

import (
	"errors"
	"net/netip"
	"testing"

	"github.com/twmb/franz-go/pkg/kerr"
	"github.com/twmb/franz-go/pkg/kmsg"

	"github.com/kontiki-log/kontiki/internal/config"
	"github.com/kontiki-log/kontiki/internal/peer"
	"github.com/kontiki-log/kontiki/internal/wire"
)

func createRequest(version int16, topic string) *kmsg.CreateTopicsRequest {
	return &kmsg.CreateTopicsRequest{Version: version, TimeoutMillis: 60000, Topics: []kmsg.CreateTopicsRequestTopic{{Topic: topic}}}
}

// startController answers CreateTopics with refusal, or else with the caller's
// identity in place of a message.
func startController(t *testing.T, inactive, refusal error) *rig {
	return start(t, config.RoleController, Envelope(func() error { return inactive }).Needs(Open),
		Blocking(2, 7, func(c *Call, req *kmsg.CreateTopicsRequest) (kmsg.Response, error) {
			if req.Topics[0].Topic == "taken" {
				return nil, wire.Errorf(kerr.TopicAlreadyExists, "it exists")
			}
			return &kmsg.CreateTopicsResponse{Topics: []kmsg.CreateTopicsResponseTopic{{ErrorMessage: new(identity(c))}}}, refusal
		}).Needs(Open))
}

func quorumOf(t *testing.T, controllers ...*rig) *peer.Quorum {
	var addresses []string
	for _, c := range controllers {
		addresses = append(addresses, c.address)
	}
	q := peer.Dialer{ClientID: "broker"}.Quorum(addresses)
	t.Cleanup(func() { q.Close() })
	return q
}

func TestForwardedFindsTheActiveController(t *testing.T) {
	q := quorumOf(t, startController(t, kerr.NotController, nil), startController(t, nil, kerr.NotController), startController(t, nil, nil))
	c := start(t, config.RoleBroker, Forwarded[*kmsg.CreateTopicsRequest](2, 7, q).Needs(Open)).dial()
	for version := int16(2); version <= 7; version++ {
		got := c.do(createRequest(version, "new")).(*kmsg.CreateTopicsResponse).Topics[0]
		if want := "tester User:ANONYMOUS CONTROLLER 127.0.0.1"; got.ErrorCode != 0 || *got.ErrorMessage != want {
			t.Errorf("v%d: got error %d and %q, want %q", version, got.ErrorCode, *got.ErrorMessage, want)
		}
		got = c.do(createRequest(version, "taken")).(*kmsg.CreateTopicsResponse).Topics[0]
		if got.Topic != "taken" || got.ErrorCode != kerr.TopicAlreadyExists.Code || *got.ErrorMessage != "it exists" {
			t.Errorf("v%d: got %+v", version, got)
		}
	}
}

func TestForwardedTimesOutWithoutAQuorum(t *testing.T) {
	q := quorumOf(t, startController(t, kerr.NotController, nil))
	req := createRequest(7, "new")
	req.TimeoutMillis = 50
	got := start(t, config.RoleBroker, Forwarded[*kmsg.CreateTopicsRequest](2, 7, q).Needs(Open)).dial().do(req).(*kmsg.CreateTopicsResponse).Topics[0]
	if got.Topic != "new" || got.ErrorCode != kerr.RequestTimedOut.Code {
		t.Errorf("got %+v", got)
	}
}

func TestForwardActsForACallThatHasEnded(t *testing.T) {
	q, calls := quorumOf(t, startController(t, nil, nil)), make(chan *Call, 1)
	broker := start(t, config.RoleBroker, Quick(0, 13, func(c *Call, req *kmsg.MetadataRequest) (kmsg.Response, error) {
		c.Principal = "User:alice"
		calls <- c
		return req.ResponseKind(), nil
	}).Needs(Open))
	broker.dial().do(kmsg.NewPtrMetadataRequest())
	broker.Close()
	for on, want := range map[*Call]string{await(t, calls): "tester User:alice CONTROLLER 127.0.0.1", nil: " User:ANONYMOUS CONTROLLER 127.0.0.1"} {
		resp, err := Forward(t.Context(), q, on, createRequest(0, "new"))
		if err != nil {
			t.Fatal(err)
		}
		if got := *resp.(*kmsg.CreateTopicsResponse).Topics[0].ErrorMessage; got != want {
			t.Errorf("got %q, want %q", got, want)
		}
	}
}

func TestBadEnvelopesAreRefusedAndKeepTheConnection(t *testing.T) {
	c := startController(t, nil, nil).dial()
	inner := func(req kmsg.Request) []byte { return encode(req, 1)[wire.SizeBytes:] }
	good, alice, home := inner(createRequest(7, "new")), []byte("User:alice"), []byte{127, 0, 0, 1}
	for name, test := range map[string]struct {
		frame, principal, address []byte
		want                      error
	}{
		"good":      {good, alice, home, nil},
		"principal": {good, nil, home, kerr.PrincipalDeserializationFailure},
		"address":   {good, alice, home[:3], kerr.InvalidRequest},
		"empty":     {nil, alice, home, kerr.InvalidRequest},
		"truncated": {good[:len(good)-8], alice, home, kerr.InvalidRequest},
		"nested":    {inner(kmsg.NewPtrEnvelopeRequest()), alice, home, kerr.InvalidRequest},
		"handshake": {inner(&kmsg.SASLHandshakeRequest{Version: 1, Mechanism: "PLAIN"}), alice, home, kerr.InvalidRequest},
		"version":   {inner(createRequest(1, "new")), alice, home, kerr.UnsupportedVersion},
	} {
		resp := c.do(&kmsg.EnvelopeRequest{RequestData: test.frame, RequestPrincipal: test.principal, ClientHostAddress: test.address})
		if err := wire.ErrorFor(resp.(*kmsg.EnvelopeResponse).ErrorCode, nil); !errors.Is(err, test.want) {
			t.Errorf("%s: got %v, want %v", name, err, test.want)
		}
	}
}

// allOrNothing is an Authorizer with one answer.
type allOrNothing struct {
	Authorizer
	allows bool
}

func (a allOrNothing) Allows(string, netip.Addr, kmsg.ACLOperation, Resource) bool { return a.allows }

func TestAControllerWithoutAnAuthorizerServesNoGuardedBrokersClient(t *testing.T) {
	q := quorumOf(t, startController(t, nil, nil))
	for isNode, want := range map[bool]error{false: kerr.SecurityDisabled, true: nil} {
		on := &Call{Principal: "User:alice", server: &Server{rights: rights{authorizer: allOrNothing{allows: isNode}}}}
		if _, err := Forward(t.Context(), q, on, createRequest(7, "new")); !errors.Is(err, want) {
			t.Errorf("with ClusterAction %v: got %v, want %v", isNode, err, want)
		}
	}
}
