//go:build sim

package sim

import (
	"encoding/binary"
	"fmt"
	"math"
	"slices"
	"strconv"
	"time"

	"github.com/twmb/franz-go/pkg/kmsg"

	"github.com/kontiki-log/kontiki/internal/batch"
	"github.com/kontiki-log/kontiki/internal/group"
	"github.com/kontiki-log/kontiki/metadata"
)

// A fate is what became of a transaction, or of one write in it.
type fate string

const (
	fateOpen      fate = ""
	fateCommitted fate = "committed"
	fateAborted   fate = "aborted"
)

func fateOf(commit bool) fate {
	if commit {
		return fateCommitted
	}
	return fateAborted
}

type producerEpoch struct {
	id    int64
	epoch int16
}

type transaction struct {
	name string
	by   producerEpoch
	// exposed says that it shares an epoch with others, so that a late request or
	// marker may mix them up. The older protocol allows that.
	exposed     bool
	askedCommit bool
	fate        fate
	witness     string
	entries     []*entry
}

func (t *transaction) String() string {
	return fmt.Sprintf("the transaction of %s as producer %d, epoch %d,", t.name, t.by.id, t.by.epoch)
}

// An entry is a record or an offset that a client has tried to write. It carries its number.
type entry struct {
	number int
	txn    *transaction // nil for a plain commit
	place  place
	stored bool
	fate   fate
	// offset is where it is first stored, and markedAt where its marker is.
	offset, markedAt int64

	// Of a group's offset.
	tenure   *tenure
	position int64
	excused  bool
}

type place struct {
	topic string
	index int32
}

func (p place) String() string { return fmt.Sprintf("%s-%d", p.topic, p.index) }

func (w *world) idOf(p place) metadata.PartitionID {
	return metadata.PartitionID{Topic: w.image.Topic(p.topic).ID, Index: p.index}
}

// horizon is an offset below which lies all that has committed by now: the shortest log in sync ends there.
func (w *world) horizon(p place) int64 {
	id, end := w.idOf(p), int64(math.MaxInt64)
	for _, replica := range w.image.Partition(id).ISR {
		if b := w.brokers[replica-1]; b.readable() && w.registered(b) && b.copyOf(id) != nil {
			end = min(end, int64(b.copyOf(id).log.End()))
		}
	}
	return end
}

// A book holds what clients have tried and been told, against what the cluster has committed.
type book struct {
	w       *world
	entries []*entry
	audits  []*audit
	// holders has the process to which each epoch was given.
	holders map[producerEpoch]string
	// claims are checks of what clients were told. They wait for the end, as a ledger can lag.
	claims  []func()
	returns returns
}

// An audit follows the committed batches of one partition.
type audit struct {
	place
	ledger *ledger
	next   int64
	// blind says that compaction came before the ledger, which so lacks some records.
	blind  bool
	epochs map[int64]int16
	open   map[int64][]*entry
	// records is every record of a topic that clients write to, in order.
	records []*storedRecord
}

// A storedRecord is one copy of an entry, and what its marker says.
type storedRecord struct {
	*entry
	at, endedAt int64
	outcome     fate
}

func (b *book) follow(p place) *audit {
	for _, a := range b.audits {
		if a.place == p {
			return a
		}
	}
	a := &audit{place: p, ledger: b.w.ledger(b.w.idOf(p)), epochs: map[int64]int16{}, open: map[int64][]*entry{}}
	b.audits = append(b.audits, a)
	return a
}

func (b *book) newEntry(t *transaction, p place) *entry {
	e := &entry{number: len(b.entries), txn: t, place: p}
	if b.entries = append(b.entries, e); t != nil {
		t.entries = append(t.entries, e)
	}
	return e
}

func (e *entry) key() byte     { return byte(e.number % 3) }
func (e *entry) label() string { return strconv.Itoa(e.number) }

func (b *book) labelled(label string) *entry {
	number, err := strconv.Atoi(label)
	if err != nil || number >= len(b.entries) {
		b.w.fail("the cluster holds %q, which nobody wrote", label)
		return &entry{txn: &transaction{}}
	}
	return b.entries[number]
}

// decide notes what a witness says of a transaction. All must say the same.
func (b *book) decide(t *transaction, f fate, witness string) {
	switch {
	case t.exposed:
	case f == fateCommitted && !t.askedCommit:
		b.w.fail("R34: %v was never asked to commit, but %s says that it did", t, witness)
	case t.fate == fateOpen:
		t.fate, t.witness = f, witness
	case t.fate != f:
		b.w.fail("R35: %v is %s by %s, but %s by %s", t, t.fate, t.witness, f, witness)
	}
}

// catchUp checks the batches that have committed since it was last called.
func (b *book) catchUp() {
	for _, a := range b.audits {
		for a.next < a.ledger.end() {
			stored := a.ledger.at[a.next]
			if a.blind = stored == nil || int64(stored.RecordCount()) != stored.NextOffset()-stored.BaseOffset(); a.blind {
				break
			}
			b.check(a, stored)
			a.next = stored.NextOffset()
		}
	}
}

// claim keeps a check, which returns what is wrong if anything is.
func (b *book) claim(check func() string) {
	told := time.Since(b.w.began)
	b.claims = append(b.claims, func() {
		if wrong := check(); wrong != "" {
			b.w.fail("%s (told at %.6f s)", wrong, told.Seconds())
		}
	})
}

func (b *book) hasOpen() bool {
	return slices.ContainsFunc(b.audits, func(a *audit) bool { return len(a.open) > 0 && !a.blind })
}

