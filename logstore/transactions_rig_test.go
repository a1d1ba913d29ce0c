package logstore

import (
	"fmt"
	"slices"
	"strings"
	"time"

	"github.com/kontiki-log/kontiki/internal/batch"
)

const commit, abort = true, false

// transact writes a batch for each text in a producer's transaction.
func transact(t tester, l *Log, producer int64, texts ...string) {
	t.Helper()
	for _, text := range texts {
		p := l.Producer(producer)
		o := batch.BuildOptions{Transactional: true, ProducerID: producer, ProducerEpoch: max(p.Epoch, 0), BaseSequence: p.LastSequence + 1}
		appendBatch(t, l, keyed(o, time.Now().UnixMilli(), text), max(l.LastBatchEpoch(), 0))
	}
}

// conclude ends a producer's transaction as transaction version 2 does.
func conclude(t tester, l *Log, producer int64, outcome bool) {
	t.Helper()
	m := batch.Marker{ProducerID: producer, ProducerEpoch: max(l.Producer(producer).Epoch, 0) + 1, Commit: outcome}
	ok(t, mark(l, m, 2))
}

func mark(l *Log, m batch.Marker, version int16) error {
	_, err := l.AppendMarker(m, version, max(l.LastBatchEpoch(), 0), time.Now())
	return err
}

func lastStable(l *Log) Offset { return l.LastStable(l.HighWatermark()) }

// fetchCommitted is one fetch of a read_committed consumer, who knows nothing of earlier ones.
func fetchCommitted(t tester, l *Log, from Offset, maxBytes int) (visible []batch.Batch, aborted []AbortedTransaction, next Offset) {
	t.Helper()
	r, aborted, err := l.ReadCommitted(from, lastStable(l), maxBytes, true)
	ok(t, err)
	defer r.Release()
	data := make([]byte, r.Length)
	if r.Length > 0 {
		_, err = r.Source.ReadAt(data, r.Offset)
		ok(t, err)
	}
	waiting, dropping := slices.Clone(aborted), map[int64]bool{}
	next = from
	for b, rest, err := batch.Next(data); err == nil; b, rest, err = batch.Next(rest) {
		next = Offset(b.NextOffset())
		waiting = slices.DeleteFunc(waiting, func(a AbortedTransaction) bool {
			dropping[a.ProducerID] = dropping[a.ProducerID] || a.First < next
			return a.First < next
		})
		if m, isMarker := b.Marker(); isMarker && !m.Commit {
			delete(dropping, m.ProducerID)
		} else if !b.IsControl() && (!b.IsTransactional() || !dropping[b.ProducerID()]) {
			visible = append(visible, b)
		}
	}
	return visible, aborted, next
}

// consumeCommitted reads a log as a read_committed consumer would.
func consumeCommitted(t tester, l *Log, maxBytes int) (records []record) {
	t.Helper()
	for from := l.Start(); ; {
		visible, _, next := fetchCommitted(t, l, from, maxBytes)
		if next == from {
			return records
		}
		records, from = append(records, recordsIn(t, from, visible...)...), next
	}
}

// showCommitted is show for a read_committed consumer, which must not depend on the size of its fetches.
func showCommitted(t tester, l *Log) string {
	t.Helper()
	text := showRecords(consumeCommitted(t, l, 1<<20))
	equal(t, "what small fetches give", showRecords(consumeCommitted(t, l, 1)), text)
	return text
}

// showMarkers gives a log's markers as text such as "3:commit 5:abort".
func showMarkers(t tester, l *Log) string {
	t.Helper()
	var words []string
	for _, b := range readAll(t, l) {
		if m, isMarker := b.Marker(); isMarker {
			words = append(words, fmt.Sprintf("%d:%s", b.BaseOffset(), map[bool]string{commit: "commit", abort: "abort"}[m.Commit]))
		}
	}
	return strings.Join(words, " ")
}

// history is every batch that a log was given, from which a model works out its transactions.
type history []batch.Batch

// transaction has the marker noLimit while it is open.
type transaction struct {
	producer      int64
	first, marker Offset
	aborted       bool
}

func (h history) transactions() (all []transaction) {
	open := map[int64]int{}
	for _, b := range h {
		i, isOpen := open[b.ProducerID()]
		if m, isMarker := b.Marker(); isMarker && isOpen {
			all[i].marker, all[i].aborted = Offset(b.BaseOffset()), !m.Commit
			delete(open, m.ProducerID)
		} else if !isMarker && !isOpen && b.IsTransactional() {
			open[b.ProducerID()] = len(all)
			all = append(all, transaction{b.ProducerID(), Offset(b.BaseOffset()), noLimit, false})
		}
	}
	return all
}

// lastStable takes the markers below an offset for committed.
func (h history) lastStable(l *Log, committed Offset) Offset {
	for _, x := range h.transactions() {
		if x.marker >= committed {
			return min(l.HighWatermark(), max(x.first, l.Start()))
		}
	}
	return l.HighWatermark()
}

// unaborted leaves out markers and the batches of aborted transactions.
func (h history) unaborted(batches []batch.Batch) []batch.Batch {
	all := h.transactions()
	return slices.DeleteFunc(slices.Clone(batches), func(b batch.Batch) bool {
		return b.IsControl() || slices.ContainsFunc(all, func(x transaction) bool {
			return x.aborted && x.producer == b.ProducerID() && x.first <= Offset(b.BaseOffset()) && Offset(b.BaseOffset()) < x.marker
		})
	})
}

// next describes the batch that a transactional producer would send.
func (h history) next(producer int64) batch.BuildOptions {
	o := batch.BuildOptions{Transactional: true, ProducerID: producer}
	for _, b := range h {
		switch {
		case b.ProducerID() != producer:
		case !b.IsControl():
			o.ProducerEpoch, o.BaseSequence = b.ProducerEpoch(), b.LastSequence()+1
		case b.ProducerEpoch() != o.ProducerEpoch:
			o.ProducerEpoch, o.BaseSequence = b.ProducerEpoch(), 0
		}
	}
	return o
}

// marker ends a producer's transaction. Even producers use transaction version 2.
func (h history) marker(producer int64, outcome bool) (m batch.Marker, version int16) {
	version = 2 - int16(producer%2)
	return batch.Marker{ProducerID: producer, ProducerEpoch: h.next(producer).ProducerEpoch + version - 1, Commit: outcome}, version
}

// checkCommitted expects a read_committed consumer to get exactly those of the
// log's records that are stable and not aborted, and the open transactions to be known.
func (h history) checkCommitted(t tester, l *Log, held []batch.Batch, maxBytes int) {
	t.Helper()
	stable := lastStable(l)
	below := slices.DeleteFunc(h.unaborted(held), func(b batch.Batch) bool { return Offset(b.NextOffset()) > stable })
	if got, want := consumeCommitted(t, l, maxBytes), recordsIn(t, l.Start(), below...); !slices.Equal(got, want) {
		t.Fatalf("a read_committed consumer gets %+v, want %+v, of %+v", got, want, h.transactions())
	}
	var open, wantOpen []transaction
	for _, p := range l.OpenTransactions() {
		open = append(open, transaction{p.ProducerID, p.First, noLimit, false})
	}
	wantOpen = slices.DeleteFunc(h.transactions(), func(x transaction) bool { return x.marker != noLimit })
	if !slices.Equal(open, wantOpen) {
		t.Fatalf("the open transactions are %+v, want %+v", open, wantOpen)
	}
}
