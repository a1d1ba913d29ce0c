package decide

import (
	"bytes"
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/twmb/franz-go/pkg/kmsg"
	"pgregory.net/rapid"

	"github.com/kontiki-log/kontiki/internal/moveapi"
	"github.com/kontiki-log/kontiki/internal/wire"
	"github.com/kontiki-log/kontiki/metadata"
)

type brokerList = []metadata.BrokerID

// planning is five brokers, and a topic t whose partitions are all on 1, 2 and 3, with a minimum ISR of 2.
type planning struct {
	*cluster
	topic metadata.UUID
}

func newPlanning(t failer, partitions int) planning {
	c := newCluster(t, nil).start("", "", "", "", "")
	c.create(assigned("t", slices.Repeat([][]int32{{1, 2, 3}}, partitions)...))
	p := planning{c, c.img.Topic("t").ID}
	c.commit([]metadata.Record{metadata.SetTopicConfig{Topic: p.topic, Name: "min.insync.replicas", Value: new("2")}})
	return p
}

func (c planning) id(index int32) metadata.PartitionID {
	return metadata.PartitionID{Topic: c.topic, Index: index}
}

func (c planning) state(index int32) *metadata.Partition { return c.img.Partition(c.id(index)) }

// part is a whole plan that takes partition 0 to the first target, and so on.
func (c planning) part(concurrency int, targets ...brokerList) moveapi.Part {
	part := moveapi.Part{Plan: metadata.Plan{ID: c.newID(), Throttle: 100, Concurrency: concurrency, Total: metadata.MoveCount{Moves: len(targets)}}}
	for i, to := range targets {
		part.Moves = append(part.Moves, metadata.PlannedMove{Topic: c.topic, Index: int32(i), From: brokerList{1, 2, 3}, To: to})
	}
	return part
}

// want commits a decision, which must be refused with text, or accepted if there is none.
func (c planning) want(d Order, text string) {
	c.t.Helper()
	if c.commit(d.Records); (d.Err == nil) != (text == "") || d.Err != nil && !strings.Contains(d.Err.Error(), text) {
		c.t.Fatalf("got %v, want %q", d.Err, text)
	}
}

func (c planning) load(part moveapi.Part, refusal string) {
	c.t.Helper()
	c.want(LoadPlan(c.img, part, time.Time{}), refusal)
}

func (c planning) moveByHand(index int32, to ...int32) Order {
	return StartMoves(c.img, c.cfg, moveapi.Moves{Targets: []moveapi.Target{{Topic: "t", Index: index, Replicas: to}}}, nil)
}

func (c planning) tend() {
	for records := TendMoves(c.img); len(records) > 0; records = TendMoves(c.img) {
		c.commit(records)
	}
}

// catchUp brings every active replica of a partition into its ISR.
func (c planning) catchUp(index int32) {
	if p := c.state(index); p != nil && p.Leader != metadata.NoBroker {
		c.alter(c.proposal(c.id(index), slices.DeleteFunc(slices.Clone(p.Replicas), func(id metadata.BrokerID) bool { return !c.img.Broker(id).Active() })))
	}
}

// failOver leaves nothing but a snapshot.
func (c planning) failOver() {
	var snapshot bytes.Buffer
	err := c.img.WriteSnapshot(&snapshot)
	if err == nil {
		c.img, err = metadata.ReadSnapshot(&snapshot)
	}
	if err != nil {
		c.t.Fatalf("%v", err)
	}
}

func (c planning) wantProgress(stage metadata.PlanStage, running, done, skipped int) {
	c.t.Helper()
	c.tend()
	if p := c.img.Plan(); p.Stage != stage || len(p.Running) != running || p.Done.Moves != done || p.Skipped.Moves != skipped {
		c.t.Fatalf("got %+v, want stage %d with %d running, %d done and %d skipped", *p, stage, running, done, skipped)
	}
}

