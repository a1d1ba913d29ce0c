package logstore

import (
	"context"
	"math/rand/v2"
	"strings"
	"syscall"
	"testing"
	"time"

	"github.com/kontiki-log/kontiki/internal/vfs"
	"github.com/kontiki-log/kontiki/internal/vfs/faultfs"
	"github.com/kontiki-log/kontiki/logstore/internal/checkpoint"
)

// These are the shortest forms of what the sweep looks for.

// killedBefore returns what kill -9 leaves just before f makes a call.
func (s *stage) killedBefore(call string, f func()) (killed *stage) {
	s.Helper()
	s.disk.Intercept(func(op faultfs.Op, path string) error {
		if killed == nil && callName(op, path) == call {
			killed = s.successor("killed", s.disk.Clone())
		}
		return nil
	})
	f()
	s.release()
	equal(s, "the call was made", killed != nil, true)
	return killed
}

// afterPowerCut restarts with only what was synced, and checks the promises.
func (s *stage) afterPowerCut() *stage {
	s.Helper()
	s.release()
	next := s.successor("power cut", s.disk.Crash(nil))
	next.restart()
	return next
}

func (s *stage) failAt(call string, fault error) {
	s.disk.Intercept(func(op faultfs.Op, path string) error {
		if callName(op, path) == call {
			return fault
		}
		return nil
	})
}

func TestR18ATruncationThatAKillLeftUnsyncedStaysDoneAfterAPowerCut(t *testing.T) {
	for _, otherLogs := range []int32{0, maxSeparateSyncs} {
		s := newStage(t, smallSegments(), firstDir)
		for i := range otherLogs {
			_, err := s.store.Create(testID("other", i), s.config)
			ok(t, err)
			s.promises[testID("other", i)] = &promise{}
		}
		s.create()
		s.write(4)
		s.sync()
		id := s.log.id
		s = s.killedBefore("sync .log", func() { s.truncate(2) })
		s.restart()
		equal(t, "end", s.afterPowerCut().store.logOf(id.Partition).End(), 2)
	}
}

func TestR14ACrashInAResetRevivesNoDeletedRecord(t *testing.T) {
	s := newStage(t, smallSegments(), firstDir)
	trimmed(s)
	s = s.killedBefore("truncate .log", func() { s.reset(100) })
	equal(t, "start", s.afterPowerCut().log.Start(), 5)
}

func TestR14DeletedRecordsStayDeletedWithoutTheCheckpoint(t *testing.T) {
	const path = firstDir + "/" + checkpoint.StateFile
	for _, spoil := range []func(vfs.FS) error{
		func(disk vfs.FS) error { return disk.Remove(path) },
		func(disk vfs.FS) error { return vfs.WriteFile(disk, path, []byte("not a checkpoint")) },
	} {
		s := newStage(t, smallSegments(), firstDir)
		trimmed(s)
		s.release()
		ok(t, spoil(s.disk))
		s.restart()
		equal(t, "start", s.log.Start(), 5)
	}
}

func TestR20AReadThatFailsHidesNoLogThatTheCheckpointLacks(t *testing.T) {
	s := newStage(t, smallSegments(), firstDir)
	s.create()
	s.write(1)
	s.sync()
	s.release()
	s.failAt("read partition.metadata", syscall.EIO)
	wantError(t, s.open(), syscall.EIO)
}

func TestR13ACrashGivesANewLogNoEarlierTopicsID(t *testing.T) {
	s := newStage(t, smallSegments(), firstDir)
	written(s)
	s.delete()
	s = s.killedBefore("write partition.metadata", s.create)
	s.restart()
	equal(t, "logs", len(s.store.Logs()), 0)
}

// staleAfterAMove leaves a copy of the log on a disk that failed at a call, and one that went on.
func staleAfterAMove(t *testing.T, call string) (s *stage, failed, healthy string) {
	s = newStage(t, smallSegments(), firstDir, secondDir)
	written(s)
	s.disk.Intercept(func(op faultfs.Op, path string) error {
		if _, err := vfs.ReadFile(s.disk.Clone(), secondDir+"/orders-0/"+moveMarker); err == nil && string(op)+" "+path == call {
			return syscall.EIO
		}
		return nil
	})
	s.excused = true
	s.move(secondDir)
	s.disk.Intercept(nil)
	s.truncate(s.log.End() - 1)
	s.sync()
	s.release()
	return s, s.store.OfflineDirs()[0], s.log.dir.path
}

