package decide

import (
	"testing"

	"github.com/kontiki-log/kontiki/internal/moveapi"
	"github.com/kontiki-log/kontiki/internal/wire"
	"github.com/kontiki-log/kontiki/metadata"
)

func TestR15ADamagedReplicaKeepsThoseThatCouldRepairIt(t *testing.T) {
	c := newCluster(t, nil).start("", "", "")
	c.create(assigned("t", []int32{1, 2}))
	damages := Damages{}
	report := func(partitions ...wire.DamagedPartition) {
		if err := damages.Set(c.img, wire.DamageReport{BrokerID: 1, BrokerEpoch: int64(c.img.Broker(1).Epoch), Partitions: partitions}); err != nil {
			t.Fatal(err)
		}
	}
	want := func(allowed bool, target ...int32) {
		t.Helper()
		moves := moveapi.Moves{Targets: []moveapi.Target{{Topic: "t", Replicas: target}}}
		if err := StartMoves(c.img, c.cfg, moves, damages).Err; (err == nil) != allowed {
			t.Errorf("a move to %v got %v", target, err)
		}
	}
	report(wire.DamagedPartition{TopicID: c.img.Topic("t").ID})
	want(false, 1)
	want(true, 2)
	want(true, 2, 1)
	want(true, 1, 3)
	report()
	want(true, 1)
}

func TestR10AHoleDecidesOnlyBetweenEqualLogs(t *testing.T) {
	log := func(end, unreadable int64) Report {
		return Report{LogReport: wire.LogReport{EndOffset: end, Unreadable: unreadable, Epochs: []wire.EpochStart{{}}}}
	}
	if compareLogs(log(10, 0), log(10, 1)) <= 0 {
		t.Error("a whole log does not beat one with a hole")
	}
	if compareLogs(log(11, 5), log(10, 0)) <= 0 {
		t.Error("a shorter log wins, and would have the longer one's last record cut")
	}
}

func TestALeaderThatItsDamageBlocksIsReplacedByAWholeReplica(t *testing.T) {
	c := newCluster(t, nil).start("", "", "")
	c.create(assigned("t", []int32{1, 2, 3}))
	damages, topic := Damages{}, c.img.Topic("t").ID
	report := func(broker int32, p wire.DamagedPartition) (leader int32) {
		p.TopicID = topic
		r := wire.DamageReport{BrokerID: broker, BrokerEpoch: int64(c.img.Broker(metadata.BrokerID(broker)).Epoch), Partitions: []wire.DamagedPartition{p, p}}
		if err := damages.Set(c.img, r); err != nil {
			t.Fatal(err)
		}
		c.commit(damages.Unblock(c.img, r))
		return int32(c.img.Topic("t").Partition(0).Leader)
	}
	if report(2, wire.DamagedPartition{Blocked: true}) != 1 || report(1, wire.DamagedPartition{}) != 1 ||
		report(1, wire.DamagedPartition{Blocked: true, LeaderEpoch: 7}) != 1 {
		t.Error("the leader was replaced on a follower's word, on that of another epoch, or without need")
	}
	if leader := report(1, wire.DamagedPartition{Blocked: true}); leader != 3 {
		t.Errorf("broker %d leads, and not the whole one", leader)
	}
}
