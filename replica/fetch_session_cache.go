package replica

import (
	"math"
	"math/rand/v2"
	"sync"
	"time"
)

const (
	// A consumer's new session displaces only one that has been idle this long,
	// so that too many consumers do not take turns at evicting each other.
	sessionEvictableAfter = 2 * time.Minute
	sessionExpiresAfter   = 10 * time.Minute
)

// sessionCache holds the sessions that outlive a fetch. Finding one takes no lock.
type sessionCache struct {
	slots int
	byID  sync.Map // int32 to *session

	mu    sync.Mutex
	count int
}

func (c *sessionCache) find(id int32) *session {
	found, _ := c.byID.Load(id)
	s, _ := found.(*session)
	return s
}

func (c *sessionCache) all(yield func(*session) bool) {
	c.byID.Range(func(_, s any) bool { return yield(s.(*session)) })
}

// admit gives s an ID if there is room. Room is always made for a registered
// broker, but not for any replica ID, which a client can make up.
func (c *sessionCache) admit(s *session, now time.Time, fromBroker bool) {
	c.mu.Lock()
	var victim *session
	if c.count >= c.slots {
		victim = c.victimFor(s, now, fromBroker)
	}
	if c.count < c.slots || victim != nil || fromBroker {
		c.count++
		for taken := true; taken; {
			s.id = 1 + rand.Int32N(math.MaxInt32)
			_, taken = c.byID.LoadOrStore(s.id, s)
		}
	}
	c.mu.Unlock()
	c.remove(victim)
}

func (c *sessionCache) victimFor(newcomer *session, now time.Time, fromBroker bool) (victim *session) {
	for s := range c.all {
		evictable := now.Sub(s.LastFetch()) > sessionEvictableAfter ||
			fromBroker && (!s.isFollower() || s.replica == newcomer.replica)
		if evictable && (victim == nil || s.LastFetch().Before(victim.LastFetch())) {
			victim = s
		}
	}
	return victim
}

func (c *sessionCache) remove(s *session) {
	if s != nil && c.drop(s) {
		s.close()
	}
}

// drop frees the slot of s, and reports whether it had one.
func (c *sessionCache) drop(s *session) bool {
	if !c.byID.CompareAndDelete(s.id, s) {
		return false
	}
	c.mu.Lock()
	defer c.mu.Unlock()
	c.count--
	return true
}

func (c *sessionCache) expire(now time.Time) {
	for s := range c.all {
		if now.Sub(s.LastFetch()) > sessionExpiresAfter {
			c.remove(s)
		}
	}
}
