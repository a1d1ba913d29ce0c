// Package audience tracks how far each broker has followed the metadata log.
//
// A broker fetches only after publishing what it fetched before, so the offset of
// its latest fetch is what its clients can see. The mutex is a leaf.
package audience

import (
	"cmp"
	"context"
	"maps"
	"slices"
	"sync"
	"time"

	"github.com/twmb/franz-go/pkg/kerr"

	"github.com/kontiki-log/kontiki/internal/wire"
	"github.com/kontiki-log/kontiki/metadata"
	"github.com/kontiki-log/kontiki/quorum/internal/event"
)

const (
	// silenceLimit is how long a silent observer stays listed, as in Kafka.
	silenceLimit = 5 * time.Minute
	maxObservers = 10_000
)

// Observer is a broker as a reader of the metadata log.
type Observer struct {
	ID        metadata.BrokerID
	Directory metadata.UUID
	// End is the offset of its latest fetch.
	End       int64
	LastFetch time.Time
	// LastCaughtUp is the last time up to which it is known to hold everything, or zero.
	LastCaughtUp time.Time

	logEndAtLastFetch int64
}

// Audience is the observers of one term of leadership. Its zero value is empty.
type Audience struct {
	fetched event.Signal

	mu        sync.Mutex
	observers map[metadata.BrokerID]Observer
}

// Fetched notes a fetch from offset at a time when the log ended at logEnd.
func (a *Audience) Fetched(id metadata.BrokerID, directory metadata.UUID, offset, logEnd int64) error {
	defer a.fetched.Notify()
	a.mu.Lock()
	defer a.mu.Unlock()
	o, known := a.observers[id]
	if !known {
		if err := a.makeRoom(); err != nil {
			return err
		}
	}
	now := time.Now()
	if offset >= logEnd {
		o.LastCaughtUp = now
	} else if offset >= o.logEndAtLastFetch {
		o.LastCaughtUp = o.LastFetch
	}
	o.ID, o.Directory, o.End, o.LastFetch, o.logEndAtLastFetch = id, directory, offset, now, logEnd
	a.observers[id] = o
	return nil
}

func (a *Audience) makeRoom() error {
	if a.observers == nil {
		a.observers = map[metadata.BrokerID]Observer{}
	}
	a.dropSilent()
	if len(a.observers) >= maxObservers {
		return wire.Errorf(kerr.PolicyViolation, "the metadata log already has %d observers, which is the limit", maxObservers)
	}
	return nil
}

func (a *Audience) dropSilent() {
	maps.DeleteFunc(a.observers, func(_ metadata.BrokerID, o Observer) bool { return time.Since(o.LastFetch) > silenceLimit })
}

// Observers lists those that have fetched lately, by ID.
func (a *Audience) Observers() []Observer {
	a.mu.Lock()
	defer a.mu.Unlock()
	a.dropSilent()
	return slices.SortedFunc(maps.Values(a.observers), func(a, b Observer) int { return cmp.Compare(a.ID, b.ID) })
}

// AwaitPublished waits until every unfenced broker has published all before offset.
// It is false if ctx ends first. A broker that is fenced meanwhile no longer counts.
func (a *Audience) AwaitPublished(ctx context.Context, offset int64, committed func() *metadata.Image) bool {
	return a.fetched.Await(ctx, func() bool {
		a.mu.Lock()
		defer a.mu.Unlock()
		for b := range committed().Brokers() {
			if !b.Fenced && a.observers[b.ID].End < offset {
				return false
			}
		}
		return true
	})
}
