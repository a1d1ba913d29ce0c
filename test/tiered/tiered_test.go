package tiered

import (
	"fmt"
	"maps"
	"math"
	"os"
	"path/filepath"
	"strings"
	"testing"
	"time"

	"github.com/twmb/franz-go/pkg/kadm"
	"github.com/twmb/franz-go/pkg/kerr"
	"github.com/twmb/franz-go/pkg/kgo"

	"github.com/kontiki-log/kontiki/test/internal/rig"
)

func TestConsumersCannotTellWhereRecordsAre(t *testing.T) {
	c := start(t, 3, nil)
	c.await(latestTiered, -1, -1)
	transactional := c.newClient(kgo.TransactionalID("t"))
	for round := range 6 {
		commit := round%2 == 0
		c.must(transactional.BeginTransaction())
		c.write(transactional, 12, map[bool]string{true: "committed", false: "aborted"}[commit])
		c.write(c.client, 3, "plain")
		c.must(transactional.EndTransaction(c.patience(), kgo.TransactionEndTry(commit)))
	}
	future := &kgo.Record{Value: []byte("future"), Timestamp: time.Now().Add(30 * time.Minute)}
	c.must(c.client.ProduceSync(c.patience(), future).FirstErr())
	c.values[future.Offset] = "future"
	c.write(c.client, 20, "later")

	for _, leader := range []int32{1, 2} {
		localStart := c.await(earliestLocal, future.Offset+1, math.MaxInt64)
		c.wantValues(0)
		c.await(earliest, 0, 0)
		c.await(latestTiered, localStart-1, math.MaxInt64)
		c.await(firstPending, localStart, math.MaxInt64)
		c.await(0, 0, 0)
		c.await(future.Timestamp.UnixMilli()-1000, future.Offset, future.Offset)
		c.await(largestTime, future.Offset, future.Offset)
		c.wantFetch(leader, 0, nil)
		if leader == 1 {
			c.Kill(1)
			c.write(c.client, 20, "after the kill")
		}
	}
	c.awaitOffload()
	c.awaitObjects(".catalog", 1)
}

func TestAnOldEpochEndsWhereItDid(t *testing.T) {
	c := start(t, 2, nil)
	boundary := c.write(c.client, 20, "first").Offset + 1
	c.Stop(1)
	c.write(c.client, 40, "second")
	c.await(earliestLocal, boundary+10, math.MaxInt64)
	var asked kadm.OffsetForLeaderEpochRequest
	asked.Add(topic, 0, 0)
	ends, err := kadm.NewClient(c.client).OffsetForLeaderEpoch(c.patience(), asked)
	if end := ends[topic][0]; err != nil || end.Err != nil || end.EndOffset != boundary {
		t.Errorf("epoch 0 ends at %+v, want %d: %v", end, boundary, err)
	}
}

func TestR44AWipedReplicaCopiesOnlyTheTailAndKnowsItsProducersWhileTheStoreIsDown(t *testing.T) {
	c := start(t, 2, nil)
	c.write(c.newClient(), 1, "of a producer that then rests")
	c.write(c.client, 60, "filler")
	localStart := c.awaitOffload()
	c.kctl("topic create other --replication-factor 2 -b " + c.Node(2).Address) // A broker without any log would refuse to start.
	c.AwaitFullISRs("other")
	mount := c.unmount()
	c.Kill(2)
	c.must(os.RemoveAll(filepath.Join(c.Node(2).DataDir, topic+"-0")))
	c.Start(2)
	c.AwaitBrokers(1, 2)
	c.AwaitLog(2, fmt.Sprint("leader_start=", localStart))
	c.AwaitFullISRs(topic)
	if local := c.localSegments(2); len(local) != 1 {
		t.Errorf("the new replica has %q", local)
	}

	c.Stop(1)
	c.write(c.client, 1, "to the new leader")
	producers, err := kadm.NewClient(c.client).DescribeProducers(c.patience(), kadm.TopicsSet{topic: {0: {}}})
	if got := producers.SortedProducers(); err != nil || len(got) != 2 {
		t.Errorf("the new leader knows the producers %+v, %v", got, err)
	}
	mount()
	c.wantValues(0)
}

func TestR43AStoreThatIsDownCostsOnlyItsOwnRecords(t *testing.T) {
	c := start(t, 1, nil)
	c.write(c.client, 30, "before")
	localStart := c.awaitOffload()
	mount := c.unmount()
	c.write(c.client, 30, "meanwhile")
	c.AwaitLog(1, "cannot upload a segment")
	c.Kill(1)
	c.Start(1)
	c.AwaitLog(1, "cannot use the remote store")
	c.write(c.client, 10, "after a restart")
	c.await(earliestLocal, localStart, localStart)
	c.await(earliest, 0, 0)
	c.wantValues(localStart)
	c.wantFetch(1, 0, kerr.KafkaStorageError)

	mount()
	c.awaitOffload()
	c.wantValues(0)
}

