package replica

import (
	"errors"
	"time"

	"github.com/twmb/franz-go/pkg/kerr"

	"github.com/kontiki-log/kontiki/internal/tier"
	"github.com/kontiki-log/kontiki/logstore"
)

// read adds up to budget bytes of records to v, holding no lock.
func (a *watch) read(v *view, budget int, atLeastOne bool) {
	budget = max(min(budget, a.maxBytes), 0)
	if !a.unread(v) || budget == 0 && !atLeastOne {
		return
	}
	p := a.partition
	err := a.readLog(v, a.offset, budget, atLeastOne)
	// The offset may have left the log since the look, and is then no less readable.
	if errors.Is(err, logstore.ErrOffsetOutOfRange) && !a.session.isFollower() && a.offset >= p.first() && a.offset < p.log.Start() {
		a.readBeforeLog(v, budget, atLeastOne)
		return
	}
	if a.session.isFollower() && errors.Is(err, logstore.ErrOffsetOutOfRange) && p.hasRemotePast() {
		err = kerr.OffsetMovedToTieredStorage
	}
	v.err = translate(err)
	if err == nil && atLeastOne && v.records.Length == 0 && a.session.isFollower() {
		p.log.Suspect(a.offset) // A sound log always ends in a batch.
	}
}

func (a *watch) readLog(v *view, from logstore.Offset, budget int, atLeastOne bool) (err error) {
	switch log := a.partition.log; {
	case from < log.Start():
		return logstore.ErrOffsetOutOfRange
	case a.session.stableOnly:
		v.records, v.aborted, err = log.ReadCommitted(from, v.readable, budget, atLeastOne)
	default:
		v.records, err = log.Read(from, v.readable, budget, atLeastOne)
	}
	return err
}

// readBeforeLog serves a consumer from the remote store, or from the log if the store has nothing more for it.
func (a *watch) readBeforeLog(v *view, budget int, atLeastOne bool) {
	if v.tier == nil {
		v.err = a.partition.notLeader()
		return
	}
	resume := a.readRemote(v, budget, atLeastOne)
	if resume == 0 {
		return
	}
	err := a.readLog(v, resume, budget, atLeastOne)
	if errors.Is(err, logstore.ErrOffsetOutOfRange) {
		err = coded{errors.New(err.Error()), kerr.KafkaStorageError} // The consumer must not give up its position.
	}
	v.err = translate(err)
}

// readRemote is read for a consumer whose offset has left the log. It never waits.
func (a *watch) readRemote(v *view, budget int, atLeastOne bool) (resume logstore.Offset) {
	records, err := v.tier.Read(tier.Wanted{
		From: a.offset, UpTo: v.readable, MaxBytes: budget, AtLeastOne: atLeastOne, Aborts: a.session.stableOnly, Waiter: a,
	})
	v.records, v.aborted, v.remote = records.Range, records.Aborted, true
	if err != nil {
		v.err = coded{err, kerr.KafkaStorageError}
	}
	return records.Resume
}

// Wake implements tier.Waiter.
func (a *watch) Wake() {
	w := newWakeups()
	a.tryAgain(w)
	w.run()
}

// readThrottled is read for a follower that the leader's throttle applies to.
func (a *watch) readThrottled(v *view, budget int, atLeastOne bool) {
	if !a.unread(v) {
		return
	}
	t, now := &a.session.m.leaderThrottle, time.Now()
	if !t.admits(now, a) {
		v.readable = a.offset
		return
	}
	a.read(v, budget, atLeastOne)
	t.charge(now, v.records.Length)
}

func (a *watch) tryAgain(w *wakeups) { a.session.mark(w, a, true) }
