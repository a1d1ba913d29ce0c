// Package wait has the ways in which a run of chaos waits.
package wait

import (
	"cmp"
	"context"
	"time"
)

// Patience bounds every wait for the healed cluster. It is long, so that a busy machine is never a finding.
const Patience = 5 * time.Minute

// Insist calls try until it succeeds, and returns its last error after Patience, or once ctx ends.
func Insist(ctx context.Context, try func(context.Context) error) error {
	ctx, cancel := context.WithTimeout(ctx, Patience)
	defer cancel()
	var last error
	for rest := 100 * time.Millisecond; ; rest = min(2*rest, time.Second) {
		err := try(ctx)
		if err == nil {
			return nil
		}
		if ctx.Err() != nil {
			return cmp.Or(last, err)
		}
		last = err
		Sleep(ctx, rest)
	}
}

// Sleep returns early if ctx ends.
func Sleep(ctx context.Context, d time.Duration) {
	select {
	case <-time.After(d):
	case <-ctx.Done():
	}
}
