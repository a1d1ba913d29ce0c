package tier

import (
	"context"
	"sync"

	"github.com/kontiki-log/kontiki/internal/pause"
)

// A queue is first in, first out, and holds a partition at most once.
type queue struct {
	news pause.Signal

	mu      sync.Mutex
	waiting []*Partition
	has     map[*Partition]bool
}

func newQueue() *queue { return &queue{news: pause.NewSignal(), has: map[*Partition]bool{}} }

func (q *queue) push(p *Partition) {
	q.mu.Lock()
	defer q.mu.Unlock()
	if !q.has[p] {
		q.has[p], q.waiting = true, append(q.waiting, p)
		q.news.Raise()
	}
}

func (q *queue) pop() (p *Partition) {
	q.mu.Lock()
	defer q.mu.Unlock()
	if len(q.waiting) == 0 {
		return nil
	}
	p, q.waiting[0], q.waiting = q.waiting[0], nil, q.waiting[1:]
	if delete(q.has, p); len(q.waiting) > 0 {
		q.news.Raise()
	}
	return p
}

// serve is one of the queue's workers.
func (q *queue) serve(ctx context.Context, work func(*Partition)) {
	for pause.Until(ctx, q.news) {
		if p := q.pop(); p != nil && p.ctx.Err() == nil {
			work(p)
		}
	}
}
