package logstore

import (
	"bytes"
	"fmt"
	"os"
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/kontiki-log/kontiki/internal/batch"
	"github.com/kontiki-log/kontiki/internal/vfs/faultfs"
	"github.com/kontiki-log/kontiki/logstore/internal/checkpoint"
	"github.com/kontiki-log/kontiki/metadata"
)

func TestCompactionKeepsTheLatestOfEachKeyAndMergesSegments(t *testing.T) {
	r := newRig(t, compacted())
	r.segmentOf("a=1 b=1 =keyless", "c=1")
	r.segmentOf("a=2", "c=2 c=3")
	put(t, r.log, "b=active")
	equal(t, "cleanings", r.clean(time.Now()), 1)
	equal(t, "records", show(t, r.log), "1:b=1 4:a=2 6:c=3 7:b=active")
	equal(t, "segments", len(r.files("*/*.log")), 2)
	equal(t, "snapshots", len(r.files("*/*.snapshot")) <= spareSnapshots, true)
	equal(t, "size", int(r.log.sizeBytes()), len(slices.Concat(readAll(t, r.log)...)))

	r.restart()
	equal(t, "clean epoch", r.store.CleanShutdownEpoch(), cleanEpoch)
	equal(t, "checkpoint", contents(r, "cleaner-offset-checkpoint"), "0\n1\norders 0 7\n")
	equal(t, "cleanings after a restart", r.clean(time.Now()), 0)
	closeSegment(t, r.log)
	r.clean(time.Now())
	equal(t, "records", show(t, r.log), "4:a=2 6:c=3 7:b=active")
}

func TestWhatLosesNothingIsNotRewritten(t *testing.T) {
	for codec := batch.None; codec <= batch.Zstd; codec++ {
		r := newRig(t, compacted())
		for _, text := range []string{"a=1 b=1", "c=1 d=1"} {
			appendBatch(t, r.log, keyed(batch.BuildOptions{Codec: codec}, 1, text), 0)
		}
		closeSegment(t, r.log)
		before := readAll(t, r.log)
		r.flush()
		equal(t, "writes", r.count(func() { equal(t, "cleanings", r.clean(time.Now()), 1) })[faultfs.Write], 0)

		r.config.SegmentBytes = r.log.sizeBytes() // No room to merge.
		r.log.SetConfig(r.config)
		r.segmentOf("d=2")
		r.clean(time.Now())
		after := readAll(t, r.log)
		equal(t, "records", show(t, r.log), "0:a=1 1:b=1 2:c=1 4:d=2")
		equal(t, "the whole batch is as it was", bytes.Equal(after[0], before[0]), true)
		equal(t, "codec of the other", after[1].Codec(), codec)
	}
}

func TestR25OnlyWhatIsCommittedAndSyncedErasesAValue(t *testing.T) {
	r := newRig(t, compacted())
	r.segmentOf("k=1")
	r.segmentOf("k=2", "other=1")
	r.log.SetHighWatermark(2)
	r.clean(time.Now())
	ok(t, r.log.Truncate(1))
	equal(t, "records after a truncation", show(t, r.log), "0:k=1")

	r.flush()
	r.segmentOf("k=3")
	testThread(r.store, 1<<20).cleanNext(t.Context(), time.Now())
	r.powerCut()
	equal(t, "records after a power cut", show(t, r.log), "0:k=1")
}

func TestR25ATruncationMakesItsOffsetsDirtyAgain(t *testing.T) {
	r := newRig(t, compacted())
	r.segmentOf("a=1", "b=1", "c=1")
	r.clean(time.Now())
	ok(t, r.log.Truncate(1))
	r.powerCut()
	r.segmentOf("a=2", "a=3")
	r.clean(time.Now())
	equal(t, "records", show(t, r.log), "2:a=3")
}

