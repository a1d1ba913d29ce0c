package replica

import (
	"slices"
	"strings"
	"sync"
	"syscall"
	"testing"
	"testing/synctest"
	"time"

	"github.com/kontiki-log/kontiki/internal/batch"
	"github.com/kontiki-log/kontiki/internal/vfs/faultfs"
	"github.com/kontiki-log/kontiki/logstore"
	"github.com/kontiki-log/kontiki/metadata"
)

// flushingWorld has flush.messages=1. One broker has a disk in memory, on which its log is new.
func flushingWorld(t *testing.T, id metadata.BrokerID) (*world, *faultfs.FS) {
	return worldWithDiskInMemory(t, id, map[string]string{"flush.messages": "1"})
}

func worldWithDiskInMemory(t *testing.T, id metadata.BrokerID, settings map[string]string) (*world, *faultfs.FS) {
	w := newWorld(t, 1, settings)
	disk := faultfs.InMemory("/disk")
	w.stop(id)
	w.disk = disk
	w.start(id, disk.Dir())
	w.disk = nil
	synctest.Wait()
	return w, disk
}

// holdSyncs makes the syncs of segments wait.
func holdSyncs(t *testing.T, disk *faultfs.FS) (release func()) {
	released := make(chan struct{})
	disk.Intercept(func(op faultfs.Op, path string) error {
		if op == faultfs.Sync && strings.HasSuffix(path, ".log") {
			<-released
		}
		return nil
	})
	release = sync.OnceFunc(func() { close(released) })
	t.Cleanup(release)
	return release
}

// checkSurvives expects a log, with its topic ID and epochs, to be all there on what a power cut has left.
func checkSurvives(t *testing.T, left *faultfs.FS, log *logstore.Log) {
	t.Helper()
	store, err := logstore.Open(logstore.Options{FS: left, Dirs: []string{left.Dir()}})
	if err != nil {
		t.Fatal(err)
	}
	defer store.Close(metadata.NoBrokerEpoch)
	logs := store.Logs()
	expect(t, "logs after a power cut", len(logs), 1)
	expect(t, "ID after a power cut", logs[0].ID(), log.ID())
	expect(t, "end after a power cut", logs[0].End(), log.End())
	expect(t, "the same epochs after a power cut", slices.Equal(logs[0].Epochs(), log.Epochs()), true)
}

func answered(s interface{ String() string }) func() bool {
	return func() bool { return s.String() == "NONE" || strings.HasPrefix(s.String(), "offset") }
}

// asCoordinator makes a write of the broker's own, which counts once it is committed.
func asCoordinator(write func(Tenure) (logstore.Offset, error)) func(*world, *testBroker) func() bool {
	return func(w *world, b *testBroker) func() bool {
		tenure, _ := b.Tenure(metadata.PartitionID{Topic: w.topic}, func() {})
		next, err := write(tenure)
		w.check(err)
		return func() bool {
			progress, err := tenure.Progress()
			return err == nil && progress.Committed >= next
		}
	}
}

// acknowledgedWrites is every way into a leader's log. Each returns whether it has been acknowledged.
var acknowledgedWrites = map[string]func(*world, *testBroker) func() bool{
	"acks=1":   func(_ *world, b *testBroker) func() bool { return answered(b.acksOne("a")) },
	"acks=all": func(_ *world, b *testBroker) func() bool { return answered(b.acksAll("a")) },
	"marker":   func(_ *world, b *testBroker) func() bool { return answered(transactor{id: 7, version: 1}.commit(b)) },
	"coordinator's record": asCoordinator(func(t Tenure) (logstore.Offset, error) {
		return t.Append(batch.Build(batch.BuildOptions{}, batch.Record{Timestamp: time.Now().UnixMilli(), Value: []byte("a")}), time.Now())
	}),
	"coordinator's marker": asCoordinator(func(t Tenure) (logstore.Offset, error) {
		return t.AppendMarker(batch.Marker{ProducerID: 7, Commit: true}, 1, time.Now())
	}),
}

