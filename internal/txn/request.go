package txn

import (
	"cmp"
	"errors"
	"slices"
	"time"

	"github.com/twmb/franz-go/pkg/kerr"

	"github.com/kontiki-log/kontiki/internal/coordinator"
)

// maxParked is how many requests may wait for one transaction. A producer has one for
// each broker that it writes to.
const maxParked = 64

// errEnding is a decision to decide again when the transaction that is ending has completed.
var errEnding = errors.New("the previous transaction is still completing")

// A request is what a client or a broker asks about one transactional ID.
type request struct {
	// decide may store records, even if it returns an error.
	decide func(*machine, *coordinator.Step, *entry) (producer, error)
	// answer is called once, maybe under the runtime's locks.
	answer func(producer, error)
	// patience is how long it may be parked, which is until deadline.
	patience time.Duration
	deadline time.Time
}

func (m *machine) serve(step *coordinator.Step, name string, r *request) {
	r.deadline = step.Now.Add(r.patience)
	m.attempt(step, m.open(name), r)
}

func (m *machine) attempt(step *coordinator.Step, e *entry, r *request) {
	result, err := r.decide(m, step, e)
	switch {
	case !errors.Is(err, errEnding):
		e.reply(step, r, result, err)
	case step.Stalled != nil:
		e.reply(step, r, nobody, step.Stalled)
	case len(e.parked) < maxParked && step.Now.Before(r.deadline):
		e.parked = append(e.parked, r)
		m.schedule(step, e)
	default:
		e.reply(step, r, nobody, kerr.ConcurrentTransactions)
	}
}

// reply answers once all that is known of the entry has committed. An invitation to
// try again tells nothing, and so does not wait.
func (e *entry) reply(step *coordinator.Step, r *request, result producer, refusal error) {
	after := e.end
	if errors.Is(refusal, kerr.ConcurrentTransactions) {
		after = 0
	}
	step.Replies = append(step.Replies, coordinator.Reply{After: after, Send: func(err error) {
		if err = cmp.Or(err, refusal); err != nil {
			result = nobody
		}
		r.answer(result, err)
	}})
}

// resume runs the parked requests, whose records so commit together with the complete record.
func (m *machine) resume(step *coordinator.Step, e *entry) {
	parked := e.parked
	e.parked = nil
	for _, r := range parked {
		if sizeOf(step.Records) < stepBytes {
			m.attempt(step, e, r)
		} else {
			e.reply(step, r, nobody, kerr.ConcurrentTransactions)
		}
	}
}

func (m *machine) dismissOverdue(step *coordinator.Step, e *entry) {
	e.parked = slices.DeleteFunc(e.parked, func(r *request) bool {
		overdue := !r.deadline.After(step.Now)
		if overdue {
			e.reply(step, r, nobody, kerr.ConcurrentTransactions)
		}
		return overdue
	})
	m.schedule(step, e)
}
