package reactor

import (
	"cmp"
	"maps"
	"math"
	"net/netip"
	"slices"
	"sync"
	"time"

	"golang.org/x/sys/unix"
	"golang.org/x/time/rate"
)

// noLimit is Kafka's default for each number in Limits.
const noLimit = math.MaxInt32

// burstSeconds is how much of a rate may be used at once, as with Kafka's default quota windows.
const burstSeconds = 10

// Limit is a number of open connections, and of new ones a second. At either, accepting waits.
type Limit struct{ Connections, Rate int }

// Limits bounds a Server's connections. Zero means none, but a Rate of zero lets in one a second, as in Kafka.
type Limits struct {
	// Total is for all listeners together. An Internal one accepts regardless, and
	// a connection that has long been quiet on another listener makes way.
	Total Limit
	// Listeners need not name them all.
	Listeners map[string]Limit
	// PerAddress is how many connections one address may have, unless it is among Addresses. More are closed.
	PerAddress int
	Addresses  map[netip.Addr]int
}

// doorman counts connections against the limits. Its lock is taken when one opens or closes, and never for a request.
type doorman struct {
	addressRates addressRates

	mu        sync.Mutex
	limits    Limits
	rate      *rate.Limiter // nil for none
	open      int
	byAddress map[netip.Addr]int
}

func (d *doorman) init() {
	d.limits = Limits{Total: Limit{noLimit, noLimit}, PerAddress: noLimit}
	d.byAddress = map[netip.Addr]int{}
}

func (l *Limits) ofListener(name string) Limit {
	if limit, ok := l.Listeners[name]; ok {
		return limit
	}
	return Limit{noLimit, noLimit}
}

func (l *Limits) ofAddress(address netip.Addr) int {
	if limit, ok := l.Addresses[address]; ok {
		return limit
	}
	return l.PerAddress
}

// SetLimits may be called at any time. Of the connections that are open, it closes only those beyond Total.
func (s *Server) SetLimits(l Limits) {
	addresses := make(map[netip.Addr]int, len(l.Addresses))
	for address, limit := range l.Addresses {
		addresses[address.Unmap().WithZone("")] = limit
	}
	l.Listeners, l.Addresses = maps.Clone(l.Listeners), addresses
	d := &s.doorman
	d.mu.Lock()
	if l.Total.Rate != d.limits.Total.Rate {
		d.rate = newPace(l.Total.Rate)
	}
	for _, a := range s.acceptors {
		if perSecond := l.ofListener(a.Name).Rate; perSecond != d.limits.ofListener(a.Name).Rate {
			a.rate = newPace(perSecond)
		}
	}
	d.limits = l
	d.mu.Unlock()
	s.announceVacancy()
	s.order(orderTrim)
}

func newPace(perSecond int) *rate.Limiter {
	if perSecond >= noLimit {
		return nil
	}
	return rate.NewLimiter(rate.Limit(max(perSecond, 1)), burst(float64(perSecond)))
}

func burst(perSecond float64) int { return int(min(max(perSecond*burstSeconds, 1), noLimit)) }

func (s *Server) announceVacancy() {
	for _, a := range s.acceptors {
		a.vacancy.Raise()
	}
}

// letIn counts a new connection, once the limits allow it, or else sees to closing it. An address
// is judged first, so that one which is over its own limits uses up none that it shares.
func (a *acceptor) letIn(socket int, address netip.Addr) bool {
	s := a.server
	if delay, over := s.doorman.addressRates.exceeded(address, time.Now()); over {
		a.tally.overAddressRate.Add(1)
		s.warn("refusing a connection: its address is over its connection_creation_rate", "listener", a.Name, "remote", address)
		s.doorman.addressRates.closeAfter(socket, delay)
		return false
	}
	for {
		switch verdict, delay := a.enter(address); verdict {
		case addressFull:
			a.tally.overAddressLimit.Add(1)
			s.warn("refusing a connection: its address is at max.connections.per.ip", "listener", a.Name, "remote", address)
		case serverFull:
			if a.awaitVacancy() {
				continue
			}
		case enteredOverTotal:
			s.order(orderTrim)
			fallthrough
		case entered:
			if delay > 0 {
				a.tally.delayed.Add(int64(delay))
				a.rest(delay)
			}
			a.tally.accepted.Add(1)
			return true
		}
		_ = unix.Close(socket)
		return false
	}
}

type verdict int

const (
	entered verdict = iota
	enteredOverTotal
	serverFull
	addressFull
)

// enter counts a connection if there is room, and says how long the rates make it wait.
func (a *acceptor) enter(address netip.Addr) (verdict, time.Duration) {
	d := &a.server.doorman
	d.mu.Lock()
	defer d.mu.Unlock()
	full := d.open >= d.limits.Total.Connections
	switch {
	case d.byAddress[address] >= d.limits.ofAddress(address):
		return addressFull, 0
	case full && !a.Internal, int(a.open.Load()) >= d.limits.ofListener(a.Name).Connections:
		return serverFull, 0
	}
	d.open++
	d.byAddress[address]++
	a.open.Add(1)
	delay := reserve(a.rate)
	if !a.Internal {
		delay = max(delay, reserve(d.rate))
	}
	if full {
		return enteredOverTotal, delay
	}
	return entered, delay
}

func reserve(pace *rate.Limiter) time.Duration {
	if pace == nil {
		return 0
	}
	return pace.Reserve().Delay()
}

// awaitVacancy returns false if the listener has closed.
func (a *acceptor) awaitVacancy() bool {
	a.server.warn("new connections must wait: max.connections is reached", "listener", a.Name)
	began := time.Now()
	select {
	case <-a.vacancy:
		a.tally.delayed.Add(int64(time.Since(began)))
		return true
	case <-a.closed:
		return false
	}
}

// leave stops counting a connection.
func (s *Server) leave(c *Conn) {
	s.doorman.mu.Lock()
	s.doorman.leaveLocked(c)
	s.doorman.mu.Unlock()
	s.announceVacancy()
}

func (d *doorman) leaveLocked(c *Conn) {
	address := c.Remote.Addr()
	d.open--
	c.acceptor.open.Add(-1)
	if d.byAddress[address]--; d.byAddress[address] == 0 {
		delete(d.byAddress, address)
	}
}

func (d *doorman) overfull() bool {
	d.mu.Lock()
	defer d.mu.Unlock()
	return d.open > d.limits.Total.Connections
}

// evict stops counting c if there are too many. It is one step, so that processors do not each close one for the same excess.
func (d *doorman) evict(c *Conn) bool {
	d.mu.Lock()
	defer d.mu.Unlock()
	if c.evicted = d.open > d.limits.Total.Connections; c.evicted {
		d.leaveLocked(c)
	}
	return c.evicted
}

// trim closes this processor's least lately used connections while there are more than Limits.Total.
func (p *processor) trim() {
	s := p.server
	if !s.doorman.overfull() {
		return
	}
	type use struct {
		conn *Conn
		last int64
	}
	var uses []use
	for _, c := range p.conns {
		if !c.acceptor.Internal {
			uses = append(uses, use{c, c.lastActive.Load()})
		}
	}
	slices.SortFunc(uses, func(a, b use) int { return cmp.Compare(a.last, b.last) })
	for _, u := range uses {
		c := u.conn
		if !s.doorman.evict(c) {
			break
		}
		c.acceptor.tally.evicted.Add(1)
		s.warn("closing a quiet connection to stay within max.connections", "listener", c.Listener, "remote", c.Remote)
		p.close(c)
	}
	s.announceVacancy()
}
