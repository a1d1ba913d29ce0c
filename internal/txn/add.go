package txn

import (
	"slices"

	"github.com/twmb/franz-go/pkg/kerr"

	"github.com/kontiki-log/kontiki/internal/coordinator"
	"github.com/kontiki-log/kontiki/internal/wire"
)

// admit refuses all but the producer that may write now.
func (e *entry) admit(p producer) error {
	switch {
	case !e.exists() || p.id != e.id:
		return kerr.InvalidProducerIDMapping
	case p.epoch != e.epoch || p.epoch > lastUsableEpoch:
		return kerr.ProducerFenced
	}
	return nil
}

// add makes partitions part of the open transaction, which it begins if there is none.
func (m *machine) add(step *coordinator.Step, e *entry, p producer, partitions partitionSet, version int16) error {
	if e.isEnding() && p == e.successor() {
		return errEnding
	}
	if err := e.admit(p); err != nil {
		return err
	}
	if e.state == ongoing && !slices.ContainsFunc(partitions, func(p partition) bool { return !e.partitions.has(p) }) {
		return nil
	}
	if step.Stalled != nil {
		return step.Stalled
	}
	r := e.next()
	if r.state != ongoing {
		r.state, r.started, r.partitions = ongoing, step.Now.UnixMilli(), nil
	}
	r.partitions, r.version = r.partitions.with(partitions), version
	if size := r.partitions.storedBytes(); size > maxValueBytes {
		return wire.Errorf(kerr.InvalidRequest, "the transaction's %d partitions would take %d bytes to list; the limit is %d", len(r.partitions), size, maxValueBytes)
	}
	m.store(step, e, r)
	return nil
}

func (s partitionSet) storedBytes() int {
	bytes := 4 * len(s)
	for i, p := range s {
		if i == 0 || p.topic != s[i-1].topic {
			bytes += 6 + len(p.topic)
		}
	}
	return bytes
}

// verify returns the partitions of p's open transaction. It never waits for one that is
// ending: in the older protocol the write belongs to that one, and must not join the next.
func (e *entry) verify(p producer) (partitionSet, error) {
	if err := e.admit(p); err != nil {
		return nil, err
	}
	if e.isEnding() {
		return nil, kerr.ConcurrentTransactions
	}
	return e.partitions, nil
}
