package logstore

import (
	"bytes"
	"math/rand/v2"
	"slices"
	"strings"
	"syscall"
	"testing"
	"time"

	"github.com/hashicorp/go-hclog"

	"github.com/kontiki-log/kontiki/internal/batch"
	"github.com/kontiki-log/kontiki/internal/vfs/faultfs"
)

const (
	dirtyRecords = "0:a=1 1:b=1 2:c=1 3:a 4:d=1 5:b=2 6:e=1"
	cleanRecords = "2:c=1 3:a 4:d=1 5:b=2 6:e=1"
)

// dirtyRig has two closed segments that one swap will replace.
func dirtyRig(t tester, adjust ...func(*Options)) *rig {
	r := newChurningRig(t, compacted(), adjust...)
	r.segmentOf("a=1 b=1", "c=1")
	r.segmentOf("a d=1", "b=2")
	put(t, r.log, "e=1")
	r.flush()
	return r
}

func logTo(out *bytes.Buffer) func(*Options) {
	return func(o *Options) { o.Logger = hclog.New(&hclog.LoggerOptions{Output: out, Level: hclog.Warn}) }
}

// before runs f ahead of the first call of a kind on a path with an ending.
func (r *rig) before(want faultfs.Op, ending string, f func() error) {
	r.disk.Intercept(func(op faultfs.Op, path string) error {
		if op != want || !strings.HasSuffix(path, ending) {
			return nil
		}
		r.disk.Intercept(nil)
		return f()
	})
}

// crashesDuring returns what a power cut might leave before each call of f's that changes the disk.
func (r *rig) crashesDuring(rng *rand.Rand, f func()) (crashes []*faultfs.FS) {
	r.disk.Intercept(func(op faultfs.Op, path string) error {
		copies := map[faultfs.Op]int{faultfs.Write: 1, faultfs.Sync: 1, faultfs.Rename: 1, faultfs.Remove: 1}[op]
		if op == faultfs.Sync && strings.HasSuffix(path, r.log.id.String()) {
			copies = 12 // Any subset of the folder's changes may survive.
		}
		for range copies {
			crashes = append(crashes, r.crashCopy(rng))
		}
		return nil
	})
	f()
	r.disk.Intercept(nil)
	return crashes
}

func (r *rig) checkOldOrNew() {
	r.t.Helper()
	if got := show(r.t, r.log); got != dirtyRecords && got != cleanRecords || r.log.MayLackEnd() || r.litter() > 0 {
		r.t.Fatalf("got records %q in files %v", got, r.files("*/0*"))
	}
	r.log.SetHighWatermark(r.log.End())
	r.clean(time.Now().Add(setAsideFor + time.Second))
	equal(r.t, "records after another cleaning", show(r.t, r.log), cleanRecords)
}

// interruptedSwap leaves a log whose swap is in the checkpoint, with its sources still there.
func interruptedSwap(t tester) *rig {
	r := dirtyRig(t)
	var left *faultfs.FS
	r.before(faultfs.Remove, ".log", func() error { left = r.crashCopy(nil); return nil })
	r.clean(time.Now())
	r.abandon()
	r.disk, r.options.FS, r.options.Dirs = left, left, []string{left.Dir()}
	return r
}

func TestR28ACrashWhileRecoveryFinishesASwap(t *testing.T) {
	r := interruptedSwap(t)
	for _, disk := range r.crashesDuring(rand.New(rand.NewPCG(28, 1)), func() { r.open(r.disk) }) {
		r.abandon()
		r.open(disk)
		equal(t, "records", show(t, r.log), cleanRecords)
	}
}

func TestR28ADamagedSwapReplacesNothing(t *testing.T) {
	r := interruptedSwap(t)
	r.killAnd(func() { r.edit(r.files("*/*.swap")[0], flipByte(-3)) })
	equal(t, "records", show(t, r.log), dirtyRecords)
	r.checkOldOrNew()
}

