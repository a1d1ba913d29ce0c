package faultfs_test

import (
	"bytes"
	"errors"
	"io"
	"math/rand/v2"
	"os"
	"path/filepath"
	"syscall"
	"testing"

	"github.com/kontiki-log/kontiki/internal/vfs"
	"github.com/kontiki-log/kontiki/internal/vfs/faultfs"
)

func ok(t *testing.T, err error) {
	t.Helper()
	if err != nil {
		t.Fatal(err)
	}
}

func newDisk(t *testing.T) (disk *faultfs.FS, path string) {
	disk, err := faultfs.New(t.TempDir())
	ok(t, err)
	return disk, filepath.Join(disk.Dir(), "file")
}

// afterCrash is the contents of the file, or "missing".
func afterCrash(t *testing.T, disk *faultfs.FS, rng *rand.Rand) string {
	t.Helper()
	crashed, err := disk.CrashCopy(t.TempDir(), rng)
	ok(t, err)
	data, err := vfs.ReadFile(crashed, filepath.Join(crashed.Dir(), "file"))
	if errors.Is(err, os.ErrNotExist) {
		return "missing"
	}
	ok(t, err)
	return string(data)
}

func TestBytesAndNamesEachNeedTheirOwnSync(t *testing.T) {
	disk, path := newDisk(t)
	ok(t, vfs.WriteFile(disk, path, []byte("one")))
	for _, step := range []struct {
		do   func() error
		want string
	}{
		{func() error { return vfs.Sync(disk, path) }, "missing"},
		{func() error { return vfs.Sync(disk, disk.Dir()) }, "one"},
		{func() error { return vfs.WriteFile(disk, path, []byte("two")) }, "one"},
		{func() error { return vfs.Sync(disk, path) }, "two"},
		{func() error { return disk.Remove(path) }, "two"},
		{func() error { return vfs.Sync(disk, disk.Dir()) }, "missing"},
	} {
		ok(t, step.do())
		if got := afterCrash(t, disk, nil); got != step.want {
			t.Fatalf("a crash left %q, want %q", got, step.want)
		}
	}
}

func TestACrashCanKeepALaterBlockAndLoseAnEarlierOne(t *testing.T) {
	disk, path := newDisk(t)
	ok(t, vfs.WriteAtomic(disk, path, nil))
	ok(t, vfs.WriteFile(disk, path, bytes.Repeat([]byte("x"), 4096)))
	rng := rand.New(rand.NewPCG(1, 1))
	for range 50 {
		if bytes.Contains([]byte(afterCrash(t, disk, rng)), []byte("\x00x")) {
			return
		}
	}
	t.Fatal("no crash left a hole")
}

func TestR19WriteAtomicLeavesTheOldOrTheNew(t *testing.T) {
	disk, path := newDisk(t)
	ok(t, vfs.WriteAtomic(disk, path, []byte("old")))
	rng := rand.New(rand.NewPCG(1, 1))
	disk.Intercept(func(op faultfs.Op, _ string) error {
		for range 20 {
			if got := afterCrash(t, disk, rng); got != "old" && got != "newer" {
				t.Fatalf("a crash before %s left %q", op, got)
			}
		}
		return nil
	})
	ok(t, vfs.WriteAtomic(disk, path, []byte("newer")))
	if got := afterCrash(t, disk, nil); got != "newer" {
		t.Fatalf("a crash afterwards left %q", got)
	}
}

func TestAShortWriteStoresHalf(t *testing.T) {
	disk, path := newDisk(t)
	disk.FailNext(faultfs.Write, io.ErrShortWrite)
	if err := vfs.WriteFile(disk, path, []byte("abcd")); !errors.Is(err, io.ErrShortWrite) {
		t.Fatalf("got %v", err)
	}
	if data, _ := os.ReadFile(path); string(data) != "ab" {
		t.Fatalf("the file holds %q", data)
	}
}

func TestASecondSyncDoesNotSaveWhatTheFirstLost(t *testing.T) {
	disk, path := newDisk(t)
	ok(t, vfs.WriteAtomic(disk, path, []byte("old")))
	ok(t, vfs.WriteFile(disk, path, []byte("new")))
	disk.FailNext(faultfs.Sync, syscall.EIO)
	if err := vfs.Sync(disk, path); !errors.Is(err, syscall.EIO) {
		t.Fatalf("got %v", err)
	}
	ok(t, vfs.Sync(disk, path))
	if got := afterCrash(t, disk, nil); got != "old" {
		t.Fatalf("a crash left %q", got)
	}
}
