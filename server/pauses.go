package server

import (
	"context"
	"sync"
	"time"
)

const (
	// A process that has not run for longPause was frozen. It looks twice as often.
	longPause = time.Second
	// catchUpPatience bounds the wait, since the quorum may be down.
	catchUpPatience = 2 * time.Second
)

// pauses keeps a broker that was frozen from answering the Metadata requests that
// piled up meanwhile from its old image. A client that is told the ID of a topic
// which has since been made anew may give up on that topic for good.
type pauses struct {
	mu       sync.Mutex
	lastRan  time.Time
	woke     time.Time
	caughtUp chan struct{} // nil unless the image dates from before the last pause
}

func (p *pauses) watch(ctx context.Context) error {
	for tick := time.Tick(longPause / 2); ; {
		p.notice()
		select {
		case <-tick:
		case <-ctx.Done():
			return nil
		}
	}
}

// notice records that the process runs. It returns what to wait for, and how long.
func (p *pauses) notice() (<-chan struct{}, time.Duration) {
	p.mu.Lock()
	defer p.mu.Unlock()
	now := time.Now()
	if !p.lastRan.IsZero() && now.Sub(p.lastRan) > longPause {
		p.woke = now
		if p.caughtUp == nil {
			p.caughtUp = make(chan struct{})
		}
	}
	p.lastRan = now
	return p.caughtUp, catchUpPatience - now.Sub(p.woke)
}

// fetched says that the image was up to date at asOf.
func (p *pauses) fetched(asOf time.Time) {
	p.notice()
	p.mu.Lock()
	defer p.mu.Unlock()
	if p.caughtUp != nil && !asOf.Before(p.woke) {
		close(p.caughtUp)
		p.caughtUp = nil
	}
}

// awaitCatchUp returns at once unless the process has just woken.
func (p *pauses) awaitCatchUp() {
	if caughtUp, patience := p.notice(); caughtUp != nil && patience > 0 {
		select {
		case <-caughtUp:
		case <-time.After(patience):
		}
	}
}
