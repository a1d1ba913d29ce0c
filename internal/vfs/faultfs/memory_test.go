package faultfs_test

import (
	"errors"
	"fmt"
	"math/rand/v2"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"syscall"
	"testing"

	"github.com/kontiki-log/kontiki/internal/vfs"
	"github.com/kontiki-log/kontiki/internal/vfs/faultfs"
)

func dump(t *testing.T, disk *faultfs.FS) (all string) {
	for _, path := range disk.Files() {
		data, err := disk.Contents(path)
		ok(t, err)
		all += fmt.Sprintf("%s=%q\n", strings.TrimPrefix(path, disk.Dir()), data)
	}
	return all
}

// act makes one random call, and says what came of it.
func act(disk *faultfs.FS, rng *rand.Rand) string {
	pick := func() string { return filepath.Join(disk.Dir(), []string{"a", "b", "d", "d/a", "d/b"}[rng.IntN(5)]) }
	var result any
	var err error
	switch path := pick(); rng.IntN(9) {
	case 0:
		err = disk.Mkdir(filepath.Join(disk.Dir(), "d"))
	case 1:
		err = disk.Remove(path)
	case 2:
		if to := pick(); filepath.Base(path) != "d" && filepath.Base(to) != "d" {
			err = disk.Rename(path, to)
		}
	case 3:
		err = vfs.Sync(disk, filepath.Dir(path))
	case 4:
		disk.FailNext(faultfs.Sync, syscall.EIO)
		err = errors.Join(vfs.Sync(disk, path), vfs.Sync(disk, disk.Dir()))
	case 5:
		result, err = vfs.ReadFile(disk, path)
	case 6:
		err = vfs.Sync(disk, path)
	default:
		var f vfs.File
		if f, err = disk.OpenFile(path, os.O_RDWR|os.O_CREATE); err == nil {
			_, err = f.WriteAt(fmt.Append(nil, rng.Int()), rng.Int64N(1500))
			err = errors.Join(err, f.Truncate(rng.Int64N(1500)), f.Close())
		}
	}
	return strings.ReplaceAll(fmt.Sprint(result, err), disk.Dir(), "")
}

func TestADiskInMemoryActsAsOneOfRealFiles(t *testing.T) {
	for seed := range uint64(20) {
		actual, _ := newDisk(t)
		var stories [2][]string
		for i, disk := range []*faultfs.FS{actual, faultfs.InMemory("/nowhere")} {
			rng := rand.New(rand.NewPCG(seed, 0))
			for range 100 {
				stories[i] = append(stories[i], act(disk, rng), dump(t, disk.Clone().Crash(rng)))
			}
		}
		for step, want := range stories[0] {
			if got := stories[1][step]; got != want {
				t.Fatalf("seed %d, step %d: got %s, want %s", seed, step, got, want)
			}
		}
	}
}

func TestTheOrderInWhichFilesWereMadeHasNoSayInACrash(t *testing.T) {
	for seed := range uint64(20) {
		names := strings.Fields("a b c d e f")
		crash := func() string {
			disk := faultfs.InMemory("/disk")
			for _, name := range names {
				ok(t, vfs.WriteFile(disk, "/disk/"+name, []byte(strings.Repeat(name, 2000))))
			}
			return dump(t, disk.Crash(rand.New(rand.NewPCG(seed, 0))))
		}
		forwards := crash()
		if slices.Reverse(names); crash() != forwards {
			t.Fatalf("seed %d left two different disks", seed)
		}
	}
}

func TestAFlippedBitIsSeenAtOnceAndAfterACrash(t *testing.T) {
	actual, _ := newDisk(t)
	for _, disk := range []*faultfs.FS{actual, faultfs.InMemory("/disk")} {
		path := filepath.Join(disk.Dir(), "file")
		ok(t, vfs.WriteAtomic(disk, path, []byte("abc")))
		ok(t, disk.FlipBit(path, 1, 5))
		if got := dump(t, disk) + afterCrash(t, disk, nil); got != "/file=\"aBc\"\naBc" {
			t.Errorf("got %s", got)
		}
	}
}
