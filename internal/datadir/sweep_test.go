package datadir

import (
	"errors"
	"io"
	"math/rand/v2"
	"path/filepath"
	"runtime"
	"slices"
	"strings"
	"sync"
	"syscall"
	"testing"

	"github.com/kontiki-log/kontiki/internal/config"
	"github.com/kontiki-log/kontiki/internal/vfs"
	"github.com/kontiki-log/kontiki/internal/vfs/faultfs"
	"github.com/kontiki-log/kontiki/metadata"
)

// errKilled stands for kill -9 among the faults.
var errKilled = errors.New("killed")

// sweep cuts the power before each call that act makes to change the disk, and then fails that call
// or is killed at it. check gets each outcome, and whether act had said that it was done.
func sweep(t *testing.T, prepare func(*faultfs.FS), act func(*faultfs.FS) error, check func(disk *faultfs.FS, done bool)) (calls []string) {
	rng := rand.New(rand.NewPCG(19, 0))
	run := func(hook func(call string) error) (disk *faultfs.FS, done bool) {
		disk, err := faultfs.New(t.TempDir())
		must(t, err)
		must(t, errors.Join(disk.Mkdir(filepath.Join(disk.Dir(), "mnt")), vfs.Sync(disk, disk.Dir())))
		prepare(disk)
		disk.Intercept(func(op faultfs.Op, path string) error {
			if op == faultfs.Open || op == faultfs.Stat {
				return nil
			}
			return hook(string(op) + " " + filepath.Base(path))
		})
		var process sync.WaitGroup
		process.Go(func() { done = act(disk) == nil })
		process.Wait()
		disk.Intercept(nil)
		return disk, done
	}
	for n := 0; ; n++ {
		for _, fault := range []error{errKilled, syscall.EIO, syscall.ENOSPC, io.ErrShortWrite} {
			if errors.Is(fault, io.ErrShortWrite) && !strings.HasPrefix(calls[n], "write") {
				continue
			}
			calls = nil
			disk, done := run(func(call string) error {
				if calls = append(calls, call); len(calls) != n+1 {
					return nil
				} else if errors.Is(fault, errKilled) {
					runtime.Goexit()
				}
				return fault
			})
			if done || errors.Is(fault, errKilled) {
				check(powerCut(t, disk, nil), done)
			}
			if len(calls) <= n {
				return calls
			}
			if errors.Is(fault, errKilled) {
				check(powerCut(t, disk, rng), done)
			} else if disk.OpenFiles() > 0 {
				t.Fatalf("%v at %q leaves a file open", fault, calls[n])
			}
			check(disk, done)
		}
	}
}

func powerCut(t *testing.T, disk *faultfs.FS, rng *rand.Rand) *faultfs.FS {
	t.Helper()
	left, err := disk.CrashCopy(t.TempDir(), rng)
	must(t, err)
	return left
}

func mustReach(t *testing.T, calls []string, wanted ...string) {
	t.Helper()
	for _, call := range wanted {
		if !slices.Contains(calls, call) {
			t.Errorf("the sweep never reached %q, only %q", call, calls)
		}
	}
}

func brokerOn(disk *faultfs.FS) *config.Config {
	return node(filepath.Join(disk.Dir(), "mnt"), 1, broker)
}

func combined(disk *faultfs.FS) *config.Config {
	cfg := node(filepath.Join(disk.Dir(), "mnt", "new"), 1, broker, controller)
	cfg.Voters = nil
	return cfg
}

func TestR19AnInterruptedFormatLeavesEachDirectoryWholeOrUnformatted(t *testing.T) {
	founding := Founding{Join: true, Levels: map[string]int16{"transaction.version": 1}}
	checkWhole := func(disk *faultfs.FS, whole func(Status) bool) {
		t.Helper()
		cfg := combined(disk)
		for _, s := range Inspect(cfg) {
			if errors.Is(s.Problem, ErrUnformatted) && !whole(s) {
				continue
			}
			if must(t, s.Problem); s.Role != controller {
				continue
			}
			founders, err := ReadFounders(cfg, s.Path)
			must(t, err)
			levels, err := ReadChosenLevels(s.Path)
			must(t, err)
			if len(founders) > 0 || levels["transaction.version"] != 1 {
				t.Fatalf("a controller that was to join has the founders %v and the levels %v", founders, levels)
			}
		}
	}
	calls := sweep(t, func(*faultfs.FS) {}, func(disk *faultfs.FS) error {
		_, err := format(disk, combined(disk), cluster, false, founding)
		return err
	}, func(disk *faultfs.FS, done bool) {
		if checkWhole(disk, func(Status) bool { return done }); done {
			return
		}
		formatted, err := format(disk, combined(disk), cluster, true, founding)
		must(t, err)
		checkWhole(disk, func(Status) bool { return true })
		checkWhole(powerCut(t, disk, nil), func(s Status) bool {
			return slices.ContainsFunc(formatted, func(d Dir) bool { return filepath.Base(d.Path) == filepath.Base(s.Path) })
		})
	})
	mustReach(t, calls, "mkdir new", "sync new", "mkdir a", "sync "+BootstrapMarker+".tmp", "write meta.properties.tmp", "rename meta.properties.tmp", "sync b")
}

func TestR19AGenerationThatWasJoinedSurvivesAPowerCut(t *testing.T) {
	old, next := metadata.Generation{Number: 1, FirstEpoch: 100}, metadata.Generation{Number: 2, FirstEpoch: 200}
	join := func(disk *faultfs.FS, g metadata.Generation) error {
		set, err := Open(brokerOn(disk), broker)
		if err != nil {
			return err
		}
		defer set.Close()
		return set.join(disk, g)
	}
	calls := sweep(t, func(disk *faultfs.FS) {
		_, err := format(disk, brokerOn(disk), cluster, false, Founding{})
		must(t, errors.Join(err, join(disk, old)))
	}, func(disk *faultfs.FS) error { return join(disk, next) }, func(disk *faultfs.FS, done bool) {
		set, err := Open(brokerOn(disk), broker)
		must(t, err)
		defer set.Close()
		if got := set.Generation(); got != next && (done || got != old) {
			t.Fatalf("the generation is %v, and the join succeeded: %v", got, done)
		}
	})
	mustReach(t, calls, "write generation.properties.tmp", "rename generation.properties.tmp", "sync a", "sync b")
}
