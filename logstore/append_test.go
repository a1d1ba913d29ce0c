package logstore

import (
	"math"
	"slices"
	"syscall"
	"testing"
	"time"

	"github.com/kontiki-log/kontiki/internal/batch"
	"github.com/kontiki-log/kontiki/internal/config"
	"github.com/kontiki-log/kontiki/internal/vfs/faultfs"
	"github.com/kontiki-log/kontiki/metadata"
)

func placed(b batch.Batch, offset int64, epoch int32) batch.Batch {
	b.Assign(offset, epoch)
	return b
}

func TestSegmentsRoll(t *testing.T) {
	const hour = 3_600_000
	for name, c := range map[string]struct {
		adjust     func(*config.Topic)
		timestamps []int64
		hourly     bool // The broker's clock moves an hour between batches.
		want       int
	}{
		"not without cause": {func(*config.Topic) {}, []int64{1, 2, 3, 4}, true, 1},
		"by size":           {func(c *config.Topic) { c.SegmentBytes = int64(2 * len(plain(1))) }, []int64{1, 2, 3, 4, 5}, false, 3},
		"by records' age":   {func(c *config.Topic) { c.SegmentAge = time.Hour }, []int64{0, hour, hour + 1, hour + 2}, false, 2},
		"by the clock":      {func(c *config.Topic) { c.SegmentAge = 90 * time.Minute }, []int64{-1, -1, -1, -1}, true, 2},
		"by a full index":   {func(c *config.Topic) { c.IndexIntervalBytes, c.SegmentIndexBytes = 0, 36 }, []int64{1, 2, 3, 4}, false, 2},
	} {
		t.Run(name, func(t *testing.T) {
			topic, now := config.DefaultTopic(), time.Now()
			c.adjust(&topic)
			r := newRig(t, topic)
			for _, timestamp := range c.timestamps {
				_, err := r.log.Append(plain(timestamp), 0, 0, now)
				ok(t, err)
				if c.hourly {
					now = now.Add(time.Hour)
				}
			}
			equal(t, "segments", len(r.files("*/*.log")), c.want)
			equal(t, "batches", len(readAll(t, r.log)), len(c.timestamps))
		})
	}
}

func TestSegmentsRollBeforeRelativeOffsetsOverflow(t *testing.T) {
	r := newRig(t, config.DefaultTopic())
	data := slices.Concat(placed(plain(1), 0, 0), placed(plain(2), 1<<30, 0), placed(plain(3), 1<<31, 0), placed(plain(4), 1<<40, 0))
	ok(t, r.log.AppendReplicated(data, 0, time.Now()))
	r.kill()
	equal(t, "segments", len(r.files("*/*.log")), 3)
	equal(t, "batches", len(readAll(t, r.log)), 4)
}

func TestABatchLargerThanASegmentIsRefusedOnlyFromClients(t *testing.T) {
	r := newRig(t, smallSegments())
	large := plain(make([]int64, 30)...)
	_, err := r.log.Append(large, 0, 0, time.Now())
	wantError(t, err, ErrBatchLargerThanSegment)
	ok(t, r.log.AppendReplicated(placed(large, 0, 0), 0, time.Now()))
	equal(t, "end", r.log.End(), 30)
}

func TestR22FollowersCheckWhatTheyAreSent(t *testing.T) {
	r := newRig(t, smallSegments())
	first, corrupt := placed(plain(1, 2), 0, 4), placed(plain(3), 2, 4)
	corrupt[len(corrupt)-5]++
	wantError(t, r.log.AppendReplicated(slices.Concat(first, corrupt), 4, time.Now()), batch.ErrCorrupt)
	wantError(t, r.log.AppendReplicated(slices.Concat(first, placed(plain(3), 1, 4)), 4, time.Now()), errOutOfOrderBatch)
	equal(t, "end after refusals", r.log.End(), 0)

	ok(t, r.log.AppendReplicated(slices.Concat(first, placed(plain(3), 2, 5), placed(plain(4), 3, 4)), 4, time.Now()))
	equal(t, "end before the batch from a later epoch", r.log.End(), 2)
	wantError(t, r.log.AppendReplicated(first, 4, time.Now()), errOutOfOrderBatch)
	wantError(t, r.log.AppendReplicated(placed(plain(3), 2, 3), 4, time.Now()), errOutOfOrderBatch)
}

