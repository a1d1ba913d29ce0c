package logstore

import (
	"bytes"
	"math/rand/v2"
	"testing"
	"time"

	"github.com/kontiki-log/kontiki/internal/batch"
	"github.com/kontiki-log/kontiki/logstore/internal/checkpoint"
)

func hoursOn(hours float64) time.Time {
	return time.Now().Add(time.Duration(hours * float64(time.Hour)))
}

// forgetProducers expires all that have no transaction open.
func (r *rig) forgetProducers() { r.retain(hoursOn(1000)) }

func TestR25CompactionStopsAtTheLastStableOffset(t *testing.T) {
	r := newRig(t, compacted())
	r.segmentOf("j=1", "j=2", "k=1")
	transact(t, r.log, 1, "k=2")
	r.segmentOf("j=3")
	r.clean(time.Now())
	equal(t, "records", show(t, r.log), "1:j=2 2:k=1 3:k=2 4:j=3")
	conclude(t, r.log, 1, commit)
	r.clean(time.Now())
	equal(t, "records while the marker may be truncated", show(t, r.log), "1:j=2 2:k=1 3:k=2 4:j=3")
	r.log.SetHighWatermark(r.log.End())
	r.clean(time.Now())
	equal(t, "records", show(t, r.log), "3:k=2 4:j=3")
}

func TestR25AMarkerIsSyncedBeforeItsTransactionErasesAValue(t *testing.T) {
	r := newRig(t, compacted())
	put(t, r.log, "k=1")
	transact(t, r.log, 1, "k=2")
	closeSegment(t, r.log)
	r.flush()
	conclude(t, r.log, 1, commit)
	r.log.SetHighWatermark(r.log.End())
	testThread(r.store, 1<<20).cleanNext(t.Context(), time.Now())
	r.powerCut()
	r.log.SetHighWatermark(r.log.End())
	equal(t, "records", showCommitted(t, r.log), "1:k=2")
}

func TestR25AbortedRecordsSupersedeNothingAndGo(t *testing.T) {
	r := newRig(t, compacted())
	put(t, r.log, "j=1 k=1")
	transact(t, r.log, 1, "j k=2 l=2")
	closeSegment(t, r.log)
	conclude(t, r.log, 1, abort)
	r.log.SetHighWatermark(r.log.End())
	r.clean(time.Now())
	r.everywhere(func(l *Log) { equal(t, "records", show(t, l), "0:j=1 1:k=1") })
}

func TestR26ATombstoneTakesATransactionsValueWithIt(t *testing.T) {
	r := newRig(t, compacted())
	put(t, r.log, "j=1")
	transact(t, r.log, 1, "j k=1")
	conclude(t, r.log, 1, commit)
	r.segmentOf("k", "l=1")
	r.clean(time.Now())
	equal(t, "records", showCommitted(t, r.log), "1:j 4:k 5:l=1")
	r.clean(hoursOn(2))
	equal(t, "records after the horizon", showCommitted(t, r.log), "5:l=1")
}

func TestR26AMarkersTimeStartsOnceItsRecordsHaveGone(t *testing.T) {
	r := newRig(t, compacted())
	transact(t, r.log, 1, "a=1")
	transact(t, r.log, 2, "b=1")
	conclude(t, r.log, 1, commit)
	conclude(t, r.log, 2, abort)
	r.segmentOf("c=1")
	r.forgetProducers()
	r.clean(time.Now())
	equal(t, "cleanings before the horizon", r.clean(hoursOn(0.9)), 0)
	_, aborted, _ := fetchCommitted(t, r.log, 0, 1<<20)
	equal(t, "aborts while the marker stays", len(aborted), 1)
	r.restart()
	r.forgetProducers()
	r.clean(hoursOn(1.1))
	equal(t, "markers", showMarkers(t, r.log), "2:commit")
	equal(t, "abort indexes", len(r.files("*/*.txnindex")), 0)

	r.segmentOf("a=2")
	r.clean(hoursOn(10))
	equal(t, "records", showCommitted(t, r.log), "4:c=1 5:a=2")
	// The emptied batch begins its leader epoch, so it stays, and needs its marker.
	r.clean(hoursOn(12))
	equal(t, "batches", outline(t, r.log), "0-0#0 2-2#1 4-4#1 5-5#1")
	r.everywhere(func(l *Log) { equal(t, "last stable offset", lastStable(l), 6) })
}

