package console

import (
	"context"
	"errors"
	"sync/atomic"
	"time"

	"github.com/kontiki-log/kontiki/internal/pause"
)

const (
	// unwatchedRest is added to a probe's rest while no page is open. The plots go on, with fewer points.
	unwatchedRest = 15 * time.Second
	// DeniedRest keeps a right that is lacking from filling the audit log.
	DeniedRest = 30 * time.Second
	// lateAfter is the age from which a panel says how old it is.
	lateAfter = 6 * time.Second
)

// reading is what one question to the cluster came to. At is zero until there has been one.
type reading[T any] struct {
	Value T
	Err   error
	At    time.Time
}

// wallTime is for measuring ages. The monotonic clock stops while the machine sleeps, so old figures would seem new.
func wallTime() time.Time { return time.Now().Round(0) }

func readingOf[T any](value T, err error) reading[T] {
	if err != nil {
		return reading[T]{Err: err, At: wallTime()}
	}
	return reading[T]{Value: value, At: wallTime()}
}

// OK reports whether there is a Value.
func (r reading[T]) OK() bool { return r.Err == nil && !r.At.IsZero() }

// Denied reports whether the credentials lack a right.
func (r reading[T]) Denied() bool { return errors.Is(r.Err, ErrDenied) }

// Late reports whether the Value is too old to pass for the present without a remark.
func (r reading[T]) Late() bool { return r.OK() && time.Since(r.At) > lateAfter }

// probe keeps the latest reading of one kind.
type probe[T any] struct {
	// take also returns how much longer than the interval to rest, which spreads the cost of a large cluster.
	take    func(context.Context) (T, time.Duration, error)
	latest  atomic.Pointer[reading[T]]
	watched pause.Signal
}

func newProbe[T any](take func(context.Context) (T, time.Duration, error)) *probe[T] {
	p := &probe[T]{take: take, watched: pause.NewSignal()}
	p.latest.Store(&reading[T]{})
	return p
}

func (p *probe[T]) read() reading[T] { return *p.latest.Load() }

// watch says that a page is open.
func (p *probe[T]) watch() { p.watched.Raise() }

func (p *probe[T]) sample(ctx context.Context) (cost time.Duration) {
	value, cost, err := p.take(ctx)
	p.latest.Store(new(readingOf(value, err)))
	if errors.Is(err, ErrDenied) {
		return DeniedRest
	}
	return cost
}

func (p *probe[T]) run(ctx context.Context, interval time.Duration) {
	for {
		cost := p.sample(ctx)
		if !pause.For(ctx, interval+cost, nil) || !pause.For(ctx, unwatchedRest, p.watched) {
			return
		}
	}
}

// spread is how long n things take at a rate of perSecond.
func spread(n, perSecond int) time.Duration {
	return time.Duration(n) * time.Second / time.Duration(perSecond)
}
