package logstore

import (
	"errors"
	"io/fs"
	"os"
	"path/filepath"
	"runtime"
	"strings"
	"syscall"
	"testing"
	"testing/synctest"
	"time"

	"go.uber.org/goleak"

	"github.com/kontiki-log/kontiki/internal/config"
	"github.com/kontiki-log/kontiki/internal/vfs/faultfs"
	"github.com/kontiki-log/kontiki/logstore/internal/checkpoint"
	"github.com/kontiki-log/kontiki/metadata"
)

func TestMain(m *testing.M) { goleak.VerifyTestMain(m) }

func createLogs(t tester, s *Store, name string, n int) []*Log {
	logs := make([]*Log, n)
	for i := range logs {
		var err error
		logs[i], err = s.Create(testID(name, int32(i)), config.DefaultTopic())
		ok(t, err)
	}
	return logs
}

func TestR13ARecreatedTopicInheritsNothing(t *testing.T) {
	for name, topic := range map[string]metadata.UUID{"another ID": metadata.NewUUID(), "the same ID": testID("orders", 0).Partition.Topic} {
		t.Run(name, func(t *testing.T) {
			r := newRig(t, smallSegments())
			fill(t, r.log, 30, 4)
			r.log.SetHighWatermark(30)
			ok(t, r.log.AdvanceStart(20))
			r.flush()
			id := ID{Name: "orders", Partition: metadata.PartitionID{Topic: topic}}
			_, err := r.store.Create(id, smallSegments())
			wantError(t, err, fs.ErrExist)

			ok(t, r.store.Delete(r.log))
			l, err := r.store.Create(id, smallSegments())
			ok(t, err)
			_, err = r.log.Append(plain(1), 0, 4, time.Now())
			wantError(t, err, ErrClosed)
			fill(t, l, 3, 0)
			r.abandon()
			s, err := open(r.options)
			ok(t, err)
			defer s.release()
			l = s.Logs()[0]
			equal(t, "ID", l.ID(), id)
			equal(t, "damaged", l.MayLackEnd(), false)
			equal(t, "high watermark", l.HighWatermark(), 0)
			checkFilled(t, l, 0, 3)
			ok(t, s.dirs[0].serveRequests())
			equal(t, "folders", len(r.files("orders*")), 1)
		})
	}
}

func TestR13ALogSetAsideIsKeptAndNeverLoaded(t *testing.T) {
	r := newRig(t, smallSegments())
	l := createLogs(t, r.store, strings.Repeat("n", 249), 1)[0]
	fill(t, l, 3, 0)
	path, err := r.store.SetAside(l)
	ok(t, err)
	r.kill()
	ok(t, r.dir().serveRequests())
	equal(t, "logs", len(r.store.Logs()), 1)
	equal(t, "segments kept", len(r.files(filepath.Base(path)+"/*.log")), 1)
}

func TestR13ATopicIDIsRestoredFromTheCheckpoint(t *testing.T) {
	r := newRig(t, smallSegments())
	fill(t, r.log, 3, 0)
	r.restart(func() { r.edit(r.files("*/partition.metadata")[0], garblings["noise"]) })
	checkFilled(t, r.log, 0, 3)
	equal(t, "partition.metadata", contents(r, "*/partition.metadata"), "version: 0\ntopic_id: b3JkZXJzAAAAAAAAAAAAAA")
}

func TestWhatWeDidNotMakeIsLeftAlone(t *testing.T) {
	r := newRig(t, smallSegments())
	foreign := []string{"lost+found/1", "__cluster_metadata/raft.db", "__cluster_metadata-0/partition.metadata", "backup-2024/00000000000000000000.log",
		"orders-0.old/partition.metadata", "do-not-delete/x", "orders-0/notes.txt", "meta.properties", "file-1"}
	text := checkpoint.EncodePartitionMetadata(metadata.NewUUID())
	r.restart(func() {
		for _, name := range foreign {
			path := filepath.Join(r.disk.Dir(), name)
			ok(t, os.MkdirAll(filepath.Dir(path), 0o755))
			ok(t, os.WriteFile(path, text, 0o644))
		}
	})
	r.abandon()
	r.disk.Intercept(func(_ faultfs.Op, path string) error {
		if strings.Contains(path, "lost+found") || strings.Contains(path, "backup") {
			return syscall.EACCES // Mode 000 would not stop root.
		}
		return nil
	})
	r.open(r.disk)
	ok(t, r.dir().serveRequests())
	r.restart()
	equal(t, "logs", len(r.store.Logs()), 1)
	equal(t, "clean epoch", r.store.CleanShutdownEpoch(), cleanEpoch)
	for _, name := range foreign {
		equal(t, name, contents(r, name), string(text))
	}

	_, err := r.store.Create(testID("backup", 2024), smallSegments())
	ok(t, err)
	equal(t, "what was in the way", contents(r, "backup-2024.*-stray/*.log"), string(text))
}

