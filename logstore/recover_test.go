package logstore

import (
	"bytes"
	"encoding/binary"
	"errors"
	"io"
	"math/rand/v2"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"syscall"
	"testing"
	"time"

	"github.com/kontiki-log/kontiki/internal/batch"
	"github.com/kontiki-log/kontiki/internal/vfs/faultfs"
	"github.com/kontiki-log/kontiki/logstore/internal/checkpoint"
	"github.com/kontiki-log/kontiki/logstore/internal/segment"
	"github.com/kontiki-log/kontiki/metadata"
)

// perSegment is how many of fill's batches a segment of smallSegments holds.
const perSegment = 11

func flipByte(at int) func([]byte) []byte {
	return func(data []byte) []byte {
		data[(at+len(data))%len(data)] ^= 0x40
		return data
	}
}

func TestR9TheMarkerCoversOneCleanShutdown(t *testing.T) {
	r := newRig(t, smallSegments())
	equal(t, "epoch of a new directory", r.store.CleanShutdownEpoch(), metadata.NoBrokerEpoch)
	fill(t, r.log, 30, 0)
	r.restart()
	equal(t, "epoch", r.store.CleanShutdownEpoch(), cleanEpoch)
	equal(t, "markers while running", len(r.files(checkpoint.CleanShutdownFile)), 0)
	r.powerCut()
	equal(t, "epoch after a crash", r.store.CleanShutdownEpoch(), metadata.NoBrokerEpoch)
}

func TestR9R19ACrashDuringCloseLeavesWholeCheckpointsAndAnHonestMarker(t *testing.T) {
	r := newRig(t, smallSegments())
	fill(t, r.log, 15, 0)
	rng := rand.New(rand.NewPCG(9, 19))
	var crashes []*faultfs.FS
	r.disk.Intercept(func(op faultfs.Op, _ string) error {
		if op == faultfs.Sync {
			crashes = append(crashes, r.crashCopy(rng), r.crashCopy(rng))
		}
		return nil
	})
	ok(t, r.store.Close(cleanEpoch))
	for _, disk := range crashes {
		data, err := os.ReadFile(filepath.Join(disk.Dir(), checkpoint.StateFile))
		ok(t, err)
		_, err = checkpoint.Decode(data)
		ok(t, err)
		if data, err := os.ReadFile(filepath.Join(disk.Dir(), "orders-0", checkpoint.EpochFile)); err == nil {
			equal(t, "epoch file", string(data), "0\n1\n0 0\n")
		}
		r.abandon()
		r.open(disk)
		if r.store.CleanShutdownEpoch() == cleanEpoch {
			checkFilled(t, r.log, 0, 15)
		}
	}
}

func TestR9LossAfterACleanShutdownVoidsIt(t *testing.T) {
	remove := func(pattern string, i int) func(*rig) {
		return func(r *rig) { ok(r.t, os.RemoveAll(r.files(pattern)[i])) }
	}
	for name, c := range map[string]struct {
		tamper     func(*rig)
		start, end Offset
		damaged    bool
	}{
		"the folder":       {remove("orders-0", 0), 0, 0, false},
		"the last file":    {remove("*/*.log", 2), 0, 2 * perSegment, true},
		"the checkpoint":   {remove(checkpoint.StateFile, 0), 0, 30, false},
		"a whole batch":    {func(r *rig) { ok(r.t, os.Truncate(r.files("*/*.log")[2], int64(len(plain(1))))) }, 0, 2*perSegment + 1, true},
		"the marker's say": {func(r *rig) { r.edit(r.files(checkpoint.CleanShutdownFile)[0], bumpLastDigit) }, 0, 30, false},
	} {
		t.Run(name, func(t *testing.T) {
			r := newRig(t, smallSegments())
			fill(t, r.log, 30, 0)
			r.restart(func() { c.tamper(r) })
			equal(t, "clean epoch", r.store.CleanShutdownEpoch(), metadata.NoBrokerEpoch)
			equal(t, "damaged", r.log.MayLackEnd(), c.damaged)
			checkFilled(t, r.log, c.start, c.end)
		})
	}
}

func TestR18TheRecoveryPointIsOnlyEverWhatIsSynced(t *testing.T) {
	r := newRig(t, smallSegments())
	recoveryPoint := func() string {
		ok(t, r.dir().checkpoint())
		data, err := os.ReadFile(r.files("recovery-point-offset-checkpoint")[0])
		ok(t, err)
		return strings.TrimPrefix(string(data), "0\n1\norders 0 ")
	}
	fill(t, r.log, 30, 0)
	r.kill()
	equal(t, "recovery point after a mere recovery", recoveryPoint(), "0\n")
	r.flush()
	equal(t, "recovery point after a flush", recoveryPoint(), "30\n")
	r.powerCut()
	checkFilled(t, r.log, 0, 30)

	ok(t, r.log.Truncate(15))
	fill(t, r.log, 20, 1)
	r.powerCut()
	equal(t, "recovery point after a truncation", recoveryPoint(), "15\n")
	equal(t, "damaged", r.log.MayLackEnd(), false)
	checkFilled(t, r.log, 0, 15)
}

