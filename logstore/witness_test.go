package logstore

import (
	"fmt"
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/kontiki-log/kontiki/internal/batch"
	"github.com/kontiki-log/kontiki/internal/config"
	"github.com/kontiki-log/kontiki/internal/vfs/faultfs"
	"github.com/kontiki-log/kontiki/logstore/internal/segment"
)

// copyAt replicates a batch of one record, and returns its size.
func copyAt(t tester, l *Log, offset int64, epoch int32) int64 {
	t.Helper()
	b := keyed(batch.BuildOptions{}, 1000, "a=1")
	b.Assign(offset, epoch)
	ok(t, l.AppendReplicated(b, 99, time.Now()))
	return int64(len(b))
}

func TestR21RotCannotRaiseTheLastEpochOrTheEnd(t *testing.T) {
	for _, c := range []struct {
		name      string
		byte, bit int
	}{{"an epoch that never was", 15, 7}, {"a possible epoch", 15, 1}, {"the base offset", 7, 3}} {
		t.Run(c.name, func(t *testing.T) {
			r := memoryRig(t, config.DefaultTopic(), faultfs.InMemory("/logs"))
			defer r.abandon()
			size := copyAt(t, r.log, 0, 1)
			copyAt(t, r.log, 1, 1)
			disk := r.disk.Clone()
			ok(t, disk.FlipBit(r.segmentPath(0), size+int64(c.byte), c.bit))
			after := memoryRig(t, r.config, disk)
			defer after.abandon()
			equal(t, "end and epochs", fmt.Sprint(after.log.End(), after.log.Epochs()), "1 [{1 0}]")
			equal(t, "the batch is kept", slices.ContainsFunc(disk.Files(), func(path string) bool { return strings.HasSuffix(path, cutSuffix) }), true)
		})
	}
}

func TestALastBatchThatBeginsAnEpochOrFollowsAGapSurvivesAKill(t *testing.T) {
	r := memoryRig(t, config.DefaultTopic(), faultfs.InMemory("/logs"))
	defer r.abandon()
	for _, w := range []segment.Witness{{}, {Offset: 3}, {Offset: 4, Epoch: 2}, {Offset: 9, Epoch: 5}, {Offset: 12, Epoch: 5}, {Offset: 15, Epoch: 5}} {
		copyAt(t, r.log, w.Offset, w.Epoch)
		after := memoryRig(t, r.config, r.disk.Clone())
		equal(t, "end", after.log.End(), Offset(w.Offset+1))
		after.abandon()
	}
	r.flush()
	files, err := r.disk.ReadDir(r.log.folder())
	ok(t, err)
	equal(t, "a flush leaves the first and last witness of the last epoch",
		slices.Equal(witnessesAmong(files), witnesses{{Offset: 9, Epoch: 5, After: 2}, {Offset: 15, Epoch: 5, After: 5}}), true)
}