func TestNamesThatAreNoFolderAreRefused(t *testing.T) {
	r := newRig(t, smallSegments())
	for _, id := range []ID{testID("", 0), testID("../up", 0), testID("a", -1), testID(metadata.LogName, 0), testID(strings.Repeat("n", 254), 0)} {
		if _, err := r.store.Create(id, smallSegments()); err == nil {
			t.Errorf("created %q", id)
		}
	}
	fill(t, r.log, 1, 0) // The directory is still online.
}

func TestSeveralDirectories(t *testing.T) {
	disk, err := faultfs.New(t.TempDir())
	ok(t, err)
	a, b := filepath.Join(disk.Dir(), "a"), filepath.Join(disk.Dir(), "b")
	ok(t, errors.Join(disk.Mkdir(a), disk.Mkdir(b)))
	reopen := func(dirs ...string) *Store {
		s, err := open(Options{FS: disk, Dirs: dirs})
		ok(t, err)
		return s
	}
	s := reopen(a)
	createLogs(t, s, "old", 2)
	ok(t, s.Close(1))

	s = reopen(a, b)
	for i, l := range createLogs(t, s, "new", 4) {
		equal(t, "directory", l.dir.path, []string{b, b, a, b}[i])
	}
	ok(t, s.Close(2))
	s = reopen(b, a)
	equal(t, "clean epoch", s.CleanShutdownEpoch(), 2)
	ok(t, s.Close(3))
	s = reopen(a)
	equal(t, "clean epoch without one directory", s.CleanShutdownEpoch(), metadata.NoBrokerEpoch)
	ok(t, s.Close(4))

	s = reopen(a, b)
	disk.FailNext(faultfs.Write, syscall.EIO)
	_, err = s.Logs()[0].Append(plain(1), 0, 0, time.Now())
	wantError(t, err, ErrOffline)
	for _, l := range createLogs(t, s, "after", 2) {
		equal(t, "directory", l.dir.path, a)
		fill(t, l, 1, 0)
	}
	ok(t, s.Close(5))

	ok(t, os.CopyFS(filepath.Join(a, "other-0"), os.DirFS(filepath.Join(a, "old-0"))))
	if _, err := Open(Options{Dirs: []string{a, b}}); err == nil || !strings.Contains(err.Error(), "same partition") {
		t.Fatalf("opening a partition under two names: %v", err)
	}
}

// crowdOut writes to more logs than there are descriptors, and returns those whose files were closed unsynced.
func crowdOut(t *testing.T, r *rig) []*Log {
	t.Helper()
	logs := createLogs(t, r.store, "many", 10)
	calls := r.count(func() {
		for _, l := range logs {
			fill(t, l, 1, 0)
		}
	})
	equal(t, "open files, with the directory", r.disk.OpenFiles(), 2)
	equal(t, "syncs", calls[faultfs.Sync], 0)
	return logs[:len(logs)-1]
}

func TestFilesClosedUnsyncedShareOneSyncOfTheFileSystem(t *testing.T) {
	r := newRig(t, smallSegments(), func(o *Options) { o.maxOpenFiles = 1 })
	closed, wholeSyncs := crowdOut(t, r), 0
	r.disk.Intercept(func(op faultfs.Op, path string) error {
		if op == faultfs.Sync && path == r.dir().path {
			wholeSyncs++
		}
		return nil
	})
	for _, l := range closed {
		ok(t, l.active().file.Sync())
	}
	equal(t, "syncs of the file system", wholeSyncs, 1)
}

