package observer

import (
	"slices"
	"sync/atomic"
	"time"

	"github.com/kontiki-log/kontiki/metadata"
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

// Has reports whether a broker is silent. It is false for a nil Silence.
func (s *Silence) Has(id metadata.BrokerID) bool {
	if s == nil {
		return false
	}
	heard := s.heard.Load()
	return heard != nil && slices.Contains(heard.brokers, int32(id)) && time.Now().Before(heard.until)
}

func (s *Silence) set(brokers []int32, life time.Duration) {
	if len(brokers) == 0 {
		s.heard.Store(nil)
	} else {
		s.heard.Store(&heardSilence{brokers, time.Now().Add(life)})
	}
}
