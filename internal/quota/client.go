package quota

import (
	"sync/atomic"
	"time"
)

const (
	// LongestWait bounds what a client is told, since it cannot be told later that its quota was raised.
	LongestWait = time.Minute
	// longestDebt bounds how long one request can keep an account open.
	longestDebt = 24 * time.Hour
	// slicesInWindow sets how much a Client without savings may take at once.
	slicesInWindow = 4
)

// Client is one connection's standing under one edition of the rules. It is safe for concurrent use.
// All methods but Has and Wait are only for the kinds that it has.
type Client struct {
	ledger *Ledger
	edition
	principal, clientID string
	allowances          [Kinds]allowance
}

type allowance struct {
	limited bool
	rate    float64 // a second
	key     uint64
	// crowdKey, unless 0, names the account to use if there is no room for key's.
	crowdKey uint64
	account  atomic.Pointer[account]
	// due is when this connection will have waited its turn, or 0 if it has yet to take one.
	due atomic.Int64
}

// Has reports whether a quota of this kind applies. A nil Client has none.
func (c *Client) Has(kind Kind) bool { return c != nil && c.allowances[kind].limited }

// account returns an open account, and until when it is paid.
func (c *Client) account(kind Kind, now time.Duration) (*account, time.Duration) {
	a, l := &c.allowances[kind], c.ledger
	for found := a.account.Load(); ; a.account.Store(found) {
		if found != nil {
			if paid := found.paidUntil.Load(); paid != closed {
				return found, time.Duration(paid)
			}
		}
		full := now - l.burst
		opening := max(full, c.since)
		if kind == Mutation {
			opening = full
		}
		if found = l.accounts.find(a.key, opening, full, a.crowdKey != 0); found == nil {
			found = l.accounts.find(a.crowdKey, opening, full, false)
		}
	}
}

// Charge takes an amount from the allowance, even if that overdraws it.
func (c *Client) Charge(kind Kind, amount float64) {
	if amount <= 0 {
		return
	}
	a, l := &c.allowances[kind], c.ledger
	now, mostDebt := l.Now(), longestDebt
	if kind == RequestTime {
		mostDebt = 2 * l.burst // A pause of the whole node is charged to whoever was being served.
	}
	cost := time.Duration(min(amount/a.rate*float64(time.Second), float64(l.burst+mostDebt)))
	for {
		found, paid := c.account(kind, now)
		next := min(max(paid, now-l.burst)+cost, now+mostDebt)
		if found.paidUntil.CompareAndSwap(int64(paid), int64(next)) {
			a.due.Store(int64(max(next, 1)))
			return
		}
	}
}

// Overdrawn reports whether the allowance is in debt. If so, Wait lasts until it no longer is.
func (c *Client) Overdrawn(kind Kind) bool {
	now := c.ledger.Now()
	_, paid := c.account(kind, now)
	c.allowances[kind].due.Store(int64(max(paid, 1)))
	return paid > now
}

// Savings is how much can be charged without overdrawing the allowance.
func (c *Client) Savings(kind Kind) float64 {
	now := c.ledger.Now()
	_, paid := c.account(kind, now)
	return min(max(now-paid, 0), c.ledger.burst).Seconds() * c.allowances[kind].rate
}

// Slice is the amount by which a client may overdraw, where the node can choose, so that its waits are short and even.
func (c *Client) Slice(kind Kind) float64 {
	return (c.ledger.window / slicesInWindow).Seconds() * c.allowances[kind].rate
}

// Wait is what to tell the connection now: the time until all that was charged before and by it has been earned.
func (c *Client) Wait(kind Kind) time.Duration {
	if !c.Has(kind) {
		return 0
	}
	longest := LongestWait
	if kind == RequestTime {
		longest = min(longest, c.ledger.window) // As in Kafka, so that heartbeats get through.
	}
	return min(max(time.Duration(c.allowances[kind].due.Load())-c.ledger.Now(), 0), longest)
}

// Early is how long a request must be held back, since it comes more than a whole burst before its
// connection's turn. That catches new connections, which have been told nothing, and debts beyond what Wait says.
func (c *Client) Early(kind Kind) time.Duration {
	due := &c.allowances[kind].due
	if due.Load() == 0 {
		c.Overdrawn(kind)
	}
	return max(time.Duration(due.Load())-c.ledger.burst-c.ledger.Now(), 0)
}
