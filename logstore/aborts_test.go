package logstore

import (
	"bytes"
	"fmt"
	"math/rand/v2"
	"os"
	"strings"
	"sync"
	"syscall"
	"testing"
	"time"

	"github.com/kontiki-log/kontiki/internal/config"
	"github.com/kontiki-log/kontiki/internal/vfs/faultfs"
	"github.com/kontiki-log/kontiki/logstore/internal/checkpoint"
	"github.com/kontiki-log/kontiki/logstore/internal/segment"
)

const committedRecords = "1:b=kept 4:d=kept 6:a=kept"

// abortingRig has a transaction that the third segment aborts, and an abort in the active one.
func abortingRig(t tester, adjust ...func(*Options)) *rig {
	r := newChurningRig(t, smallSegments(), adjust...)
	transact(t, r.log, 1, "a=aborted")
	r.segmentOf("b=kept")
	transact(t, r.log, 2, "c=aborted")
	conclude(t, r.log, 2, abort)
	r.segmentOf("d=kept")
	conclude(t, r.log, 1, abort) // 5
	transact(t, r.log, 1, "a=kept")
	conclude(t, r.log, 1, commit)
	closeSegment(t, r.log)
	transact(t, r.log, 2, "e=aborted")
	conclude(t, r.log, 2, abort)
	r.log.SetHighWatermark(r.log.End())
	return r
}

func TestR36AReadListsTheAbortsThatOverlapItFromLaterSegmentsToo(t *testing.T) {
	abortingRig(t).everywhere(func(l *Log) {
		equal(t, "records", showCommitted(t, l), committedRecords)
		for from, want := range []string{"[{1 0}]", "[{1 0}]", "[{2 2} {1 0}]", "[{2 2} {1 0}]", "[{1 0}]", "[{1 0}]", "[]", "[]", "[{2 8}]", "[{2 8}]"} {
			_, aborted, _ := fetchCommitted(t, l, Offset(from), 1)
			equal(t, fmt.Sprint("aborts at ", from), fmt.Sprint(aborted), want)
		}
	})
}

func TestR36ALostOrGarbledAbortIndexHidesNoAbort(t *testing.T) {
	each := func(change func([]byte) []byte) func(*rig) {
		return func(r *rig) {
			for _, path := range r.files("*/*.txnindex") {
				r.edit(path, change)
			}
		}
	}
	for name, spoil := range map[string]func(*rig){
		"removed":             func(r *rig) { r.remove("*/*.txnindex") },
		"emptied":             each(func([]byte) []byte { return nil }),
		"cut short":           each(func(data []byte) []byte { return data[:20] }),
		"zeroed":              each(func(data []byte) []byte { return make([]byte, len(data)) }),
		"another producer":    each(flipByte(9)),
		"with the snapshots":  func(r *rig) { r.remove("*/*.txnindex"); r.remove("*/*.snapshot") },
		"with the checkpoint": func(r *rig) { r.remove("*/*.txnindex"); r.remove(checkpoint.StateFile) },
	} {
		t.Run(name, func(t *testing.T) {
			var complaints bytes.Buffer
			r := abortingRig(t, logTo(&complaints))
			r.flush()
			want := contents(r, "*/*5.txnindex")
			r.restart(func() { spoil(r) })
			r.log.SetHighWatermark(r.log.End())
			equal(t, "records", showCommitted(t, r.log), committedRecords)
			equal(t, "the rebuilt index", contents(r, "*/*5.txnindex"), want)

			complaints.Reset()
			r.restart()
			equal(t, "records after a restart", showCommitted(t, r.log), committedRecords)
			equal(t, "complaints after a restart", complaints.String(), "")
		})
	}
}

func TestR36AnIndexThatIsLostWhileRunningIsRebuilt(t *testing.T) {
	var complaints bytes.Buffer
	r := abortingRig(t, logTo(&complaints))
	r.flush()
	r.retain(time.Now()) // It frees the entries that nobody has looked up.
	transact(t, r.log, 2, "f=aborted")
	conclude(t, r.log, 2, abort)
	r.log.SetHighWatermark(r.log.End())
	for _, path := range r.files("*/*.txnindex") {
		ok(t, r.disk.Remove(path))
	}
	equal(t, "records", showCommitted(t, r.log), committedRecords)
	equal(t, "rebuilt indexes", strings.Count(complaints.String(), "rebuilt an abort index"), 3)
	r.everywhere(func(l *Log) { equal(t, "records", showCommitted(t, l), committedRecords) })
}

// The race detector is what sees a rebuild look at the active segment without the lock.
func TestAnAbortIndexIsRebuiltBesideAppends(t *testing.T) {
	r := abortingRig(t)
	r.flush()
	r.retain(time.Now())
	ok(t, r.disk.Remove(r.files("*/*8.txnindex")[0]))
	var appending sync.WaitGroup
	appending.Go(func() { put(t, r.log, "f=1") })
	_, aborted, _ := fetchCommitted(t, r.log, 8, 1<<20)
	appending.Wait()
	equal(t, "aborts", fmt.Sprint(aborted), "[{2 8}]")
}

func TestR36AnIndexThatCannotBeHadFailsTheRead(t *testing.T) {
	r := abortingRig(t)
	r.restart()
	r.before(faultfs.Open, ".txnindex", func() error { return syscall.EMFILE })
	_, _, err := r.log.ReadCommitted(0, 10, 1<<20, true)
	wantError(t, err, syscall.EMFILE)
	equal(t, "records", showCommitted(t, r.log), committedRecords)

	r.restart(func() {
		r.remove("*/*5.txnindex")
		r.edit(r.files("*/*5.log")[0], flipByte(69)) // It makes the abort a commit.
	})
	_, _, err = r.log.ReadCommitted(0, 10, 1<<20, true)
	equal(t, fmt.Sprint("the error ", err, " names the damage"), segment.IsCorruption(err), true)
}