func TestOneBadLogIsSetAsideAndTheRestAreCompacted(t *testing.T) {
	var complaints bytes.Buffer
	r := dirtyRig(t, logTo(&complaints))
	r.before(faultfs.Write, cleanedEnding, func() error { return syscall.ENOSPC })
	size := r.log.sizeBytes()
	equal(t, "cleanings", r.clean(time.Now()), 1)

	other, err := r.store.Create(testID("other", 0), r.config)
	ok(t, err)
	put(t, other, "k=1", "k=2")
	closeSegment(t, other)
	r.segmentOf("f=1")
	equal(t, "cleanings", r.clean(time.Now()), 1)
	equal(t, "the other log", show(t, other), "1:k=2")
	equal(t, "the bad log has only grown", r.log.sizeBytes() > size, true)
	equal(t, "litter", r.litter(), 0)
	if text := complaints.String(); strings.Count(text, "\n") != 1 || !strings.Contains(text, "no space left") || !strings.Contains(text, "orders-0") {
		t.Errorf("the log says: %s", text)
	}
	equal(t, "later attempts", r.clean(time.Now().Add(setAsideFor+time.Second)), 1)
}

func TestR25WhatChangesALogAbortsItsCleaning(t *testing.T) {
	for name, c := range map[string]struct {
		change func(*rig)
		want   string
	}{
		"truncation": {func(r *rig) { ok(r.t, r.log.Truncate(3)) }, "0:a=1 1:b=1 2:c=1"},
		"reset":      {func(r *rig) { ok(r.t, r.log.Reset(2, nil)); put(r.t, r.log, "z=1") }, "2:z=1"},
		"policy":     {func(r *rig) { r.log.SetConfig(smallSegments()) }, dirtyRecords},
		"retention":  {func(r *rig) { ok(r.t, r.log.AdvanceStart(3)); r.retain(time.Now()) }, "3:a 4:d=1 5:b=2 6:e=1"},
		"deletion": {func(r *rig) {
			ok(r.t, r.store.Delete(r.log))
			var err error
			r.log, err = r.store.Create(r.log.ID(), r.config)
			ok(r.t, err)
			put(r.t, r.log, "z=1")
			ok(r.t, r.dir().serveRequests())
		}, "0:z=1"},
	} {
		t.Run(name, func(t *testing.T) {
			var complaints bytes.Buffer
			r := dirtyRig(t, logTo(&complaints))
			r.before(faultfs.Write, cleanedEnding, func() error { c.change(r); return nil })
			r.clean(time.Now())
			equal(t, "litter", r.litter(), 0)
			r.restart()
			equal(t, "records", show(t, r.log), c.want)
			equal(t, "complaints", complaints.String(), "")
		})
	}
}

func TestR23ReadersAreUndisturbedByASwap(t *testing.T) {
	r := dirtyRig(t, func(o *Options) { o.maxOpenFiles = 1 })
	want := slices.Concat(readAll(t, r.log)[:2]...)
	held, err := r.log.Read(0, 7, 1<<20, true)
	ok(t, err)
	defer held.Release()
	r.disk.Intercept(func(op faultfs.Op, _ string) error {
		if op == faultfs.Rename || op == faultfs.Remove {
			if got := show(t, r.log); got != dirtyRecords && got != cleanRecords {
				t.Errorf("a reader in the middle of the swap got %q", got)
			}
		}
		return nil
	})
	r.clean(time.Now())
	got := make(batch.Batch, held.Length)
	_, err = syscall.Pread(int(held.Source.Fd()), got, held.Offset)
	ok(t, err)
	equal(t, "the held range is as it was", bytes.Equal(got, want), true)
}

func TestR23ReadOvertakenByASwapSpoilsNoIndex(t *testing.T) {
	var complaints bytes.Buffer
	r := newRig(t, compacted(), logTo(&complaints))
	r.segmentOf(slices.Repeat([]string{"k=1"}, 20)...)
	r.flush()
	ok(t, r.readOvertakenBy(15, func() { r.clean(time.Now()) }))
	equal(t, "index", contents(r, "*/*.index"), "")
	equal(t, "records", show(t, r.log), "19:k=1")
	equal(t, "complaints", complaints.String(), "")
}
