package reactor

import (
	"maps"
	"net/netip"
	"sync"
	"sync/atomic"
	"time"

	"golang.org/x/sys/unix"
	"golang.org/x/time/rate"
)

const (
	// A connection over its address's rate is held before it is closed, which slows a client that
	// tries again at once (KIP-612). These bound for how long, and the descriptors spent on it.
	longestHold = time.Second
	mostHeld    = 1024
	// fewBuckets is the number up to which buckets are not worth pruning.
	fewBuckets = 1024
)

// addressRates paces the new connections of each address.
type addressRates struct {
	rateOf atomic.Pointer[func(netip.Addr) (float64, bool)]
	held   atomic.Int32

	mu      sync.Mutex
	buckets map[netip.Addr]*rate.Limiter
	pruneAt int
}

// SetAddressRate has rateOf asked, for each new connection, how many its address may open in
// a second. It must not wait. A connection over the rate is held for up to a second, and closed unserved.
func (s *Server) SetAddressRate(rateOf func(netip.Addr) (perSecond float64, limited bool)) {
	s.doorman.addressRates.rateOf.Store(&rateOf)
}

// exceeded counts a connection, unless it is over the rate.
func (r *addressRates) exceeded(address netip.Addr, now time.Time) (hold time.Duration, over bool) {
	rateOf := r.rateOf.Load()
	if rateOf == nil {
		return 0, false
	}
	perSecond, limited := (*rateOf)(address)
	switch {
	case !limited:
		return 0, false
	case perSecond > 0 && r.take(address, perSecond, now):
		return 0, false
	case perSecond > 1:
		return time.Duration(float64(longestHold) / perSecond), true
	}
	return longestHold, true
}

func (r *addressRates) take(address netip.Addr, perSecond float64, now time.Time) bool {
	r.mu.Lock()
	defer r.mu.Unlock()
	if r.buckets == nil {
		r.buckets = map[netip.Addr]*rate.Limiter{}
	}
	if len(r.buckets) >= r.pruneAt {
		// A full bucket is as good as none.
		maps.DeleteFunc(r.buckets, func(_ netip.Addr, b *rate.Limiter) bool { return b.TokensAt(now) >= float64(b.Burst()) })
		r.pruneAt = max(2*len(r.buckets), fewBuckets)
	}
	bucket := r.buckets[address]
	if bucket == nil || bucket.Limit() != rate.Limit(perSecond) {
		bucket = rate.NewLimiter(rate.Limit(perSecond), burst(perSecond))
		r.buckets[address] = bucket
	}
	return bucket.AllowN(now, 1)
}

func (r *addressRates) closeAfter(socket int, hold time.Duration) {
	drop := func() {
		_ = unix.Close(socket)
		r.held.Add(-1)
	}
	if r.held.Add(1) > mostHeld {
		drop()
	} else {
		time.AfterFunc(hold, drop)
	}
}
