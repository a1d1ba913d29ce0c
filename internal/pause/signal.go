package pause

import "context"

// A Signal tells one goroutine that it has work, however often it is raised before that one looks.
type Signal chan struct{}

// NewSignal returns one that is not raised.
func NewSignal() Signal { return make(Signal, 1) }

// Raise never waits.
func (s Signal) Raise() {
	select {
	case s <- struct{}{}:
	default:
	}
}

// Until waits for s to be raised, and lowers it. It returns false once ctx has ended.
func Until(ctx context.Context, s Signal) bool {
	select {
	case <-s:
	case <-ctx.Done():
	}
	return ctx.Err() == nil
}