func TestR26ATombstonesTimeStartsAtItsFirstCleaning(t *testing.T) {
	r := newRig(t, compacted())
	r.segmentOf("a=1 b=1", "a c=1")
	written, first := consume(t, r.log), time.Now().Add(100*time.Hour)
	r.clean(first)
	equal(t, "records are as written", slices.Equal(consume(t, r.log), written[1:]), true)
	horizon, stamped := readAll(t, r.log)[1].DeleteHorizon()
	equal(t, "stamped", stamped, true)
	equal(t, "horizon", horizon, first.Add(time.Hour).UnixMilli())

	r.segmentOf("d=1")
	r.clean(first.Add(59 * time.Minute))
	equal(t, "records before the horizon", show(t, r.log), "1:b=1 2:a 3:c=1 4:d=1")
	r.restart()
	equal(t, "cleanings before the horizon", r.clean(first.Add(59*time.Minute)), 0)
	equal(t, "cleanings of an idle log at the horizon", r.clean(first.Add(time.Hour)), 1)
	equal(t, "records", show(t, r.log), "1:b=1 3:c=1 4:d=1")
}

func TestR24R27R46ACopyOfACompactedLogKnowsItsProducersAndEpochs(t *testing.T) {
	r := newRig(t, compacted())
	send := func(producer int64, sequence int32, epoch metadata.LeaderEpoch) batch.Batch {
		b := keyed(batch.BuildOptions{ProducerID: producer, BaseSequence: sequence}, 1, "k=v k=v")
		appendBatch(t, r.log, b, epoch)
		return b
	}
	send(1, 0, 0)
	earlier := send(1, 2, 0)
	last := send(1, 4, 0)
	send(2, 0, 3)
	send(2, 2, 3)
	send(2, 4, 4)
	closeSegment(t, r.log)
	send(1, 6, 4) // It is not committed, so the one before may become the last again.
	r.clean(time.Now())
	equal(t, "batches", outline(t, r.log), "0-1#0 2-3#0 4-5#0 6-7#0 8-9#0 10-11#1 12-13#2")

	follower := r.copyOf(r.log)
	for _, l := range []*Log{r.log, follower} {
		ok(t, l.Truncate(12))
		equal(t, "epochs", fmt.Sprint(l.Epochs()), "[{0 0} {3 6} {4 10}]")
		equal(t, "a retry", appendBatch(t, l, slices.Clone(last), 4), Appended{4, 6, 2, true})
		equal(t, "the offset of an earlier retry", appendBatch(t, l, slices.Clone(earlier), 4).First, 2)
	}

	r.retain(time.Now().Add(48 * time.Hour))
	r.segmentOf("k=w")
	r.clean(time.Now())
	equal(t, "batches once the producers have expired", outline(t, r.log), "0-1#0 6-7#0 10-11#0 12-12#1")
}

func TestR27AConsumerInAGapReachesTheEnd(t *testing.T) {
	r := newRig(t, compacted())
	r.segmentOf("a=1 b=1 c=1", "b=2 c=2", "b=3", "b c")
	r.clean(time.Now())
	r.clean(time.Now().Add(2 * time.Hour))
	equal(t, "batches", outline(t, r.log), "0-2#1 6-7#0")
	for from, want := range []int64{3, 3, 3, 8, 8, 8, 8, 8} {
		equal(t, "next offset", batch.Batch(read(t, r.log, Offset(from), 8, 1, true)).NextOffset(), want)
	}
	found, _, err := r.log.MaxTimestamp(8)
	ok(t, err)
	equal(t, "newest record", found, consume(t, r.log)[0].Found)
}

func TestR21ALostSegmentOfACompactedLogIsNoticed(t *testing.T) {
	for lost, damaged := range map[string]bool{checkpoint.StateFile: false, "*/*2.log": true} {
		c := compacted()
		c.SegmentBytes = 200
		r := newRig(t, c)
		for range 4 {
			r.segmentOf("k=1", "k=2")
		}
		r.clean(time.Now())
		r.restart(func() { ok(t, os.Remove(r.files(lost)[0])) })
		equal(t, "damaged without "+lost, len(r.log.Damage()) > 0, damaged)
		if !damaged {
			equal(t, "records without "+lost, show(t, r.log), "7:k=2")
		}
	}
}

