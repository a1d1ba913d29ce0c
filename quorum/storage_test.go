package quorum

import (
	"bytes"
	"os"
	"path/filepath"
	"strconv"
	"strings"
	"sync"
	"testing"

	raftboltdb "github.com/hashicorp/raft-boltdb/v2"

	"github.com/kontiki-log/kontiki/internal/datadir"
	"github.com/kontiki-log/kontiki/metadata"
	"github.com/kontiki-log/kontiki/quorum/internal/consensus"
	"github.com/kontiki-log/kontiki/quorum/internal/store"
)

// fillLog commits entries with a cause of the given size, many at a time.
func (c *cluster) fillLog(entries, size int) {
	r := c.running[c.active()].reign.Load()
	var writers sync.WaitGroup
	for range consensus.MaxInFlight {
		writers.Go(func() {
			for range entries / consensus.MaxInFlight {
				_, err := r.pipeline.Propose(c.ctx, strings.Repeat("x", size), func(img *metadata.Image) []metadata.Record {
					return []metadata.Record{metadata.ReserveProducerIDs{Next: img.NextProducerID() + 1}}
				})
				if err != nil {
					c.t.Error(err)
					return
				}
			}
		})
	}
	writers.Wait()
}

func (c *cluster) path(id int32, name string) string {
	return filepath.Join(datadir.Inspect(c.config(id))[0].Path, name)
}

func (c *cluster) awaitSnapshot(id int32, offset int) {
	c.t.Helper()
	c.await("a snapshot", func() bool {
		index, _ := strconv.Atoi(c.running[id].node.Raft.Stats()["last_snapshot_index"])
		return index >= offset
	})
}

// logStart is the first offset in the log of a voter that has stopped.
func (c *cluster) logStart(id int32) uint64 {
	db, err := raftboltdb.NewBoltStore(c.path(id, store.LogFile))
	check(c.t, err)
	defer db.Close()
	first, err := db.FirstIndex()
	check(c.t, err)
	return first
}

func encoded(t *testing.T, img *metadata.Image) []byte {
	var snapshot bytes.Buffer
	check(t, img.WriteSnapshot(&snapshot))
	return snapshot.Bytes()
}

func TestLogIsTruncatedByEntries(t *testing.T) {
	c := startCluster(t, 1, nil)
	c.fillLog(entriesBetweenSnapshots, 0)
	c.awaitSnapshot(101, entriesBetweenSnapshots)
	c.kill(101)
	if start := c.logStart(101); start < entriesBetweenSnapshots/2 {
		t.Fatalf("the log still starts at %d", start)
	}
	c.start(101)
	wantEqual(t, "the sum of all entries", c.image().NextProducerID(), entriesBetweenSnapshots)
}

func TestVoterAndObserverCatchUpBySnapshot(t *testing.T) {
	c := startCluster(t, 3, properties{"metadata.log.max.record.bytes.between.snapshots": "1000000", "controller.quorum.fetch.timeout.ms": "10000"})
	b := c.startBrokers(1)[1]
	leader, behind := c.active(), c.followers()[0]
	c.kill(behind)
	b.stopObserving()

	// Enough partitions for several chunks, and then enough bytes to push them out of log and memory.
	for i := range 8 {
		_, err := c.running[leader].reign.Load().pipeline.Propose(c.ctx, "test", func(*metadata.Image) []metadata.Record {
			topic := metadata.CreateTopic{ID: metadata.NewUUID(), Name: "wide" + strconv.Itoa(i)}
			records := []metadata.Record{topic}
			for index := range int32(12_000) {
				one := []metadata.BrokerID{1}
				records = append(records, metadata.SetPartition{Topic: topic.ID, Index: index, State: metadata.Partition{Replicas: one, ISR: one, Leader: 1}})
			}
			return records
		})
		check(t, err)
	}
	c.fillLog(512, 8000)
	c.awaitSnapshot(leader, 300)

	c.start(behind)
	b.observe()
	c.awaitNoLag(1)
	c.createTopic("after", 1, 1)
	b.awaitTopic("after")
	c.await("the voter to apply the log", func() bool { return c.running[behind].machine.Image().Topic("after") != nil })
	want := encoded(t, c.image())
	if len(want) < 1<<19 {
		t.Fatalf("a snapshot of %d bytes is a single chunk", len(want))
	}
	wantEqual(t, "the broker's equality", bytes.Equal(encoded(t, b.image.Load()), want), true)
	wantEqual(t, "the voter's equality", bytes.Equal(encoded(t, c.running[behind].machine.Image()), want), true)
	wantEqual(t, "the broker's count of whole images", b.resets.Load(), 2)
	c.kill(behind)
	if start := c.logStart(behind); start < 300 {
		t.Fatalf("the voter caught up from a log that starts at %d", start)
	}
}

func TestVoterOfAnotherClusterIsRefused(t *testing.T) {
	c := newCluster(t, 3, nil)
	check(t, os.RemoveAll(c.nodes[101].DataDir))
	_, err := datadir.Format(c.config(101), metadata.NewUUID().String(), false)
	check(t, err)
	c.start(101, 102, 103)
	c.awaitLog("refusing a peer: node 101 belongs to cluster")
	c.active(101)
	wantError(t, c.fatalError(101), `most voters belong to "`+clusterID)
}

func TestStartRefusesDamagedOrForeignState(t *testing.T) {
	snapshotFile := func(c *cluster) string {
		files, err := filepath.Glob(c.path(101, "snapshots/*/state.bin"))
		check(c.t, err)
		return files[0]
	}
	for want, damage := range map[string]func(*cluster) error{
		"raft.db is missing or empty":  func(c *cluster) error { return os.Remove(c.path(101, store.LogFile)) },
		"cannot open the metadata log": func(c *cluster) error { return os.WriteFile(c.path(101, store.LogFile), make([]byte, 9000), 0o600) },
		"no snapshot holds what came":  func(c *cluster) error { return os.RemoveAll(c.path(101, "snapshots")) },
		"cannot load the metadata log": func(c *cluster) error { return os.Truncate(snapshotFile(c), 10) },
	} {
		t.Run(want, func(t *testing.T) {
			c := startCluster(t, 1, nil)
			c.fillLog(256, 0)
			check(t, c.running[101].node.Raft.Snapshot().Error())
			c.kill(101)
			check(t, damage(c))
			wantError(t, c.tryStart(101), want)
		})
	}
}

func TestStoreErrorStopsTheController(t *testing.T) {
	c := startCluster(t, 1, nil)
	check(t, os.Remove(c.path(101, "snapshots")))
	check(t, os.WriteFile(c.path(101, "snapshots"), nil, 0o600))
	wantError(t, c.running[101].node.Raft.Snapshot().Error(), "not a directory")
	wantError(t, c.fatalError(101), "cannot create a snapshot in")
}

func TestUnreadableEntryStopsTheController(t *testing.T) {
	c := startCluster(t, 1, nil)
	c.running[101].node.Raft.Apply([]byte("from a later release"), 0)
	wantError(t, c.fatalError(101), "cannot apply the metadata entry at offset")
}

func TestR8FileThatDiffersFromTheClusterIsNamed(t *testing.T) {
	c := startCluster(t, 1, properties{"min.insync.replicas": "2"})
	c.kill(101)
	if strings.Contains(c.log.String(), "min.insync.replicas") {
		t.Fatal("a file that agrees got a warning")
	}
	c.nodes[101].Properties["min.insync.replicas"] = "3"
	c.start(101)
	c.awaitLog("file=3 cluster=2")
	wantEqual(t, "the cluster's default", c.image().ClusterConfig()["min.insync.replicas"], "2")
}