func TestRecoveryReadsOnlyPastTheRecoveryPoint(t *testing.T) {
	r := newRig(t, smallSegments())
	fill(t, r.log, 10*perSegment+3, 0)
	ok(t, r.dir().serveRequests()) // As after any roll.
	ok(t, r.dir().checkpoint())
	fill(t, r.log, 3, 0)
	r.abandon()
	last := r.files("*/*.log")[10]
	r.disk.Intercept(func(op faultfs.Op, path string) error {
		if op == faultfs.Read && strings.HasSuffix(path, ".log") && path != last {
			t.Errorf("recovery read %s", path)
		}
		return nil
	})
	r.open(r.disk)
	equal(t, "end", r.log.End(), 10*perSegment+6)
}

func TestR20AFailedWriteOrSyncTakesTheDirectoryOffline(t *testing.T) {
	for _, c := range []struct {
		op  faultfs.Op
		err error
	}{{faultfs.Write, syscall.EROFS}, {faultfs.Write, io.ErrShortWrite}, {faultfs.Sync, syscall.EIO}, {faultfs.Sync, syscall.ENOSPC}} {
		t.Run(c.err.Error(), func(t *testing.T) {
			failed := make(chan string, 2)
			r := newRig(t, smallSegments(), func(o *Options) { o.OnDirFailure = func(dir string, _ error) { failed <- dir } })
			fill(t, r.log, 3, 0)
			r.flush()
			r.disk.FailNext(c.op, c.err)
			_, err := r.log.Append(plain(1003), 0, 0, time.Now())
			if err == nil {
				_, err = r.log.Sync()
			}
			wantError(t, err, c.err)
			equal(t, "failed directory", <-failed, r.disk.Dir())

			calls := r.count(func() {
				_, err = r.log.Sync()
				wantError(t, err, ErrOffline)
				_, err = r.log.Append(plain(1), 0, 0, time.Now())
				wantError(t, err, ErrOffline)
				_, err = r.store.Create(testID("other", 0), smallSegments())
				wantError(t, err, ErrOffline)
				wantError(t, r.store.Close(cleanEpoch), ErrOffline)
			})
			equal(t, "calls to a failed disk", len(calls), 0)
			equal(t, "open files", r.disk.OpenFiles(), 0)
			r.powerCut()
			equal(t, "clean epoch", r.store.CleanShutdownEpoch(), metadata.NoBrokerEpoch)
			checkFilled(t, r.log, 0, 3)
		})
	}
}

func TestR21ATornTailIsDropped(t *testing.T) {
	r := newRig(t, smallSegments())
	fill(t, r.log, 15, 0)
	r.flush()
	fill(t, r.log, 1, 1)
	r.log.SetHighWatermark(16)
	ok(t, r.dir().checkpoint())
	r.killAnd(func() { r.edit(r.files("*/*.log")[1], func(data []byte) []byte { return data[:len(data)-9] }) })
	equal(t, "damaged", r.log.MayLackEnd(), false)
	equal(t, "high watermark", r.log.HighWatermark(), 15)
	equal(t, "last epoch", r.log.LastBatchEpoch(), 0)
	fill(t, r.log, 10, 2)
	r.kill()
	checkFilled(t, r.log, 0, 25)
}

func TestR21WhatFollowsALostSectorIsSetAsideAndRemembered(t *testing.T) {
	r := newRig(t, smallSegments())
	fill(t, r.log, 30, 0)
	size := len(plain(1))
	r.killAnd(func() { r.edit(r.files("*/*.log")[1], zeroed(2*size, 512)) })
	checkFilled(t, r.log, 0, perSegment+2)
	kept := 0
	for _, path := range r.files("*/*.cut") {
		data, err := os.ReadFile(path)
		ok(t, err)
		kept += len(data)
	}
	equal(t, "bytes set aside", kept, (30-perSegment-2)*size)
	r.powerCut()
	equal(t, "damaged after another crash", r.log.MayLackEnd(), true)
	r.log.TrustEnd()
	r.restart()
	equal(t, "damaged once cleared", r.log.MayLackEnd(), false)
}

