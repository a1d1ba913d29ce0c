package logstore

import (
	"bytes"
	"fmt"
	"math"
	"math/rand/v2"
	"path/filepath"
	"strings"
	"sync"
	"testing"
	"testing/synctest"
	"time"

	"github.com/kontiki-log/kontiki/internal/batch"
	"github.com/kontiki-log/kontiki/internal/config"
	"github.com/kontiki-log/kontiki/internal/vfs/faultfs"
)

var unthrottled = CleanerOptions{Threads: 2, DedupeBufferBytes: 1 << 20, IOBytesPerSecond: math.MaxFloat64, Backoff: 15 * time.Second}

// withRunningStore gives f a log in a store with its goroutines, on a clock that only sleeping moves.
func withRunningStore(t *testing.T, c config.Topic, f func(t *testing.T, r *rig), adjust ...func(*Options)) {
	synctest.Test(t, func(t *testing.T) {
		r := &rig{t: t, config: c}
		r.disk = r.adopt(t.TempDir())
		options := Options{FS: r.disk, Dirs: []string{r.disk.Dir()}}
		for _, f := range adjust {
			f(&options)
		}
		var err error
		r.store, err = Open(options)
		ok(t, err)
		defer func() { ok(t, r.store.Close(cleanEpoch)) }()
		r.log, err = r.store.Create(testID("orders", 0), c)
		ok(t, err)
		f(t, r)
	})
}

func pass(d time.Duration) {
	time.Sleep(d)
	synctest.Wait()
}

func TestTheCleanerRunsByItselfAndLeavesIdleLogsAlone(t *testing.T) {
	c := compacted()
	c.MaxCompactionLag = 10 * time.Minute
	withRunningStore(t, c, func(t *testing.T, r *rig) {
		r.segmentOf("a=1", "a=2")
		pass(time.Minute)
		equal(t, "records with no cleaner", show(t, r.log), "0:a=1 1:a=2")
		r.store.setCleaner(unthrottled)
		pass(0)
		equal(t, "records", show(t, r.log), "1:a=2")

		put(t, r.log, "a", "b=1")
		pass(time.Hour)
		equal(t, "records above the high watermark", show(t, r.log), "1:a=2 2:a 3:b=1")
		r.log.SetHighWatermark(4)
		pass(unthrottled.Backoff)
		equal(t, "records", show(t, r.log), "2:a 3:b=1")
		pass(c.DeleteRetention + 3*time.Minute)
		equal(t, "records after the horizon", show(t, r.log), "3:b=1")
		r.disk.Intercept(func(op faultfs.Op, path string) error {
			if path != r.disk.Dir() && filepath.Base(path) != probeFile {
				t.Errorf("an idle store called %s on %s", op, path)
			}
			return nil
		})
		pass(time.Hour)
		r.disk.Intercept(nil)
		equal(t, "logs that the cleaner watches", len(r.store.cleaner.due), 0)
	})
}

func TestTheCleanerKeepsToItsRateAndStopsAtOnce(t *testing.T) {
	c := compacted()
	c.SegmentBytes = 8 << 20
	withRunningStore(t, c, func(t *testing.T, r *rig) {
		dirty := func(prefix string) {
			for i := range 11 {
				put(t, r.log, fmt.Sprint(prefix, i%10, "=", strings.Repeat("v", 200_000)))
			}
			closeSegment(t, r.log)
		}
		slow := unthrottled
		slow.IOBytesPerSecond = 100_000
		r.store.setCleaner(slow)
		dirty("a")
		pass(60 * time.Second) // It reads 2.2 MB to map it, and reads and writes 2 MB to copy it.
		equal(t, "records after 6 MB", len(consume(t, r.log)), 11)
		pass(3 * time.Second)
		equal(t, "records after 6.3 MB", len(consume(t, r.log)), 10)

		dirty("b")
		pass(time.Minute)
		equal(t, "copies under way", r.litter(), 1)
		r.store.setCleaner(unthrottled)
		pass(0)
		equal(t, "records without the limit", len(consume(t, r.log)), 20)

		slow.IOBytesPerSecond = 1
		r.store.setCleaner(slow)
		dirty("c")
		pass(time.Minute)
		began := time.Now()
		t.Cleanup(func() { equal(t, "time to close", time.Since(began), 0) })
	})
}

