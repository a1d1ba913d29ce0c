package vfs_test

import (
	"bytes"
	"errors"
	"fmt"
	"io"
	"math/rand/v2"
	"syscall"
	"testing"

	"github.com/kontiki-log/kontiki/internal/vfs"
	"github.com/kontiki-log/kontiki/internal/vfs/faultfs"
)

const path = "/disk/file"

var before, after = bytes.Repeat([]byte("old"), 900), bytes.Repeat([]byte("new"), 600)

func mustWrite(t *testing.T, disk *faultfs.FS, data []byte) *faultfs.FS {
	t.Helper()
	if err := vfs.WriteAtomic(disk, path, data); err != nil {
		t.Fatal(err)
	}
	return disk
}

// checkCrashes expects every power cut to leave one of some contents.
func checkCrashes(t *testing.T, when string, disk *faultfs.FS, allowed ...[]byte) {
	t.Helper()
	for seed := range uint64(20) {
		rng := rand.New(rand.NewPCG(seed, 19))
		if seed == 0 {
			rng = nil
		}
		got, err := vfs.ReadFile(disk.Crash(rng), path)
		if err != nil || !bytes.Equal(got, allowed[0]) && !bytes.Equal(got, allowed[len(allowed)-1]) {
			t.Fatalf("%s, power cut %d leaves %d bytes, %.20q: %v", when, seed, len(got), got, err)
		}
	}
}

func TestR19AnAtomicWriteLeavesTheOldFileOrTheNewWhateverHappens(t *testing.T) {
	disk := mustWrite(t, faultfs.InMemory("/disk"), before)
	var calls []faultfs.Op
	disk.Intercept(func(op faultfs.Op, _ string) error {
		calls = append(calls, op)
		when := fmt.Sprint("before the last of ", calls)
		checkCrashes(t, when, disk, before, after)
		checkCrashes(t, "killed "+when+" and written again", mustWrite(t, disk.Clone(), []byte("short")), []byte("short"))
		return nil
	})
	checkCrashes(t, "at the end", mustWrite(t, disk, after), after)
	if got, want := fmt.Sprint(calls), "[open write sync rename open sync]"; got != want {
		t.Fatalf("the calls are %s, want %s", got, want)
	}

	for n := range calls {
		for _, fault := range []error{syscall.EIO, syscall.ENOSPC, io.ErrShortWrite} {
			disk, left := mustWrite(t, faultfs.InMemory("/disk"), before), n
			disk.Intercept(func(faultfs.Op, string) error {
				if left--; left == -1 {
					return fault
				}
				return nil
			})
			when := fmt.Sprintf("after %v at call %d", fault, n)
			if err := vfs.WriteAtomic(disk, path, after); !errors.Is(err, fault) || disk.OpenFiles() > 0 {
				t.Fatalf("%s, the error is %v and %d files are open", when, err, disk.OpenFiles())
			}
			checkCrashes(t, when, disk, before, after)
			checkCrashes(t, when+" and a retry", mustWrite(t, disk, after), after)
		}
	}
}
