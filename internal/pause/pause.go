// Package pause paces background loops, and wakes them.
package pause

import (
	"context"
	"time"
)

// For waits for d, or until early, which may be nil, fires. It returns false once ctx has ended.
func For(ctx context.Context, d time.Duration, early <-chan struct{}) bool {
	timer := time.NewTimer(d)
	defer timer.Stop()
	select {
	case <-timer.C:
	case <-early:
	case <-ctx.Done():
	}
	return ctx.Err() == nil
}
