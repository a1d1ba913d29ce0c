package quorum

import (
	"errors"
	"testing"
	"time"

	"github.com/twmb/franz-go/pkg/kerr"
	"github.com/twmb/franz-go/pkg/kmsg"

	"github.com/kontiki-log/kontiki/internal/peer"
	"github.com/kontiki-log/kontiki/internal/wire"
	"github.com/kontiki-log/kontiki/metadata"
)

func TestR16BrokerStaysFencedUntilItHasItsRegistration(t *testing.T) {
	c := startCluster(t, 1, nil)
	b := c.newBroker(1, metadata.NewUUID())
	b.listen()
	b.observe()
	c.awaitNoLag(1)
	b.stopObserving()
	check(t, b.register())
	wantEqual(t, "fenced with an image from before the registration", b.heartbeat(false).IsFenced, true)
	b.observe()
	c.awaitNoLag(1)
	wantEqual(t, "fenced after catching up", b.heartbeat(false).IsFenced, false)
}

func TestR16SecondIncarnationWaitsForTheFirst(t *testing.T) {
	c := startCluster(t, 1, nil)
	first := c.startBrokers(1)[1]
	second := c.newBroker(1, metadata.NewUUID())
	wantEqual[error](t, "the registration", second.register(), kerr.DuplicateBrokerRegistration)
	c.awaitLog("refused the registration of broker 1")
	c.kill(101)
	c.start(101)
	wantEqual[error](t, "the registration with a new controller", second.register(), kerr.DuplicateBrokerRegistration)

	first.heartbeat(false)
	first.kill()
	c.await("the successor to be admitted", func() bool { return second.register() == nil })
	first.control = c.quorum
	wantEqual(t, "the old epoch's heartbeat", first.heartbeat(false).ErrorCode, kerr.StaleBrokerEpoch.Code)
}

func TestKilledBrokerIsFencedWithoutATimeout(t *testing.T) {
	c := startCluster(t, 1, nil)
	brokers := c.startBrokers(2)
	partition := c.createTopic("t", 1, 1, 2)
	brokers[1].stopObserving()
	brokers[1].port.Close()
	brokers[1].kill()
	c.await("the new leader to be published", func() bool { return brokers[2].image.Load().Partition(partition).Leader == 2 })
}

func TestNewControllerProbesBrokersThatItHasNotHeard(t *testing.T) {
	c := startCluster(t, 1, nil)
	brokers := c.startBrokers(2)
	c.kill(101)
	brokers[1].kill()
	c.start(101)
	c.await("the dead broker to be fenced", brokers[1].fenced)
	wantEqual(t, "the silent broker's fencing", brokers[2].fenced(), false)
}

func TestSilentBrokerIsFencedAndReturns(t *testing.T) {
	c := startCluster(t, 1, properties{"broker.session.timeout.ms": "300"})
	b := c.startBrokers(1)[1]
	c.awaitLog("fenced a broker: no heartbeat for 300ms")
	wantEqual(t, "fenced after a heartbeat", b.heartbeat(false).IsFenced, false)
}

func TestR17ShutdownWaitsUntilOthersKnowTheyLead(t *testing.T) {
	c := startCluster(t, 1, nil)
	brokers := c.startBrokers(2)
	partition := c.createTopic("t", 1, 1, 2)
	brokers[2].awaitTopic("t")
	brokers[2].stopObserving()

	start := time.Now()
	if brokers[1].heartbeat(true).ShouldShutdown && time.Since(start) < handoverLimit {
		t.Fatal("broker 1 was let go before broker 2 knew that it leads")
	}
	wantEqual(t, "the leader", c.image().Partition(partition).Leader, 2)
	brokers[2].observe()
	c.await("permission to stop", func() bool { return brokers[1].heartbeat(true).ShouldShutdown })
	if brokers[2].image.Load().Partition(partition).Leader != 2 && time.Since(start) < handoverLimit {
		t.Fatal("broker 2 has not published the move")
	}
	wantEqual(t, "fenced", brokers[1].fenced(), true)
	check(t, c.newBroker(1, metadata.NewUUID()).register())
}

func TestR17SilentBrokerDoesNotBlockAShutdown(t *testing.T) {
	c := startCluster(t, 1, nil)
	brokers := c.startBrokers(2)
	brokers[2].stopObserving()
	c.await("permission to stop", func() bool { return brokers[1].heartbeat(true).ShouldShutdown })
}

