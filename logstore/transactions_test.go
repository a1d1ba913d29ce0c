package logstore

import (
	"math"
	"os"
	"slices"
	"testing"
	"time"

	"github.com/kontiki-log/kontiki/internal/batch"
	"github.com/kontiki-log/kontiki/internal/config"
)

func transactional(producer int64, epoch int16, sequence int32) batch.Batch {
	return build(batch.BuildOptions{Transactional: true, ProducerID: producer, ProducerEpoch: epoch, BaseSequence: sequence}, 1000)
}

func offer(l *Log, b batch.Batch, version int16) error {
	_, err := l.Append(b, version, 0, time.Now())
	return err
}

// everywhere checks a log as it is, in a follower, and after each way of losing its memory.
func (r *rig) everywhere(check func(l *Log)) {
	r.t.Helper()
	highWatermark := r.log.HighWatermark()
	check(r.log)
	follower := r.copyOf(r.log)
	follower.SetHighWatermark(highWatermark)
	check(follower)
	ok(r.t, r.store.Delete(follower))
	for _, restart := range []func(){
		func() { ok(r.t, r.dir().checkpoint()); r.kill() },
		func() { r.restart() },
		func() { r.flush(); r.powerCut() },
	} {
		restart()
		equal(r.t, "high watermark", r.log.HighWatermark(), highWatermark)
		check(r.log)
	}
}

func (r *rig) remove(pattern string) {
	r.t.Helper()
	paths := r.files(pattern)
	equal(r.t, "some file matches "+pattern, len(paths) > 0, true)
	for _, path := range paths {
		ok(r.t, os.Remove(path))
	}
}

func TestR24AProducerNeverExpiresInATransaction(t *testing.T) {
	c := smallSegments()
	c.RetentionBytes = 0
	r := newRig(t, c)
	transact(t, r.log, 1, "a=1")
	transact(t, r.log, 2, "b=1")
	conclude(t, r.log, 2, commit)
	closeSegment(t, r.log)
	later := time.Now().Add(1000 * time.Hour)
	r.retain(later)
	equal(t, "start", r.log.Start(), 3)
	equal(t, "the idle producer is known", r.log.Producer(2).Known, false)
	r.restart()
	r.retain(later)
	equal(t, "open", r.log.Producer(1).Open, true)
	conclude(t, r.log, 1, abort)
	r.retain(later)
	equal(t, "producers", len(r.log.Producers()), 0)
}

func TestR24ProducersAreDescribedAlikeEverywhere(t *testing.T) {
	r := newRig(t, smallSegments())
	now := time.Now()
	_, err := r.log.AppendMarker(batch.Marker{ProducerID: 7, ProducerEpoch: 3, CoordinatorEpoch: 11}, 2, 0, now)
	ok(t, err)
	_, err = r.log.AppendMarker(batch.Marker{ProducerID: 5, ProducerEpoch: 1, CoordinatorEpoch: 4}, 2, 0, now)
	ok(t, err)
	for sequence := range int32(7) {
		_, err = r.log.Append(build(batch.BuildOptions{Transactional: true, ProducerID: 7, ProducerEpoch: 3, BaseSequence: sequence}, now.UnixMilli()), 0, 0, now)
		ok(t, err)
	}
	r.everywhere(func(l *Log) {
		got := l.Producers()
		equal(t, "producers", len(got), 2)
		equal(t, "the idle one", got[0], ProducerState{5, true, 1, -1, now.UnixMilli(), 4, false, -1, -1})
		equal(t, "open transactions", slices.Equal(l.OpenTransactions(), got[1:]), true)
		equal(t, "it began in this test", got[1].BeganMillis >= now.UnixMilli() && got[1].BeganMillis <= time.Now().UnixMilli(), true)
		equal(t, "the busy one", got[1], ProducerState{7, true, 3, 6, now.UnixMilli(), 11, true, 2, got[1].BeganMillis})
		equal(t, "a stranger", l.Producer(6), ProducerState{6, false, -1, -1, -1, -1, false, -1, -1})
	})
}

