package quorum

import (
	"testing"
	"time"

	"github.com/twmb/franz-go/pkg/kmsg"

	"github.com/kontiki-log/kontiki/internal/history"
	"github.com/kontiki-log/kontiki/internal/peer"
	"github.com/kontiki-log/kontiki/internal/wire"
	"github.com/kontiki-log/kontiki/metadata"
)

func (b *broker) process() wire.Registration { return wire.Registration{ID: b.id, Epoch: b.epoch} }

func (b *broker) reportLinks(timeout time.Duration, reached *broker, unreachable ...wire.Registration) {
	_, err := peer.Ask(b.c.ctx, b.control, wire.ReportLinks, wire.LinkReport{
		From: b.process(), TimeoutMillis: int32(timeout.Milliseconds()), Unreachable: unreachable, Reached: []wire.Registration{reached.process()},
	})
	check(b.c.t, err)
}

func TestFollowersReportsDeposeALeaderWhoseHeartbeatsArrive(t *testing.T) {
	c := startCluster(t, 1, properties{"auto.leader.rebalance.enable": "false", "controller.quorum.fetch.timeout.ms": "20000"})
	brokers := c.startBrokers(3)
	id := c.createTopic("orders", 2000, 1, 2, 3)
	const brief = 200 * time.Millisecond

	time.Sleep(brief)
	brokers[2].reportLinks(time.Hour, brokers[3], brokers[1].process())
	brokers[3].reportLinks(brief, brokers[2], brokers[1].process())
	wantEqual(t, "the leader while it sends no heartbeats", c.image().Partition(id).Leader, 1)

	brokers[3].reportLinks(time.Hour, brokers[2], brokers[1].process())
	for _, p := range c.image().Topic("orders").Partitions() {
		wantEqual(t, "the leader", p.Leader, 2)
	}
	events, err := peer.Ask(c.ctx, c.quorum, history.Read, history.Query{Limit: 1})
	check(t, err)
	wantEqual(t, "the cause", events.Events[0].Cause, "isolation of broker 1: brokers [2 3] cannot reach it")

	brokers[2].reportLinks(time.Hour, brokers[3])
	brokers[3].reportLinks(time.Hour, brokers[2])
	rejoin := kmsg.NewAlterPartitionRequestTopicPartition()
	rejoin.LeaderEpoch, rejoin.PartitionEpoch = 1, 1
	for _, b := range brokers {
		rejoin.NewEpochISR = append(rejoin.NewEpochISR, kmsg.AlterPartitionRequestTopicPartitionNewEpochISR{BrokerID: b.id, BrokerEpoch: b.epoch})
	}
	send[*kmsg.AlterPartitionResponse](c, c.quorum, &kmsg.AlterPartitionRequest{BrokerID: 2, BrokerEpoch: brokers[2].epoch,
		Topics: []kmsg.AlterPartitionRequestTopic{{TopicID: id.Topic, Partitions: []kmsg.AlterPartitionRequestTopicPartition{rejoin}}}})
	r := c.running[101].reign.Load()
	wantEqual(t, "partitions given back during the probation", len(r.rebalance(c.image())), 0)
	r.links.putOnProbation(c.image().Broker(metadata.BrokerID(1)), 0)
	wantEqual(t, "partitions given back after it", len(r.rebalance(c.image())), 1)
}
