// Package event lets goroutines wait for a change in a select statement, which
// sync.Cond does not.
package event

import (
	"context"
	"sync"
)

// Signal announces changes to any number of waiters. Its zero value is ready.
type Signal struct {
	mu   sync.Mutex
	next chan struct{}
}

// Next returns a channel that the next Notify closes. Call it before looking at
// the state, or a change in between is missed.
func (s *Signal) Next() <-chan struct{} {
	s.mu.Lock()
	defer s.mu.Unlock()
	if s.next == nil {
		s.next = make(chan struct{})
	}
	return s.next
}

// Notify wakes all who wait.
func (s *Signal) Notify() {
	s.mu.Lock()
	defer s.mu.Unlock()
	if s.next != nil {
		close(s.next)
		s.next = nil
	}
}

// Await checks holds now and after each Notify, until it is true or ctx ends.
// It returns the last result.
func (s *Signal) Await(ctx context.Context, holds func() bool) bool {
	for {
		changed := s.Next()
		if holds() {
			return true
		}
		select {
		case <-changed:
		case <-ctx.Done():
			return false
		}
	}
}