func TestR31InVersion2AnUnknownProducerStartsOnlyAtZero(t *testing.T) {
	l := newRig(t, smallSegments()).log
	wantError(t, offer(l, transactional(1, 4, 1), 2), ErrOutOfOrderSequence)
	ok(t, offer(l, transactional(1, 4, 0), 2))
	ok(t, offer(l, transactional(1, 4, 1), 2))
	ok(t, offer(l, transactional(2, 4, 9), 1))
	ok(t, offer(l, build(batch.BuildOptions{ProducerID: 3, BaseSequence: 9}, 1000), 2))
	equal(t, "end", l.End(), 4)
}

func TestR31AMarkerRestartsTheSequenceOnlyIfItRaisesTheEpoch(t *testing.T) {
	r := newRig(t, smallSegments())
	for producer := range int64(2) {
		ok(t, offer(r.log, transactional(producer, 0, 0), 1))
		ok(t, mark(r.log, batch.Marker{ProducerID: producer, ProducerEpoch: int16(producer)}, 1))
	}
	r.everywhere(func(l *Log) {
		wantError(t, offer(l, transactional(0, 0, 2), 1), ErrOutOfOrderSequence)
		equal(t, "a retry", appendBatch(t, l, transactional(0, 0, 0), 0), Appended{0, 1, 1000, true})
		wantError(t, offer(l, transactional(1, 0, 1), 1), ErrStaleProducerEpoch)
		wantError(t, offer(l, transactional(1, 1, 1), 1), ErrOutOfOrderSequence)
	})
	ok(t, offer(r.log, transactional(0, 0, 1), 1))
	ok(t, offer(r.log, transactional(1, 1, 0), 1))
}

func TestAProducerCannotWriteOutsideItsOpenTransaction(t *testing.T) {
	r := newRig(t, smallSegments())
	outside := func(l *Log) error {
		return offer(l, build(batch.BuildOptions{ProducerID: 1, BaseSequence: 1}, 1000), 0)
	}
	transact(t, r.log, 1, "a=1")
	r.everywhere(func(l *Log) { wantError(t, outside(l), ErrInTransaction) })
	ok(t, mark(r.log, batch.Marker{ProducerID: 1}, 1))
	ok(t, outside(r.log))
}

func TestACoordinatorsBatchesHaveAnEpochButNoSequence(t *testing.T) {
	r := newRig(t, smallSegments())
	ok(t, offer(r.log, transactional(1, 2, -1), 2))
	r.restart()
	equal(t, "the same again", appendBatch(t, r.log, transactional(1, 2, -1), 0), Appended{1, 2, 1000, false})
	wantError(t, offer(r.log, transactional(1, 1, -1), 2), ErrStaleProducerEpoch)
	equal(t, "first offset", r.log.Producer(1).First, 0)
}

func TestR34AMarkerAtThePresentEpochIsOnlyARetry(t *testing.T) {
	r := newRig(t, smallSegments())
	first := batch.Marker{ProducerID: 1, ProducerEpoch: 1, Commit: true}
	transact(t, r.log, 1, "a=1")
	ok(t, mark(r.log, first, 2))
	ok(t, mark(r.log, first, 2))
	transact(t, r.log, 1, "a=2")
	r.everywhere(func(l *Log) {
		wantError(t, mark(l, first, 2), ErrStaleProducerEpoch)
		wantError(t, mark(l, batch.Marker{ProducerID: 1}, 1), ErrStaleProducerEpoch)
		equal(t, "end", l.End(), 4)
		equal(t, "first offset", l.Producer(1).First, 3)
	})
	ok(t, mark(r.log, first, 1))
	equal(t, "open after a marker of version 1", r.log.Producer(1).Open, false)

	ok(t, offer(r.log, transactional(2, math.MaxInt16, 0), 2))
	ok(t, mark(r.log, batch.Marker{ProducerID: 2, ProducerEpoch: math.MaxInt16}, 2))
	equal(t, "open at the last epoch", r.log.Producer(2).Open, false)
	wantError(t, mark(r.log, batch.Marker{ProducerID: -1}, 1), ErrStaleProducerEpoch)
}