func TestR18WithFlushMessagesALeaderAcknowledgesOnlyWhatAPowerCutLeaves(t *testing.T) {
	for name, write := range acknowledgedWrites {
		t.Run(name, func(t *testing.T) {
			synctest.Test(t, func(t *testing.T) {
				w, disk := flushingWorld(t, 1)
				leader := w.brokers[1]
				for range 2 { // The first write is to a new log, and the second in a new epoch.
					release := holdSyncs(t, disk)
					acknowledged := write(w, leader)
					w.replicateAll(1, 2, 3)
					expect(t, "acknowledged before the sync", acknowledged(), false)
					expect(t, "consumers see it before the sync", leader.highWatermark() == int(leader.partition().log.End()), false)
					release()
					synctest.Wait()
					expect(t, "acknowledged after the sync", acknowledged(), true)
					checkSurvives(t, disk.Crash(nil), leader.partition().log)
					w.assign(2, 1, 2, 3)
					w.assign(1, 1, 2, 3)
				}
			})
		})
	}
}

func TestR20WithFlushMessagesALeaderWhoseSyncFailsAcknowledgesNothing(t *testing.T) {
	for name, write := range acknowledgedWrites {
		t.Run(name, func(t *testing.T) {
			synctest.Test(t, func(t *testing.T) {
				w, disk := flushingWorld(t, 1)
				leader := w.brokers[1]
				disk.FailNext(faultfs.Sync, syscall.EIO)
				acknowledged := write(w, leader)
				synctest.Wait()
				expect(t, "acknowledged", acknowledged(), false)
				expect(t, "offline", leader.store.Logs()[0].Offline(), true)
				w.drop(1)
			})
		})
	}
}

// drop stops a broker whose directory has failed.
func (w *world) drop(id metadata.BrokerID) {
	b := w.brokers[id]
	delete(w.brokers, id)
	b.Close()
	expect(w.t, "it stops cleanly", b.store.Close(b.brokerEpoch()) == nil, false)
}

// nextFetch is what a follower's fetcher would send, which acknowledges all below its offsets.
func nextFetch(p *partition) (offsets []int64) {
	var session fetcherSession
	session.init(p.fetcher)
	session.obey(map[*partition]order{p: {epoch: p.epoch}})
	for _, topic := range session.request().Topics {
		offsets = append(offsets, topic.Partitions[0].FetchOffset)
	}
	return offsets
}

func TestR18WithFlushMessagesAFollowerAcknowledgesOnlyWhatAPowerCutLeaves(t *testing.T) {
	for name, write := range acknowledgedWrites {
		t.Run(name, func(t *testing.T) {
			synctest.Test(t, func(t *testing.T) {
				w, disk := flushingWorld(t, 2)
				p := w.brokers[2].partition()
				copyOne := func() {
					write(w, w.brokers[1])
					w.deliver(w.ask(2, 1))
					expect(t, "the follower has unsynced records", p.log.SyncDue(), true)
				}
				copyOne()
				expect(t, "fetch offset", nextFetch(p)[0], 1)
				checkSurvives(t, disk.Crash(nil), p.log)

				copyOne()
				disk.FailNext(faultfs.Sync, syscall.EIO)
				expect(t, "partitions fetched after a failed sync", len(nextFetch(p)), 0)
				w.drop(2)
			})
		})
	}
}

func TestR30WithFlushMessagesARetryWaitsForWhatANewLeaderHasNotSynced(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		w, disk := flushingWorld(t, 2)
		o := batch.BuildOptions{ProducerID: 7}
		w.brokers[1].send(orders0, false, o, "a")
		release := holdSyncs(t, disk)
		w.deliver(w.ask(2, 1))
		w.assign(2, 2, 3)
		retry := w.brokers[2].send(orders0, false, o, "a")
		w.catchUp(3, 2)
		expect(t, "the retry before the sync", retry.String(), "waiting")
		release()
		synctest.Wait()
		expect(t, "the retry after the sync", retry.String(), "offset 0")
		checkSurvives(t, disk.Crash(nil), w.brokers[2].partition().log)
	})
}

func TestR10AReportedLogSurvivesAPowerCut(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		w, disk := worldWithDiskInMemory(t, 1, nil)
		b := w.brokers[1]
		b.acksOne("a")
		w.assign(metadata.NoBroker)
		synctest.Wait()
		expect(t, "reports", len(b.leaderlessLogs()), 1)
		checkSurvives(t, disk.Crash(nil), b.partition().log)
	})
}
