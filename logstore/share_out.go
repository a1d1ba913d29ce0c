package logstore

import (
	"sync/atomic"

	"golang.org/x/sync/errgroup"
)

// shareOut does the jobs from 0 to n-1 on a few goroutines, and returns the first error once all are done.
// A goroutine for each job would spend a twentieth of a wide start on growing its stack.
func shareOut(n, threads int, job func(i int) error) error {
	var workers errgroup.Group
	var taken atomic.Int64
	for range min(n, threads) {
		workers.Go(func() (first error) {
			for i := int(taken.Add(1)); i <= n; i = int(taken.Add(1)) {
				if err := job(i - 1); first == nil {
					first = err
				}
			}
			return first
		})
	}
	return workers.Wait()
}