func (c planning) wantReplicas(index int32, replicas ...metadata.BrokerID) {
	c.t.Helper()
	if p := c.state(index); !slices.Equal(p.Replicas, replicas) {
		c.t.Fatalf("t-%d is %+v, want replicas %v", index, *p, replicas)
	}
}

func TestAPlanRunsAFewMovesAtATimeThroughFailovers(t *testing.T) {
	c := newPlanning(t, 4)
	c.load(c.part(2, brokerList{4, 2, 3}, brokerList{1, 5, 3}, brokerList{3, 2, 1}, brokerList{2, 4, 3}), "")
	c.wantProgress(metadata.PlanRunning, 2, 0, 0)
	c.load(c.part(1, brokerList{5, 2, 3}), "is running")
	c.want(ThrottleMoves(c.img, 7), "")
	c.failOver()
	c.catchUp(0)
	c.wantProgress(metadata.PlanRunning, 2, 2, 0)
	for i, want := range []int64{0, 7, 0, 7} {
		if got := c.state(int32(i)).Throttle; got != want {
			t.Errorf("t-%d has throttle %d, want %d", i, got, want)
		}
	}
	c.failOver()
	c.catchUp(1)
	c.catchUp(3)
	c.wantProgress(metadata.PlanFinished, 0, 4, 0)
	for i, want := range (brokerList{4, 1, 3, 2}) {
		if p := c.state(int32(i)); p.Leader != want || p.Moving() {
			t.Errorf("t-%d is %+v, want it settled under leader %d", i, *p, want)
		}
	}
}

func TestAPlanIsLoadedInPartsAndRefusedWhole(t *testing.T) {
	c := newPlanning(t, 2)
	c.want(Cordon(c.img, 5, true), "")
	inParts := func(second brokerList, index int32) (moveapi.Part, moveapi.Part) {
		a := c.part(1, brokerList{4, 2, 3}, second)
		b := moveapi.Part{Plan: a.Plan, First: 1, Moves: a.Moves[1:]}
		a.Moves, b.Moves[0].Index = a.Moves[:1], index
		return a, b
	}
	for _, bad := range []struct {
		to      brokerList
		index   int32
		refusal string
	}{
		{brokerList{9, 2, 3}, 1, "t-1: The manual partition assignment includes broker 9, but no such"},
		{brokerList{4, 4, 3}, 1, "more than once"},
		{brokerList{2, 3}, 1, "changed from 3 to 2"},
		{brokerList{5, 2, 3}, 1, "cordoned"},
		{brokerList{1, 4, 3}, 0, "t-0 is in the plan twice"},
	} {
		first, last := inParts(bad.to, bad.index)
		c.load(first, "")
		c.wantProgress(metadata.PlanLoading, 0, 0, 0)
		if c.load(last, bad.refusal); c.img.Plan() != nil || c.state(0).Moving() {
			t.Fatalf("%v left %+v", bad.to, c.img.Plan())
		}
	}
	c.load(c.part(0, brokerList{4, 2, 3}), "0 moves at a time")

	stale, staleEnd := inParts(brokerList{1, 4, 3}, 1)
	first, last := inParts(brokerList{1, 4, 3}, 1)
	for _, part := range []moveapi.Part{stale, first, first} {
		c.load(part, "")
	}
	c.load(staleEnd, "another plan has taken")
	c.load(last, "")
	c.load(last, "")
	c.wantProgress(metadata.PlanRunning, 1, 0, 0)
}

func TestAPlanGoesOnRoundALostBroker(t *testing.T) {
	c := newPlanning(t, 3)
	c.load(c.part(1, brokerList{4, 2, 3}, brokerList{1, 4, 3}, brokerList{1, 2, 5}), "")
	c.wantProgress(metadata.PlanRunning, 1, 0, 0)
	c.fence(4)
	c.wantProgress(metadata.PlanRunning, 2, 0, 0)
	c.catchUp(2)
	c.wantProgress(metadata.PlanRunning, 1, 1, 0)
	if got := DescribePlan(c.img).Holdups; !slices.Equal(got, []moveapi.Holdup{{Reason: "broker 4 is down", Moves: 2}}) {
		t.Errorf("got holdups %v", got)
	}
	c.heartbeat(c.beat(4), false)
	c.catchUp(0)
	c.wantProgress(metadata.PlanRunning, 1, 2, 0)
}