func TestR35ADeposedCoordinatorsMarkerIsRefused(t *testing.T) {
	r := newRig(t, smallSegments())
	transact(t, r.log, 1, "a=1")
	ok(t, mark(r.log, batch.Marker{ProducerID: 1, Commit: true, CoordinatorEpoch: 5}, 1))
	transact(t, r.log, 1, "a=2")
	r.everywhere(func(l *Log) {
		wantError(t, mark(l, batch.Marker{ProducerID: 1, Commit: true, CoordinatorEpoch: 4}, 1), ErrStaleCoordinator)
		equal(t, "open", l.Producer(1).Open, true)
	})
	ok(t, r.log.Truncate(1))
	ok(t, mark(r.log, batch.Marker{ProducerID: 1, CoordinatorEpoch: 4}, 1))
}

func TestR36TheLastStableOffsetWaitsForTheMarkerToCommit(t *testing.T) {
	r := newRig(t, smallSegments())
	put(t, r.log, "a=0")
	transact(t, r.log, 1, "b=1")
	transact(t, r.log, 2, "c=2")
	closeSegment(t, r.log)
	conclude(t, r.log, 1, commit) // 3
	transact(t, r.log, 1, "d=4")
	conclude(t, r.log, 2, abort) // 5
	put(t, r.log, "e=6")
	for highWatermark, want := range []Offset{0, 1, 1, 1, 2, 2, 4, 4} {
		r.log.SetHighWatermark(Offset(highWatermark))
		r.everywhere(func(l *Log) { equal(t, "last stable offset", lastStable(l), want) })
	}
	equal(t, "records", showCommitted(t, r.log), "0:a=0 1:b=1")
}

func TestR36ATruncationReopensATransaction(t *testing.T) {
	r := newRig(t, smallSegments())
	transact(t, r.log, 1, "a=0")
	transact(t, r.log, 2, "b=1")
	closeSegment(t, r.log)
	conclude(t, r.log, 1, abort) // 2
	r.restart()                  // So that a snapshot follows the marker.
	conclude(t, r.log, 2, abort)
	r.flush()
	ok(t, r.log.Truncate(3))
	equal(t, "last stable offset", lastStable(r.log), 0)
	r.log.SetHighWatermark(3)
	equal(t, "last stable offset", lastStable(r.log), 1)
	conclude(t, r.log, 2, commit)
	r.log.SetHighWatermark(4)
	r.everywhere(func(l *Log) { equal(t, "records", showCommitted(t, l), "1:b=1") })

	ok(t, r.log.Truncate(2))
	r.flush()
	equal(t, "abort indexes", len(r.files("*/*.txnindex")), 0)
	ok(t, r.log.Reset(9, nil))
	equal(t, "last stable offset after a reset", lastStable(r.log), 9)
	equal(t, "open transactions", len(r.log.OpenTransactions()), 0)
}

func TestR36ATransactionOutlivesItsFirstRecords(t *testing.T) {
	r := newRig(t, smallSegments())
	transact(t, r.log, 1, "a=0")
	closeSegment(t, r.log)
	transact(t, r.log, 1, "a=1 a=2 a=3")
	r.segmentOf("b=4")
	ok(t, r.log.AdvanceStart(2))
	ok(t, r.dir().serveRequests())
	equal(t, "segments", len(r.files("*/*.log")), 2)
	stable := func(l *Log) Offset { return max(lastStable(l), 2) } // The follower starts with the whole batch.
	r.everywhere(func(l *Log) { equal(t, "last stable offset", stable(l), 2) })
	equal(t, "the leader's last stable offset", lastStable(r.log), 2)

	conclude(t, r.log, 1, abort)
	r.log.SetHighWatermark(6)
	r.everywhere(func(l *Log) { equal(t, "records", showCommitted(t, l), "4:b=4") })
}

func TestMarkersAreWrittenInsideTheReserve(t *testing.T) {
	const reserve = 256 << 10
	r := smallDiskRig(t, config.DefaultTopic(), func(o *Options) { o.ReserveBytes = reserve })
	transact(t, r.log, 1, "a=1")
	transact(t, r.log, 2, "a=2")
	r.leave(reserve / 4)
	wantError(t, appendNext(r.log), ErrDiskFull)
	wantError(t, replicateNext(r.log, 1), ErrDiskFull)
	conclude(t, r.log, 1, abort)
	fetched := batch.Marker{ProducerID: 2}.Build(time.Now())
	fetched.Assign(3, 0)
	ok(t, r.log.AppendReplicated(fetched, 0, time.Now()))
	equal(t, "open transactions", len(r.log.OpenTransactions()), 0)
}