func TestAFollowerRestartedInsideABatchTakesAllOfIt(t *testing.T) {
	r := newRig(t, smallSegments())
	ok(t, r.log.Reset(11, nil))
	ok(t, r.log.AppendReplicated(placed(plain(1, 2, 3), 10, 0), 0, time.Now()))
	r.restart()
	equal(t, "end", r.log.End(), 13)
	equal(t, "batches", len(readAll(t, r.log)), 1)
}

func TestReadsKeepToTheirLimits(t *testing.T) {
	r := newRig(t, smallSegments())
	fill(t, r.log, 5, 0)
	r.log.SetHighWatermark(1)
	ok(t, r.log.AdvanceStart(4))
	equal(t, "start, which the high watermark holds back", r.log.Start(), 1)
	size := len(plain(1))
	equal(t, "bytes under a small limit", len(read(t, r.log, 1, 5, size-1, false)), 0)
	equal(t, "bytes of at least one batch", len(read(t, r.log, 1, 5, 0, true)), size)
	equal(t, "bytes with a partial batch", len(read(t, r.log, 1, 5, size+10, false)), size+10)
	equal(t, "bytes below an offset", len(read(t, r.log, 1, 3, 1<<20, false)), 2*size)
	equal(t, "bytes past the limit", len(read(t, r.log, 4, 3, 1<<20, true)), 0)
	equal(t, "bytes at the end", len(read(t, r.log, 5, 9, 1<<20, true)), 0)
	for _, offset := range []Offset{-1, 0, 6} {
		_, err := r.log.Read(offset, 9, 100, true)
		wantError(t, err, ErrOffsetOutOfRange)
	}
}

func TestLongIndexesAndTailsFindEveryRecord(t *testing.T) {
	c := config.DefaultTopic()
	c.IndexIntervalBytes = 0
	r := newRig(t, c)
	fill(t, r.log, tailBatches+100, 0)
	checkFilled(t, r.log, 0, tailBatches+100)
}

func TestTimeLookupsLookInsideBatches(t *testing.T) {
	for _, codec := range []batch.Codec{batch.None, batch.Gzip} {
		l := newRig(t, smallSegments()).log
		appendBatch(t, l, build(batch.BuildOptions{Codec: codec}, 2, 4, 6, 5), 8)
		found, _, err := l.OffsetForTime(3, 4)
		ok(t, err)
		equal(t, "record at time 3", found, Found{1, 4, 8})
		_, exists, err := l.OffsetForTime(7, 4)
		ok(t, err)
		equal(t, "whether there is one at time 7", exists, false)
		found, _, err = l.MaxTimestamp(4)
		ok(t, err)
		equal(t, "newest record", found, Found{2, 6, 8})
	}
}

func endOfEpoch(l *Log, epoch metadata.LeaderEpoch) EpochStart {
	known, end := l.EndOfEpoch(epoch)
	return EpochStart{known, end}
}

func TestR1EpochsSayWhereToTruncate(t *testing.T) {
	r := newRig(t, smallSegments())
	equal(t, "answer of an empty log", endOfEpoch(r.log, 0), noEpoch)
	fill(t, r.log, 5, 2)
	fill(t, r.log, 15, 4)
	fill(t, r.log, 5, 7)
	for _, stop := range []func(){func() {}, r.kill, func() { r.restart() }} {
		stop()
		for epoch, want := range map[metadata.LeaderEpoch]EpochStart{-1: noEpoch, 1: {1, 0}, 2: {2, 5}, 3: {2, 5}, 6: {4, 20}, 7: {7, 25}, 8: noEpoch} {
			equal(t, "end of epoch", endOfEpoch(r.log, epoch), want)
		}
	}
	ok(t, r.log.Truncate(20))
	r.log.SetHighWatermark(8)
	ok(t, r.log.AdvanceStart(8))
	equal(t, "end of an epoch before the start", endOfEpoch(r.log, 2), EpochStart{2, 8})
	equal(t, "epochs are only 4 from offset 8", slices.Equal(r.log.Epochs(), []EpochStart{{4, 8}}), true)
}