func TestR20AWriteBackThatFailsAfterEvictionIsNotMissed(t *testing.T) {
	r := newRig(t, smallSegments(), func(o *Options) { o.maxOpenFiles = 1 })
	closed := crowdOut(t, r)
	// The file's own fsync succeeds: only the file system remembers, and says so once.
	reported := false
	r.disk.Intercept(func(op faultfs.Op, path string) error {
		if op == faultfs.Sync && path == r.dir().path && !reported {
			reported = true
			return syscall.EIO
		}
		return nil
	})
	for _, l := range closed {
		wantError(t, l.active().file.Sync(), syscall.EIO)
	}
	wantError(t, r.store.Close(cleanEpoch), syscall.EIO)
}

func TestSyncingManyLogsTakesOneSync(t *testing.T) {
	r := newRig(t, smallSegments())
	logs := createLogs(t, r.store, "many", 100)
	for _, l := range logs {
		fill(t, l, 1, 1)
	}
	equal(t, "syncs", r.count(func() { ok(t, errors.Join(r.store.SyncLogs(logs)...)) })[faultfs.Sync], 1)

	for _, l := range logs {
		fill(t, l, 1, 1)
	}
	r.disk.FailNext(faultfs.Sync, syscall.EIO)
	for _, err := range r.store.SyncLogs(logs) {
		wantError(t, err, syscall.EIO)
	}
}

func TestALogWrittenDuringASharedSyncGetsItsOwn(t *testing.T) {
	r := newRig(t, smallSegments())
	logs := createLogs(t, r.store, "many", 100)
	for _, l := range logs {
		fill(t, l, 1, 1)
	}
	r.disk.Intercept(func(op faultfs.Op, _ string) error {
		if op == faultfs.Sync && logs[0].End() == 1 {
			fill(t, logs[0], 1, 2)
		}
		return nil
	})
	ok(t, errors.Join(r.store.SyncLogs(logs)...))
	equal(t, "its file is dirty", logs[0].active().file.Dirty(), false)
}

func TestALullAfterManyNewLogsBringsTheFlushForward(t *testing.T) {
	for logs, flushed := range map[int]bool{burstFiles / 2: true, 10: false} {
		synctest.Test(t, func(t *testing.T) {
			r := newRig(t, smallSegments())
			r.store.background.Go(func() { r.dir().run(r.store.stop) })
			created := createLogs(t, r.store, "many", logs)
			for _, l := range created {
				fill(t, l, 1, 0)
			}
			time.Sleep(burstLull)
			synctest.Wait()
			equal(t, "flushed", created[0].describe().RecoveryPoint == 1, flushed)
			ok(t, r.store.Close(cleanEpoch))
		})
	}
}

func TestRunningOutOfDescriptorsIsNoDiskFailure(t *testing.T) {
	r := newRig(t, smallSegments())
	for range 30 {
		r.disk.Intercept(func(op faultfs.Op, _ string) error {
			if op == faultfs.Open {
				return syscall.EMFILE
			}
			return nil
		})
		_, err := r.log.Append(plain(1000+int64(r.log.End())), 0, 0, time.Now())
		r.disk.Intercept(nil)
		if err != nil {
			wantError(t, err, syscall.EMFILE)
			fill(t, r.log, 1, 0)
		}
	}
	r.restart()
	checkFilled(t, r.log, 0, 30)
}