func TestAPlanSkipsWhatOtherChangesOvertake(t *testing.T) {
	c := newPlanning(t, 5)
	c.load(c.part(1, brokerList{4, 2, 3}, brokerList{4, 2, 3}, brokerList{5, 2, 3}, brokerList{4, 2, 3}, brokerList{4, 2, 3}), "")
	c.wantProgress(metadata.PlanRunning, 1, 0, 0)
	c.want(c.moveByHand(0, 1, 2, 5), "")
	c.want(c.moveByHand(1, 3, 2, 1), "")
	c.want(Cordon(c.img, 5, true), "")
	c.wantProgress(metadata.PlanRunning, 1, 0, 3)
	c.wantReplicas(0, 1, 2, 5, 3)
	c.wantReplicas(1, 3, 2, 1)
	c.commit([]metadata.Record{metadata.DeleteTopic{ID: c.topic}})
	if got := DescribePlan(c.img).Running; !slices.Equal(got, []string{""}) {
		t.Errorf("got running %q", got)
	}
	c.wantProgress(metadata.PlanFinished, 0, 0, 5)
}

func TestR15CancellingAPlanKeepsTheReplicasThatRecordsDependOn(t *testing.T) {
	c := newPlanning(t, 3)
	c.load(c.part(2, brokerList{4, 2, 3}, brokerList{1, 4, 5}, brokerList{4, 2, 3}), "")
	c.tend()
	c.alter(c.proposal(c.id(0), brokerList{1, 2, 3}))
	c.alter(c.proposal(c.id(1), brokerList{1, 4}))
	c.want(CancelPlan(c.img, c.newID()), "another plan")
	for range 2 {
		c.want(CancelPlan(c.img, c.img.Plan().ID), "")
	}
	c.wantProgress(metadata.PlanCancelled, 1, 0, 0)
	c.wantReplicas(0, 1, 2, 3)
	c.wantReplicas(1, 1, 4, 5, 2, 3)
	c.wantReplicas(2, 1, 2, 3)
}

func TestR15AMoveCountsALeasedBrokerAsDown(t *testing.T) {
	c := newPlanning(t, 2)
	c.want(c.moveByHand(0, 2, 4), "")
	c.want(c.moveByHand(1, 1, 4, 5), "")
	c.commit([]metadata.Record{metadata.SetLease{Lease: metadata.Lease{Node: 2}}})
	c.catchUp(0)
	c.wantReplicas(0, 2, 4, 1, 3)

	c.alter(c.proposal(c.id(1), brokerList{1, 2, 4}))
	if err := newMover(c.img, c.cfg, nil).cancel(c.id(1)); err == nil || !strings.Contains(err.Error(), "stop lease") {
		t.Errorf("cancelling gave %v", err)
	}
	c.commit([]metadata.Record{metadata.EndLease{Node: 2}})
	c.wantReplicas(0, 2, 4)
}

