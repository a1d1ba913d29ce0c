package decide

import (
	"fmt"
	"slices"
	"strings"
	"testing"

	"github.com/twmb/franz-go/pkg/kerr"
	"github.com/twmb/franz-go/pkg/kmsg"

	"github.com/kontiki-log/kontiki/internal/configapi"
	"github.com/kontiki-log/kontiki/metadata"
)

func TestR15MoveEndsOnlyWhenTheNewReplicasAreInSync(t *testing.T) { runScript(t, "move_completion") }
func TestR15CancellingLeavesEnoughCopies(t *testing.T)            { runScript(t, "move_cancel") }
func TestR8R15MinISRFollowsTheReplicationFactor(t *testing.T)     { runScript(t, "move_factor") }
func TestR15NewTargetDuringAMove(t *testing.T)                    { runScript(t, "move_redirect") }
func TestOnlyAStoppedEmptyBrokerIsUnregistered(t *testing.T)      { runScript(t, "unregister") }

func init() {
	commands["move"] = (*script).doMove             // P LIST|cancel|empty [same-factor]
	commands["moves"] = (*script).doListMoves       // [P...]
	commands["unregister"] = (*script).doUnregister // ID [in-session]
}

func (c *cluster) move(topic string, index int32, replicas []int32, mayChangeFactor bool) kmsg.AlterPartitionAssignmentsResponseTopicPartition {
	d := Reassign(c.img, c.cfg, &kmsg.AlterPartitionAssignmentsRequest{
		Version: 1, AllowReplicationFactorChange: mayChangeFactor,
		Topics: []kmsg.AlterPartitionAssignmentsRequestTopic{
			{Topic: topic, Partitions: []kmsg.AlterPartitionAssignmentsRequestTopicPartition{{Partition: index, Replicas: replicas}}},
		},
	}, nil)
	c.commit(d.Records)
	return d.Reply.Topics[0].Partitions[0]
}

func (s *script) doMove() {
	var replicas []int32
	if s.has("empty") {
		replicas = []int32{}
	} else if !s.has("cancel") {
		replicas = s.list(s.args[1])
	}
	name, index, _ := strings.Cut(s.args[0], "-")
	if r := s.move(name, s.number(index), replicas, !s.has("same-factor")); r.ErrorCode != 0 {
		s.printf("%s: %s", codeName(r.ErrorCode), *r.ErrorMessage)
	}
}

func (s *script) doListMoves() {
	req := kmsg.NewPtrListPartitionReassignmentsRequest()
	for _, arg := range s.args {
		name, index, _ := strings.Cut(arg, "-")
		req.Topics = append(req.Topics, kmsg.ListPartitionReassignmentsRequestTopic{Topic: name, Partitions: []int32{s.number(index)}})
	}
	for _, t := range ListReassignments(s.img, req).Reply.Topics {
		for _, p := range t.Partitions {
			s.printf("%s-%d is moving: replicas=%v adding=%v removing=%v", t.Topic, p.Partition, p.Replicas, p.AddingReplicas, p.RemovingReplicas)
		}
	}
}

func (s *script) doUnregister() {
	d := UnregisterBroker(s.img, &kmsg.UnregisterBrokerRequest{BrokerID: int32(s.broker(0))}, s.has("in-session"))
	if s.commit(d.Records); d.Reply.ErrorCode != 0 {
		s.printf("%s: %s", codeName(d.Reply.ErrorCode), *d.Reply.ErrorMessage)
	} else if s.img.Broker(s.broker(0)) == nil {
		s.printf("broker %d is gone", s.broker(0))
	}
}

// printMove adds a line for a partition whose replicas or move have changed.
func (s *script) printMove(t *metadata.Topic, old, p *metadata.Partition) {
	if old != nil && fmt.Sprint(old.Replicas, old.Adding, old.Removing) != fmt.Sprint(p.Replicas, p.Adding, p.Removing) {
		s.printf("     replicas=%v adding=%v removing=%v min-isr=%d removal-epoch=%d", p.Replicas, p.Adding, p.Removing, s.img.MinISR(t, p), p.RemovalEpoch)
	}
}

// endsEpoch reports whether a change must raise the leader epoch.
func endsEpoch(img *metadata.Image, t *metadata.Topic, old, p *metadata.Partition) bool {
	return old.Leader != p.Leader || len(without(old.Replicas, p.Replicas...)) > 0 || img.MinISR(t, old) != img.MinISR(t, p)
}

