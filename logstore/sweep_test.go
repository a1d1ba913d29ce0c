package logstore

import (
	"errors"
	"flag"
	"fmt"
	"io"
	"math/rand/v2"
	"path/filepath"
	"slices"
	"strings"
	"sync"
	"syscall"
	"testing"
	"testing/synctest"
	"time"

	"github.com/kontiki-log/kontiki/internal/vfs/faultfs"
	"github.com/kontiki-log/kontiki/logstore/internal/segment"
)

var (
	sweepSeeds = flag.Int("sweep.seeds", 1, "how many seeds the sweep of power cuts and bad disks runs")
	sweepFrom  = flag.Uint64("sweep.from", 0, "the first of them")
)

// TestR9R14R18R19R20R21R24R28Sweep cuts the power, kills the process and fails
// the disk at every call of each story, and then at every call of a recovery from it.
func TestR9R14R18R19R20R21R24R28Sweep(t *testing.T) {
	t.Parallel()
	for i := range uint64(*sweepSeeds) {
		seed := *sweepFrom + i
		for n, story := range stories {
			t.Run(fmt.Sprintf("%s/%d", story.name, seed), func(t *testing.T) {
				t.Parallel()
				synctest.Test(t, func(t *testing.T) { sweepStory(t, story, rand.New(rand.NewPCG(seed, uint64(n)))) })
			})
		}
	}
}

func sweepStory(t *testing.T, story story, rng *rand.Rand) {
	w := &sweep{rng: rng, act: story.act, prepare: func() *stage {
		c, dirs := smallSegments(), []string{firstDir}
		if c.SegmentBytes = 1200; story.settings != nil {
			story.settings(&c)
		}
		if story.twoDisks {
			dirs = append(dirs, secondDir)
		}
		s := newStage(t, c, dirs...)
		s.where = story.name
		story.prelude(s)
		return s
	}}
	w.run()
	for _, call := range story.reaches {
		if !slices.Contains(w.calls, call) {
			t.Fatalf("the story never makes the call %q, only %q", call, w.calls)
		}
	}
	crashed := w.hardestCrash()
	recovery := &sweep{rng: rng, prepare: func() *stage { return crashed.successor("in recovery", crashed.disk.Clone()) }, act: func(s *stage) {
		if err := s.open(); err != nil && !s.excused {
			ok(s, err)
		}
	}}
	recovery.run()
	equal(t, "recovery writes a checkpoint", slices.Contains(recovery.calls, "rename kontiki-checkpoint.tmp"), true)
	t.Logf("%d calls, and %d in recovery", len(w.calls), len(recovery.calls))
}

// sweep visits every call that an act makes to the disk.
type sweep struct {
	rng     *rand.Rand
	prepare func() *stage
	act     func(*stage)

	calls   []string
	crashes []*stage // What each power cut or kill has left.
}

// callName is a call's kind and the kind of its file, as in "sync .log".
func callName(op faultfs.Op, path string) string {
	name := filepath.Base(path)
	if strings.HasSuffix(name, cutSuffix) {
		name = cutSuffix // The rest holds the time.
	} else if _, suffix, ok := segment.ParseName(name); ok {
		name = suffix
	} else if _, ok := parseFolder(name); ok {
		name = "folder"
	} else if filepath.Dir(path) == stageRoot {
		name = "directory"
	} else if strings.HasPrefix(name, "orders-") {
		name = name[strings.LastIndexByte(name, '-'):]
	}
	return string(op) + " " + name
}

// perform runs the act, and asks the hook before each call.
func (w *sweep) perform(s *stage, hook func(op faultfs.Op, path string) error) {
	var mu sync.Mutex
	loading := s.store == nil
	s.disk.Intercept(func(op faultfs.Op, path string) error {
		if loading && path == secondDir && op == faultfs.Open {
			time.Sleep(time.Nanosecond) // In a bubble, this lets the first directory load before the second.
		}
		mu.Lock()
		defer mu.Unlock()
		return hook(op, path)
	})
	w.act(s)
	s.disk.Intercept(nil)
}

func (w *sweep) run() {
	s := w.prepare()
	var ops []faultfs.Op
	w.perform(s, func(op faultfs.Op, path string) error {
		call := callName(op, path)
		if ops, w.calls = append(ops, op), append(w.calls, call); changesDisk[op] {
			w.crash(s, fmt.Sprintf("before call %d (%s)", len(ops)-1, call), call)
		}
		return nil
	})
	w.crash(s, "after the last call", "")
	s.release()
	for _, crashed := range w.crashes {
		w.goOn(crashed.successor("restart", crashed.disk.Clone()))
	}
	for n, op := range ops {
		for _, fault := range faultsOf[op] {
			w.fail(n, fault)
		}
	}
}

var changesDisk = map[faultfs.Op]bool{
	faultfs.Write: true, faultfs.Truncate: true, faultfs.Sync: true, faultfs.Mkdir: true, faultfs.Rename: true, faultfs.Remove: true,
}

