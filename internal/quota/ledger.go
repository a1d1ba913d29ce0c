package quota

import (
	"hash/maphash"
	"strings"
	"sync/atomic"
	"time"
)

// Options configure a Ledger.
type Options struct {
	// Rules returns the quotas in force, or nil if there are none. It is called for every request.
	Rules   func() Rules
	Window  time.Duration
	Windows int
}

// Ledger is the accounts of one node. It is safe for concurrent use.
type Ledger struct {
	rules         func() Rules
	window, burst time.Duration
	started       time.Time
	seed          maphash.Seed
	edition       atomic.Pointer[edition]
	accounts      accounts
}

// An edition is Rules, and when this node first applied them.
type edition struct {
	rules Rules
	since time.Duration
}

// longestBurst keeps sums of times from overflowing, whatever the settings.
const longestBurst = 365 * 24 * time.Hour

// New returns a Ledger in which the quotas that are already in force have their full savings.
func New(o Options) *Ledger {
	l := &Ledger{rules: o.Rules, window: o.Window, started: time.Now(), seed: maphash.MakeSeed()}
	l.burst = time.Duration(min(float64(o.Window)*float64(o.Windows), float64(longestBurst)))
	l.edition.Store(&edition{o.Rules(), -l.burst})
	return l
}

// InForce reports whether anyone has a quota.
func (l *Ledger) InForce() bool { return l.rules() != nil }

// Now is the Ledger's clock, which is always above zero.
func (l *Ledger) Now() time.Duration { return time.Since(l.started) + 1 }

// Accounts is how many are open.
func (l *Ledger) Accounts() int { return l.accounts.count() }

// Client returns the standing of one connection, or nil if nobody has a quota. previous is what
// it last returned for that connection, and is returned again unless something has changed.
func (l *Ledger) Client(previous *Client, principal, clientID string) *Client {
	rules := l.rules()
	if rules == nil {
		return nil
	}
	if previous != nil && previous.rules == rules && previous.principal == principal && previous.clientID == clientID {
		return previous
	}
	e := l.edition.Load()
	if e.rules != rules {
		e = &edition{rules, l.Now()}
		l.edition.Store(e)
	}
	c := &Client{ledger: l, edition: *e, principal: principal, clientID: clientID}
	c.resolve()
	for kind := range Kinds {
		if a := &c.allowances[kind]; previous != nil && previous.allowances[kind].key == a.key {
			a.due.Store(previous.allowances[kind].due.Load())
		}
	}
	return c
}

// identity is what tells accounts apart. The rate is part of it, so that a changed quota starts afresh.
type identity struct {
	kind                        Kind
	rate                        float64
	byUser, byClientID, crowded bool
	user, clientID              string
}

func (c *Client) resolve() {
	_, user, _ := strings.Cut(c.principal, ":")
	for _, level := range precedence {
		quotas := c.rules.At(level, user, c.clientID)
		for kind := range Kinds {
			a := &c.allowances[kind]
			rate, set := quotas[kind.String()]
			if !set || a.limited {
				continue
			}
			if kind == RequestTime {
				rate /= 100
			}
			id := identity{kind: kind, rate: rate, byUser: level.User != Absent, byClientID: level.ClientID != Absent}
			if id.byUser {
				id.user = user
			}
			if id.byClientID {
				id.clientID = c.clientID
			}
			a.limited, a.rate, a.key = true, max(rate, 0), maphash.Comparable(c.ledger.seed, id)
			// Only a default lets a client choose among endless accounts.
			if level.ClientID == ByDefault {
				a.crowdKey = maphash.Comparable(c.ledger.seed, identity{kind: kind, rate: rate, crowded: true, user: user})
			}
		}
	}
}