func TestManyLogsCostFewSyncsAndNothingWhenIdle(t *testing.T) {
	r := newRig(t, smallSegments())
	var logs []*Log
	calls := r.count(func() {
		logs = createLogs(t, r.store, "many", 100)
		for _, l := range logs {
			appendBatch(t, l, sequenced(0, 0, 1), 0)
		}
	})
	equal(t, "syncs to create and write", calls[faultfs.Sync], 0)
	equal(t, "syncs to flush", r.count(func() { ok(t, r.dir().flushQueued()) })[faultfs.Sync], 2)
	for range 2 {
		r.flush()
		r.store.files.CloseIdle()
	}
	equal(t, "open files, with the directory", r.disk.OpenFiles(), 1)
	equal(t, "calls of idle upkeep", len(r.count(func() {
		r.flush()
		r.retain(time.Now())
	})), 0)

	for _, l := range logs {
		appendBatch(t, l, sequenced(0, 1, 1), 0)
	}
	if syncs := r.count(func() { ok(t, r.store.Close(cleanEpoch)) })[faultfs.Sync]; syncs > 12 {
		t.Errorf("Close made %d syncs", syncs)
	}
	r.powerCut()
	equal(t, "clean epoch", r.store.CleanShutdownEpoch(), cleanEpoch)
	equal(t, "open files after Open", r.disk.OpenFiles(), 1)
	equal(t, "calls of upkeep after Open", len(r.count(r.flush)), 0)
}

func TestAnIdleLogIsSmall(t *testing.T) {
	s, err := open(Options{Dirs: []string{t.TempDir()}})
	ok(t, err)
	defer s.release()
	heap := func() int {
		var stats runtime.MemStats
		runtime.GC()
		runtime.GC()
		runtime.ReadMemStats(&stats)
		return int(stats.HeapAlloc)
	}
	const n, limit = 500, 800
	before := heap()
	createLogs(t, s, "idle", n)
	if each := (heap() - before) / n; each > limit {
		t.Errorf("an idle log takes %d bytes, want at most %d", each, limit)
	}
}

func TestASteadyAppendIsOneWriteAndATailReadNone(t *testing.T) {
	r := newRig(t, config.DefaultTopic())
	fill(t, r.log, 100, 0)
	calls := r.count(func() {
		for range 200 {
			fill(t, r.log, 1, 0)
			tail, err := r.log.Read(r.log.End()-50, r.log.End()-1, 1<<20, true)
			ok(t, err)
			equal(t, "bytes", tail.Length, 49*len(plain(1)))
			tail.Release()
		}
	})
	equal(t, "kinds of call", len(calls), 1)
	equal(t, "writes", calls[faultfs.Write], 200)
}

func TestAppendsAndTailReadsAllocateNothing(t *testing.T) {
	s, err := open(Options{Dirs: []string{t.TempDir()}})
	ok(t, err)
	defer s.release()
	l, b, now := createLogs(t, s, "hot", 1)[0], plain(1), time.Now()
	equal(t, "allocations", testing.AllocsPerRun(2000, func() {
		appended, err := l.Append(b, 0, 0, now)
		ok(t, err)
		r, err := l.Read(appended.First, appended.Next, 1<<20, true)
		ok(t, err)
		r.Release()
	}), 0)
}

// BenchmarkManyLogs times the life of 4,000 partitions of one record each.
func BenchmarkManyLogs(b *testing.B) {
	spent := map[string]time.Duration{}
	for b.Loop() {
		options, last := Options{Dirs: []string{b.TempDir()}}, time.Now()
		lap := func(name string) { spent[name], last = spent[name]+time.Since(last), time.Now() }
		s, err := Open(options)
		ok(b, err)
		logs := createLogs(b, s, "many", 4000)
		lap("create")
		for _, l := range logs {
			appendBatch(b, l, sequenced(0, 0, 1), 0)
		}
		lap("write")
		ok(b, s.Close(1))
		lap("close")
		s, err = Open(options)
		ok(b, err)
		lap("open")
		ok(b, s.Close(2))
	}
	for name, d := range spent {
		b.ReportMetric(float64(d.Milliseconds())/float64(b.N), name+"-ms")
	}
}

func TestOnlyWhatWasJustWrittenIsFresh(t *testing.T) {
	r := newRig(t, config.DefaultTopic())
	fresh := func(from Offset) bool {
		read, err := r.log.Read(from, r.log.End(), 1<<20, true)
		ok(t, err)
		defer read.Release()
		return read.Fresh
	}
	fill(t, r.log, 3, 0)
	equal(t, "before a flush", fresh(0), true)
	ok(t, r.log.dir.flushQueued())
	fill(t, r.log, 1, 0)
	equal(t, "after it", fresh(0), false)
	equal(t, "written since", fresh(3), true)
}
