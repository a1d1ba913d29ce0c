package main

import (
	"context"
	"sync/atomic"
	"time"

	"golang.org/x/sync/errgroup"
)

// rateOf has every client repeat step for d, and at least once, and returns the steps a second.
func rateOf[T any](ctx context.Context, clients []T, d time.Duration, step func(context.Context, T) error) (rate float64, err error) {
	var steps atomic.Int64
	began := time.Now()
	err = together(ctx, clients, func(ctx context.Context, c T) error {
		for more := true; more; more = time.Since(began) < d {
			if err := step(ctx, c); err != nil {
				return err
			}
			steps.Add(1)
		}
		return nil
	})
	return float64(steps.Load()) / time.Since(began).Seconds(), err
}

// together runs f on every item at once, and stops at the first failure.
func together[T any](ctx context.Context, items []T, f func(context.Context, T) error) error {
	group, ctx := errgroup.WithContext(ctx)
	for _, item := range items {
		group.Go(func() error { return f(ctx, item) })
	}
	return group.Wait()
}
