// Package sessions tells the active controller which brokers are alive.
//
// A session ends after a timeout of silence, or at once on evidence: nothing has
// been heard since the broker's connection broke, and its ports refuse. Neither
// proves death, and nothing but a leader change depends on it.
//
// Well before its timeout, a broker that has gone quiet is listed as silent. That
// only steers clients away from it.
//
// A Table lives for one term of leadership. Its mutex is a leaf, and Run waits for
// the goroutines that probe brokers and report them lost.
package sessions

import (
	"context"
	"fmt"
	"sync"
	"time"

	"github.com/kontiki-log/kontiki/metadata"
)

const (
	// checksPerTimeout sets the pace of probes, and of the watch on this process's own stalls.
	checksPerTimeout = 8
	// A dying process closes its sockets one by one, so a port that still accepts is
	// tried again after 1, 2, 4 ... ms.
	probesAfterBreak = 8
)

// Options configure a Table.
type Options struct {
	Timeout time.Duration
	// Refused reports whether the broker's ports refuse connections.
	Refused func(context.Context, *metadata.Broker) bool
	// Lost reports a session that has ended by silence or refusal. It may block.
	Lost func(b *metadata.Broker, reason string)
	// SilenceChanged says that Silent has a new answer. It must not block.
	SilenceChanged func()
}

// Table holds the session of each broker's latest registration.
type Table struct {
	Options
	ctx   context.Context
	tasks sync.WaitGroup

	mu       sync.Mutex
	sessions map[metadata.BrokerID]*session
	silent   map[*session]bool
}

type session struct {
	broker *metadata.Broker
	expiry time.Time
	heard  time.Time
	// overdue is when it is to be listed as silent; zero if it is, or has yet to find this controller.
	overdue  time.Time
	patience time.Duration
	// connection is the Done channel of the one last heard on, while that is open.
	connection <-chan struct{}
	unwatch    func() bool
	probing    bool
}

// New gives each of img's brokers a full session, since their heartbeats went to
// another controller until now. The Table works until ctx ends.
func New(ctx context.Context, img *metadata.Image, o Options) *Table {
	t := &Table{Options: o, ctx: ctx, sessions: map[metadata.BrokerID]*session{}, silent: map[*session]bool{}}
	for b := range img.Brokers() {
		if stopped := b.Fenced && b.ShuttingDown; !stopped {
			t.sessions[b.ID] = &session{broker: b, expiry: time.Now().Add(o.Timeout)}
		}
	}
	return t
}

// Renew notes that b was heard on the connection whose context is conn.
func (t *Table) Renew(conn context.Context, b *metadata.Broker) {
	t.mu.Lock()
	defer t.mu.Unlock()
	s := t.sessions[b.ID]
	if t.ctx.Err() != nil || s != nil && s.broker.Epoch > b.Epoch {
		return
	}
	if s == nil || s.broker.Epoch < b.Epoch {
		t.remove(b.ID)
		s = &session{broker: b}
		t.sessions[b.ID] = s
	}
	t.hear(s, time.Now())
	s.expiry = s.heard.Add(t.Timeout)
	if s.connection != conn.Done() {
		s.stopWatching()
		s.connection = conn.Done()
		s.unwatch = context.AfterFunc(conn, func() { t.broke(s, conn.Done()) })
	}
}

// Live reports whether b's registration has a session. It is false for nil.
func (t *Table) Live(b *metadata.Broker) bool {
	t.mu.Lock()
	defer t.mu.Unlock()
	return t.holds(b)
}

// HeardWithin reports whether b's session was renewed no longer ago than d.
func (t *Table) HeardWithin(b *metadata.Broker, d time.Duration) bool {
	t.mu.Lock()
	defer t.mu.Unlock()
	return t.holds(b) && time.Since(t.sessions[b.ID].heard) <= d
}

// End forgets the session of a broker that has said goodbye.
func (t *Table) End(b *metadata.Broker) {
	t.mu.Lock()
	defer t.mu.Unlock()
	if t.holds(b) {
		t.remove(b.ID)
	}
}

func (t *Table) holds(b *metadata.Broker) bool {
	return b != nil && t.sessions[b.ID] != nil && t.sessions[b.ID].broker.Epoch == b.Epoch
}

func (t *Table) remove(id metadata.BrokerID) {
	if s := t.sessions[id]; s != nil {
		s.stopWatching()
		t.setSilent(s, false)
		delete(t.sessions, id)
	}
}

func (s *session) stopWatching() {
	if s.unwatch != nil {
		s.unwatch()
	}
}

// Run ends the sessions of silent brokers until the Table's context ends.
func (t *Table) Run() {
	for previous := time.Now(); t.ctx.Err() == nil; {
		now := time.Now()
		next := t.check(now, now.Sub(previous))
		previous = now
		select {
		case <-time.After(time.Until(next)):
		case <-t.ctx.Done():
		}
	}
	t.mu.Lock()
	for id := range t.sessions {
		t.remove(id)
	}
	t.mu.Unlock()
	t.tasks.Wait()
}

// check returns when to check again. That is no later than the next deadline, since writes stall until then.
func (t *Table) check(now time.Time, sinceLastCheck time.Duration) (next time.Time) {
	t.mu.Lock()
	defer t.mu.Unlock()
	next = now.Add(t.Timeout / checksPerTimeout)
	// If this process was not running, heartbeats lie unread in its sockets.
	stalled := sinceLastCheck > t.Timeout/2
	for _, s := range t.sessions {
		switch {
		case stalled:
			s.expiry = now.Add(t.Timeout)
		case !now.Before(s.expiry):
			t.lose(s, fmt.Sprintf("no heartbeat for %v", t.Timeout))
			continue
		case s.connection == nil && !s.probing:
			t.probe(s, 1)
		}
		switch {
		case s.overdue.IsZero():
		case sinceLastCheck > t.firstPatience()/2:
			s.overdue = now.Add(s.patience)
		case !now.Before(s.overdue):
			t.setSilent(s, true)
		}
		for _, deadline := range []time.Time{s.expiry, s.overdue} {
			if !deadline.IsZero() && deadline.Before(next) {
				next = deadline
			}
		}
	}
	return next
}

// lose leaves a silent broker listed until Lost has acted, so that clients are not sent back to it in between.
func (t *Table) lose(s *session, reason string) {
	s.stopWatching()
	delete(t.sessions, s.broker.ID)
	t.tasks.Go(func() {
		t.Lost(s.broker, reason)
		t.mu.Lock()
		defer t.mu.Unlock()
		t.setSilent(s, false)
	})
}