func TestR23ReadersAndWritersRaceWithTheCleaner(t *testing.T) {
	c := compacted()
	c.SegmentBytes, c.IndexIntervalBytes = 600, 0
	var complaints bytes.Buffer
	withRunningStore(t, c, func(t *testing.T, r *rig) {
		eager := unthrottled
		eager.Backoff = 0
		r.store.setCleaner(eager)
		put(t, r.log, "a=0 b=0 c=0")
		var users sync.WaitGroup
		for range 2 {
			users.Go(func() {
				for range 40 {
					time.Sleep(leastRest) // The cleaner wakes at the same instant.
					if got := show(t, r.log); !strings.Contains(got, "a=") || !strings.Contains(got, "b=") || !strings.Contains(got, "c=") {
						t.Errorf("a reader got %q", got)
					}
				}
			})
		}
		for range 40 {
			time.Sleep(leastRest)
			put(t, r.log, "a=1", "b=1 c=1", "a=2", "c=2", "b=2")
			r.log.SetHighWatermark(r.log.End())
		}
		users.Wait()
		closeSegment(t, r.log)
		pass(time.Second)
		equal(t, "records", show(t, r.log), "240:a=2 241:c=2 242:b=2")
	}, logTo(&complaints))
	equal(t, "complaints", complaints.String(), "")
}

func TestARemovedSegmentWaitsOutTheDeleteDelay(t *testing.T) {
	c := compacted()
	c.FileDeleteDelay = time.Minute
	withRunningStore(t, c, func(t *testing.T, r *rig) {
		r.segmentOf("a=1", "a=2")
		r.store.setCleaner(unthrottled)
		pass(30 * time.Second)
		put(t, r.log, "b=1")
		r.log.SetHighWatermark(3)
		equal(t, "files after compaction", len(r.files("*/*.deleted")), 1)
		ok(t, r.log.AdvanceStart(3))
		pass(0)
		equal(t, "files after the start has moved", len(r.files("*/*.deleted")), 2)
		pass(time.Minute)
		equal(t, "files after the delay", len(r.files("*/*.deleted")), 0)
	})
}

func TestTheCheckpointsOfManyLogsAreRarer(t *testing.T) {
	withRunningStore(t, smallSegments(), func(t *testing.T, r *rig) {
		const logs = 2000
		for i := range int32(logs - 1) { // Folders would only slow the test.
			l := newLog(r.dir(), testID("idle", i))
			l.segments = []*logSegment{emptySegment(0)}
			r.dir().ask(func() { r.dir().logs[l.id.Partition] = l })
		}
		fill(t, r.log, 10, 0)
		pass(5 * time.Second)
		r.log.SetHighWatermark(1)
		equal(t, "writes within the rest", r.count(func() { pass(logs*checkpointRestPerLog - 1) })[faultfs.Write], 0)
		equal(t, "writes after it", r.count(func() { pass(1) })[faultfs.Write], 2)
	})
}

// dirtyLog writes records of 100 bytes under random keys, and closes their segment.
func dirtyLog(t tester, s *Store, codec batch.Codec, count, keys int) *Log {
	c := compacted()
	c.SegmentBytes, c.IndexIntervalBytes = 64<<20, 4096
	l, err := s.Create(testID("dirty", int32(len(s.Logs()))), c)
	ok(t, err)
	rng, records := rand.New(rand.NewPCG(1, 2)), make([]batch.Record, 125)
	for range count / len(records) {
		for i := range records {
			records[i].Key = fmt.Appendf(records[i].Key[:0], "key-%012d", rng.IntN(keys))
			records[i].Value = fmt.Appendf(records[i].Value[:0], "%084d", rng.Uint64())
		}
		appendBatch(t, l, batch.Build(batch.BuildOptions{Codec: codec}, records...), 0)
	}
	closeSegment(t, l)
	ok(t, s.dirs[0].flushQueued())
	return l
}

func TestCompactionAllocatesNothingForEachRecord(t *testing.T) {
	r := newRig(t, compacted())
	const records = 10_000
	logs := []*Log{dirtyLog(t, r.store, batch.None, records, records), dirtyLog(t, r.store, batch.None, records, records)}
	allocations := testing.AllocsPerRun(1, func() { testThread(r.store, 1<<20).cleanNext(t.Context(), time.Now()) })
	if left := len(consume(t, logs[0])) + len(consume(t, logs[1])); left > records*4/3 || allocations > records/10 {
		t.Errorf("%v allocations left %d records of twice %d", allocations, left, records)
	}
}

// BenchmarkCompaction times the first cleaning of two million records.
func BenchmarkCompaction(b *testing.B) {
	const records = 2_000_000
	for _, codec := range []batch.Codec{batch.None, batch.LZ4} {
		for _, keys := range []int{10_000, 1_000_000} {
			b.Run(fmt.Sprintf("%v/keys=%d", codec, keys), func(b *testing.B) {
				s, err := open(Options{Dirs: []string{b.TempDir()}})
				ok(b, err)
				defer s.release()
				b.ReportAllocs()
				for b.Loop() {
					b.StopTimer()
					l := dirtyLog(b, s, codec, records, keys)
					b.SetBytes(l.sizeBytes())
					b.StartTimer()
					equal(b, "log compacted", testThread(s, 128<<20).cleanNext(b.Context(), time.Now()), l)
				}
				b.ReportMetric(float64(b.Elapsed().Nanoseconds())/records/float64(b.N), "ns/record")
			})
		}
	}
}
