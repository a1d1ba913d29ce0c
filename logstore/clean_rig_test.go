package logstore

import (
	"context"
	"fmt"
	"strings"
	"time"

	"golang.org/x/time/rate"

	"github.com/kontiki-log/kontiki/internal/batch"
	"github.com/kontiki-log/kontiki/internal/config"
	"github.com/kontiki-log/kontiki/metadata"
)

func compacted() config.Topic {
	c := smallSegments()
	c.Compact, c.Delete, c.MinCleanableDirtyRatio, c.DeleteRetention = true, false, 0, time.Hour
	return c
}

// keyed builds a batch from text such as "a=1 b", where b is a tombstone, and "=2" has no key.
func keyed(o batch.BuildOptions, timestamp int64, text string) batch.Batch {
	var records []batch.Record
	for word := range strings.FieldsSeq(text) {
		r := batch.Record{Timestamp: timestamp + int64(len(records))}
		key, value, hasValue := strings.Cut(word, "=")
		if key != "" {
			r.Key = []byte(key)
		}
		if hasValue {
			r.Value = []byte(value)
		}
		records = append(records, r)
	}
	return batch.Build(o, records...)
}

// put appends a batch for each text, in the log's last epoch.
func put(t tester, l *Log, texts ...string) {
	t.Helper()
	for _, text := range texts {
		appendBatch(t, l, keyed(batch.BuildOptions{}, time.Now().UnixMilli(), text), max(l.LastBatchEpoch(), 0))
	}
}

// closeSegment rolls, and commits all that the log holds.
func closeSegment(t tester, l *Log) {
	t.Helper()
	l.mu.Lock()
	err := l.roll(l.end.Load(), time.Now())
	l.mu.Unlock()
	ok(t, err)
	l.SetHighWatermark(l.End())
}

// segmentOf puts batches, and closes their segment.
func (r *rig) segmentOf(texts ...string) {
	r.t.Helper()
	put(r.t, r.log, texts...)
	closeSegment(r.t, r.log)
}

func testThread(s *Store, keyBytes int64) cleanerThread {
	return cleanerThread{s.cleaner, keyBytes, rate.NewLimiter(rate.Inf, 0)}
}

// clean flushes, and then does all that the cleaner would at a time. It counts the cleanings.
func (r *rig) clean(now time.Time) int { return r.cleanWithin(1<<20, now) }

func (r *rig) cleanWithin(keyBytes int64, now time.Time) (cleanings int) {
	r.t.Helper()
	r.flush()
	for testThread(r.store, keyBytes).cleanNext(context.Background(), now) != nil {
		if cleanings++; cleanings > 10 {
			r.t.Fatalf("the cleaner does not come to rest")
		}
	}
	return cleanings
}

// record is what a consumer sees, in a form that compares.
type record struct {
	Found
	key, value string
	tombstone  bool
}

func recordsIn(t tester, start Offset, batches ...batch.Batch) (records []record) {
	t.Helper()
	for _, b := range batches {
		if b.IsControl() {
			continue
		}
		for r, err := range b.Records(1 << 30) {
			ok(t, err)
			if Offset(r.Offset) >= start {
				found := Found{Offset(r.Offset), r.Timestamp, metadata.LeaderEpoch(b.LeaderEpoch())}
				records = append(records, record{found, string(r.Key), string(r.Value), r.Value == nil})
			}
		}
	}
	return records
}

func consume(t tester, l *Log) []record { return recordsIn(t, l.Start(), readAll(t, l)...) }

// show gives a log's records as text such as "0:a=1 3:b".
func show(t tester, l *Log) string {
	t.Helper()
	return showRecords(consume(t, l))
}

func showRecords(records []record) string {
	var words []string
	for _, r := range records {
		word := fmt.Sprintf("%d:%s", r.Offset, r.key)
		if !r.tombstone {
			word += "=" + r.value
		}
		words = append(words, word)
	}
	return strings.Join(words, " ")
}

// outline gives each batch's offsets and count of records, as in "0-2#1".
func outline(t tester, l *Log) string {
	t.Helper()
	var words []string
	for _, b := range readAll(t, l) {
		words = append(words, fmt.Sprintf("%d-%d#%d", b.BaseOffset(), b.LastOffset(), b.RecordCount()))
	}
	return strings.Join(words, " ")
}

// copyOf fetches a log into a new one, as a follower would.
func (r *rig) copyOf(l *Log) *Log {
	r.t.Helper()
	follower, err := r.store.Create(testID("follower", 0), r.config)
	ok(r.t, err)
	ok(r.t, follower.Reset(l.Start(), nil))
	for follower.End() < l.End() {
		data := read(r.t, l, follower.End(), l.End(), 1, true)
		equal(r.t, "a fetch short of the end is empty", len(data) == 0, false)
		ok(r.t, follower.AppendReplicated(data, l.LastBatchEpoch(), time.Now()))
	}
	return follower
}

// litter counts the files of unfinished cleanings.
func (r *rig) litter() int { return len(r.files("*/*"+cleanedEnding)) + len(r.files("*/*"+swapEnding)) }
