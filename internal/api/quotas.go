package api

import (
	"sync/atomic"
	"time"

	"github.com/twmb/franz-go/pkg/kerr"
	"github.com/twmb/franz-go/pkg/kmsg"

	"github.com/kontiki-log/kontiki/internal/metrics"
	"github.com/kontiki-log/kontiki/internal/quota"
	"github.com/kontiki-log/kontiki/internal/reactor"
	"github.com/kontiki-log/kontiki/internal/wire"
)

// quotas charges requests to their clients, and slows those that are over (KIP-219): a reply
// leaves at once and says how long to wait, and the connection is muted for that long.
type quotas struct {
	// requests and mutations are nil where they are not enforced.
	requests, mutations *quota.Ledger
	// counted is either of them, for scrapes, which may begin earlier.
	counted atomic.Pointer[quota.Ledger]

	heldBytes, pinnedThreads atomic.Int64
	throttles                [quota.Kinds]struct{ count, millis atomic.Int64 }
}

// accounts is what a session remembers for quotas.
type accounts struct {
	client  *quota.Client
	greeted bool // it has had its free ApiVersions
}

// A bill is what a Call is charged for.
type bill struct {
	client  *quota.Client // nil if it is charged nothing
	arrived time.Duration // by the ledger's clock, or 0
	kind    quota.Kind    // charged besides time, or RequestTime if none is
	held    bool          // it runs outside the reactor's call of the handler
}

// LimitRequests enforces the quotas on bytes and request time. It is called before Serve.
func (s *Server) LimitRequests(l *quota.Ledger) {
	s.quotas.requests = l
	s.quotas.counted.Store(l)
}

// LimitMutations enforces the quota of Call.Mutate. It is called before Serve.
func (s *Server) LimitMutations(l *quota.Ledger) {
	s.quotas.mutations = l
	s.quotas.counted.Store(l)
}

// arrive precedes the decoding of a request, so that its time is charged too.
func (q *quotas) arrive(c *Call) {
	if c.session.accounts.client.Has(quota.RequestTime) && q.requests.InForce() {
		c.bill.arrived = q.requests.Now()
	}
}

func (q *quotas) run(route *Route, c *Call, req kmsg.Request) {
	if q.requests == nil || !q.requests.InForce() || isExempt(route, c, req) {
		route.run(c, req)
		return
	}
	if early := q.openBill(c, req); early > 0 {
		q.hold(route, c, req, early)
		return
	}
	q.serve(route, c, req)
}

// isExempt is true of handshakes, and of what nodes ask of each other if a node asks it.
func isExempt(route *Route, c *Call, req kmsg.Request) bool {
	switch req := req.(type) {
	case *kmsg.ApiVersionsRequest, *kmsg.SASLHandshakeRequest, *kmsg.SASLAuthenticateRequest:
		return c.session.takeHandshake(kmsg.Key(req.Key()))
	case *kmsg.FetchRequest:
		return isFollowers(req) && c.IsNode()
	case *kmsg.ListOffsetsRequest: // For group lag, a broker asks as a consumer would.
		return wire.OfNode.IsIn(&req.UnknownTags) && c.IsNode()
	case *kmsg.AddPartitionsToTxnRequest:
		return req.Version >= 4 && c.IsNode()
	case *kmsg.WriteTxnMarkersRequest:
		return c.IsNode()
	}
	return route.nodesOnly && c.IsNode()
}

// takeHandshake reports whether a request is part of a login, or is the first ApiVersions after it.
// A client could repeat the others without end.
func (s *session) takeHandshake(key kmsg.Key) bool {
	switch {
	case s.stage < expiring:
		return true
	case key == kmsg.ApiVersions:
		first := !s.accounts.greeted
		s.accounts.greeted = true
		return first
	}
	return key == kmsg.SASLHandshake && s.stage == expiring
}

// openBill makes out c's bill by the quotas now in force, and returns how long before its turn c has come.
func (q *quotas) openBill(c *Call, req kmsg.Request) (early time.Duration) {
	client := q.requests.Client(c.session.accounts.client, c.Principal, c.ClientID)
	c.session.accounts.client = client
	c.bill.client, c.bill.kind = client, quota.RequestTime
	if client.Has(quota.RequestTime) {
		early = client.Early(quota.RequestTime)
	}
	switch key := kmsg.Key(req.Key()); {
	case key == kmsg.Produce && client.Has(quota.Produce):
		c.bill.kind = quota.Produce
	case key == kmsg.Fetch && client.Has(quota.Fetch):
		c.bill.kind = quota.Fetch
	default:
		return early
	}
	return max(early, client.Early(c.bill.kind))
}

