package logstore

import (
	"bytes"
	"errors"
	"fmt"
	"math/rand/v2"
	"os"
	"slices"
	"strings"
	"sync/atomic"
	"syscall"
	"testing"
	"testing/synctest"
	"time"

	"github.com/kontiki-log/kontiki/internal/batch"
	"github.com/kontiki-log/kontiki/internal/config"
	"github.com/kontiki-log/kontiki/internal/vfs"
	"github.com/kontiki-log/kontiki/internal/vfs/ballast"
	"github.com/kontiki-log/kontiki/internal/vfs/faultfs"
	"github.com/kontiki-log/kontiki/metadata"
)

const smallDiskBytes = 4 << 20

func withBallast(o *Options) { o.Ballast = true }

// smallDiskRig has a disk of smallDiskBytes to itself.
func smallDiskRig(t tester, c config.Topic, adjust ...func(*Options)) *rig {
	r := newChurningRig(t, c)
	for _, f := range adjust {
		f(&r.options)
	}
	r.disk.SetCapacity(smallDiskBytes)
	r.kill()
	return r
}

func (r *rig) usable() int64 {
	disk, err := r.disk.Space(r.disk.Dir())
	ok(r.t, err)
	return disk.UsableBytes
}

// leave has another program take all but so many bytes, and lets the directory notice.
func (r *rig) leave(bytes int64) {
	r.t.Helper()
	r.disk.Crowd(bytes)
	r.dir().space.relievedAt = time.Time{}
	ok(r.t, r.dir().watchSpace(time.Now()))
}

func appendNext(l *Log) error {
	_, err := l.Append(plain(1000+int64(l.End())), 0, 0, time.Now())
	return err
}

func replicateNext(l *Log, batches int) error {
	var run []byte
	for i := range int64(batches) {
		b := plain(1000 + int64(l.End()) + i)
		b.Assign(int64(l.End())+i, 0)
		run = append(run, b...)
	}
	return l.AppendReplicated(run, 0, time.Now())
}

func TestAFillingDiskRefusesProducersAndThenFollowers(t *testing.T) {
	const reserve, overshoot = 256 << 10, 2 * leastBudgetBytes
	var complaints bytes.Buffer
	r := smallDiskRig(t, config.DefaultTopic(), logTo(&complaints), func(o *Options) { o.ReserveBytes = reserve })
	offsets, err := r.store.Create(testID("__consumer_offsets", 0), r.config)
	ok(t, err)
	r.leave(2 * reserve)
	stopsAt := func(limit int64, write func() error) (err error) {
		t.Helper()
		for err == nil {
			err = write()
		}
		wantError(t, err, ErrDiskFull)
		if left := r.usable(); left >= limit || left < limit-overshoot {
			t.Fatalf("refused with %d bytes left, want just under %d", left, limit)
		}
		return err
	}
	refusal := stopsAt(reserve, func() error { return appendNext(r.log) }).Error()
	for _, want := range []string{r.disk.Dir(), "KiB left of 4.0 MiB", "kontiki.disk.reserve.bytes keeps 256.0 KiB"} {
		equal(t, fmt.Sprintf("%q in %q", want, refusal), strings.Contains(refusal, want), true)
	}
	ok(t, r.log.Full())
	_ = stopsAt(reserve/2, func() error { return replicateNext(r.log, 3) })
	wantError(t, r.log.Full(), ErrDiskFull)
	ok(t, appendNext(offsets))
	ok(t, replicateNext(offsets, 1))

	r.leave(reserve + 1)
	ok(t, r.log.Full())
	wantError(t, appendNext(r.log), ErrDiskFull) // It would be full again at once.
	r.leave(reserve + reserve/8)
	ok(t, appendNext(r.log))
	equal(t, "batches", Offset(len(readAll(t, r.log))), r.log.End())
	equal(t, "complaints", strings.Count(complaints.String(), "\n"), 1)
}