func TestRotInAnOldSegmentIsReportedAndNotSkipped(t *testing.T) {
	r := newRig(t, smallSegments())
	fill(t, r.log, 30, 0)
	size := len(plain(1))
	r.restart(func() { r.edit(r.files("*/*.log")[0], flipByte((perSegment-1)*size+16)) })
	equal(t, "offset before the rot", batch.Batch(read(t, r.log, 3, 30, 1, true)).BaseOffset(), 3)
	_, err := r.log.Read(perSegment-1, 30, 1, true)
	bad, isCorruption := errors.AsType[*segment.CorruptionError](err)
	if !isCorruption || bad.File != r.files("*/*.log")[0] || bad.Position != int64((perSegment-1)*size) {
		t.Fatalf("got %v", err)
	}
}

func bumpLastDigit(data []byte) []byte {
	if i := bytes.LastIndexAny(data, "012345678"); i >= 0 {
		data[i]++
	}
	return data
}

// garblings spoil a file, some of them in ways that still parse.
var garblings = map[string]func([]byte) []byte{
	"missing": nil,
	"empty":   func([]byte) []byte { return nil },
	"halved":  func(data []byte) []byte { return data[:len(data)/2] },
	"zeros":   func(data []byte) []byte { return make([]byte, len(data)) },
	"padded":  func(data []byte) []byte { return append(data, make([]byte, 240)...) },
	"digit":   bumpLastDigit,
	"noise": func(data []byte) []byte {
		_, _ = rand.NewChaCha8([32]byte{}).Read(data)
		return data
	},
	// In an offset index, each entry gets the position of a later batch.
	"later positions": func(data []byte) []byte { return addToWords(data, 4, 8, len(plain(1))) },
	// In a time index, each time gets a later offset, or each offset an earlier time.
	"later offsets": func(data []byte) []byte { return addToWords(data, 8, 12, 1) },
	"earlier times": func(data []byte) []byte { return addToWords(data, 4, 12, -3) },
}

func addToWords(data []byte, first, stride, delta int) []byte {
	for i := first; i+4 <= len(data); i += stride {
		binary.BigEndian.PutUint32(data[i:], binary.BigEndian.Uint32(data[i:])+uint32(delta))
	}
	return data
}

func TestR21GarbledFilesAreRebuiltAndHideNothing(t *testing.T) {
	patterns := []string{"*/*.index", "*/*.timeindex", "*/*.snapshot", "*/" + checkpoint.EpochFile, "*-offset-checkpoint", checkpoint.StateFile}
	for _, pattern := range patterns {
		for name, garble := range garblings {
			t.Run(filepath.Base(pattern)+"/"+name, func(t *testing.T) {
				r := newChurningRig(t, smallSegments())
				for i := range int32(30) {
					appendBatch(t, r.log, sequenced(0, i, 1000+int64(i)), metadata.LeaderEpoch(i/20))
				}
				r.restart(func() {
					for _, path := range r.files(pattern) {
						if garble == nil {
							ok(t, os.Remove(path))
						} else {
							r.edit(path, garble)
						}
					}
				})
				checkFilled(t, r.log, 0, 30)
				equal(t, "damaged", r.log.MayLackEnd(), false)
				equal(t, "high watermark", r.log.HighWatermark(), 0)
				equal(t, "epochs are right", slices.Equal(r.log.Epochs(), []EpochStart{{0, 0}, {1, 20}}), true)
				equal(t, "offset of a retry", appendBatch(t, r.log, sequenced(0, 25, 1025), 1).First, 25)
				if pattern != checkpoint.StateFile {
					equal(t, "clean epoch", r.store.CleanShutdownEpoch(), cleanEpoch)
				}

				r.restart()
				equal(t, "index files", len(r.files("*/*index")), 6)
				equal(t, "epoch file", contents(r, "*/"+checkpoint.EpochFile), "0\n2\n0 0\n1 20\n")
				equal(t, "start checkpoint", contents(r, "log-start-offset-checkpoint"), "0\n1\norders 0 0\n")
			})
		}
	}
}

func contents(r *rig, pattern string) string {
	data, err := os.ReadFile(r.files(pattern)[0])
	ok(r.t, err)
	return string(data)
}

func TestAReaderRepairsTheIndexThatMisledIt(t *testing.T) {
	r := newRig(t, smallSegments())
	fill(t, r.log, 30, 0)
	want := contents(r, "*/*.index")
	r.edit(r.files("*/*.index")[0], garblings["later positions"])
	checkFilled(t, r.log, 0, 30)
	equal(t, "index", contents(r, "*/*.index"), want)
}

// zeroed is what a lost write leaves: zeros from one position to another.
func zeroed(from, to int) func([]byte) []byte {
	return func(data []byte) []byte {
		clear(data[from:to])
		return data
	}
}