func TestAPlanEndsWhateverHappensMeanwhile(t *testing.T) {
	rapid.Check(t, func(t *rapid.T) {
		const partitions = 6
		c := newPlanning(t, partitions)
		broker, partition := rapid.Int32Range(1, 5), rapid.Int32Range(0, partitions-1)
		target := rapid.SliceOfNDistinct(broker, 3, 3, rapid.ID)
		var targets []brokerList
		for range partitions {
			targets = append(targets, convertIDs[metadata.BrokerID](target.Draw(t, "target")))
		}
		c.load(c.part(rapid.IntRange(1, 3).Draw(t, "concurrency"), targets...), "")
		someBroker := func(t *rapid.T) metadata.BrokerID { return metadata.BrokerID(broker.Draw(t, "broker")) }
		t.Repeat(map[string]func(*rapid.T){
			"tend":      func(*rapid.T) { c.commit(TendMoves(c.img)) },
			"fail over": func(*rapid.T) { c.failOver() },
			"catch up":  func(t *rapid.T) { c.catchUp(partition.Draw(t, "partition")) },
			"fence":     func(t *rapid.T) { c.fence(someBroker(t)) },
			"return":    func(t *rapid.T) { c.heartbeat(c.beat(someBroker(t)), false) },
			"by hand": func(t *rapid.T) {
				c.want(c.moveByHand(partition.Draw(t, "partition"), target.Draw(t, "target")...), "")
			},
			"": func(t *rapid.T) {
				plan := c.img.Plan()
				moves := plan.Done.Moves + plan.Skipped.Moves + len(plan.Running)
				for range c.img.QueuedMoves() {
					moves++
				}
				if moves != partitions {
					t.Fatalf("%+v accounts for %d moves", *plan, moves)
				}
			},
		})
		for b := range c.img.Brokers() {
			c.heartbeat(c.beat(b.ID), false)
		}
		for i := range int32(partitions * (partitions + 1)) {
			c.catchUp(i % partitions)
			c.tend()
		}
		if plan := c.img.Plan(); plan.Stage != metadata.PlanFinished {
			t.Fatalf("got %+v", *plan)
		}
	})
}

func TestMovesByHandStartTogetherOrNotAtAll(t *testing.T) {
	c := newPlanning(t, 2)
	req := moveapi.Moves{Throttle: 9, Targets: []moveapi.Target{{Topic: "t", Replicas: []int32{4, 2, 3}}, {Topic: "t", Index: 1}}}
	c.want(StartMoves(c.img, c.cfg, req, nil), "t-1: The manual partition assignment includes an empty replica list")
	c.wantReplicas(0, 1, 2, 3)
	req.Targets = req.Targets[:1]
	c.want(StartMoves(c.img, c.cfg, req, nil), "")
	if c.want(c.moveByHand(0, 5, 2, 3), ""); c.state(0).Throttle != 9 {
		t.Errorf("a new target lost the throttle: %+v", *c.state(0))
	}
}

func TestACordonedBrokerGetsNoNewReplica(t *testing.T) {
	c := newPlanning(t, 1)
	beat := c.beat(4)
	beat.CordonedLogDirs = c.registration(4).LogDirs
	c.heartbeat(beat, false)
	c.register(c.registration(4), false)
	c.want(Cordon(c.img, 5, true), "")
	c.want(Cordon(c.img, 9, true), "broker 9 is not registered; the brokers are 1, 2, 3, 4, 5")

	c.create(sized("placed", 10, 3))
	c.commit(CreatePartitions(c.img, c.cfg, &kmsg.CreatePartitionsRequest{Topics: []kmsg.CreatePartitionsRequestTopic{{Topic: "placed", Count: 20}}}).Records)
	if got := c.img.Load(4).Replicas + c.img.Load(5).Replicas; got != 0 || c.img.Topic("placed").PartitionCount() != 20 {
		t.Errorf("the cordoned brokers got %d replicas", got)
	}
	for _, result := range c.tryCreate(sized("wide", 1, 4), assigned("by-hand", []int32{1, 4})) {
		if err := wire.ErrorFor(result.ErrorCode, result.ErrorMessage); err == nil || !strings.Contains(err.Error(), "cordoned") {
			t.Errorf("creating %s gave %v", result.Topic, err)
		}
	}
	c.want(c.moveByHand(0, 5, 2, 3), "broker 5, but all its log directories are cordoned")

	c.want(Cordon(c.img, 4, false), "")
	c.want(Cordon(c.img, 5, false), "")
	if c.create(sized("wide", 1, 5)); len(c.img.BrokerConfig(5)) > 0 {
		t.Errorf("uncordoning left %v", c.img.BrokerConfig(5))
	}
}
