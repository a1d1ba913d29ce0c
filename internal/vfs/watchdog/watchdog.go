// Package watchdog notices a call to a disk that does not return.
//
// A call holds one of a fixed set of slots while it runs, and takes no lock. Time is counted in
// the rounds of Run, so none passes while the process is frozen. After one call has hung, every
// call fails, that one included: a node that has given itself up must not change its files or trust them.
package watchdog

import (
	"context"
	"errors"
	"fmt"
	"math/rand/v2"
	"sync/atomic"
	"time"

	"github.com/kontiki-log/kontiki/internal/pause"
)

const (
	// A call that finds every slot taken is not timed. If the disk hangs, so do those that have one.
	slotCount        = 256
	roundsPerTimeout = 20
	// bulkTimeouts is how many timeouts a call gets whose work has no bound.
	bulkTimeouts = 10
)

// ErrHung is in the error of a Watchdog that has fired.
var ErrHung = errors.New("the disk hangs")

// Watchdog times calls.
type Watchdog struct {
	timeout time.Duration
	round   atomic.Int64 // from 1
	failure atomic.Pointer[error]
	slots   [slotCount]slot
}

type slot struct {
	began   atomic.Int64 // a round, or 0 while the slot is free
	allowed atomic.Int64 // rounds
	path    atomic.Pointer[string]
	action  atomic.Pointer[string]
	_       [32]byte // to fill a cache line
}

// New returns a Watchdog, which does nothing until Run.
func New(timeout time.Duration) *Watchdog {
	w := &Watchdog{timeout: timeout}
	w.round.Store(1)
	return w
}

// Run returns nil when ctx ends, or else an error that names the call that hangs.
func (w *Watchdog) Run(ctx context.Context) error {
	for pause.For(ctx, w.timeout/roundsPerTimeout, nil) {
		round := w.round.Add(1)
		for i := range w.slots {
			s := &w.slots[i]
			began := s.began.Load()
			allowed, action, path := s.allowed.Load(), s.action.Load(), s.path.Load()
			// The second look rules out that they describe the slot's next call.
			if began != 0 && round-began > max(allowed, roundsPerTimeout) && s.began.Load() == began && path != nil {
				err := fmt.Errorf("%w: an attempt to %s %s has not returned in %v", ErrHung, *action, *path, w.duration(allowed))
				w.failure.Store(&err)
				return err
			}
		}
	}
	return nil
}

func (w *Watchdog) duration(rounds int64) time.Duration {
	return w.timeout / roundsPerTimeout * time.Duration(rounds)
}

// Longest is how long the oldest call under way has taken, at least.
func (w *Watchdog) Longest() time.Duration {
	round, longest := w.round.Load(), int64(0)
	for i := range w.slots {
		if began := w.slots[i].began.Load(); began != 0 {
			longest = max(longest, round-began-1)
		}
	}
	return w.duration(longest)
}

// Err is what Run has returned, or is about to.
func (w *Watchdog) Err() error {
	if err := w.failure.Load(); err != nil {
		return *err
	}
	return nil
}

// Do times a call that does not go through FS. The action is a verb that takes the path.
func (w *Watchdog) Do(action, path string, call func() error) error {
	return w.time(&action, &path, roundsPerTimeout, call)
}

func (w *Watchdog) time(action, path *string, rounds int64, call func() error) error {
	if err := w.Err(); err != nil {
		return err
	}
	if s := w.claim(); s != nil {
		s.allowed.Store(rounds)
		s.action.Store(action)
		s.path.Store(path)
		defer s.began.Store(0)
	}
	if err := call(); err != nil {
		return err
	}
	return w.Err()
}

func (w *Watchdog) claim() *slot {
	round, first := w.round.Load(), rand.Uint32()
	for i := range uint32(slotCount) {
		if s := &w.slots[(first+i)%slotCount]; s.began.CompareAndSwap(0, round) {
			return s
		}
	}
	return nil
}
