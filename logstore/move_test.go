package logstore

import (
	"errors"
	"fmt"
	"math"
	"math/rand/v2"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"sync"
	"syscall"
	"testing"
	"testing/synctest"
	"time"

	"github.com/kontiki-log/kontiki/internal/config"
	"github.com/kontiki-log/kontiki/internal/pause"
	"github.com/kontiki-log/kontiki/internal/vfs"
	"github.com/kontiki-log/kontiki/internal/vfs/faultfs"
)

// twoDisks is a store without goroutines on directories a and b, with orders-0 in a.
type twoDisks struct {
	t     *testing.T
	disk  *faultfs.FS
	a, b  string
	store *Store
	log   *Log
}

func newTwoDisks(t *testing.T, c config.Topic) *twoDisks {
	root := t.TempDir()
	ok(t, errors.Join(os.Mkdir(root+"/a", 0o755), os.Mkdir(root+"/b", 0o755)))
	disk, err := faultfs.New(root)
	ok(t, err)
	w := openTwoDisks(t, disk)
	w.log, err = w.store.Create(testID("orders", 0), c)
	ok(t, err)
	return w
}

func openTwoDisks(t *testing.T, disk *faultfs.FS) *twoDisks {
	t.Helper()
	w := &twoDisks{t: t, disk: disk, a: disk.Dir() + "/a", b: disk.Dir() + "/b"}
	var err error
	w.store, err = open(Options{FS: disk, Dirs: []string{w.a, w.b}})
	ok(t, err)
	t.Cleanup(w.store.release)
	w.store.setMoveRate(math.MaxInt64)
	w.log = w.store.logOf(testID("orders", 0).Partition)
	return w
}

func (w *twoDisks) afterCrash(rng *rand.Rand) *twoDisks {
	w.t.Helper()
	disk, err := w.disk.CrashCopy(w.t.TempDir(), rng)
	ok(w.t, err)
	return openTwoDisks(w.t, disk)
}

func (w *twoDisks) begin(to string) *move {
	w.t.Helper()
	ok(w.t, w.store.Move(w.log.id.Partition, to))
	return w.store.mover.next()
}

// folders empties the trash, and lists what is left as directory/name, with no random parts.
func (w *twoDisks) folders() string {
	var names []string
	for _, d := range w.store.dirs {
		for len(d.trash) > 0 {
			ok(w.t, d.emptySomeTrash())
		}
		paths, err := filepath.Glob(d.path + "/orders-*")
		ok(w.t, err)
		for _, path := range paths {
			name, ending, _ := strings.Cut(filepath.Base(path), ".")
			names = append(names, filepath.Base(d.path)+"/"+name+ending[min(32, len(ending)):])
		}
	}
	return strings.Join(names, " ")
}

// onCall runs f once, just before the nth call of a kind on a path with an ending.
func (w *twoDisks) onCall(op faultfs.Op, ending string, n int, f func()) {
	w.disk.Intercept(func(called faultfs.Op, path string) error {
		if called == op && strings.HasSuffix(path, ending) {
			if n--; n == 0 {
				f()
			}
		}
		return nil
	})
	w.t.Cleanup(func() { equal(w.t, "the interruption happened", n <= 0, true) })
}

func TestAMovedLogIsTheSameLogWithAllItsFiles(t *testing.T) {
	w := newTwoDisks(t, smallSegments())
	fill(t, w.log, 50, 1)
	retried := appendBatch(t, w.log, sequenced(0, 0, 1), 2)
	const extra = "00000000000000000000.txnindex"
	ok(t, vfs.WriteFile(w.disk, w.log.path(extra), []byte("aborts")))
	held, err := w.log.Read(0, 1, 1000, true)
	ok(t, err)
	defer held.Release()

	v := w.begin(w.b)
	equal(t, "future", fmt.Sprint(w.store.Usage()[1].Futures), "[{orders-0 0 51}]")
	ok(t, v.carryOut())
	equal(t, "folders", w.folders(), "b/orders-0")
	equal(t, "futures", len(w.store.Usage()[1].Futures), 0)
	data, err := os.ReadFile(filepath.Join(w.b, "orders-0", extra))
	ok(t, err)
	equal(t, "a file that the store does not know", string(data), "aborts")
	_, err = held.Source.ReadAt(make([]byte, held.Length), held.Offset)
	ok(t, err)

	retried.Duplicate = true
	equal(t, "retry", appendBatch(t, w.log, sequenced(0, 0, 1), 2), retried)
	ok(t, w.log.Truncate(50))
	fill(t, w.log, 30, 3)
	ok(t, w.begin(w.a).carryOut())
	for _, d := range w.store.dirs {
		ok(t, d.flushQueued())
	}
	checkFilled(t, w.log, 0, 80)
	ok(t, w.store.Close(cleanEpoch))
	w = w.afterCrash(nil)
	equal(t, "clean epoch", w.store.CleanShutdownEpoch(), cleanEpoch)
	equal(t, "folders", w.folders(), "a/orders-0")
	checkFilled(t, w.log, 0, 80)
}