func TestR20TheCopyThatAFailedMoveLeavesIsNeverServed(t *testing.T) {
	for _, call := range []string{"sync " + secondDir, "rename " + firstDir + "/orders-0"} {
		s, failed, healthy := staleAfterAMove(t, call)
		s.options.Unusable = map[string]error{healthy: syscall.EIO}
		s.restart()
		equal(t, "logs with only "+failed, len(s.store.Logs()), 0)
		s.release()

		s.options.Unusable = nil
		s.restart()
		equal(t, "home, though the stale copy is longer", s.log.dir.path, healthy)
	}
}

func TestANewLogTakesTheNameOfAStaleCopyButNotItsCheckpoint(t *testing.T) {
	s, _, healthy := staleAfterAMove(t, "sync "+secondDir)
	s.options.Unusable = map[string]error{healthy: syscall.EIO}
	s.restart()
	id := s.log.id
	l, err := s.store.Create(id, s.config)
	ok(t, err)
	s.log, s.promises[id] = l, &promise{}
	s.write(1)
	s.sync()
	equal(t, "damaged", s.afterPowerCut().log.MayLackEnd(), false)
}

func TestR28ASwapThatFindsNoRoomForItsCheckpointHoldsUpNoDeletion(t *testing.T) {
	c := smallSegments()
	compacting(0)(&c)
	s := newStage(t, c, firstDir)
	mergeable(s)
	s.failAt("write kontiki-checkpoint.tmp", syscall.ENOSPC)
	testThread(s.store, 1<<10).cleanNext(context.Background(), time.Now())
	equal(t, "full", s.log.dir.full(), true)
	for _, path := range s.disk.Files() {
		equal(t, path+" is litter", strings.HasSuffix(path, swapEnding) || strings.HasSuffix(path, cleanedEnding), false)
	}
	s.promise().check(t, s.log)
	s.delete()
	s.serve()
	equal(t, "segments left", strings.Contains(strings.Join(s.disk.Files(), " "), ".log"), false)
}

// measuringFS counts the calls of Space.
type measuringFS struct {
	vfs.FS
	calls int
}

func (m *measuringFS) Space(path string) (vfs.Space, error) {
	m.calls++
	return m.FS.Space(path)
}

func TestAMoveDoesNotKeepMeasuringARoomyDisk(t *testing.T) {
	c := smallSegments()
	c.SegmentBytes = 1 << 30
	s := newStage(t, c, firstDir, secondDir)
	s.release()
	disk := &measuringFS{FS: s.disk}
	s.options.FS = disk
	store, err := open(s.options)
	ok(t, err)
	defer store.release()
	s.store = store
	s.store.setMoveRate(1 << 50)
	s.create()
	for s.log.Size() < 20*throttleBytes {
		appendBatch(t, s.log, plain(make([]int64, 500)...), 0)
	}
	disk.calls = 0
	s.move(secondDir)
	equal(t, "home", s.log.dir.path, secondDir)
	equal(t, "measurements", disk.calls, 2)
}

func TestR24ACrashWhileRecoveryEmptiesALogLeavesNoTransactionOpen(t *testing.T) {
	s := newStage(t, smallSegments(), firstDir)
	written(s)
	s.write(4)
	s.commit(0)
	s.deleteRecords(s.log.End())
	s.release()
	s = s.successor("power cut", s.disk.Crash(nil))
	w := &sweep{rng: rand.New(rand.NewPCG(24, 0))}
	s.disk.Intercept(func(op faultfs.Op, path string) error {
		if callName(op, path) == "sync folder" {
			for range 40 {
				w.crashes = append(w.crashes, w.tear(s, "in recovery"))
			}
		}
		return nil
	})
	ok(t, s.open())
	s.release()
	for _, crashed := range w.crashes {
		crashed.restart()
		equal(t, "open transactions", len(crashed.log.OpenTransactions()), 0)
		crashed.release()
	}
}

func TestR18SyncCoversASegmentThatAKilledProcessHadJustMade(t *testing.T) {
	s := newStage(t, smallSegments(), firstDir)
	s.create()
	s.write(3)
	s.flush()
	closeSegment(t, s.log)
	s.commit(0)
	s.release()
	s.restart()
	s.write(1)
	s.sync()
	equal(t, "end", s.afterPowerCut().log.End(), s.log.End())
}

func TestR18ARestartAfterAFailedSyncVouchesOnlyForWhatTheDiskHas(t *testing.T) {
	s := newStage(t, smallSegments(), firstDir)
	s.create()
	s.write(2)
	s.sync()
	s.write(2)
	s.failAt("sync .log", syscall.EIO)
	_, err := s.log.Sync()
	wantError(t, err, syscall.EIO)
	s.release()

	s = s.successor("restart", s.disk.Clone())
	s.restart()
	s.write(1)
	s.flush()
	later := s.afterPowerCut()
	equal(t, "holes", len(later.log.Damage()), 0)
	equal(t, "end", later.log.End(), s.log.End())
}
