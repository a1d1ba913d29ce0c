package api

import (
	"reflect"
	"slices"
	"sync"

	"github.com/prometheus/client_golang/prometheus"
	"github.com/twmb/franz-go/pkg/kerr"
	"github.com/twmb/franz-go/pkg/kmsg"

	"github.com/kontiki-log/kontiki/internal/metrics"
	"github.com/kontiki-log/kontiki/internal/reactor"
)

// meters counts and times a Server's requests. There is none without an HTTP listener.
type meters struct {
	requests, errors *prometheus.CounterVec
	duration, phases *prometheus.HistogramVec
	byKey            map[int16]*meter
	followerFetch    *meter
}

// meter is the series of one API, which appear when it is first used.
type meter struct {
	api      string
	errors   *prometheus.CounterVec
	requests func() prometheus.Counter
	timers   func() *timers
}

type timers struct{ total, queue, local, wait, send prometheus.Observer }

func newMeters(e *metrics.Endpoint, routes map[int16]*Route) *meters {
	all := &meters{
		requests: e.Counters(metrics.Requests), errors: e.Counters(metrics.RequestErrors),
		duration: e.Histograms(metrics.RequestDuration), phases: e.Histograms(metrics.RequestPhase),
		byKey: map[int16]*meter{},
	}
	for key, route := range routes {
		waitsFor := "wait"
		if key == kmsg.Produce.Int16() || key == kmsg.OffsetCommit.Int16() {
			waitsFor = "replication"
		}
		all.byKey[key] = all.newMeter(route.name, waitsFor)
	}
	all.followerFetch = all.newMeter("FetchFollower", "wait")
	return all
}

func (all *meters) newMeter(api, waitsFor string) *meter {
	phase := func(name string) prometheus.Observer { return all.phases.WithLabelValues(api, name) }
	return &meter{
		api: api, errors: all.errors,
		requests: sync.OnceValue(func() prometheus.Counter { return all.requests.WithLabelValues(api) }),
		timers: sync.OnceValue(func() *timers {
			return &timers{all.duration.WithLabelValues(api), phase("queue"), phase("local"), phase(waitsFor), phase("send")}
		}),
	}
}

// begin counts a request. One that came in an Envelope takes over the Envelope's timing.
func (all *meters) begin(c *Call, req kmsg.Request) {
	c.meter = all.byKey[req.Key()]
	if fetch, ok := req.(*kmsg.FetchRequest); ok && isFollowers(fetch) {
		c.meter = all.followerFetch
	}
	c.meter.requests().Inc()
	c.request.Time(c.meter)
}

func isFollowers(fetch *kmsg.FetchRequest) bool {
	if fetch.Version >= 15 {
		return fetch.ReplicaState.ID >= 0
	}
	return fetch.ReplicaID >= 0
}

func (m *meter) Observe(p reactor.Phases) {
	t := m.timers()
	t.total.Observe((p.Queue + p.Local + p.Wait + p.Send).Seconds())
	t.queue.Observe(p.Queue.Seconds())
	t.local.Observe(p.Local.Seconds())
	t.wait.Observe(p.Wait.Seconds())
	t.send.Observe(p.Send.Seconds())
}

func (m *meter) countErrors(resp kmsg.Response) {
	for _, code := range appendErrorCodes(nil, reflect.ValueOf(resp).Elem()) {
		m.errors.WithLabelValues(m.api, kerr.TypedErrorForCode(code).Message).Inc()
	}
}

// appendErrorCodes adds each code in a struct of a reply, or in its lists, that is not yet in codes.
func appendErrorCodes(codes []int16, v reflect.Value) []int16 {
	for _, i := range errorFields(v.Type()) {
		field := v.Field(i)
		if field.Kind() == reflect.Slice {
			for j := range field.Len() {
				codes = appendErrorCodes(codes, field.Index(j))
			}
		} else if code := int16(field.Int()); code != 0 && !slices.Contains(codes, code) {
			codes = append(codes, code)
		}
	}
	return codes
}

var errorFieldsByType sync.Map

// errorFields gives the indexes of a struct's ErrorCode and of its lists that have one somewhere.
func errorFields(t reflect.Type) (fields []int) {
	if known, ok := errorFieldsByType.Load(t); ok {
		return known.([]int)
	}
	for i := range t.NumField() {
		switch f := t.Field(i); {
		case f.Name == "ErrorCode" && f.Type.Kind() == reflect.Int16,
			f.Type.Kind() == reflect.Slice && f.Type.Elem().Kind() == reflect.Struct && len(errorFields(f.Type.Elem())) > 0:
			fields = append(fields, i)
		}
	}
	errorFieldsByType.Store(t, fields)
	return fields
}

// Collect is a metrics.Source.
func (s *Server) Collect(scrape *metrics.Scrape) {
	s.quotas.collect(scrape)
	for _, l := range s.listeners {
		scrape.Add(metrics.Connections, float64(s.reactor.Connections(l.Name)), l.Name)
		counts := s.reactor.Counts(l.Name)
		for reason, count := range map[string]int64{
			"address_limit": counts.OverAddressLimit, "address_rate": counts.OverAddressRate, "evicted": counts.Evicted,
			"tls_handshake": counts.FailedHandshakes, "login_timeout": counts.LoginTimeouts,
		} {
			scrape.Add(metrics.RefusedConnections, float64(count), l.Name, reason)
		}
		scrape.Add(metrics.AcceptDelay, counts.Delayed.Seconds(), l.Name)
	}
	s.collectLogins(scrape)
}