// close needs complete ledgers.
func (b *book) close() {
	if b.catchUp(); b.hasOpen() {
		b.w.fail("R33: a transaction was opened after all had ended")
	}
	if slices.ContainsFunc(b.audits, func(a *audit) bool { return a.blind }) {
		b.w.count("claims unchecked: compacted before it was seen")
		return
	}
	for _, check := range b.claims {
		check()
	}
}

func (b *book) check(a *audit, stored batch.Batch) {
	id, epoch := stored.ProducerID(), stored.ProducerEpoch()
	if stored.IsTransactional() {
		if epoch < a.epochs[id] {
			b.w.fail("R31: %v has epoch %d of producer %d at offset %d, after epoch %d", a.place, epoch, id, stored.BaseOffset(), a.epochs[id])
		}
		a.epochs[id] = epoch
	}
	if marker, ok := stored.Marker(); ok {
		b.checkMarker(a, marker, stored.BaseOffset())
		return
	}
	for record, err := range stored.Records(math.MaxInt32) {
		if err != nil {
			b.w.fail("%v at offset %d: %v", a.place, stored.BaseOffset(), err)
			return
		}
		if e := b.entryOf(a, record); e != nil {
			b.checkEntry(a, e, record.Offset)
		}
	}
}

// entryOf returns nil for a record that tells of a group's members.
func (b *book) entryOf(a *audit, record batch.Record) *entry {
	if a.topic != group.Topic {
		return b.labelled(string(record.Value))
	}
	if binary.BigEndian.Uint16(record.Key) > lastOffsetKey {
		b.returns.note(record, len(b.entries))
		return nil
	}
	var value kmsg.OffsetCommitValue
	if err := value.ReadFrom(record.Value); err != nil {
		b.w.fail("%v deletes or garbles a committed offset at %d: %v", a.place, record.Offset, err)
		return nil
	}
	return b.labelled(value.Metadata)
}

func (b *book) checkEntry(a *audit, e *entry, offset int64) {
	if e.tenure == nil {
		// Only a replica that was filled after the first was deleted can store it again.
		if e.stored && e.offset >= a.ledger.deletable {
			b.w.fail("R30: %v has record %d at offsets %d and %d", a.place, e.number, e.offset, offset)
		}
		a.records = append(a.records, &storedRecord{entry: e, at: offset})
	}
	if !e.stored {
		e.offset = offset
	}
	if e.stored = true; e.txn == nil {
		b.takeEffect(e)
		return
	}
	for _, other := range e.txn.entries {
		if other.place == e.place && other.fate != fateOpen && !e.txn.exposed {
			b.w.fail("R33: %v wrote to %v at offset %d, after its marker", e.txn, a.place, offset)
		}
	}
	a.open[e.txn.by.id] = append(a.open[e.txn.by.id], e)
}

func (b *book) checkMarker(a *audit, marker batch.Marker, offset int64) {
	open := a.open[marker.ProducerID]
	if delete(a.open, marker.ProducerID); len(open) == 0 {
		b.w.count("marker that ends nothing")
	}
	for _, r := range a.records {
		if r.outcome == fateOpen && r.txn.by.id == marker.ProducerID {
			r.outcome, r.endedAt = fateOf(marker.Commit), offset
		}
	}
	for _, e := range open {
		if e.txn != open[0].txn && !e.txn.exposed {
			b.w.fail("R34: one marker in %v, at offset %d, ends %v and %v", a.place, offset, open[0].txn, e.txn)
		}
		first := e.fate == fateOpen
		e.fate, e.markedAt = fateOf(marker.Commit), offset
		b.decide(e.txn, e.fate, fmt.Sprintf("the marker at offset %d of %v", offset, a.place))
		if first && marker.Commit && e.tenure != nil {
			b.takeEffect(e)
		}
	}
}

// grant notes that a process was given an epoch. If whole, all earlier transactions must be over.
func (b *book) grant(process string, p producerEpoch, whole bool) {
	if holder, given := b.holders[p]; given && holder != process {
		b.w.fail("R32: %s and %s were both given epoch %d of producer %d", holder, process, p.epoch, p.id)
	}
	if b.holders[p] = process; !whole {
		return
	}
	horizons := map[place]int64{}
	for _, a := range b.audits {
		horizons[a.place] = b.w.horizon(a.place)
	}
	b.claim(func() string {
		for _, e := range b.entries {
			if e.stored && e.txn != nil && e.txn.by.id == p.id && e.txn.by.epoch < p.epoch && e.markedAt >= horizons[e.place] {
				return fmt.Sprintf("R32: %v was not over in %v when epoch %d was given out", e.txn, e.place, p.epoch)
			}
		}
		return ""
	})
}

// mustCommit holds even of an exposed transaction, if no abort can come late.
func (b *book) mustCommit(t *transaction) {
	b.claim(func() string {
		if slices.ContainsFunc(t.entries, func(e *entry) bool { return e.fate != fateCommitted }) {
			return fmt.Sprintf("R47: %v was acknowledged as committed, and is not", t)
		}
		return ""
	})
}

// acknowledged notes that a client was told that its entry is stored: at an offset, unless that is -1.
func (b *book) acknowledged(e *entry, offset int64) {
	b.catchUp()
	horizon := b.w.horizon(e.place)
	isIt := func(r *storedRecord) bool { return r.entry == e && r.at == offset }
	b.claim(func() string {
		if !e.stored || e.offset >= horizon || offset >= 0 && !slices.ContainsFunc(b.follow(e.place).records, isIt) {
			return fmt.Sprintf("R38: entry %d was acknowledged at offset %d, but %v had not committed it there", e.number, offset, e.place)
		}
		return ""
	})
	if t := e.tenure; t != nil {
		t.group.acknowledged[t.index] = e
	}
}
