package api

import (
	"bytes"
	"encoding/binary"
	"net/netip"
	"testing"
	"time"

	"github.com/twmb/franz-go/pkg/kmsg"

	"github.com/kontiki-log/kontiki/internal/quota"
	"github.com/kontiki-log/kontiki/internal/vfs"
	"github.com/kontiki-log/kontiki/internal/wire"
)

type memorySource struct{ *bytes.Reader }

func (memorySource) Fd() uintptr { return 0 }
func (memorySource) Unpin()      {}

func TestWholeBatches(t *testing.T) {
	file := []byte("before")
	for range 3 {
		file = append(binary.BigEndian.AppendUint32(append(file, make([]byte, 8)...), 88), make([]byte, 88)...)
	}
	for _, test := range []struct{ length, reads, want int }{
		{300, 9, 300}, {299, 9, 200}, {212, 9, 200}, {205, 9, 200}, {200, 9, 200}, {150, 9, 100}, {99, 9, 99}, {299, 2, 299},
	} {
		r := vfs.Range{Source: memorySource{bytes.NewReader(file)}, Offset: int64(len("before")), Length: test.length}
		if got := wholeBatches(r, new(test.reads)); got != test.want {
			t.Errorf("%+v: got %d", test, got)
		}
	}
}

type sameForAll map[string]float64

func (s *sameForAll) At(quota.Level, string, string) map[string]float64 { return *s }

func TestWaitingAsideIsNotRequestTime(t *testing.T) {
	rules := &sameForAll{quota.RequestTime.String(): 1e-4} // A microsecond a second.
	ledger := quota.New(quota.Options{Rules: func() quota.Rules { return rules }, Window: time.Hour, Windows: 1000})
	client := ledger.Client(nil, anonymous, "")
	charged := func(work func()) time.Duration {
		before := client.Savings(quota.RequestTime)
		new(quotas).timeAside(client, work)
		return time.Duration((before - client.Savings(quota.RequestTime)) * float64(time.Second))
	}
	const span = 50 * time.Millisecond
	if got := charged(func() { <-time.After(span) }); got >= span/2 {
		t.Errorf("a wait of %v cost %v", span, got)
	}
	if got := charged(func() {
		for end := threadTime() + span; threadTime() < end; {
			continue
		}
	}); got < span/2 {
		t.Errorf("work of %v cost %v", span, got)
	}
}

func TestHeldRequestsAreBounded(t *testing.T) {
	r := start(t, "broker", Parked(3, 12, func(c *Call, req *kmsg.ProduceRequest) {
		c.server.quotas.heldBytes.Store(mostHeldBytes)
		c.server.quotas.hold(nil, c, req, time.Hour)
	}).Needs(Open))
	c := r.dial()
	c.send(at(12, &kmsg.ProduceRequest{Acks: 1}))
	c.wantClosed()
	r.wantLog("far over its quota")
}

func TestWhatCannotBeHeldOrRepeatedIsServed(t *testing.T) {
	served := make(chan struct{}, 1)
	overflow := func(c *Call, req kmsg.Request, run func(*Call, kmsg.Request)) {
		c.bill.kind = quota.RequestTime
		c.server.quotas.heldBytes.Store(mostHeldBytes)
		c.server.quotas.hold(&Route{run: run}, c, req, time.Hour)
	}
	c := start(t, "broker", Parked(3, 12, func(c *Call, req *kmsg.ProduceRequest) {
		overflow(c, req, func(c *Call, _ kmsg.Request) { served <- struct{}{}; c.NoReply() })
	}).Needs(Open), Parked(0, 13, func(c *Call, req *kmsg.MetadataRequest) {
		overflow(c, req, func(c *Call, req kmsg.Request) { c.Reply(req.ResponseKind()) })
	}).Needs(Open)).dial()
	c.send(at(12, &kmsg.ProduceRequest{Acks: 0}))
	c.do(at(12, &kmsg.MetadataRequest{}))
	await(t, served)
}

func TestOnlyHandshakesThatAreDueAreExempt(t *testing.T) {
	var s session
	for i, step := range []struct {
		stage stage
		key   kmsg.Key
		want  bool
	}{
		{greeting, kmsg.ApiVersions, true}, {greeting, kmsg.SASLHandshake, true}, {exchanging, kmsg.SASLAuthenticate, true},
		{expiring, kmsg.ApiVersions, true}, {expiring, kmsg.ApiVersions, false},
		{expiring, kmsg.SASLAuthenticate, false}, {expiring, kmsg.SASLHandshake, true},
		{settled, kmsg.SASLHandshake, false}, {settled, kmsg.SASLAuthenticate, false},
	} {
		if s.stage = step.stage; s.takeHandshake(step.key) != step.want {
			t.Errorf("step %d: %s should be exempt: %t", i, step.key.Name(), step.want)
		}
	}
}

// onlyNode allows everything to one principal.
type onlyNode struct{ Authorizer }

func (onlyNode) Allows(principal string, _ netip.Addr, _ kmsg.ACLOperation, _ Resource) bool {
	return principal == "User:node"
}

func TestOnlyNodesAreExemptAndOnlyAsNodes(t *testing.T) {
	s := &Server{rights: rights{authorizer: onlyNode{}}}
	ofNode := new(kmsg.ListOffsetsRequest)
	wire.OfNode.Put(&ofNode.UnknownTags)
	for i, test := range []struct {
		req                  kmsg.Request
		nodesOnly            bool
		forNode, forImpostor bool
	}{
		{req: &kmsg.SASLAuthenticateRequest{}, forNode: true, forImpostor: true},
		{req: &kmsg.FetchRequest{Version: 12, ReplicaID: 1}, forNode: true},
		{req: &kmsg.FetchRequest{Version: 12, ReplicaID: -1}},
		{req: ofNode, forNode: true},
		{req: &kmsg.ListOffsetsRequest{}},
		{req: &kmsg.AddPartitionsToTxnRequest{Version: 4}, forNode: true},
		{req: &kmsg.AddPartitionsToTxnRequest{Version: 3}},
		{req: &kmsg.BrokerHeartbeatRequest{}, nodesOnly: true, forNode: true},
		{req: &kmsg.ProduceRequest{}},
	} {
		for principal, want := range map[string]bool{"User:node": test.forNode, "User:impostor": test.forImpostor} {
			c := &Call{server: s, session: &session{stage: exchanging}, Principal: principal, ClientID: "broker-1"}
			if got := isExempt(&Route{nodesOnly: test.nodesOnly}, c, test.req); got != want {
				t.Errorf("case %d: %T from %s is exempt: %t", i, test.req, principal, got)
			}
		}
	}
}
