package reactor

import (
	"net/netip"
	"strings"
	"sync"
	"testing"
	"time"
)

func limited(change func(*Limits)) Limits {
	l := Limits{Total: Limit{noLimit, noLimit}, PerAddress: noLimit}
	change(&l)
	return l
}

func atMost(connections int) Limits {
	return limited(func(l *Limits) { l.Total.Connections = connections })
}

func startWithInternal(t testing.TB, processors int) *rig {
	return start(t, Options{Processors: processors, Listeners: []Listener{{Name: "TEST"}, {Name: "INTERNAL", Internal: true}}})
}

// wantWaiting returns a connection that is not being served, with a request to echo.
func (r *rig) wantWaiting(listener string) client {
	r.t.Helper()
	waits := func() int { return strings.Count(r.logged(), "must wait") + int(r.suppressed.Load()) }
	waited, accepted := waits(), r.Counts(listener).Accepted
	c := r.dialPlain(listener)
	c.send("echo")
	until(r.t, func() bool { return waits() > waited })
	if r.Counts(listener).Accepted != accepted {
		r.t.Fatal("a connection was accepted over the limit")
	}
	return c
}

// wantRefused allows for a reset that comes before connecting has returned.
func (r *rig) wantRefused(address string) {
	r.t.Helper()
	if c, err := r.tryDial(address, "TEST"); err == nil {
		_, _ = c.Write(framed("echo"))
		c.wantClosed()
	}
}

func TestConnectionsWaitAtTheLimitForAVacancyOrAHigherLimit(t *testing.T) {
	for name, limits := range map[string]func(int) Limits{
		"total": atMost,
		"listener": func(n int) Limits {
			return limited(func(l *Limits) { l.Listeners = map[string]Limit{"TEST": {n, noLimit}} })
		},
	} {
		t.Run(name, func(t *testing.T) {
			r := start(t, Options{})
			r.SetLimits(limits(1))
			first := r.dial()
			first.ping()
			second := r.wantWaiting("TEST")
			first.Close()
			second.want("echo")
			third := r.wantWaiting("TEST")
			r.SetLimits(limits(2))
			third.want("echo")
			fourth := r.wantWaiting("TEST")
			if got := r.Counts("TEST"); got.Accepted != 3 || got.Delayed == 0 || r.Connections("TEST") != 2 {
				t.Errorf("%+v, with %d open", got, r.Connections("TEST"))
			}
			r.Close()
			fourth.wantClosed()
		})
	}
}

func TestInternalConnectionTakesThePlaceOfTheQuietest(t *testing.T) {
	r := startWithInternal(t, 1)
	r.SetLimits(atMost(3))
	internal := r.dialPlain("INTERNAL")
	internal.ping()
	busy, quiet := r.dial(), r.dial()
	quiet.ping()
	busy.ping()
	busy.ping()
	r.dialPlain("INTERNAL").ping()
	quiet.wantClosed()
	busy.ping()
	internal.ping()
	if got := r.Counts("TEST").Evicted; got != 1 {
		t.Errorf("%d were evicted", got)
	}
}

func TestInternalListenerKeepsToItsOwnLimit(t *testing.T) {
	r := startWithInternal(t, 1)
	r.SetLimits(limited(func(l *Limits) { l.Listeners = map[string]Limit{"INTERNAL": {0, noLimit}} }))
	r.wantWaiting("INTERNAL")
	r.dial().ping()
}

func TestLoweredTotalClosesExactlyTheExcess(t *testing.T) {
	r := startWithInternal(t, 3)
	var clients []client
	for range 12 {
		c := r.dial()
		c.ping()
		clients = append(clients, c)
	}
	r.SetLimits(atMost(5))
	until(t, func() bool { return r.Counts("TEST").Evicted >= 7 })
	alive := 0
	for _, c := range clients {
		if exchange(c, "echo", "echo") == nil {
			alive++
		}
	}
	if alive != 5 || r.Connections("TEST") != 5 {
		t.Errorf("%d answer and %d are counted, want 5", alive, r.Connections("TEST"))
	}
}

func TestAddressesHaveTheirLimitsAndOverrides(t *testing.T) {
	r := start(t, Options{})
	first := r.dial()
	first.ping()
	r.SetLimits(limited(func(l *Limits) {
		l.PerAddress = 1
		l.Addresses = map[netip.Addr]int{netip.MustParseAddr("::ffff:127.0.0.2"): 2, netip.MustParseAddr("127.0.0.3"): 0}
	}))
	r.dialFrom("127.0.0.2", "TEST").ping()
	r.dialFrom("127.0.0.2", "TEST").ping()
	for _, address := range []string{"127.0.0.1", "127.0.0.2", "127.0.0.3"} {
		r.wantRefused(address)
	}
	first.Close()
	until(t, func() bool { return r.Connections("TEST") == 2 })
	r.dial().ping()
	if r.wantLog("max.connections.per.ip"); r.Counts("TEST").OverAddressLimit != 3 {
		t.Errorf("%+v", r.Counts("TEST"))
	}
}