func TestR3ALeaderKnowsItsEpochBeforeItWrites(t *testing.T) {
	r := newRig(t, smallSegments())
	fill(t, r.log, 5, 1)
	equal(t, "calls to the disk", len(r.count(func() {
		r.log.BeginEpoch(2)
		r.log.BeginEpoch(4)
	})), 0)
	equal(t, "end of epoch 3", endOfEpoch(r.log, 3), EpochStart{1, 5})
	equal(t, "end of epoch 4", endOfEpoch(r.log, 4), EpochStart{4, 5})
	equal(t, "epoch at the end", r.log.EpochAt(5), 4)
	equal(t, "epoch of the last batch", r.log.LastBatchEpoch(), 1)

	// Deposed, it copies what another leader wrote in between.
	ok(t, r.log.AppendReplicated(placed(plain(1), 5, 3), 5, time.Now()))
	equal(t, "end of epoch 3", endOfEpoch(r.log, 3), EpochStart{3, 6})
}

func sequenced(epoch int16, sequence int32, timestamps ...int64) batch.Batch {
	return build(batch.BuildOptions{ProducerID: 9, ProducerEpoch: epoch, BaseSequence: sequence}, timestamps...)
}

func TestR30R46RetriesOfTheLastFiveBatchesGetTheirOffsets(t *testing.T) {
	leader, follower := newRig(t, smallSegments()), newRig(t, smallSegments())
	for i := range int32(20) {
		b := sequenced(0, 2*i, -1, -1)
		appendBatch(t, leader.log, b, 0)
		ok(t, follower.log.AppendReplicated(b, 0, time.Now()))
	}
	for _, r := range []*rig{leader, follower} {
		for _, stop := range []func(){func() {}, r.kill, func() { r.restart() }} {
			stop()
			r.retain(time.Now())
			for i := int32(15); i < 20; i++ {
				equal(t, "result", appendBatch(t, r.log, sequenced(0, 2*i, -1, -1), 1), Appended{Offset(2 * i), Offset(2*i + 2), -1, true})
			}
			equal(t, "end", r.log.End(), 40)
		}
	}
}

func TestR31SequencesAndProducerEpochs(t *testing.T) {
	l := newRig(t, smallSegments()).log
	for i, step := range []struct {
		batch batch.Batch
		want  error
	}{
		{sequenced(3, math.MaxInt32-1, 1), nil}, // An unknown producer starts anywhere.
		{sequenced(3, 0, 1), ErrOutOfOrderSequence},
		{sequenced(3, math.MaxInt32, 1), nil},
		{sequenced(3, 0, 1), nil},
		{sequenced(3, 2, 1), ErrOutOfOrderSequence},
		{sequenced(4, 1, 1), ErrOutOfOrderSequence},
		{sequenced(4, 0, 1), nil},
		{sequenced(3, 1, 1), ErrStaleProducerEpoch},
		{build(batch.BuildOptions{ProducerID: 1, BaseSequence: math.MaxInt32}, 1, 2, 3), nil},
		{build(batch.BuildOptions{ProducerID: 1, BaseSequence: 2}, 1), nil},
	} {
		end := l.End()
		_, err := l.Append(step.batch, 0, 0, time.Now())
		wantError(t, err, step.want)
		if (l.End() > end) != (step.want == nil) {
			t.Fatalf("step %d moved the end from %d to %d", i, end, l.End())
		}
	}
}