func TestAMoveFollowsWhatHappensToTheLog(t *testing.T) {
	for name, c := range map[string]struct {
		change     func(*testing.T, *twoDisks)
		start, end Offset
	}{
		"appends": {func(t *testing.T, w *twoDisks) { fill(t, w.log, 30, 2) }, 0, 80},
		"a truncation that is refilled to the same size": {func(t *testing.T, w *twoDisks) {
			ok(t, w.log.Truncate(5))
			fill(t, w.log, 45, 2)
		}, 0, 50},
		"a truncation": {func(t *testing.T, w *twoDisks) { ok(t, w.log.Truncate(25)) }, 0, 25},
		"a reset": {func(t *testing.T, w *twoDisks) {
			ok(t, w.log.Reset(70, nil))
			fill(t, w.log, 5, 2)
		}, 70, 75},
		"retention": {func(t *testing.T, w *twoDisks) {
			w.log.SetHighWatermark(50)
			ok(t, w.log.AdvanceStart(40))
			ok(t, w.store.dirs[0].enforceRetention(time.Now()))
		}, 40, 50},
	} {
		t.Run(name, func(t *testing.T) {
			w := newTwoDisks(t, smallSegments())
			fill(t, w.log, 50, 1)
			v := w.begin(w.b)
			var want []byte
			contents := func(l *Log) (all []byte) {
				for _, b := range readAll(t, l) {
					all = append(all, b...)
				}
				return all
			}
			w.onCall(faultfs.Read, ".log", 3, func() {
				c.change(t, w)
				want = contents(w.log)
			})
			ok(t, v.carryOut())
			for _, w := range []*twoDisks{w, w.afterCrash(nil)} {
				equal(t, "folders", w.folders(), "b/orders-0")
				equal(t, "damaged", w.log.MayLackEnd(), false)
				checkFilled(t, w.log, c.start, c.end)
				equal(t, "same bytes", slices.Equal(contents(w.log), want), true)
			}
		})
	}
}

func TestR14AStartThatMovesAtTheEndOfAMoveIsNotForgotten(t *testing.T) {
	w := newTwoDisks(t, smallSegments())
	fill(t, w.log, 20, 1)
	w.log.SetHighWatermark(20)
	v := w.begin(w.b)
	w.onCall(faultfs.Rename, "b/kontiki-checkpoint.tmp", 1, func() { ok(t, errors.Join(w.log.AdvanceStart(3), w.store.SyncStarts(w.log))) })
	ok(t, v.carryOut())
	checkFilled(t, w.afterCrash(nil).log, 3, 20)
}

func TestAMoveEndsWithItsLogOrOnRequest(t *testing.T) {
	w := newTwoDisks(t, smallSegments())
	fill(t, w.log, 50, 1)
	v := w.begin(w.b)
	equal(t, "a repeat", w.begin(w.b), v)
	w.onCall(faultfs.Read, ".log", 2, func() { w.begin(w.a) })
	wantError(t, v.carryOut(), errMoveEnded)
	equal(t, "moves after a crash", w.afterCrash(nil).store.mover.count(), 0)
	equal(t, "folders", w.folders(), "a/orders-0")

	v = w.begin(w.b)
	w.onCall(faultfs.Write, ".log", 2, func() { ok(t, w.store.Delete(w.log)) })
	wantError(t, v.carryOut(), errMoveEnded)
	equal(t, "folders", w.folders(), "")
	equal(t, "offline directories", len(w.store.OfflineDirs()), 0)
}