func TestANewBrokerNamesAStoreThatRefusesIt(t *testing.T) {
	c := newCluster(t, 1, nil)
	c.unmount()
	if r := rig.Run(t, "kbroker", c.Node(1).ConfigFile); r.ExitCode != 1 || !strings.Contains(r.Stderr, "kontiki.remote.url") || !strings.Contains(r.Stderr, c.store) {
		t.Errorf("got status %d and:\n%s", r.ExitCode, r.Stderr)
	}
}

func TestR44AnUncleanLeaderGivesUpNothingThatIsTiered(t *testing.T) {
	c := start(t, 2, nil)
	c.write(c.client, 5, "on both")
	c.Stop(2)
	c.write(c.client, 40, "on broker 1")
	tieredEnd := c.awaitOffload()
	c.set("unclean.leader.election.enable=true")
	c.Kill(1)
	c.Start(2)
	c.AwaitLog(2, "restarting a log at the end of what is tiered")
	maps.DeleteFunc(c.values, func(offset int64, _ string) bool { return offset >= tieredEnd })
	if first := c.write(c.newClient(), 1, "the new branch"); first.Offset != tieredEnd {
		t.Fatalf("the new leader writes at %d, want %d", first.Offset, tieredEnd)
	}
	c.write(c.newClient(), 20, "more of it")
	c.wantValues(0)

	c.Start(1)
	c.AwaitBrokers(1, 2)
	c.AwaitFullISRs(topic)
	c.Stop(2)
	c.wantValues(0)
}

func TestDeletionsReachTheStoreAndSurviveAFailover(t *testing.T) {
	c := start(t, 2, nil)
	c.write(c.client, 80, "record")
	localStart := c.awaitOffload()
	segments := len(c.objects(".log"))
	var before kadm.Offsets
	before.AddOffset(topic, 0, 20, -1)
	deleted, err := kadm.NewClient(c.client).DeleteRecords(c.patience(), before)
	if got := deleted[topic][0]; err != nil || got.Err != nil || got.LowWatermark != 20 {
		t.Fatalf("got %+v, %v", got, err)
	}
	c.wantFetch(1, 19, kerr.OffsetOutOfRange)
	c.Kill(1)
	c.await(earliest, 20, 20)
	c.wantValues(20)
	c.awaitObjects(".log", segments-2)

	c.set(fmt.Sprint("retention.bytes=", 3*segmentBytes))
	c.awaitObjects(".log", 3)
	c.wantValues(c.await(earliest, 21, localStart-1))

	c.set("remote.storage.enable=false remote.log.delete.on.disable=true retention.bytes=-1")
	c.awaitObjects("", 0)
	c.wantValues(c.await(earliest, localStart, localStart))

	c.write(c.client, 20, "while it is off")
	c.set("remote.storage.enable=true")
	c.await(earliestLocal, localStart+1, math.MaxInt64)
	c.wantValues(localStart)
	_, err = kadm.NewClient(c.client).DeleteTopic(c.patience(), topic)
	c.must(err)
	c.awaitObjects("", 0)
}

func TestWithCopyingOffTheRemotePartStaysAndExpiresFirst(t *testing.T) {
	c := start(t, 1, nil)
	c.write(c.client, 30, "uploaded")
	localStart := c.awaitOffload()
	c.set("remote.log.copy.disable=true local.retention.bytes=-2")
	end := c.write(c.client, 40, "local").Offset + 1
	c.wantValues(0)
	c.await(latestTiered, localStart-1, localStart-1)

	c.set(fmt.Sprint("retention.bytes=", 2*segmentBytes))
	c.awaitObjects("", 0)
	c.await(earliest, localStart+1, end-1)
}

func TestAnOldBackupFindsWhatWasTieredSince(t *testing.T) {
	c := start(t, 1, nil)
	c.write(c.client, 20, "before the backup")
	c.awaitOffload()
	backup, controller := filepath.Join(t.TempDir(), "backup"), c.Node(101)
	c.kctl("metadata backup " + backup + " -b " + c.Node(1).Address)
	c.write(c.client, 40, "after it")
	c.awaitOffload()

	c.Kill(101)
	c.wipe(101)
	c.kctl(fmt.Sprintf("metadata restore %s --config %s --generation %d --yes", backup, controller.ConfigFile, time.Now().Unix()))
	earlier := len(c.Log(101))
	c.Start(101)
	rig.Eventually(t, "the new controller to lead", func() error {
		if log := c.Log(101)[earlier:]; !strings.Contains(log, "this is the active controller") {
			return fmt.Errorf("it has logged %q", log)
		}
		return nil
	})
	c.kctl("metadata recover --broker 1 --timeout 1m --yes --bootstrap-controller " + controller.Address)
	c.AwaitLog(1, "found a partition's remote segments again")
	c.write(c.newClient(), 20, "after the restore")
	c.wantValues(0)
	c.awaitObjects(".catalog", 1)
}