func TestR24ATruncatedBatchIsNoDuplicate(t *testing.T) {
	r := newRig(t, smallSegments())
	for i := range int32(30) {
		appendBatch(t, r.log, sequenced(0, i, 1), 0)
	}
	r.restart()
	equal(t, "snapshots, of two rolls and a close", len(r.files("*/*.snapshot")), 3)
	ok(t, r.log.Truncate(20))
	equal(t, "snapshots after the truncation", len(r.files("*/*.snapshot")), 1)
	fill(t, r.log, 15, 1)
	r.kill()
	equal(t, "a kept batch is a duplicate", appendBatch(t, r.log, sequenced(0, 15, 1), 1).Duplicate, true)
	equal(t, "result for a truncated one", appendBatch(t, r.log, sequenced(0, 20, 1), 1), Appended{35, 36, 1, false})
}

func TestR24ProducersOutliveRetentionUntilTheyExpire(t *testing.T) {
	c := smallSegments()
	c.RetentionBytes = 0
	r := newRig(t, c)
	appendBatch(t, r.log, sequenced(0, 0, time.Now().UnixMilli()), 0)
	r.log.SetHighWatermark(1)
	r.retain(time.Now())
	r.powerCut()
	equal(t, "size", r.log.sizeBytes(), 0)
	r.retain(time.Now().Add(23 * time.Hour))
	equal(t, "a retry is a duplicate", appendBatch(t, r.log, sequenced(0, 0, 1), 0).Duplicate, true)
	r.retain(time.Now().Add(25 * time.Hour))
	equal(t, "offset for an expired producer", appendBatch(t, r.log, sequenced(0, 7, 1), 0).First, 1)
}

func TestAReaderCanTellThatMoreFollowsItsSegment(t *testing.T) {
	r := newRig(t, smallSegments())
	fill(t, r.log, perSegment+2, 0)
	equal(t, "up to the segment's end", r.log.SpansSegments(3, perSegment), false)
	equal(t, "past it", r.log.SpansSegments(3, perSegment+1), true)
	equal(t, "in the active segment", r.log.SpansSegments(perSegment, noLimit), false)
}

func TestPreallocationReservesSpaceOnlyForTheActiveSegment(t *testing.T) {
	c := smallSegments()
	c.Preallocate, c.SegmentBytes = true, 1<<20
	r := newRig(t, c)
	reserved := func(segment int) bool {
		var stat syscall.Stat_t
		ok(t, syscall.Stat(r.files("*/*.log")[segment], &stat))
		equal(t, "size", int(stat.Size), len(plain(1)))
		return stat.Blocks*512 >= c.SegmentBytes
	}
	fill(t, r.log, 1, 0)
	equal(t, "reserved", reserved(0), true)
	r.kill()
	closeSegment(t, r.log)
	equal(t, "reserved once closed", reserved(0), false)
	r.disk.FailNext(faultfs.Allocate, syscall.ENOSPC)
	fill(t, r.log, 1, 0)
	equal(t, "reserved on a full disk", reserved(1), false)
	checkFilled(t, r.log, 0, 2)
}

func TestAResetThatRunsOutOfDescriptorsIsFinishedBeforeAnyAppend(t *testing.T) {
	for allowed, starved := 0, true; starved; allowed++ {
		r := newRig(t, smallSegments())
		fill(t, r.log, 15, 0)
		r.flush()
		opens := 0
		r.disk.Intercept(func(op faultfs.Op, _ string) error {
			if op == faultfs.Open {
				if opens++; opens > allowed {
					return syscall.EMFILE
				}
			}
			return nil
		})
		err := r.log.Reset(100, nil)
		r.disk.Intercept(nil)
		if starved = err != nil; starved {
			wantError(t, err, syscall.EMFILE)
		}
		if r.log.End() != 100 {
			ok(t, r.log.Reset(100, nil))
		}
		fill(t, r.log, 3, 1)
		equal(t, "start in the checkpoint", contents(r, "log-start-offset-checkpoint"), "0\n1\norders 0 100\n")
		r.kill()
		checkFilled(t, r.log, 100, 103)
	}
}
