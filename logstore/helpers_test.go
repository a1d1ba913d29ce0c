package logstore

import (
	"bytes"
	"errors"
	"testing"
	"time"

	"github.com/kontiki-log/kontiki/internal/batch"
	"github.com/kontiki-log/kontiki/internal/config"
	"github.com/kontiki-log/kontiki/metadata"
)

// tester is what testing.T and rapid.T share.
type tester interface {
	Helper()
	Cleanup(func())
	Fatalf(format string, args ...any)
}

func ok(t tester, err error) {
	t.Helper()
	if err != nil {
		t.Fatalf("unexpected error: %v", err)
	}
}

func equal[T comparable](t tester, what string, got, want T) {
	t.Helper()
	if got != want {
		t.Fatalf("%s is %v, want %v", what, got, want)
	}
}

func wantError(t tester, err, want error) {
	t.Helper()
	if !errors.Is(err, want) {
		t.Fatalf("got error %v, want %v", err, want)
	}
}

func testID(name string, index int32) ID {
	id := ID{Name: name, Partition: metadata.PartitionID{Index: index}}
	copy(id.Partition.Topic[:], name)
	return id
}

func (l *Log) sizeBytes() int64 {
	l.mu.Lock()
	defer l.mu.Unlock()
	return l.size
}

// smallSegments makes a few dozen batches fill segments and indexes.
func smallSegments() config.Topic {
	c := config.DefaultTopic()
	c.SegmentBytes, c.IndexIntervalBytes, c.RetentionAge, c.FileDeleteDelay = 2000, 200, -1, 0
	return c
}

// plain is a batch with a 100-byte record for each timestamp.
func plain(timestamps ...int64) batch.Batch { return build(batch.BuildOptions{}, timestamps...) }

func build(o batch.BuildOptions, timestamps ...int64) batch.Batch {
	records := make([]batch.Record, len(timestamps))
	for i, timestamp := range timestamps {
		records[i] = batch.Record{Timestamp: timestamp, Value: bytes.Repeat([]byte{'v'}, 100)}
	}
	return batch.Build(o, records...)
}

func appendBatch(t tester, l *Log, b batch.Batch, epoch metadata.LeaderEpoch) Appended {
	t.Helper()
	appended, err := l.Append(b, 0, epoch, time.Now())
	ok(t, err)
	return appended
}

// fill appends n batches of one record, whose timestamp is 1000 plus its offset.
func fill(t tester, l *Log, n int, epoch metadata.LeaderEpoch) {
	t.Helper()
	for range n {
		appendBatch(t, l, plain(1000+int64(l.End())), epoch)
	}
}

func read(t tester, l *Log, from, upTo Offset, maxBytes int, atLeastOne bool) []byte {
	t.Helper()
	r, err := l.Read(from, upTo, maxBytes, atLeastOne)
	ok(t, err)
	defer r.Release()
	data := make([]byte, r.Length)
	if r.Length > 0 {
		_, err = r.Source.ReadAt(data, r.Offset)
		ok(t, err)
	}
	return data
}

// readAll consumes a log as a client would.
func readAll(t tester, l *Log) (batches []batch.Batch) {
	t.Helper()
	for next := l.Start(); ; {
		data := read(t, l, next, l.End(), 1<<20, true)
		if len(data) == 0 {
			return batches
		}
		for b, rest, err := batch.Next(data); err == nil; b, rest, err = batch.Next(rest) {
			ok(t, b.CheckCRC())
			batches, next = append(batches, b), Offset(b.NextOffset())
		}
	}
}

// checkFilled looks up every record of a log that fill wrote, by offset and by time.
func checkFilled(t tester, l *Log, start, end Offset) {
	t.Helper()
	equal(t, "start", l.Start(), start)
	equal(t, "end", l.End(), end)
	for offset := start; offset < end; offset++ {
		equal(t, "offset read", Offset(batch.Batch(read(t, l, offset, end, 1, true)).BaseOffset()), offset)
		found, _, err := l.OffsetForTime(1000+int64(offset), end)
		ok(t, err)
		equal(t, "offset found by time", found.Offset, offset)
	}
}

func TestRecordsSurviveACleanRestart(t *testing.T) {
	options := Options{Dirs: []string{t.TempDir()}}
	s, err := Open(options)
	ok(t, err)
	l, err := s.Create(testID("orders", 0), smallSegments())
	ok(t, err)
	fill(t, l, 60, 3)
	ok(t, l.Truncate(50))
	l.SetHighWatermark(40)
	checkFilled(t, l, 0, 50)
	ok(t, s.Close(7))

	s, err = Open(options)
	ok(t, err)
	equal(t, "clean epoch", s.CleanShutdownEpoch(), 7)
	l = s.Logs()[0]
	equal(t, "ID", l.ID(), testID("orders", 0))
	equal(t, "high watermark", l.HighWatermark(), 40)
	equal(t, "last epoch", l.LastBatchEpoch(), 3)
	equal(t, "batches", len(readAll(t, l)), 50)
	checkFilled(t, l, 0, 50)
	ok(t, s.Close(8))
}
