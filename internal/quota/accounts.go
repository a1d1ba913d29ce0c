package quota

import (
	"math"
	"sync"
	"sync/atomic"
	"time"
)

const (
	shardCount = 64
	// shardRoom makes room for 65,536 accounts, in about 4 MiB.
	shardRoom = 1024
	// inspections is how many accounts the opening of one looks at. More than one, so that idle ones go faster than new ones come.
	inspections = 4

	// closed is the paidUntil of an account that has left its shard. Whoever still holds it looks again.
	closed = math.MinInt64
)

type account struct {
	paidUntil atomic.Int64 // by Ledger.Now
	key       uint64
	next      *account // guarded by the shard
}

type accounts [shardCount]shard

// A shard keeps its accounts in a queue too, in the order in which they are to be inspected.
type shard struct {
	mu          sync.Mutex
	byKey       map[uint64]*account
	first, last *account
}

// find returns the account with a key, and opens it if need be. Those paid until idleBefore may be closed.
// It returns nil only if mayRefuse and there is no room.
func (all *accounts) find(key uint64, paidUntil, idleBefore time.Duration, mayRefuse bool) *account {
	s := &all[key%shardCount]
	s.mu.Lock()
	defer s.mu.Unlock()
	if a := s.byKey[key]; a != nil {
		return a
	}
	for range min(inspections, len(s.byKey)) {
		s.inspect(idleBefore)
	}
	if mayRefuse && len(s.byKey) >= shardRoom {
		return nil
	}
	if s.byKey == nil {
		s.byKey = map[uint64]*account{}
	}
	a := &account{key: key}
	a.paidUntil.Store(int64(paidUntil))
	s.byKey[key] = a
	s.push(a)
	return a
}

// inspect closes the first account if it is idle, and else sends it to the back.
func (s *shard) inspect(idleBefore time.Duration) {
	a := s.first
	s.first, a.next = a.next, nil
	if paid := a.paidUntil.Load(); paid < int64(idleBefore) && a.paidUntil.CompareAndSwap(paid, closed) {
		delete(s.byKey, a.key)
	} else {
		s.push(a)
	}
}

func (s *shard) push(a *account) {
	if s.first == nil {
		s.first = a
	} else {
		s.last.next = a
	}
	s.last = a
}

func (all *accounts) count() (n int) {
	for i := range all {
		s := &all[i]
		s.mu.Lock()
		n += len(s.byKey)
		s.mu.Unlock()
	}
	return n
}