func TestWhereANewLogGoes(t *testing.T) {
	w := newTwoDisks(t, smallSegments())
	create := func(index int32) string {
		l, err := w.store.Create(testID("new", index), smallSegments())
		ok(t, err)
		return l.dir.path
	}
	wantError(t, w.store.Move(w.log.id.Partition, "/elsewhere"), ErrUnknownDir)
	wantError(t, w.store.Move(testID("new", 0).Partition, w.a), ErrNoLog)
	equal(t, "preferred directory", create(0), w.a)
	w.store.SetCordoned(func(path string) bool { return path == w.b })
	wantError(t, w.store.Move(w.log.id.Partition, w.b), ErrCordoned)
	equal(t, "directory beside a cordoned one", create(1), w.a)
	w.disk.FailNext(faultfs.Mkdir, syscall.EIO)
	equal(t, "directory after a failure", create(2), w.b)
	_, err := w.store.Create(w.log.id, smallSegments())
	wantError(t, err, ErrOffline)
}

// runTwoDisks starts the goroutines of a store that is in a synctest bubble, or on the real clock.
func runTwoDisks(t *testing.T, c config.Topic) *twoDisks {
	w := newTwoDisks(t, c)
	ok(t, w.store.Close(cleanEpoch))
	var err error
	w.store, err = Open(Options{FS: w.disk, Dirs: []string{w.a, w.b}})
	ok(t, err)
	t.Cleanup(func() { ok(t, w.store.Close(cleanEpoch)) })
	w.log = w.store.Logs()[0]
	w.log.SetConfig(c)
	return w
}

func TestAMoveKeepsToItsRateAndHoldsOffCompaction(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		c := compacted()
		c.SegmentBytes = 300_000
		w := runTwoDisks(t, c)
		for range 10 {
			put(t, w.log, "k="+strings.Repeat("v", 100_000))
		}
		w.log.SetHighWatermark(10)
		size := w.log.Size()
		w.store.setMoveRate(10_000)
		w.begin(w.b)
		pass(0)
		w.store.setCleaner(unthrottled)
		pass(50 * time.Second)
		if f := w.store.Usage()[1].Futures[0]; f.Size < 450_000 || f.Size > 500_000+throttleBytes || f.Lag < 4 || f.Lag > 6 {
			t.Errorf("after half the time, the copy is %+v", f)
		}
		w.store.setMoveRate(0)
		pass(time.Hour)
		equal(t, "size during the move", w.log.Size(), size)
		w.store.setMoveRate(math.MaxInt64)
		pass(time.Minute)
		equal(t, "directory", w.log.home().path, w.b)
		equal(t, "compacted afterwards", w.log.Size() < size/2, true)
	})
}

func TestReadersAndWritersDoNotNoticeMoves(t *testing.T) {
	w := runTwoDisks(t, smallSegments())
	w.store.setMoveRate(math.MaxInt64)
	fill(t, w.log, 1, 1)
	var users sync.WaitGroup
	defer users.Wait()
	ticks := [2]pause.Signal{pause.NewSignal(), pause.NewSignal()}
	for i, use := range []func() error{
		func() error {
			if w.log.End() < 100 {
				if _, err := w.log.Append(plain(1000+int64(w.log.End())), 0, 1, time.Now()); err != nil {
					return err
				}
			}
			_, err := w.log.Sync()
			return errors.Join(err, w.store.SyncStarts(w.log))
		},
		func() error {
			r, err := w.log.Read(0, 1, 1000, true)
			r.Release()
			_, _, timeErr := w.log.OffsetForTime(1000, 1)
			return errors.Join(err, timeErr)
		},
	} {
		defer close(ticks[i])
		users.Go(func() {
			for range ticks[i] {
				if err := use(); err != nil {
					t.Error(err)
				}
			}
		})
	}
	for _, to := range []string{w.b, w.a, w.b, w.a} {
		for w.begin(to); w.store.mover.count() > 0; time.Sleep(time.Millisecond) {
			ticks[0].Raise()
			ticks[1].Raise()
		}
		equal(t, "directory", w.log.home().path, to)
	}
	equal(t, "offline directories", len(w.store.OfflineDirs()), 0)
}