func TestMoreKeysThanFitTakeSeveralPasses(t *testing.T) {
	r := newRig(t, compacted())
	var first, second, want []string
	for i := range 20 {
		first, second = append(first, fmt.Sprintf("k%d=1", i)), append(second, fmt.Sprintf("k%d", i))
		want = append(want, fmt.Sprintf("%d:k%d", 20+i, i))
	}
	r.segmentOf(strings.Join(first, " "), strings.Join(second, " "))
	equal(t, "cleanings", r.cleanWithin(1, time.Now()), 1)
	equal(t, "records", show(t, r.log), strings.Join(want, " "))
}

func TestTheDirtyRatioAndTheLagsDecideWhenToClean(t *testing.T) {
	c := compacted()
	c.MinCleanableDirtyRatio, c.MinCompactionLag, c.MaxCompactionLag = 0.5, time.Hour, 5*time.Hour
	r := newRig(t, c)
	after := func(d time.Duration) time.Time { return time.Now().Add(d) }
	r.segmentOf("a=1", "b=1", "c=1", "a=2")
	equal(t, "cleanings within the least lag", r.clean(after(59*time.Minute)), 0)
	equal(t, "cleanings after it", r.clean(after(61*time.Minute)), 1)

	r.segmentOf("b=2")
	put(t, r.log, "c=2")
	r.log.SetHighWatermark(6)
	equal(t, "cleanings below the ratio", r.clean(after(4*time.Hour)), 0)
	r.clean(after(301 * time.Minute))
	equal(t, "records after the greatest lag", show(t, r.log), "2:c=1 3:a=2 4:b=2 5:c=2")
	r.clean(after(301 * time.Minute))
	equal(t, "records once the idle segment is closed and flushed", show(t, r.log), "3:a=2 4:b=2 5:c=2")
	equal(t, "logs that the cleaner watches", len(r.store.cleaner.due), 0)
}

func TestR29ThePolicyDecidesWhatGoes(t *testing.T) {
	for policy, want := range map[[2]bool]string{
		{false, false}: "0:old=1 1:k=1 2:k=2",
		{true, false}:  "0:old=1 2:k=2",
		{false, true}:  "1:k=1 2:k=2",
		{true, true}:   "2:k=2", // Merged with the newer segment, the old one would stay.
	} {
		c := compacted()
		c.Compact, c.Delete, c.RetentionAge = policy[0], policy[1], time.Hour
		r := newRig(t, c)
		appendBatch(t, r.log, keyed(batch.BuildOptions{}, 1000, "old=1"), 0)
		r.segmentOf("k=1", "k=2")
		r.clean(time.Now())
		r.retain(time.Now())
		equal(t, fmt.Sprint("records under compact and delete ", policy), show(t, r.log), want)

		ok(t, r.log.AdvanceStart(3))
		ok(t, r.dir().serveRequests())
		equal(t, "size once the start has moved", r.log.sizeBytes(), 0)
	}
}

func TestR29AnEmptiedSegmentExpiresWithTheRecordsThatItHeld(t *testing.T) {
	c := compacted()
	c.Delete, c.RetentionAge = true, time.Hour
	r := newRig(t, c)
	appendBatch(t, r.log, keyed(batch.BuildOptions{}, 1000, "k=1"), 0)
	r.segmentOf("k=2")
	r.clean(time.Now())
	r.restart()
	r.retain(time.Now())
	equal(t, "start", r.log.Start(), 1)
}

func TestAGarbledCleanerCheckpointIsHarmless(t *testing.T) {
	r := newRig(t, compacted())
	r.segmentOf("a=1")
	r.clean(time.Now())
	r.segmentOf("a")
	r.restart(func() { r.edit(r.files("cleaner-offset-checkpoint")[0], bumpLastDigit) })
	equal(t, "checkpoint", contents(r, "cleaner-offset-checkpoint"), "0\n1\norders 0 1\n")
	r.clean(time.Now())
	equal(t, "records", show(t, r.log), "1:a")
}
