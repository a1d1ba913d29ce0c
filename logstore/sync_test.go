package logstore

import (
	"errors"
	"fmt"
	"io"
	"strings"
	"sync"
	"sync/atomic"
	"testing"
	"testing/synctest"
	"time"

	"github.com/kontiki-log/kontiki/internal/batch"
	"github.com/kontiki-log/kontiki/internal/config"
	"github.com/kontiki-log/kontiki/internal/vfs/faultfs"
	"github.com/kontiki-log/kontiki/metadata"
)

func TestFlushMessagesAndSyncCoverNewFiles(t *testing.T) {
	c := smallSegments()
	c.FlushMessages = 2 * perSegment
	r := newRig(t, c)
	fill(t, r.log, 2*perSegment-1, 0)
	equal(t, "due", r.log.SyncDue(), false)
	fill(t, r.log, 1, 0)
	equal(t, "due", r.log.SyncDue(), true)
	_, err := r.log.Sync()
	ok(t, err)
	equal(t, "due after Sync", r.log.SyncDue(), false)
	r.powerCut()
	checkFilled(t, r.log, 0, 2*perSegment)
}

func TestFlushMillis(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		c := smallSegments()
		c.FlushInterval = time.Second
		r := newRig(t, c)
		fill(t, r.log, 3, 0)
		time.Sleep(time.Second + 1)
		fill(t, r.log, 3, 0)
		time.Sleep(time.Second - 1)
		r.powerCut()
		checkFilled(t, r.log, 0, 3)
	})
}

func TestWaitersShareASyncWhileAppendsGoOn(t *testing.T) {
	r := newRig(t, config.DefaultTopic())
	fill(t, r.log, 1, 0)
	_, err := r.log.Sync()
	ok(t, err)
	fill(t, r.log, 1, 0)
	var syncs atomic.Int32
	entered, proceed := make(chan struct{}), make(chan struct{})
	r.disk.Intercept(func(op faultfs.Op, _ string) error {
		if op == faultfs.Sync && syncs.Add(1) == 1 {
			close(entered)
			<-proceed
		}
		return nil
	})
	var waiters sync.WaitGroup
	await := func(want Offset) {
		waiters.Go(func() {
			if end, err := r.log.Sync(); err != nil || end < want {
				t.Errorf("synced to %d (%v), want %d", end, err, want)
			}
		})
	}
	await(2)
	<-entered
	for range 10 {
		fill(t, r.log, 1, 0)
		await(r.log.End())
	}
	close(proceed)
	waiters.Wait()
	equal(t, "syncs", syncs.Load(), 2)
}

func TestUpkeepRunsByItself(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		c := config.DefaultTopic()
		c.RetentionAge = time.Minute
		r := newRig(t, c)
		r.store.background.Go(func() { r.dir().run(r.store.stop) })
		fill(t, r.log, 3, 0)
		r.log.SetHighWatermark(2)
		time.Sleep(6 * time.Second)
		equal(t, "high watermarks", contents(r, "replication-offset-checkpoint"), "0\n1\norders 0 2\n")
		time.Sleep(time.Minute)
		equal(t, "recovery points", contents(r, "recovery-point-offset-checkpoint"), "0\n1\norders 0 3\n")
		r.log.SetHighWatermark(3)
		time.Sleep(10 * time.Minute)
		equal(t, "starts", contents(r, "log-start-offset-checkpoint"), "0\n1\norders 0 3\n")
		equal(t, "open files, with the directory", r.disk.OpenFiles(), 1)
		ok(t, r.store.Delete(r.log))
		synctest.Wait()
		equal(t, "folders", len(r.files("orders*")), 0)
		ok(t, r.store.Close(cleanEpoch))
	})
}

func TestABusyLogIsWrittenBackAndFlushedEarly(t *testing.T) {
	r := newRig(t, config.DefaultTopic())
	b := batch.Build(batch.BuildOptions{}, batch.Record{Value: make([]byte, 1<<20)})
	calls := r.count(func() {
		for range flushBytes >> 20 {
			appendBatch(t, r.log, b, 0)
			ok(t, r.dir().serveRequests())
		}
	})
	equal(t, "write-backs", calls[faultfs.Writeback], flushBytes/writebackBytes-1)
	ok(t, r.dir().checkpoint())
	equal(t, "recovery points", contents(r, "recovery-point-offset-checkpoint"), "0\n1\norders 0 64\n")
}

func TestAColdReadDoesNotHoldUpAppends(t *testing.T) {
	r := newRig(t, smallSegments())
	fill(t, r.log, 30, 0)
	r.restart()
	appends := 0
	r.disk.Intercept(func(op faultfs.Op, path string) error {
		if op == faultfs.Read && strings.HasSuffix(path, ".log") {
			fill(t, r.log, 1, 0) // It would deadlock if the reader held the log's lock.
			appends++
		}
		return nil
	})
	equal(t, "offset", batch.Batch(read(t, r.log, 5, 30, 1, true)).BaseOffset(), 5)
	equal(t, "appends were made", appends > 0, true)
}

func TestR22R23ReadersRaceWithTruncationAndRetention(t *testing.T) {
	c := smallSegments()
	c.RetentionBytes = 6000
	r := newRig(t, c, func(o *Options) {
		o.maxOpenFiles = 2
		o.CheckpointInterval, o.HighWatermarkInterval, o.RetentionCheckInterval = time.Millisecond, time.Millisecond, time.Millisecond
	})
	r.store.background.Go(func() { r.dir().run(r.store.stop) })
	l := r.log
	var done atomic.Bool
	var readers sync.WaitGroup
	for i := range Offset(3) {
		readers.Go(func() {
			for !done.Load() {
				if err := probe(l, l.Start()+i*(l.End()-l.Start())/3); err != nil {
					t.Error(err)
					return
				}
			}
		})
	}
	for epoch := range metadata.LeaderEpoch(40) {
		fill(t, l, 25, epoch)
		ok(t, l.Truncate(l.End()-13))
		l.SetHighWatermark(l.End())
	}
	done.Store(true)
	readers.Wait()
	r.restart()
	equal(t, "clean epoch", r.store.CleanShutdownEpoch(), cleanEpoch)
	checkFilled(t, r.log, r.log.Start(), 40*12)
}

// probe does what a fetch may, and expects the right batch unless the log has moved away.
func probe(l *Log, offset Offset) error {
	if _, _, err := l.OffsetForTime(1000+int64(offset), noLimit); err != nil {
		return err
	}
	if _, err := l.Sync(); err != nil {
		return err
	}
	r, err := l.Read(offset, noLimit, 1, true)
	defer r.Release()
	if errors.Is(err, ErrOffsetOutOfRange) {
		return nil
	} else if err != nil || r.Length == 0 {
		return err
	}
	b := make(batch.Batch, r.Length)
	if _, err := r.Source.ReadAt(b, r.Offset); errors.Is(err, io.EOF) {
		return nil
	} else if err != nil {
		return err
	}
	if b.CheckCRC() == nil && Offset(b.BaseOffset()) != offset {
		return fmt.Errorf("a read of %d gave %d", offset, b.BaseOffset())
	}
	return nil
}