func (q *quotas) serve(route *Route, c *Call, req kmsg.Request) {
	client := c.bill.client
	switch c.bill.kind {
	case quota.Produce:
		client.Charge(quota.Produce, float64(len(c.frame)))
		// Or those behind it would start while it waits for its replicas.
		c.mute(client.Wait(quota.Produce).Truncate(time.Millisecond))
	case quota.Fetch:
		limitFetch(client, req.(*kmsg.FetchRequest))
	}
	if !client.Has(quota.RequestTime) {
		route.run(c, req)
		return
	}
	began := c.bill.arrived
	if began == 0 || c.bill.held {
		began = q.requests.Now()
	}
	route.run(c, req)
	client.Charge(quota.RequestTime, (q.requests.Now() - began).Seconds())
}

// Mutate charges the caller for partitions that are about to be created or deleted (KIP-599). If strict, it
// refuses while the allowance is overdrawn; if not, the reply only asks for a wait. Calls must not overlap.
func (c *Call) Mutate(partitions int, strict bool) error {
	ledger := c.server.quotas.mutations
	if ledger == nil || c.IsForwarded() && !c.Remote.Addr().IsValid() { // A broker that acts for itself names no client.
		return nil
	}
	client := ledger.Client(c.bill.client, c.Principal, c.ClientID)
	if !client.Has(quota.Mutation) {
		return nil
	}
	refused := strict && client.Overdrawn(quota.Mutation)
	if refused || !strict {
		c.bill.client, c.bill.kind = client, quota.Mutation
	}
	if refused {
		return wire.Errorf(kerr.ThrottlingQuotaExceeded, "The throttling quota has been exceeded.")
	}
	client.Charge(quota.Mutation, float64(partitions))
	return nil
}

// throttle is called as a Call with a client completes, with its reply if it has one.
func (c *Call) throttle(resp kmsg.Response) {
	client, kind := c.bill.client, c.bill.kind
	wait := client.Wait(kind)
	if kind == quota.Produce || kind == quota.Fetch {
		if busy := client.Wait(quota.RequestTime); busy > wait {
			kind, wait = quota.RequestTime, busy
		}
	}
	millis := wait.Milliseconds()
	if millis == 0 {
		return
	}
	counts := &c.server.quotas.throttles[kind]
	counts.count.Add(1)
	counts.millis.Add(millis)
	if resp, ok := resp.(kmsg.SetThrottleResponse); ok {
		resp.SetThrottle(int32(millis))
	}
	c.mute(wait)
}

// mute leaves alone a connection that a broker forwards on, since that carries other clients' requests too.
func (c *Call) mute(d time.Duration) {
	if r, ok := c.request.(*reactor.Request); ok && !c.IsForwarded() {
		r.Throttle(d)
	}
}

// throttleRelayed applies the longer of the wait in a controller's answer and this broker's own.
func (c *Call) throttleRelayed(req kmsg.Request, answer []byte) []byte {
	resp := req.ResponseKind()
	told, canTell := resp.(kmsg.ThrottleResponse)
	_, body, err := wire.ParseResponseHeader(answer, req.Key(), req.GetVersion())
	if !canTell || err != nil || resp.ReadFrom(body) != nil {
		c.throttle(nil)
		return answer
	}
	controllers, _ := told.Throttle()
	c.mute(min(time.Duration(controllers)*time.Millisecond, quota.LongestWait))
	c.throttle(resp)
	if own, _ := told.Throttle(); own > controllers {
		return resp.AppendTo(wire.AppendResponseHeader(nil, c.header))
	}
	return answer
}

func (q *quotas) collect(scrape *metrics.Scrape) {
	for kind := range quota.Kinds {
		scrape.Add(metrics.Throttles, float64(q.throttles[kind].count.Load()), kind.String())
		scrape.Add(metrics.ThrottleTime, float64(q.throttles[kind].millis.Load())/1000, kind.String())
	}
	if l := q.counted.Load(); l != nil {
		scrape.Add(metrics.QuotaAccounts, float64(l.Accounts()))
	}
}