func TestR26AMarkerWaitsForAReplicaThatIsAway(t *testing.T) {
	c := compacted()
	r := newRig(t, c)
	put(t, r.log, "first=1")
	transact(t, r.log, 1, "a=aborted")
	away := r.copyOf(r.log)
	c.KeepMarkers = true
	r.log.SetConfig(c)
	conclude(t, r.log, 1, abort)
	transact(t, r.log, 1, "b=kept")
	conclude(t, r.log, 1, commit)
	r.segmentOf("c=1")
	r.clean(time.Now())
	r.clean(hoursOn(2))
	for _, b := range readAll(t, r.log) {
		if Offset(b.BaseOffset()) >= away.End() {
			ok(t, away.AppendReplicated(b, 0, time.Now()))
		}
	}
	away.SetHighWatermark(away.End())
	equal(t, "records in the replica", showCommitted(t, away), "0:first=1 3:b=kept 5:c=1")

	c.KeepMarkers = false
	r.log.SetConfig(c)
	r.segmentOf("c=2")
	r.clean(hoursOn(2))
	equal(t, "markers once it is back", showMarkers(t, r.log), "4:commit")
}

func TestR27ALiveProducersLastBatchAndMarkerStay(t *testing.T) {
	r := newRig(t, compacted())
	put(t, r.log, "first=1")
	for range 3 {
		transact(t, r.log, 1, "k=1")
		ok(t, mark(r.log, batch.Marker{ProducerID: 1, CoordinatorEpoch: 5}, 1))
		transact(t, r.log, 2, "k=1")
		conclude(t, r.log, 2, abort)
		ok(t, mark(r.log, batch.Marker{ProducerID: 3, CoordinatorEpoch: 6}, 1))
	}
	r.segmentOf("k=2")
	r.clean(time.Now())
	r.clean(hoursOn(2))
	r.segmentOf("k=3")
	r.clean(hoursOn(2))
	follower := r.copyOf(r.log)
	for i, p := range follower.Producers() {
		equal(t, "a producer in the copy", p, r.log.Producers()[i])
	}
	equal(t, "producers in the copy", len(follower.Producers()), 3)
	equal(t, "batches", outline(t, r.log), "0-0#1 5-5#1 10-10#1 11-11#0 12-12#1 14-14#1 15-15#1 17-17#1")

	r.forgetProducers()
	r.segmentOf("k=4")
	r.clean(hoursOn(2))
	equal(t, "batches once the producers have expired", outline(t, r.log), "0-0#1 18-18#1")
}

func TestR27AMarkerStaysWhileASnapshotHasItsTransactionOpen(t *testing.T) {
	c := compacted()
	r := newRig(t, c)
	put(t, r.log, "a=1")
	transact(t, r.log, 1, "k=1")
	r.segmentOf("b=1")
	conclude(t, r.log, 1, abort)
	r.segmentOf("c=1", "d=1")
	c.SegmentBytes = 200 // No room to merge.
	r.log.SetConfig(c)
	r.forgetProducers()
	r.clean(time.Now())
	r.clean(hoursOn(2))
	ok(t, r.log.Truncate(5))
	equal(t, "records", showCommitted(t, r.log), "0:a=1 2:b=1 4:c=1")
}

func TestR28ACrashInASwapLeavesEachAbortListed(t *testing.T) {
	var complaints bytes.Buffer
	r := abortingRig(t, logTo(&complaints))
	r.config = compacted()
	r.log.SetConfig(r.config)
	r.flush()
	crashes := r.crashesDuring(rand.New(rand.NewPCG(28, 2)), func() { r.clean(time.Now()) })
	check := func() {
		r.log.SetHighWatermark(r.log.End())
		equal(t, "records", showCommitted(t, r.log), committedRecords)
		equal(t, "litter", r.litter(), 0)
	}
	equal(t, "records", show(t, r.log), committedRecords+" 8:e=aborted")
	r.powerCut()
	check()
	equal(t, "complaints after a whole swap", complaints.String(), "")
	r.restart(func() { r.remove(checkpoint.StateFile) })
	check()
	for _, disk := range crashes {
		r.abandon()
		r.open(disk)
		check()
	}
}