var faultsOf = map[faultfs.Op][]error{
	faultfs.Write:    {syscall.EIO, syscall.ENOSPC, io.ErrShortWrite},
	faultfs.Sync:     {syscall.EIO, syscall.ENOSPC},
	faultfs.Mkdir:    {syscall.EIO, syscall.ENOSPC},
	faultfs.Rename:   {syscall.EIO, syscall.ENOSPC},
	faultfs.Allocate: {syscall.EIO, syscall.ENOSPC},
	faultfs.Open:     {syscall.EMFILE},
	faultfs.Truncate: {syscall.EIO},
	faultfs.Remove:   {syscall.EIO},
	faultfs.Read:     {syscall.EIO},
	faultfs.List:     {syscall.EIO},
	faultfs.Stat:     {syscall.EIO},
}

// crash keeps what a kill and some power cuts would leave just before a call.
func (w *sweep) crash(s *stage, when, call string) {
	w.crashes = append(w.crashes, s.successor("killed "+when, s.disk.Clone()))
	if call == "" || strings.HasPrefix(call, "sync") { // Between syncs, what is synced stays the same.
		w.crashes = append(w.crashes, s.successor("all unsynced lost "+when, s.disk.Crash(nil)))
	}
	partial := 1
	if call == "sync folder" || call == "sync .log" {
		partial = 4 // The most is at stake just before these.
	}
	for range partial {
		w.crashes = append(w.crashes, w.tear(s, when))
	}
}

func (w *sweep) tear(s *stage, when string) *stage {
	torn := s.successor("some unsynced lost "+when, s.disk.Crash(w.rng))
	torn.mayBeTorn = true
	return torn
}

// hardestCrash draws some crashes, and returns the one whose recovery changes the most.
func (w *sweep) hardestCrash() (hardest *stage) {
	most := -1
	for range 6 {
		crashed, changes := w.crashes[w.rng.IntN(len(w.crashes))], 0
		s := crashed.successor("restart", crashed.disk.Clone())
		(&sweep{act: func(s *stage) { ok(s, s.open()) }}).perform(s, func(op faultfs.Op, _ string) error {
			if changesDisk[op] && op != faultfs.Sync {
				changes++
			}
			return nil
		})
		if s.release(); changes > most {
			hardest, most = crashed, changes
		}
	}
	return hardest
}

// goOn restarts after a crash, writes more, and loses the power before and after a sync.
func (w *sweep) goOn(s *stage) {
	time.Sleep(time.Second) // A bubble's clock stands still, and files are named by it.
	w.checkEachDiskAlone(s)
	s.restart()
	if s.log == nil {
		s.create()
	}
	if v := s.store.mover.next(); v != nil {
		ok(s, v.carryOut())
	}
	s.write(1)
	if w.rng.IntN(2) == 0 {
		s.write(2)
		s.sync()
		s.write(1)
	}
	s.commit(0)
	s.promise().check(s, s.log)
	later := s.successor("all unsynced lost later", s.disk.Crash(nil))
	if w.rng.IntN(2) == 0 {
		later = w.tear(s, "later")
	}
	s.release()
	w.checkEachDiskAlone(later)
	later.restart()
	later.release()
}

// checkEachDiskAlone expects a log that is served while the other disk is away to keep its promise.
func (w *sweep) checkEachDiskAlone(s *stage) {
	if len(s.options.Dirs) == 1 {
		return
	}
	for _, dir := range s.options.Dirs {
		alone := s.successor("without "+dir, s.disk.Clone())
		alone.options.Unusable = map[string]error{dir: syscall.EIO}
		alone.restart()
		alone.release()
	}
}

// fail runs the act again, and fails its nth call.
func (w *sweep) fail(n int, fault error) {
	s, calls := w.prepare(), 0
	s.where += fmt.Sprintf(", %v at call %d (%s)", fault, n, w.calls[n])
	running := s.store != nil
	w.perform(s, func(op faultfs.Op, path string) error {
		if calls++; calls-1 != n {
			return nil
		}
		s.excused = callName(op, path) == w.calls[n]
		return fault
	})
	equal(s, "the call was made again", calls > n, true)
	if running {
		checkVerdict(s, w.calls[n], fault)
	}
	if s.store != nil && !s.store.closed {
		w.stop(s, running)
	}
	s.release()
	if strings.HasPrefix(w.calls[n], "sync") && w.rng.IntN(2) == 0 { // The operator may reboot, or only restart.
		w.goOn(s.successor("all unsynced lost", s.disk.Crash(nil)))
	} else {
		s.mayBeTorn = s.mayBeTorn || w.calls[n] == "sync .log" // A later segment keeps its bytes.
		w.goOn(s.successor("restart", s.disk.Clone()))
	}
}

// stop checks a store that has met a fault. It closes one that has lost a directory, which must not count as clean.
func (w *sweep) stop(s *stage, running bool) {
	s.findSpace()
	switch {
	case len(s.store.OfflineDirs()) > 0:
		s.close()
	case running:
		s.promise().check(s, s.log)
	default:
		s.checkStart()
	}
}

// checkVerdict expects a failed write or sync to take a directory offline, unless a write only
// lacked room. Nothing depends on the bytes of a segment's copy.
func checkVerdict(s *stage, call string, fault error) {
	op, file, _ := strings.Cut(call, " ")
	offline := len(s.store.OfflineDirs()) > 0
	switch {
	case strings.HasSuffix(file, cleanedEnding) && op != "rename" && op != "remove", errors.Is(fault, syscall.EMFILE), op == "write" && errors.Is(fault, syscall.ENOSPC):
		equal(s, "a directory is offline", offline, false)
	case op == "write" || op == "sync" || op == "truncate":
		equal(s, "a directory is offline", offline, true)
	}
}