func TestTheAutomaticReserveSuitsTheDisk(t *testing.T) {
	r := newRig(t, smallSegments())
	for size, want := range map[int64]int64{100 << 20: 5 << 20, 1 << 40: 128 << 20} {
		r.disk.SetCapacity(size)
		r.store.setReserve(0)
		r.store.setReserve(-1)
		equal(t, "reserve", r.store.Space()[0].ReserveBytes, want)
	}
	r.disk.SetCapacity(1 << 40)
	r.leave(200 << 20)
	ok(t, appendNext(r.log))
}

type measuredFS struct {
	vfs.FS
	measurements atomic.Int64
}

func (m *measuredFS) Space(string) (vfs.Space, error) {
	m.measurements.Add(1)
	return vfs.Space{TotalBytes: 1 << 40, UsableBytes: 1 << 30}, nil
}

func TestAppendsDoNotMeasureARoomyDisk(t *testing.T) {
	disk := &measuredFS{FS: vfs.OS}
	s, err := open(Options{FS: disk, Dirs: []string{t.TempDir()}, ReserveBytes: -1})
	ok(t, err)
	defer s.release()
	l, err := s.Create(testID("orders", 0), config.DefaultTopic())
	ok(t, err)
	fill(t, l, 1000, 0)
	equal(t, "measurements", disk.measurements.Load(), 1)
}

func TestR30AFullDiskStillRecognisesARetry(t *testing.T) {
	r := smallDiskRig(t, smallSegments())
	appendBatch(t, r.log, sequenced(0, 0, 1), 0)
	r.store.setReserve(smallDiskBytes)
	equal(t, "duplicate", appendBatch(t, r.log, sequenced(0, 0, 1), 0).Duplicate, true)
	for _, sequence := range []int32{1, 2} {
		_, err := r.log.Append(sequenced(0, sequence, 1), 0, 0, time.Now())
		wantError(t, err, ErrDiskFull)
	}
	r.store.setReserve(0)
	equal(t, "offset", appendBatch(t, r.log, sequenced(0, 1, 1), 0).First, 1)
}

func TestR20AWriteThatFindsNoRoomIsUndoneForGood(t *testing.T) {
	r := smallDiskRig(t, smallSegments())
	fill(t, r.log, 3, 0)
	r.flush()
	r.disk.Crowd(int64(len(plain(1))) * 5 / 2)
	err := replicateNext(r.log, 4)
	wantError(t, err, ErrDiskFull)
	wantError(t, err, syscall.ENOSPC)
	wantError(t, appendNext(r.log), ErrDiskFull)
	checkFilled(t, r.log, 0, 3)
	r.disk.Crowd(smallDiskBytes)
	r.kill()
	checkFilled(t, r.log, 0, 3)

	r.disk.Crowd(10)
	r.disk.FailNext(faultfs.Sync, syscall.ENOSPC)
	wantError(t, appendNext(r.log), ErrOffline)
}

// From one step on, every call that needs space fails. Once space is back, each
// operation must succeed when it is made again, and no crash may show the trouble.
func TestR18RunningOutOfSpaceAtAnyStepLosesNothing(t *testing.T) {
	for allowed, starved := 0, true; starved; allowed++ {
		r := smallDiskRig(t, smallSegments())
		starved = false
		calls, errno := 0, []error{syscall.ENOSPC, syscall.EDQUOT}[allowed%2]
		r.disk.Intercept(func(op faultfs.Op, path string) error {
			_, missing := os.Stat(path)
			if op == faultfs.Write || op == faultfs.Mkdir || op == faultfs.Open && missing != nil || op == faultfs.Rename && strings.HasSuffix(path, vfs.TempSuffix) {
				if calls++; calls > allowed {
					starved = true
					return errno
				}
			}
			return nil
		})
		insist := func(do func() error) {
			t.Helper()
			if err := do(); err != nil {
				wantError(t, err, ErrDiskFull)
				checkFilled(t, r.log, r.log.Start(), r.log.End())
				r.disk.Intercept(nil)
				r.leave(smallDiskBytes)
				ok(t, do())
			}
		}
		grow := func(to Offset) {
			for r.log.End() < to {
				insist(func() error { return appendNext(r.log) })
			}
		}
		grow(14)
		insist(r.dir().flushQueued)
		insist(r.dir().checkpoint)
		insist(func() error { return r.log.Truncate(13) })
		grow(24)
		r.log.SetHighWatermark(24)
		ok(t, r.log.AdvanceStart(12))
		insist(func() error { return r.store.SyncStarts(r.log) })
		insist(func() error { return r.dir().enforceRetention(time.Now()) })
		insist(func() error { _, err := r.store.Create(testID("other", 0), r.config); return err })
		insist(r.dir().flushQueued)
		r.disk.Intercept(nil)
		r.abandon()
		r.open(r.crashCopy(rand.New(rand.NewPCG(1, uint64(allowed)))))
		checkFilled(t, r.log, 12, 24)
		equal(t, "damaged", r.log.MayLackEnd(), false)
		equal(t, "segments", len(r.files("orders-0/*.log")), 2)
	}
}

