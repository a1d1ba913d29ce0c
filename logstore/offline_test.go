package logstore

import (
	"errors"
	"math/rand/v2"
	"os"
	"slices"
	"strings"
	"syscall"
	"testing"
	"testing/synctest"
	"time"

	"github.com/kontiki-log/kontiki/internal/vfs/faultfs"
	"github.com/kontiki-log/kontiki/metadata"
)

func (w *twoDisks) breakUnder(dir string, ops ...faultfs.Op) {
	w.disk.Intercept(func(op faultfs.Op, path string) error {
		if strings.HasPrefix(path, dir) && slices.Contains(ops, op) {
			return syscall.EIO
		}
		return nil
	})
}

func TestR20AnIdleDiskThatFailsIsNoticed(t *testing.T) {
	for name, fail := range map[string]func(*twoDisks){
		"it takes no write": func(w *twoDisks) { w.breakUnder(w.a, faultfs.Sync) },
		"it is unmounted": func(w *twoDisks) {
			ok(w.t, errors.Join(w.disk.Rename(w.a, w.a+".gone"), w.disk.Mkdir(w.a)))
		},
	} {
		t.Run(name, func(t *testing.T) {
			synctest.Test(t, func(t *testing.T) {
				w := runTwoDisks(t, smallSegments())
				fill(t, w.log, 1, 0)
				pass(time.Hour)
				equal(t, "offline before", w.log.Offline(), false)
				fail(w)
				pass(time.Minute)
				equal(t, "offline directories", strings.Join(w.store.OfflineDirs(), ","), w.a)
				_, err := w.log.Read(0, 1, 1000, true)
				wantError(t, err, ErrOffline)
			})
		})
	}
}

func TestR20AStoreOpensWithoutADirectoryThatCannotBeRead(t *testing.T) {
	w := newTwoDisks(t, smallSegments())
	fill(t, w.log, 30, 0)
	other := createLogs(t, w.store, "other", 1)[0]
	ok(t, w.store.Close(cleanEpoch))

	w.breakUnder(w.a+"/orders-0", faultfs.List)
	w = openTwoDisks(t, w.disk)
	equal(t, "offline directories", strings.Join(w.store.OfflineDirs(), ","), w.a)
	equal(t, "logs", len(w.store.Logs()), 1)
	equal(t, "log", w.store.Logs()[0].id, other.id)
	equal(t, "clean epoch", w.store.CleanShutdownEpoch(), metadata.NoBrokerEpoch)
	ok(t, w.store.Close(cleanEpoch))

	w.breakUnder(w.disk.Dir(), faultfs.List)
	_, err := open(Options{FS: w.disk, Dirs: []string{w.a, w.b}})
	wantError(t, err, syscall.EIO)

	w.disk.Intercept(nil)
	w = openTwoDisks(t, w.disk)
	equal(t, "clean epoch after the repair", w.store.CleanShutdownEpoch(), metadata.NoBrokerEpoch)
	checkFilled(t, w.log, 0, 30)
}

func TestOfTwoCopiesOfALogTheLaterStays(t *testing.T) {
	w := newTwoDisks(t, smallSegments())
	fill(t, w.log, 30, 1)
	ok(t, w.store.Close(cleanEpoch))
	alone, err := open(Options{FS: w.disk, Dirs: []string{w.a, w.b}, Unusable: map[string]error{w.a: os.ErrNotExist}})
	ok(t, err)
	anew, err := alone.Create(w.log.id, smallSegments())
	ok(t, err)
	fill(t, anew, 10, 2)
	ok(t, alone.Close(cleanEpoch))

	w = openTwoDisks(t, w.disk)
	equal(t, "folders", w.folders(), "a/orders-0-stray b/orders-0")
	equal(t, "clean epoch", w.store.CleanShutdownEpoch(), metadata.NoBrokerEpoch)
	checkFilled(t, w.log, 0, 10)
}

func TestR10ALogThatStandsInForALostOneIsDamagedAfterAnyCrash(t *testing.T) {
	w := newTwoDisks(t, smallSegments())
	ok(t, w.store.Delete(w.log))
	_, err := w.store.Recreate(w.log.id, smallSegments())
	ok(t, err)
	survived := 0
	for seed := range uint64(20) {
		if l := w.afterCrash(rand.New(rand.NewPCG(seed, 0))).log; l != nil {
			survived++
			equal(t, "damaged", l.MayLackEnd(), true)
		}
	}
	equal(t, "some crash kept the log", survived > 0, true)
}
