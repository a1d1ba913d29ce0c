package txn

import (
	"cmp"
	"encoding/binary"
	"fmt"
	"maps"
	"slices"
	"time"

	"github.com/twmb/franz-go/pkg/kmsg"

	"github.com/kontiki-log/kontiki/internal/config"
	"github.com/kontiki-log/kontiki/internal/coordinator"
	"github.com/kontiki-log/kontiki/internal/feature"
	"github.com/kontiki-log/kontiki/metadata"
)

// A step stops taking on work at stepBytes. With one record more, its batch still fits the smallest segment.
const (
	stepBytes     = 256 << 10
	maxValueBytes = 512 << 10
)

// An entry is one transactional ID.
type entry struct {
	name string
	record
	// end is the log's offset after the last record that tells of this ID.
	end    int64
	timer  coordinator.Timer[*entry]
	ending *ending // nil unless the state is one of the two that prepare
	parked []*request
}

// surroundings is all that a machine uses beyond its steps. None of it may wait.
type surroundings struct {
	newProducerID func() (int64, bool)
	// deliver is given a transaction whose outcome has committed. It may be called inside a step.
	deliver func(*ending)
	ended   func(name string, how outcome)
}

// A machine is the transactional IDs of one partition.
type machine struct {
	*surroundings
	entries map[string]*entry
	timers  coordinator.Timers[*entry]
	// level is that of transaction.version.
	level int16
	// removalsEnd is the log's offset after the last tombstone.
	removalsEnd int64
	inState     [completeAbort + 1]int
}

func newMachine(s *surroundings) *machine {
	return &machine{surroundings: s, entries: map[string]*entry{}}
}

// open returns the entry of that ID. If there is none it returns one without a producer,
// which the machine holds only once it is stored.
func (m *machine) open(name string) *entry {
	if e := m.entries[name]; e != nil {
		return e
	}
	e := &entry{name: name, end: m.removalsEnd, record: record{producer: nobody, previousID: none, nextID: none, lastEpoch: none}}
	e.timer.Owner = e
	return e
}

func (e *entry) exists() bool { return e.id != none }

func (m *machine) put(e *entry, r record) {
	if e.exists() {
		m.inState[e.state]--
	} else {
		m.entries[e.name] = e
	}
	e.record = r
	m.inState[e.state]++
}

func (m *machine) forget(e *entry) {
	if e.exists() {
		m.inState[e.state]--
		m.timers.Set(&e.timer, time.Time{})
		delete(m.entries, e.name)
	}
}

// next is a copy of the entry's record, from which to make its next.
func (e *entry) next() record {
	r := e.record
	r.previousID = r.id
	return r
}

func (m *machine) store(step *coordinator.Step, e *entry, r record) {
	r.updated = step.Now.UnixMilli()
	m.put(e, r)
	step.Write(encodeKey(e.name), r.encode(m.level))
	e.end = step.End
	m.schedule(step, e)
}

// schedule sets the one timer that an entry needs in its state.
func (m *machine) schedule(step *coordinator.Step, e *entry) {
	var due time.Time
	switch {
	case e.isEnding():
		for _, r := range e.parked {
			if due.IsZero() || r.deadline.Before(due) {
				due = r.deadline
			}
		}
	case e.state == ongoing:
		due = time.UnixMilli(e.started + int64(e.timeoutMillis))
	default:
		due = time.UnixMilli(e.updated).Add(config.TransactionalIDExpiration.Get(step.Config))
	}
	m.timers.Set(&e.timer, due)
}

// Replay skips records of types that it does not know, which a later release may have written.
func (m *machine) Replay(stored coordinator.Record) error {
	if len(stored.Key) < 2 {
		return fmt.Errorf("a key of %d bytes is too short to name its type", len(stored.Key))
	}
	if binary.BigEndian.Uint16(stored.Key) != keyType {
		return nil
	}
	var key kmsg.TxnMetadataKey
	if err := key.ReadFrom(stored.Key); err != nil {
		return fmt.Errorf("a transaction's key: %w", err)
	}
	e := m.open(key.TransactionalID)
	if stored.Value == nil {
		m.forget(e)
		return nil
	}
	r, err := decodeValue(stored.Value)
	if err == nil && (r.id < 0 || r.epoch < 0) {
		err = fmt.Errorf("it has producer ID %d and epoch %d, and neither may be negative", r.id, r.epoch)
	}
	if err != nil {
		return fmt.Errorf("the record of transactional ID %.100q: %w", e.name, err)
	}
	m.put(e, r)
	return nil
}

// Start sends the markers again of every transaction that the last coordinator left ending.
func (m *machine) Start(step *coordinator.Step) {
	m.level = step.Image.Features()[feature.Transaction]
	for _, name := range slices.Sorted(maps.Keys(m.entries)) {
		e := m.entries[name]
		if m.schedule(step, e); e.isEnding() {
			m.sendMarkers(step, e)
		}
	}
}

func (m *machine) Publish(step *coordinator.Step, d metadata.Delta) {
	if d.Reset || d.Features {
		m.level = step.Image.Features()[feature.Transaction]
	}
}

func (m *machine) Deadline() time.Time { return m.timers.Next() }

func (m *machine) Tick(step *coordinator.Step) {
	for written := 0; written < stepBytes; {
		e, due := m.timers.Due(step.Now)
		if !due {
			return
		}
		before := len(step.Records)
		switch {
		case e.isEnding():
			m.dismissOverdue(step, e)
		case e.state == ongoing:
			m.fence(step, e, timedOut, m.level >= bumping)
		default:
			m.forget(e)
			step.Write(encodeKey(e.name), nil)
			m.removalsEnd = step.End
		}
		written += coordinator.SizeOf(step.Records[before:])
	}
}

func (m *machine) Abandon(err error) {
	var unfinished []*entry
	for _, e := range m.entries {
		if e.ending != nil {
			unfinished = append(unfinished, e)
		}
	}
	slices.SortFunc(unfinished, func(a, b *entry) int { return cmp.Compare(a.name, b.name) })
	for _, e := range unfinished {
		e.ending.abandoned.Store(true)
		for _, r := range e.parked {
			r.answer(nobody, err)
		}
	}
}