func TestPreferredLeaderReturnsOnceInSync(t *testing.T) {
	c := startCluster(t, 1, nil)
	brokers := c.startBrokers(2)
	id := c.createTopic("t", 1, 1, 2)
	brokers[1].kill()
	back := c.newBroker(1, brokers[1].directory)
	back.join()
	p := c.image().Partition(id)
	wantEqual(t, "the leader", p.Leader, 2)

	change := kmsg.NewAlterPartitionRequestTopicPartition()
	change.LeaderEpoch, change.PartitionEpoch = int32(p.LeaderEpoch), p.Epoch
	change.NewEpochISR = []kmsg.AlterPartitionRequestTopicPartitionNewEpochISR{{BrokerID: 1, BrokerEpoch: back.epoch}, {BrokerID: 2, BrokerEpoch: brokers[2].epoch}}
	resp := send[*kmsg.AlterPartitionResponse](c, c.quorum, &kmsg.AlterPartitionRequest{
		BrokerID: 2, BrokerEpoch: brokers[2].epoch,
		Topics: []kmsg.AlterPartitionRequestTopic{{TopicID: id.Topic, Partitions: []kmsg.AlterPartitionRequestTopicPartition{change}}},
	})
	check(t, kerr.ErrorForCode(resp.Topics[0].Partitions[0].ErrorCode))
	c.awaitLeader(id, 1)
}

// crashAll leaves a partition of 1, 2 and 3 whose last eligible replicas were 2 and 3.
// Those two are back; 1 is not.
func crashAll(c *cluster) (metadata.PartitionID, map[int32]*broker) {
	brokers := c.startBrokers(3)
	id := c.createTopic("t", 1, 1, 2, 3)
	for _, b := range []*broker{brokers[1], brokers[2], brokers[3]} {
		b.port.Close()
		b.kill()
		c.await("the broker to be fenced", b.fenced)
		brokers[b.id] = c.newBroker(b.id, b.directory)
	}
	brokers[2].join()
	brokers[3].join()
	return id, brokers
}

func (b *broker) report(id metadata.PartitionID, end int64) error {
	_, err := peer.Ask(b.c.ctx, b.control, wire.ReportLogs, wire.LogReports{BrokerID: b.id, BrokerEpoch: b.epoch, Logs: []wire.LogReport{{
		TopicID: id.Topic, LeaderEpoch: int32(b.c.image().Partition(id).LeaderEpoch), EndOffset: end, Epochs: []wire.EpochStart{{}},
	}}})
	return err
}

func TestR10MostCompleteLogIsElected(t *testing.T) {
	c := startCluster(t, 1, nil)
	id, brokers := crashAll(c)
	check(t, brokers[3].report(id, 5))
	check(t, brokers[2].report(id, 7))
	brokers[1].join()
	wantEqual(t, "the leader while a replica has not reported", c.image().Partition(id).Leader, metadata.NoBroker)
	brokers[1].epoch--
	if err := brokers[1].report(id, 9); !errors.Is(err, kerr.StaleBrokerEpoch) {
		t.Fatalf("a report from another broker epoch gave %v", err)
	}
	brokers[1].epoch++
	check(t, brokers[1].report(id, 9))
	c.awaitLeader(id, 1)
}

func TestR10WaitForOtherReplicasIsBounded(t *testing.T) {
	c := startCluster(t, 1, nil)
	id, brokers := crashAll(c)
	c.kill(101)
	c.nodes[101].Properties["broker.session.timeout.ms"] = "500"
	c.start(101)
	c.await("an election without broker 1", func() bool {
		for replica, end := range map[int32]int64{2: 7, 3: 5} {
			brokers[replica].heartbeat(false)
			check(t, brokers[replica].report(id, end))
		}
		return c.image().Partition(id).Leader == 2
	})
}

func TestR32ProducerIDsAreNeverReused(t *testing.T) {
	c := startCluster(t, 3, nil)
	b := c.startBrokers(1)[1]
	allocate := func() *kmsg.AllocateProducerIDsResponse {
		resp := send[*kmsg.AllocateProducerIDsResponse](c, c.quorum, &kmsg.AllocateProducerIDsRequest{BrokerID: 1, BrokerEpoch: b.epoch})
		check(t, kerr.ErrorForCode(resp.ErrorCode))
		return resp
	}
	first := allocate()
	c.kill(c.active())
	if second := allocate(); first.ProducerIDLen == 0 || second.ProducerIDStart < first.ProducerIDStart+int64(first.ProducerIDLen) {
		t.Fatalf("got the blocks %+v and %+v", first, second)
	}
}

func TestLongPollEndsWhenABrokerFallsSilent(t *testing.T) {
	c := startCluster(t, 1, properties{"broker.session.timeout.ms": "5000"})
	b := c.startBrokers(1)[1]
	at := wire.MetadataPosition{ClusterID: clusterID, BrokerID: 9, MaxWaitMillis: 30_000}
	for {
		reply, err := peer.Ask(c.ctx, c.quorum, wire.FetchMetadata, at)
		check(t, err)
		if len(reply.Silent) > 0 {
			wantEqual(t, "the silent broker", reply.Silent[0], 1)
			wantEqual(t, "fenced when the news came", b.fenced(), false)
			return
		}
		at.Offset = reply.NextOffset
	}
}