func TestTheLastWordOnAPartitionCounts(t *testing.T) {
	c := newCluster(t, nil).start("", "", "")
	c.create(assigned("t", []int32{1}))
	asked := []kmsg.AlterPartitionAssignmentsRequestTopicPartition{{Replicas: []int32{2}}, {Replicas: []int32{3}}}
	req := &kmsg.AlterPartitionAssignmentsRequest{Topics: []kmsg.AlterPartitionAssignmentsRequestTopic{{Topic: "t", Partitions: asked}}}
	c.commit(Reassign(c.img, c.cfg, req, nil).Records)
	if p := c.img.Topic("t").Partition(0); !slices.Equal(p.Replicas, []metadata.BrokerID{3, 1}) {
		t.Errorf("got %+v, want a move to broker 3", *p)
	}

	req.Topics[0].Partitions = slices.Repeat(asked[:1], maxMovesPerRequest+1)
	if d := Reassign(c.img, c.cfg, req, nil); d.Reply.ErrorCode != kerr.PolicyViolation.Code || len(d.Records) > 0 {
		t.Errorf("a request past the limit got %s and %d records", codeName(d.Reply.ErrorCode), len(d.Records))
	}
}

func TestUnregisteringTakesSettingsAndLeaseAlong(t *testing.T) {
	c := newCluster(t, nil).start("", "")
	if err := c.set(configapi.Resource{Type: configapi.Broker, Name: "2"}, map[string]string{"leader.replication.throttled.rate": "5"}); err != nil {
		t.Fatal(err)
	}
	c.commit([]metadata.Record{metadata.SetLease{Lease: metadata.Lease{Node: 2}}})
	c.fence(2)
	c.commit(UnregisterBroker(c.img, &kmsg.UnregisterBrokerRequest{BrokerID: 2}, false).Records)
	if c.img.Broker(2) != nil || len(c.img.BrokerConfig(2)) > 0 || c.img.Lease(2) != nil {
		t.Errorf("left over: %v, %v, %v", c.img.Broker(2), c.img.BrokerConfig(2), c.img.Lease(2))
	}
}

func TestR15AcknowledgedRecordsSurviveRandomMovesAndFailures(t *testing.T) {
	var acked, finished, cancelled int
	for seed := range uint64(100) {
		t.Run(fmt.Sprint("seed", seed), func(t *testing.T) {
			s := newSimulation(t, seed, 5)
			for range 600 {
				before := s.img.Partition(s.id)
				if roll := s.rng.IntN(60); roll == 0 {
					s.moveAnywhere()
				} else if roll == 1 && s.move("t", 0, nil, true).ErrorCode == 0 {
					cancelled++
				} else if s.step(); before.Moving() && !s.img.Partition(s.id).Moving() {
					finished++
				}
				s.deleteRemoved(before)
				s.checkLeader()
			}
			s.heal()
			if s.leader() == nil {
				t.Fatalf("no leader with every broker up: %+v", *s.img.Partition(s.id))
			}
			s.checkLeader()
			s.settle()
			acked += len(s.acked)
		})
	}
	if acked == 0 || finished == 0 || cancelled == 0 {
		t.Errorf("%d records were acknowledged, %d moves finished and %d cancelled: the runs prove nothing", acked, finished, cancelled)
	}
}

func (s *simulation) moveAnywhere() {
	var target []int32
	for _, i := range s.rng.Perm(len(s.nodes))[:2+s.rng.IntN(3)] {
		target = append(target, int32(i+1))
	}
	if r := s.move("t", 0, target, true); r.ErrorCode != 0 {
		s.t.Fatalf("moving to %v: %s", target, *r.ErrorMessage)
	}
}

// deleteRemoved lets a broker that is down keep its log, as one does that is added again before it is back.
func (s *simulation) deleteRemoved(before *metadata.Partition) {
	for _, id := range without(before.Replicas, s.img.Partition(s.id).Replicas...) {
		if !s.nodes[id].down {
			s.nodes[id].log = nil
		}
	}
}

// settle requires a move to end once nothing fails.
func (s *simulation) settle() {
	for range 1000 {
		p := s.img.Partition(s.id)
		if !p.Moving() {
			return
		}
		s.fetch(p.Replicas[s.rng.IntN(len(p.Replicas))])
		s.deleteRemoved(p)
		s.checkLeader()
	}
	s.t.Fatalf("the move never ends: %+v", *s.img.Partition(s.id))
}
