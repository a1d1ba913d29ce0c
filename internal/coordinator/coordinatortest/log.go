// Package coordinatortest has a partition in memory, for the tests of state machines.
package coordinatortest

import (
	"bytes"
	"math"
	"slices"
	"sync"
	"testing/synctest"
	"time"

	"github.com/twmb/franz-go/pkg/kerr"

	"github.com/kontiki-log/kontiki/internal/batch"
	"github.com/kontiki-log/kontiki/internal/coordinator"
	"github.com/kontiki-log/kontiki/logstore"
	"github.com/kontiki-log/kontiki/metadata"
	"github.com/kontiki-log/kontiki/replica"
)

// Log is a coordinator.Log for a synctest bubble. It commits at once, unless it is told to lag.
type Log struct {
	mu        sync.Mutex
	batches   []batch.Batch
	progress  replica.Progress
	lagging   bool
	appendErr error
	readErr   error
	committed func()
	producers map[int64]*producer
}

// Lead serves as coordinator.Options.Lead.
func (l *Log) Lead(_ metadata.PartitionID, committed func()) (coordinator.Log, bool) {
	l.mu.Lock()
	defer l.mu.Unlock()
	l.committed = committed
	return l, true
}

// Progress implements coordinator.Log.
func (l *Log) Progress() (replica.Progress, error) {
	l.mu.Lock()
	defer l.mu.Unlock()
	return l.progress, nil
}

// Append implements coordinator.Log.
func (l *Log) Append(b batch.Batch, _ time.Time) (logstore.Offset, error) {
	l.mu.Lock()
	defer l.mu.Unlock()
	return l.append(b)
}

func (l *Log) append(b batch.Batch) (logstore.Offset, error) {
	if l.appendErr != nil {
		return 0, l.appendErr
	}
	b.Assign(int64(l.progress.End), 0)
	l.batches, l.progress.End = append(l.batches, b), logstore.Offset(b.NextOffset())
	if !l.lagging {
		l.progress.Committed = l.progress.End
	}
	return l.progress.End, nil
}

// Read gives one batch and half of the next, as a read that meets its limit does.
func (l *Log) Read(dst []byte, from logstore.Offset, _ int) ([]byte, error) {
	l.mu.Lock()
	defer l.mu.Unlock()
	if l.readErr != nil {
		return nil, l.readErr
	}
	for i, b := range l.batches {
		if b.NextOffset() > int64(from) {
			if dst = append(dst, b...); i+1 < len(l.batches) {
				dst = append(dst, l.batches[i+1][:len(l.batches[i+1])/2]...)
			}
			break
		}
	}
	return dst, nil
}

// FlipBit damages the first batch, or repairs it again.
func (l *Log) FlipBit() {
	l.mu.Lock()
	defer l.mu.Unlock()
	l.batches[0][len(l.batches[0])-2] ^= 1
}

// Batches returns what is stored.
func (l *Log) Batches() []batch.Batch {
	l.mu.Lock()
	defer l.mu.Unlock()
	return slices.Clone(l.batches)
}

// Records returns the records of all batches.
func (l *Log) Records() (records []coordinator.Record) {
	for _, b := range l.Batches() {
		for record, err := range b.Records(math.MaxInt32) {
			if err != nil {
				panic(err)
			}
			records = append(records, coordinator.Record{Offset: record.Offset, Key: bytes.Clone(record.Key), Value: bytes.Clone(record.Value)})
		}
	}
	return records
}

// Replace makes records, at offsets from 0, the whole log, and commits them.
func (l *Log) Replace(records []coordinator.Record) {
	l.mu.Lock()
	defer l.mu.Unlock()
	l.batches = nil
	for i, record := range records {
		b := batch.Build(batch.BuildOptions{}, batch.Record{Key: record.Key, Value: record.Value})
		b.Assign(int64(i), 0)
		l.batches = append(l.batches, b)
	}
	l.progress.End, l.progress.Committed = logstore.Offset(len(records)), logstore.Offset(len(records))
}

// FailAppends makes Append return err.
func (l *Log) FailAppends(err error) {
	l.mu.Lock()
	defer l.mu.Unlock()
	l.appendErr = err
}

// FailReads makes reads fail with err, until it is called with nil.
func (l *Log) FailReads(err error) {
	l.mu.Lock()
	defer l.mu.Unlock()
	l.readErr = err
}

// Lag keeps what is written from committing. If stalled, the coordinator knows that it will not.
func (l *Log) Lag(stalled bool) {
	l.mu.Lock()
	defer l.mu.Unlock()
	if l.lagging = true; stalled {
		l.progress.Stalled = kerr.NotEnoughReplicas
	}
}

// Commit commits what has been written, and waits for all that follows from that.
func (l *Log) Commit() {
	l.mu.Lock()
	l.progress.Stalled, l.progress.Committed = nil, l.progress.End
	committed := l.committed
	l.mu.Unlock()
	committed()
	synctest.Wait()
}

// CatchUp is Commit, and ends the lag.
func (l *Log) CatchUp() {
	l.mu.Lock()
	l.lagging = false
	l.mu.Unlock()
	l.Commit()
}
