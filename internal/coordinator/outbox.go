package coordinator

import (
	"slices"
	"sync"
	"time"

	"github.com/twmb/franz-go/pkg/kerr"

	"github.com/kontiki-log/kontiki/internal/wire"
)

// An outbox holds replies until the state that they saw has committed. It has a
// lock of its own, as a commit may come from inside a step's append.
type outbox struct {
	timeout time.Duration

	mu      sync.Mutex
	log     Log // nil unless open
	held    []heldReply
	timer   *time.Timer
	ticking bool
}

type heldReply struct {
	Reply
	deadline time.Time // zero for none
}

func (o *outbox) open(log Log) {
	o.mu.Lock()
	defer o.mu.Unlock()
	o.log = log
}

func (o *outbox) close() {
	o.mu.Lock()
	o.log = nil
	if o.timer != nil {
		o.timer.Stop()
	}
	o.mu.Unlock()
	o.flush()
}

// add sends those of a step's replies that saw only what is below committed, and holds the rest.
func (o *outbox) add(step *Step, committed int64) {
	waits := false
	for _, reply := range step.Replies {
		if reply.After == AfterStep {
			reply.After = step.End
		}
		switch {
		case reply.After <= committed:
			reply.Send(nil)
		case reply.Patient:
			o.hold(heldReply{Reply: reply})
			waits = true
		case step.Stalled != nil:
			reply.Send(step.Stalled)
		default:
			o.hold(heldReply{reply, step.Now.Add(o.timeout)})
			waits = true
		}
	}
	if waits {
		// The commit may have come before they were held.
		o.flush()
	}
}

func (o *outbox) hold(reply heldReply) {
	o.mu.Lock()
	defer o.mu.Unlock()
	o.held = append(o.held, reply)
	if !o.ticking && !reply.deadline.IsZero() {
		o.ticking, o.timer = true, time.AfterFunc(o.timeout, o.expire)
	}
}

// await blocks until all below offset has committed, or the epoch has ended.
func (o *outbox) await(offset int64) error {
	done := make(chan error, 1)
	o.hold(heldReply{Reply: Reply{After: offset, Send: func(err error) { done <- err }}})
	o.flush()
	return <-done
}

// flush sends the replies that have committed, or fails them all if the epoch has ended.
func (o *outbox) flush() {
	o.mu.Lock()
	log, idle := o.log, len(o.held) == 0
	o.mu.Unlock()
	if idle {
		return
	}
	if log != nil {
		if progress, err := log.Progress(); err == nil {
			o.send(nil, func(reply heldReply) bool { return reply.After <= int64(progress.Committed) })
			return
		}
	}
	o.send(kerr.NotCoordinator, func(heldReply) bool { return true })
}

func (o *outbox) expire() {
	now := time.Now()
	late := wire.Errorf(kerr.CoordinatorNotAvailable, "the coordinator's replicas did not confirm a write within %v", o.timeout)
	o.send(late, func(reply heldReply) bool { return !reply.deadline.IsZero() && !reply.deadline.After(now) })

	o.mu.Lock()
	defer o.mu.Unlock()
	first := slices.IndexFunc(o.held, func(reply heldReply) bool { return !reply.deadline.IsZero() })
	if o.ticking = first >= 0; o.ticking {
		o.timer.Reset(o.held[first].deadline.Sub(now))
	}
}

func (o *outbox) send(err error, due func(heldReply) bool) {
	var few [16]func(error)
	sends := few[:0]
	o.mu.Lock()
	o.held = slices.DeleteFunc(o.held, func(reply heldReply) bool {
		if !due(reply) {
			return false
		}
		sends = append(sends, reply.Send)
		return true
	})
	o.mu.Unlock()
	for _, send := range sends {
		send(err)
	}
}