func TestRatesDelayAllButABurstAndSpareInternalListeners(t *testing.T) {
	s, err := Listen(Options{Listeners: []Listener{{Name: "TEST", Address: "127.0.0.1:0"}, {Name: "INTERNAL", Address: "127.0.0.1:0", Internal: true}}})
	if err != nil {
		t.Fatal(err)
	}
	defer s.Close()
	// The last of so many would wait far longer than the test could take to ask.
	delayed := func(listener string) bool {
		var delay time.Duration
		for i := range 10_000 {
			if _, delay = s.acceptor(listener).enter(netip.Addr{}); i < burstSeconds && delay > 0 {
				t.Errorf("connection %d of a burst was delayed", i)
			}
		}
		return delay > 0
	}
	s.SetLimits(limited(func(l *Limits) { l.Total.Rate = 1 }))
	if !delayed("TEST") || delayed("INTERNAL") {
		t.Error("the total rate must delay clients alone")
	}
	s.SetLimits(limited(func(l *Limits) { l.Listeners = map[string]Limit{"INTERNAL": {noLimit, 1}} }))
	if delayed("TEST") || !delayed("INTERNAL") {
		t.Error("a listener's rate must delay that listener alone")
	}
}

func TestConnectionsOverARateAreServedLater(t *testing.T) {
	r := start(t, Options{})
	r.SetLimits(limited(func(l *Limits) { l.Total.Rate = 100 }))
	began := time.Now()
	r.doorman.mu.Lock()
	r.doorman.rate.ReserveN(began, burst(100))
	r.doorman.mu.Unlock()
	for range 3 {
		r.dial().ping()
	}
	if took := time.Since(began); took < 29*time.Millisecond {
		t.Errorf("three connections took %v at 100 a second", took)
	}
}

func TestAddressOverItsRateIsClosedUnservedAndDelaysNoOther(t *testing.T) {
	r := start(t, Options{})
	r.SetAddressRate(func(address netip.Addr) (float64, bool) { return 1e-6, address == netip.MustParseAddr("127.0.0.2") })
	r.dialFrom("127.0.0.2", "TEST").ping()
	over, err := r.tryDial("127.0.0.2", "TEST")
	r.dial().ping()
	if err == nil { // On a slow machine, the hold may be over at any point.
		_, _ = over.Write(framed("echo"))
		over.wantClosed()
	}
	if r.wantLog("connection_creation_rate"); r.Counts("TEST").OverAddressRate != 1 || r.Connections("TEST") != 2 {
		t.Errorf("%+v, with %d open", r.Counts("TEST"), r.Connections("TEST"))
	}
}

func TestAddressGetsItsRateAndIsThenForgotten(t *testing.T) {
	s, perSecond, now := new(Server), 5.0, time.Now()
	s.SetAddressRate(func(netip.Addr) (float64, bool) { return perSecond, true })
	rates, address := &s.doorman.addressRates, netip.MustParseAddr("10.0.0.0")
	admitted := 0
	for range 10_000 { // 100 seconds
		if hold, over := rates.exceeded(address, now); !over {
			admitted++
		} else if hold != 200*time.Millisecond {
			t.Fatalf("it is held for %v", hold)
		}
		now = now.Add(10 * time.Millisecond)
	}
	if want := 5 * (100 + burstSeconds); admitted < want-1 || admitted > want {
		t.Errorf("%d were let in, want %d", admitted, want)
	}
	for range 10 * fewBuckets {
		address, now = address.Next(), now.Add(time.Second)
		rates.exceeded(address, now)
	}
	if len(rates.buckets) > fewBuckets {
		t.Errorf("%d addresses are remembered", len(rates.buckets))
	}
	perSecond = 0
	if hold, over := rates.exceeded(address, now); !over || hold != longestHold {
		t.Errorf("at a rate of 0: over %v, held for %v", over, hold)
	}
}

func TestCountsBalanceAfterChurnUnderChangingLimits(t *testing.T) {
	r := startWithInternal(t, 3)
	var clients sync.WaitGroup
	for i := range 6 {
		clients.Go(func() {
			for n := range 40 {
				r.SetLimits(atMost(1 + n%5))
				if c, err := r.tryDial("127.0.0.1", []string{"TEST", "INTERNAL"}[i%2]); err == nil {
					_ = exchange(c, "echo", "echo") // It may be evicted.
					c.Close()
				}
			}
		})
	}
	clients.Wait()
	until(t, func() bool {
		d := &r.doorman
		d.mu.Lock()
		defer d.mu.Unlock()
		return d.open == 0 && len(d.byAddress) == 0 && r.Connections("TEST") == 0 && r.Connections("INTERNAL") == 0
	})
}