func TestAStrayAbortIndexHidesNoRecord(t *testing.T) {
	r := abortingRig(t)
	r.restart(func() {
		ok(t, os.WriteFile(strings.TrimSuffix(r.files("*/*.log")[0], "log")+"txnindex", []byte(contents(r, "*/*5.txnindex")), 0o644))
	})
	equal(t, "records", showCommitted(t, r.log), committedRecords)
	equal(t, "abort indexes", len(r.files("*/*.txnindex")), 3)
}

func TestR18AbortIndexesAreSyncedBeforeTheRecoveryPointPassesThem(t *testing.T) {
	var complaints bytes.Buffer
	r := abortingRig(t, logTo(&complaints))
	_, err := r.log.Sync()
	ok(t, err)
	for _, disk := range r.crashesDuring(rand.New(rand.NewPCG(36, 0)), r.flush) {
		r.abandon()
		r.open(disk)
		r.log.SetHighWatermark(r.log.End())
		equal(t, "records", showCommitted(t, r.log), committedRecords)
	}
	r.flush()
	r.powerCut()
	equal(t, "records", showCommitted(t, r.log), committedRecords)
	equal(t, "an index was lost", strings.Contains(complaints.String(), "abort index"), false)
}

func TestAbortIndexesGoWithTheirSegments(t *testing.T) {
	r := abortingRig(t)
	r.flush()
	ok(t, r.log.AdvanceStart(8))
	ok(t, r.dir().serveRequests())
	equal(t, "abort indexes", len(r.files("*/*.txnindex")), 1)
	ok(t, r.log.Reset(8, nil))
	equal(t, "abort indexes after a reset", len(r.files("*/*.txnindex")), 0)
}

func TestLookingUpAbortsIsCheap(t *testing.T) {
	r := newRig(t, config.DefaultTopic())
	put(t, r.log, "plain=1")
	r.log.SetHighWatermark(1)
	equal(t, "allocations without transactions", testing.AllocsPerRun(10, func() {
		records, _, _ := r.log.ReadCommitted(0, lastStable(r.log), 1<<20, true)
		records.Release()
	}), 0)

	aborting := func(transactions int) {
		for range transactions {
			transact(t, r.log, 1, "a=1")
			conclude(t, r.log, 1, abort)
		}
		r.log.SetHighWatermark(r.log.End())
	}
	aborting(3000)
	r.restart()
	aborting(1)
	opened := 0
	r.disk.Intercept(func(op faultfs.Op, path string) error {
		if op == faultfs.Open && strings.HasSuffix(path, ".txnindex") {
			opened++
		}
		return nil
	})
	_, aborted, _ := fetchCommitted(t, r.log, 6001, 1<<20)
	equal(t, "aborts at the end", fmt.Sprint(aborted), "[{1 6001}]")
	equal(t, "index reads for a consumer that keeps up", opened, 0)
	for from := Offset(1); from < 6000; from += 1000 {
		_, aborted, _ = fetchCommitted(t, r.log, from, 300)
		equal(t, "aborts in a small fetch", len(aborted), 3)
		r.retain(time.Now())
	}
	equal(t, "index reads for one that catches up", opened, 1)
}

func TestR36ReadersRaceWithCompaction(t *testing.T) {
	c := compacted()
	c.DeleteRetention = 0
	r := newRig(t, c)
	done := make(chan struct{})
	var reading sync.WaitGroup
	defer reading.Wait()
	defer close(done)
	reading.Go(func() {
		for {
			select {
			case <-done:
				return
			default:
			}
			if text := showRecords(consumeCommitted(t, r.log, 100)); strings.Contains(text, "aborted") {
				t.Errorf("a read_committed consumer got %s", text)
				return
			}
		}
	})
	for range 15 {
		transact(t, r.log, 1, "a=aborted")
		r.segmentOf("b=1")
		conclude(t, r.log, 1, abort)
		transact(t, r.log, 1, "a=kept")
		conclude(t, r.log, 1, commit)
		closeSegment(t, r.log)
		r.clean(time.Now())
		r.retain(time.Now())
	}
}

func TestAbortIndexesMoveWithTheirLog(t *testing.T) {
	w := newTwoDisks(t, smallSegments())
	for range 2 {
		transact(t, w.log, 1, "a=aborted")
		put(t, w.log, "b=1")
		conclude(t, w.log, 1, abort)
		closeSegment(t, w.log)
		ok(t, w.log.dir.flushQueued())
	}
	transact(t, w.log, 1, "a=aborted")
	conclude(t, w.log, 1, abort)
	w.log.SetHighWatermark(w.log.End())
	ok(t, w.log.dir.enforceRetention(time.Now()))
	ok(t, w.begin(w.b).carryOut())
	for _, moved := range []*twoDisks{w, w.afterCrash(nil)} {
		equal(t, "folders", moved.folders(), "b/orders-0")
		moved.disk.Intercept(func(op faultfs.Op, path string) error {
			if op == faultfs.Write {
				t.Errorf("%s had to be rebuilt", path)
			}
			return nil
		})
		equal(t, "records", showCommitted(t, moved.log), "1:b=1 4:b=1")
	}
}
