package txn

import (
	"math"
	"sync"
	"sync/atomic"

	"github.com/twmb/franz-go/pkg/kerr"

	"github.com/kontiki-log/kontiki/internal/coordinator"
)

// An outcome is how a transaction came to end.
type outcome int

const (
	committed outcome = iota
	aborted
	timedOut
	fenced
)

var outcomeNames = [...]string{committed: "committed", aborted: "aborted", timedOut: "timed_out", fenced: "fenced"}

// An ending is a transaction whose outcome is decided, and whose markers are due.
type ending struct {
	name string
	producer
	commit           bool
	version          int16
	coordinatorEpoch int32
	// abandoned says that its machine is gone, and another will send the markers.
	abandoned atomic.Bool

	mu       sync.Mutex
	unmarked partitionSet
}

func (e *ending) remaining() partitionSet {
	e.mu.Lock()
	defer e.mu.Unlock()
	return e.unmarked
}

// marked notes partitions that need no more, and reports whether they were the last.
func (e *ending) marked(partitions partitionSet) bool {
	e.mu.Lock()
	defer e.mu.Unlock()
	e.unmarked = e.unmarked.without(partitions)
	return len(e.unmarked) == 0
}

// endPlain is EndTxn in the older protocol, where an epoch spans many transactions.
// A repeat is answered at once. Parked, it could end the next transaction.
func (m *machine) endPlain(step *coordinator.Step, e *entry, p producer, commit bool) error {
	switch err := e.admit(p); {
	case err != nil:
		return err
	case e.state == ongoing:
		return m.decideOutcome(step, e, commit, 0)
	case e.state == empty || e.commits() != commit:
		return kerr.InvalidTxnState
	}
	return nil
}

// endBumping is EndTxn in transaction version 2. The epoch tells a repeat from a new
// request, and a client that cannot know whether a transaction began may abort anyway.
func (m *machine) endBumping(step *coordinator.Step, e *entry, p producer, commit bool) (producer, error) {
	switch {
	case e.wasEndedBy(p) && e.commits() == commit:
		return e.successor(), nil
	case e.wasEndedBy(p):
		return nobody, kerr.InvalidTxnState
	case e.isEnding() && p == e.successor():
		return nobody, errEnding
	}
	if err := e.admit(p); err != nil {
		return nobody, err
	}
	if commit && e.state != ongoing {
		return nobody, kerr.InvalidTxnState
	}
	err := m.decideOutcome(step, e, commit, bumping)
	return e.successor(), err
}

// wasEndedBy reports whether the transaction that is ending, or ended last, was p's.
// If that end raised no epoch, the one before is a fenced producer's.
func (e *entry) wasEndedBy(p producer) bool {
	if e.state == empty || e.state == ongoing || e.version < bumping {
		return false
	}
	overflowed := e.epoch == 0 && p.id != e.id && p == producer{e.previousID, lastUsableEpoch}
	return overflowed || p.id == e.id && p.epoch >= 0 && p.epoch == e.epoch-1
}

func (m *machine) decideOutcome(step *coordinator.Step, e *entry, commit bool, version int16) error {
	if step.Stalled != nil {
		return step.Stalled
	}
	r, how := e.next(), aborted
	if r.state != ongoing {
		r.started, r.partitions = step.Now.UnixMilli(), nil
	}
	if r.state, r.version = prepareAbort, version; commit {
		r.state, how = prepareCommit, committed
	}
	if version >= bumping {
		if r.lastEpoch, r.epoch = e.epoch, e.epoch+1; !m.planSuccessor(&r) {
			return errNoProducerID
		}
	}
	m.prepare(step, e, r, how)
	return nil
}

// planSuccessor takes a new producer ID if the epochs have run out. It reports false if there is none.
func (m *machine) planSuccessor(r *record) bool {
	if r.epoch <= lastUsableEpoch {
		return true
	}
	id, ok := m.newProducerID()
	if ok {
		r.nextID = id
	}
	return ok
}

// fence aborts the open transaction in a new epoch, so that partitions refuse its
// producer. If mayReturn, that producer can still ask for the new epoch.
func (m *machine) fence(step *coordinator.Step, e *entry, why outcome, mayReturn bool) {
	r := e.next()
	r.state, r.version, r.lastEpoch = prepareAbort, 0, none
	if r.epoch < math.MaxInt16 {
		r.epoch++
	}
	if mayReturn {
		r.lastEpoch = e.epoch
	}
	if m.level >= bumping {
		r.version = bumping
		// Readers must not wait for the controller. Without an ID now, InitProducerId takes one.
		m.planSuccessor(&r)
	}
	m.prepare(step, e, r, why)
}

func (m *machine) prepare(step *coordinator.Step, e *entry, r record, how outcome) {
	m.store(step, e, r)
	m.ended(e.name, how)
	if len(e.partitions) == 0 {
		m.storeComplete(step, e)
	} else {
		m.sendMarkers(step, e)
	}
}

func (m *machine) sendMarkers(step *coordinator.Step, e *entry) {
	job := &ending{
		name: e.name, producer: e.producer, commit: e.commits(), version: e.version,
		coordinatorEpoch: int32(step.Epoch), unmarked: e.partitions,
	}
	e.ending = job
	deliver := m.deliver
	step.Replies = append(step.Replies, coordinator.Reply{After: e.end, Patient: true, Send: func(err error) {
		if err == nil {
			deliver(job)
		}
	}})
}

// complete is the step after a transaction's last marker. It ignores one that an earlier machine sent.
func (m *machine) complete(step *coordinator.Step, job *ending) {
	if e := m.entries[job.name]; e != nil && e.ending == job {
		m.storeComplete(step, e)
		m.resume(step, e)
	}
}

func (m *machine) storeComplete(step *coordinator.Step, e *entry) {
	r := e.next()
	if r.state = completeAbort; e.commits() {
		r.state = completeCommit
	}
	r.producer, r.nextID, r.partitions = e.successor(), none, nil
	e.ending = nil
	m.store(step, e, r)
}
