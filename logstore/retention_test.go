package logstore

import (
	"slices"
	"syscall"
	"testing"
	"time"

	"github.com/kontiki-log/kontiki/internal/batch"
	"github.com/kontiki-log/kontiki/metadata"
)

func TestR29RetentionRemovesOnlyACommittedPrefix(t *testing.T) {
	c := smallSegments()
	c.RetentionAge = time.Hour
	var starts []Offset
	r := newRig(t, c, func(o *Options) { o.OnStartChange = func(l *Log) { starts = append(starts, l.Start()) } })
	now := time.Now()
	fill(t, r.log, 2*perSegment, 0)
	appendBatch(t, r.log, plain(now.UnixMilli()), 0)
	fill(t, r.log, 2*perSegment, 0)

	r.log.SetHighWatermark(2*perSegment - 1)
	r.retain(now)
	r.log.SetHighWatermark(r.log.End())
	r.retain(now)
	r.retain(now)
	r.retain(now.Add(2 * time.Hour))
	if want := []Offset{perSegment, 2 * perSegment, 4*perSegment + 1}; !slices.Equal(starts, want) {
		t.Fatalf("the start moved to %v, want %v", starts, want)
	}
	equal(t, "segments", len(r.files("*/*.log")), 1)
	r.powerCut()
	checkFilled(t, r.log, 4*perSegment+1, 4*perSegment+1)
	equal(t, "last epoch", r.log.LastBatchEpoch(), 0)
}

func TestR29RecordsWithoutATimeAgeWithTheirFile(t *testing.T) {
	c := smallSegments()
	c.RetentionAge = time.Hour
	r := newRig(t, c)
	appendBatch(t, r.log, plain(batch.NoTimestamp), 0)
	r.log.SetHighWatermark(1)
	r.retain(time.Now())
	equal(t, "start", r.log.Start(), 0)
	r.retain(time.Now().Add(2 * time.Hour))
	equal(t, "start two hours on", r.log.Start(), 1)
}

func TestR29ATimeIndexThatLostItsEndDoesNotAgeASegment(t *testing.T) {
	c := smallSegments()
	c.RetentionAge, c.SegmentAge = time.Hour, noLimit
	r := newRig(t, c)
	fill(t, r.log, 5, 0)
	appendBatch(t, r.log, plain(time.Now().UnixMilli()), 0)
	fill(t, r.log, 20, 0)
	r.log.SetHighWatermark(r.log.End())
	r.restart(func() { r.edit(r.files("*/*.timeindex")[0], func(data []byte) []byte { return data[:12] }) })
	r.retain(time.Now())
	equal(t, "start", r.log.Start(), 0)
}

func TestRetentionBySizeKeepsAtLeastTheLimit(t *testing.T) {
	c := smallSegments()
	c.RetentionBytes = int64(15 * len(plain(1)))
	r := newRig(t, c)
	fill(t, r.log, 40, 0)
	r.log.SetHighWatermark(40)
	r.retain(time.Now())
	checkFilled(t, r.log, 2*perSegment, 40)
	equal(t, "size", r.log.sizeBytes(), int64(18*len(plain(1))))
}

func TestRetentionWaitsForALogsSettings(t *testing.T) {
	r := newRig(t, smallSegments())
	other, err := r.store.Create(testID("other", 0), smallSegments())
	ok(t, err)
	fill(t, other, 30, 0) // From 1970, so the default retention would remove them.
	other.SetHighWatermark(30)
	r.restart()
	r.retain(time.Now())
	checkFilled(t, r.store.Logs()[1], 0, 30)
}

func TestR23ARangeOutlivesItsSegment(t *testing.T) {
	for name, remove := range map[string]func(*rig){
		"retention": func(r *rig) { r.retain(time.Now()) },
		"deletion": func(r *rig) {
			ok(r.t, r.store.Delete(r.log))
			ok(r.t, r.dir().serveRequests())
		},
	} {
		t.Run(name, func(t *testing.T) {
			c := smallSegments()
			c.RetentionBytes = 0
			r := newRig(t, c, func(o *Options) { o.maxOpenFiles = 1 })
			fill(t, r.log, 30, 0)
			r.log.SetHighWatermark(30)
			held, err := r.log.Read(3, 30, 1, true)
			ok(t, err)
			remove(r)
			equal(t, "files of the first segment", len(r.files("*/00000000000000000000.*")), 0)
			other, err := r.store.Create(testID("other", 0), c)
			ok(t, err)
			fill(t, other, 30, 5)

			data := make(batch.Batch, held.Length)
			_, err = syscall.Pread(int(held.Source.Fd()), data, held.Offset)
			ok(t, err)
			equal(t, "offset and epoch", [2]int64{data.BaseOffset(), int64(data.LeaderEpoch())}, [2]int64{3, 0})
			open := r.disk.OpenFiles()
			held.Release()
			equal(t, "open files", r.disk.OpenFiles(), open-1)
		})
	}
}

func TestR14ASyncedStartSurvivesAPowerCut(t *testing.T) {
	r := newRig(t, smallSegments())
	fill(t, r.log, 30, 0)
	r.log.SetHighWatermark(30)
	r.flush()
	ok(t, r.log.AdvanceStart(5))
	ok(t, r.store.SyncStarts(r.log))
	r.powerCut()
	checkFilled(t, r.log, 5, 30)
}

func TestFilesThatWaitedForDeletionGoAfterARestart(t *testing.T) {
	c := smallSegments()
	c.RetentionBytes, c.FileDeleteDelay = 0, time.Hour
	r := newRig(t, c)
	fill(t, r.log, 3, 0)
	r.log.SetHighWatermark(3)
	r.retain(time.Now())
	equal(t, "files that wait", len(r.files("*/*.deleted")), 1)
	r.restart()
	ok(t, r.dir().serveRequests())
	equal(t, "files that wait", len(r.files("*/*.deleted")), 0)
	equal(t, "clean epoch", r.store.CleanShutdownEpoch(), cleanEpoch)
}

func TestR13RetentionOfADeletedLogSparesItsNamesake(t *testing.T) {
	r := newRig(t, smallSegments())
	fill(t, r.log, 3*perSegment, 0)
	r.log.SetHighWatermark(r.log.End())
	ok(t, r.log.AdvanceStart(2*perSegment))
	r.flush()
	deleted := r.log
	ok(t, r.store.Delete(deleted)) // Retention had picked it, and was waiting for a flush.
	l, err := r.store.Create(ID{Name: "orders", Partition: metadata.PartitionID{Topic: metadata.NewUUID()}}, smallSegments())
	ok(t, err)
	fill(t, l, 3*perSegment, 0)
	ok(t, deleted.planRemoval(deleted.dir).apply())
	equal(t, "segments", len(r.files("orders-0/*.log")), 3)
}