func TestDeletionsGoOnWhileAnotherProgramTakesEveryFreeByte(t *testing.T) {
	c := smallSegments()
	c.FileDeleteDelay = time.Hour
	r := smallDiskRig(t, c, withBallast)
	offsets, err := r.store.Create(testID("__consumer_offsets", 0), config.DefaultTopic())
	ok(t, err)
	fill(t, r.log, 30, 0)
	r.log.SetHighWatermark(30)
	r.disk.Crowd(0)
	wantError(t, appendNext(r.log), ErrDiskFull)
	for err == nil {
		err = appendNext(offsets)
	}
	wantError(t, err, ErrDiskFull)
	equal(t, "offsets were committed", offsets.End() > 100, true)
	r.disk.Crowd(0)
	_, err = r.store.Create(testID("late", 0), c)
	wantError(t, err, ErrDiskFull)
	equal(t, "folders of the refused log", len(r.files("late-0")), 0)

	for _, start := range []Offset{12, 24, 30} {
		r.disk.Crowd(0)
		ok(t, r.log.AdvanceStart(start))
		ok(t, r.store.SyncStarts(r.log))
		r.leave(0)
		checkFilled(t, r.log, start, 30)
	}
	equal(t, "bytes of the log", r.log.sizeBytes(), 0)
	equal(t, "segments that wait for their deletion", len(r.files("*/*"+deletedEnding)), 0)
	wantError(t, appendNext(r.log), ErrDiskFull)

	r.leave(smallDiskBytes)
	ok(t, appendNext(r.log))
	info, err := os.Stat(r.files(ballast.File)[0])
	ok(t, err)
	equal(t, "ballast", info.Size(), smallDiskBytes/32)
}

func TestR9AStoreStopsAndStartsOnACompletelyFullDisk(t *testing.T) {
	r := smallDiskRig(t, smallSegments(), withBallast)
	fill(t, r.log, 30, 0)
	r.disk.Crowd(0)
	ok(t, r.store.Close(cleanEpoch))
	r.disk.Crowd(0)
	r.open(r.disk)
	equal(t, "clean epoch", r.store.CleanShutdownEpoch(), cleanEpoch)
	checkFilled(t, r.log, 0, 30)
	r.powerCut()
	equal(t, "clean epoch", r.store.CleanShutdownEpoch(), metadata.NoBrokerEpoch)
	checkFilled(t, r.log, 0, 30)
}

func TestR18WithoutRoomForACheckpointAStoreStartsButTakesNoAppend(t *testing.T) {
	r := smallDiskRig(t, smallSegments())
	offsets, err := r.store.Create(testID("__consumer_offsets", 0), r.config)
	ok(t, err)
	fill(t, r.log, 30, 0)
	fill(t, offsets, 1, 0)
	r.abandon()
	noRoom := func(op faultfs.Op, _ string) error {
		if op == faultfs.Write {
			return syscall.ENOSPC
		}
		return nil
	}
	r.disk.Intercept(noRoom)
	r.open(r.disk)
	checkFilled(t, r.log, 0, 30)
	offsets = r.store.Logs()[0]
	r.disk.Intercept(nil)
	wantError(t, appendNext(offsets), ErrDiskFull)

	r.disk.Intercept(noRoom)
	ok(t, r.store.Delete(r.log))
	ok(t, r.dir().emptySomeTrash())
	equal(t, "folders of the deleted log", len(r.files("orders-0*")), 0)
	r.disk.Intercept(nil)
	ok(t, r.dir().watchSpace(time.Now()))
	ok(t, appendNext(offsets))
}

