package replica

import (
	"slices"
	"time"

	"github.com/twmb/franz-go/pkg/kerr"

	"github.com/kontiki-log/kontiki/internal/wire"
	"github.com/kontiki-log/kontiki/logstore"
)

// await follows the request's last append.
func (r *produce) await(w *wakeups) {
	r.Appended()
	if r.pending.Load() > 1 {
		r.timer = time.AfterFunc(r.Timeout, r.expire)
	}
	w.release(r)
}

// awaitReplicas leaves a write waiting for the offsets below next.
func (p *partition) awaitReplicas(w *wakeups, write *pendingWrite, next logstore.Offset, now time.Time) {
	write.partition, write.next = p, next
	p.leader.waiters = append(p.leader.waiters, write)
	if write.request.doubted {
		p.m.doubted.Store(p.log.ID().Partition, p)
	}
	p.notify(w, grew)
	p.noteAppend(w, now)
}

// releaseWaiters settles the writes whose fate is known. The high watermark
// stands still below the minimum ISR, so passing a batch proves enough copies.
func (p *partition) releaseWaiters(w *wakeups) {
	leader := p.leader
	leader.waiters = slices.DeleteFunc(leader.waiters, func(write *pendingWrite) bool {
		replicated := write.request.Replicated
		switch {
		case write.next <= leader.HighWatermark(), !replicated && write.next <= leader.Stored() && p.standsBy(write):
			w.finish(write, nil)
		case replicated && leader.UnderMinISR():
			w.finish(write, p.tooFewReplicas(kerr.NotEnoughReplicasAfterAppend))
		default:
			return false
		}
		return true
	})
}

// expire fails the writes that still wait at the request's timeout.
func (r *produce) expire() {
	for i := range r.writes {
		write := &r.writes[i]
		p := write.partition
		if p == nil {
			continue
		}
		p.locked(func(w *wakeups) {
			if p.leader == nil {
				return
			}
			if at := slices.Index(p.leader.waiters, write); at >= 0 {
				p.leader.waiters = slices.Delete(p.leader.waiters, at, at+1)
				w.finish(write, wire.Errorf(kerr.RequestTimedOut,
					"%v: the batch is in the leader's log, but was not confirmed within %v", p, r.Timeout))
			}
		})
	}
}

func (r *produce) complete() {
	if r.timer != nil {
		r.timer.Stop()
	}
	r.Done()
}
