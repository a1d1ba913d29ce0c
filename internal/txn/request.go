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
	// routine, if set, reports that the answer is given too often to be worth a confirmation.
	routine func() bool
	// patience is how long it may be parked, which is until deadline.
	patience time.Duration
	deadline time.Time
}

func (m *machine) serve(step *coordinator.Step, name string, r *request) {
	r.deadline = step.Now.Add(r.patience)
	m.attempt(step, m.open(name), r)
}

func (m *machine) attempt(step *coordinator.Step, e *entry, r *request) {
	before := step.End
	result, err := r.decide(m, step, e)
	switch {
	case step.End == before && isFinal(err) && (step.Doubtful || r.routine == nil || !r.routine()):
		e.confirm(step, r, result, err)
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

// isFinal reports whether a producer acts for good on an answer that rests on an entry.
func isFinal(err error) bool {
	return err == nil || errors.Is(err, kerr.ProducerFenced) || errors.Is(err, kerr.InvalidProducerIDMapping) || errors.Is(err, kerr.InvalidTxnState)
}

// confirm is reply for a request that stored nothing. A coordinator that has been replaced
// unawares would fence a live producer, or take a commit for a repeat of the last one. It
// cannot commit a record, so the answer waits for one: the tombstone of an ID that nobody can have.
func (e *entry) confirm(step *coordinator.Step, r *request, result producer, refusal error) {
	if step.Stalled != nil {
		r.reply(step, 0, nobody, step.Stalled)
		return
	}
	if len(step.Records) == 0 {
		step.Write(encodeKey(""), nil)
	}
	r.reply(step, step.End, result, refusal)
}

// reply answers once all that is known of the entry has committed. An invitation to
// try again tells nothing, and so does not wait.
func (e *entry) reply(step *coordinator.Step, r *request, result producer, refusal error) {
	after := e.end
	if errors.Is(refusal, kerr.ConcurrentTransactions) {
		after = 0
	}
	r.reply(step, after, result, refusal)
}

func (r *request) reply(step *coordinator.Step, after int64, result producer, refusal error) {
	step.ReplyAfter(after, func(err error) {
		if err = cmp.Or(err, refusal); err != nil {
			result = nobody
		}
		r.answer(result, err)
	})
}

// resume runs the parked requests, whose records so commit together with the complete record.
func (m *machine) resume(step *coordinator.Step, e *entry) {
	parked := e.parked
	e.parked = nil
	for _, r := range parked {
		if coordinator.SizeOf(step.Records) < stepBytes {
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