func TestAFullDirectoryAppliesRetentionAndReopensByItself(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		disk, err := faultfs.New(t.TempDir())
		ok(t, err)
		disk.SetCapacity(smallDiskBytes)
		s, err := Open(Options{FS: disk, Dirs: []string{disk.Dir()}, ReserveBytes: -1, Ballast: true})
		ok(t, err)
		defer func() { ok(t, s.Close(cleanEpoch)) }()
		c := config.DefaultTopic()
		c.SegmentBytes, c.RetentionAge = 1<<20, -1
		l, err := s.Create(testID("orders", 0), c)
		ok(t, err)
		for err == nil {
			_, err = l.Append(batch.Build(batch.BuildOptions{}, batch.Record{Value: make([]byte, 32<<10)}), 0, 0, time.Now())
		}
		equal(t, "refused before the disk ran out", errors.Is(err, ErrDiskFull) && !errors.Is(err, syscall.ENOSPC), true)
		l.SetHighWatermark(l.End())
		time.Sleep(time.Second)
		wantError(t, appendNext(l), ErrDiskFull)
		c.RetentionBytes = 1 << 20
		l.SetConfig(c)
		time.Sleep(reliefInterval + 2*fullInterval)
		ok(t, appendNext(l))

		disk.Crowd(1000)
		time.Sleep(roomyInterval + time.Second)
		equal(t, "full, though it wrote nothing", s.Space()[0].Full, true)
	})
}

func TestPreallocationStaysClearOfTheReserve(t *testing.T) {
	c := config.DefaultTopic()
	c.SegmentBytes, c.Preallocate = 1<<20, true
	r := smallDiskRig(t, c, func(o *Options) { o.ReserveBytes = 1 << 20 })
	other, err := r.store.Create(testID("other", 0), c)
	ok(t, err)
	fill(t, r.log, 1, 0)
	fill(t, other, 1, 0)
	equal(t, "whole MiB left", r.usable()>>20, 2)
	r.leave(1 << 19)
	equal(t, "full", r.dir().full(), true)
	ok(t, r.dir().watchSpace(time.Now()))
	equal(t, "full once the unused space is back", r.dir().full(), false)
}

func TestCompactionUsesTheReserveButNotItsLastQuarter(t *testing.T) {
	const reserve = 40 << 10
	r := dirtyRig(t)
	r.disk.SetCapacity(smallDiskBytes)
	r.store.setReserve(reserve)
	r.leave(reserve / 4)
	before := show(t, r.log)
	r.clean(time.Now())
	equal(t, "records", show(t, r.log), before)
	equal(t, "litter", r.litter(), 0)
	r.leave(reserve / 2)
	r.clean(time.Now().Add(cleanerPause + time.Second))
	equal(t, "compacted", len(show(t, r.log)) < len(before), true)
	equal(t, "full", r.dir().full(), true)
}

// halfFullFS has no space left under one directory.
type halfFullFS struct {
	vfs.FS
	full string
}

func (h halfFullFS) Space(path string) (vfs.Space, error) {
	if path == h.full {
		return vfs.Space{TotalBytes: 1 << 30}, nil
	}
	return vfs.Space{TotalBytes: 1 << 30, UsableBytes: 1 << 29}, nil
}

func TestNewLogsAvoidAFullDirectoryWhileTheyCan(t *testing.T) {
	dirs := []string{t.TempDir(), t.TempDir()}
	s, err := open(Options{FS: halfFullFS{vfs.OS, dirs[0]}, Dirs: dirs, ReserveBytes: -1})
	ok(t, err)
	defer s.release()
	createLogs(t, s, "early", 3)
	equal(t, "logs in the full directory", s.dirs[0].count(), 0)
	s.setReserve(1 << 30)
	createLogs(t, s, "late", 3)
	equal(t, "logs there once both are full", s.dirs[0].count(), 3)
	equal(t, "all full", slices.ContainsFunc(s.Space(), func(d DirSpace) bool { return !d.Full }), false)
}
