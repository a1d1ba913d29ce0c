package observer

import (
	"sync/atomic"
	"time"
)

// Silence holds the brokers whose heartbeats the active controller misses, though it has not fenced them yet.
// A client that is still told of a frozen broker asks it for metadata, and so learns of its successor a timeout late.
//
// It is a hint: it moves no leader, and lapses unless the controller repeats it. Its zero
// value is empty, and any goroutine may read it.
type Silence struct{ heard atomic.Pointer[heardSilence] }

type heardSilence struct {
	brokers []int32
	until   time.Time
}

// Brokers lists those that are silent now. The caller must not change the list.
func (s *Silence) Brokers() []int32 {
	if heard := s.heard.Load(); heard != nil && time.Now().Before(heard.until) {
		return heard.brokers
	}
	return nil
}

func (s *Silence) set(brokers []int32, life time.Duration) {
	if len(brokers) == 0 {
		s.heard.Store(nil)
	} else {
		s.heard.Store(&heardSilence{brokers, time.Now().Add(life)})
	}
}
