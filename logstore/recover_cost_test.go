package logstore

import (
	"testing"
	"testing/synctest"
	"time"

	"github.com/kontiki-log/kontiki/internal/batch"
	"github.com/kontiki-log/kontiki/internal/config"
	"github.com/kontiki-log/kontiki/internal/vfs/faultfs"
)

// work runs the directory's goroutine for a time that is well short of any periodic flush or checkpoint.
func (r *rig) work() {
	stop := make(chan struct{})
	go r.dir().run(stop)
	time.Sleep(leastCheckpointRest)
	synctest.Wait()
	close(stop)
	synctest.Wait()
}

// checkedAfterKill is how many bytes of batches the next recovery checks.
func (r *rig) checkedAfterKill() int64 {
	r.options.Progress = &Progress{}
	r.kill()
	return r.options.Progress.bytesChecked.Load()
}

func TestRecoveryReadsNoMoreOfALongLogThanOfAShortOne(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		r := newChurningRig(t, smallSegments())
		perSegment := int(r.config.SegmentBytes) / len(plain(1))
		var reads []int
		for _, segments := range []int{3, 30} {
			fill(t, r.log, segments*perSegment, 0)
			r.work()
			fill(t, r.log, perSegment, 0)
			equal(t, "bytes checked", r.checkedAfterKill(), int64(perSegment*len(plain(1))))
			r.abandon()
			reads = append(reads, r.count(func() { r.open(r.disk) })[faultfs.Read])
		}
		equal(t, "reads of the longer log", reads[1], reads[0])
	})
}

func TestALongTailIsCheckedOnlyOnce(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		r := newChurningRig(t, config.DefaultTopic())
		b := batch.Build(batch.BuildOptions{}, batch.Record{Timestamp: time.Now().UnixMilli(), Value: make([]byte, writebackBytes)})
		appendBatch(t, r.log, b, 0)
		equal(t, "bytes checked", r.checkedAfterKill(), int64(len(b)))
		r.work()
		equal(t, "bytes checked after the next kill", r.checkedAfterKill(), 0)
	})
}
