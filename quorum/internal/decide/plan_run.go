package decide

import (
	"cmp"
	"fmt"
	"maps"
	"slices"

	"github.com/twmb/franz-go/pkg/kerr"

	"github.com/kontiki-log/kontiki/internal/moveapi"
	"github.com/kontiki-log/kontiki/internal/wire"
	"github.com/kontiki-log/kontiki/metadata"
)

// maxMovesPerStep bounds the entry of one step, and so how long it holds up a failover.
const maxMovesPerStep = 1000

// TendMoves takes the next step that moves call for, if any: it finishes those that
// waited only for a lease to end, or else advances the plan.
func TendMoves(img *metadata.Image) (records []metadata.Record) {
	for id := range img.Reassigning() {
		if c := changeByID(img, id); c.moveIsDone() {
			if records = append(records, c.record()); len(records) == maxMovesPerStep {
				break
			}
		}
	}
	if len(records) > 0 || !img.Plan().IsRunning() {
		return records
	}
	s := newPlanStep(img)
	s.startMore()
	if s.Done.Moves+s.Skipped.Moves == s.Total.Moves {
		s.Stage = metadata.PlanFinished
	}
	if len(s.taken) > 0 {
		s.records = append(s.records, metadata.DequeueMoves{Positions: s.taken})
	} else if len(s.Running) == len(img.Plan().Running) {
		return nil
	}
	return append(s.records, metadata.SetPlan{Plan: &s.Plan})
}

// planStep is the next state of the plan, in the making.
type planStep struct {
	metadata.Plan
	img     *metadata.Image
	records []metadata.Record
	taken   []int
}

// newPlanStep begins by counting the moves that have ended.
func newPlanStep(img *metadata.Image) *planStep {
	s := &planStep{Plan: *img.Plan(), img: img}
	s.Running = nil
	for _, m := range img.Plan().Running {
		switch p := img.Partition(m.Partition()); {
		case p == nil || !slices.Equal(without(p.Replicas, p.Removing...), m.To):
			tally(&s.Skipped, m) // Its topic is gone, or somebody has cancelled or redirected it.
		case p.Moving():
			s.Running = append(s.Running, m)
		default:
			s.complete(m, changeByID(img, m.Partition()))
		}
	}
	return s
}

func tally(count *metadata.MoveCount, m metadata.PlannedMove) {
	count.Moves++
	count.Bytes += m.Bytes
}

// complete lets the planned leader lead, whatever auto.leader.rebalance.enable says.
func (s *planStep) complete(m metadata.PlannedMove, c *change) {
	tally(&s.Done, m)
	if c.electPreferred(); c.Leader != c.old.Leader || !slices.Equal(c.Replicas, c.old.Replicas) {
		s.records = append(s.records, c.record())
	}
}

// startMore passes over the moves that are held up, and does not count them as copying,
// so that one lost broker does not stop the rest.
func (s *planStep) startMore() {
	copying := 0
	for _, m := range s.Running {
		if holdupOf(s.img, m) == (holdup{}) {
			copying++
		}
	}
	for position, m := range s.img.QueuedMoves() {
		if copying >= s.Concurrency || len(s.Running) == moveapi.MaxConcurrency || len(s.taken) == maxMovesPerStep {
			return
		}
		switch {
		case isOvertaken(s.img, m):
			tally(&s.Skipped, m)
		case holdupOf(s.img, m) != holdup{}:
			continue
		default:
			c := changeByID(s.img, m.Partition())
			if c.aimAt(m.To); c.Moving() {
				c.Throttle = s.Throttle
				s.records, s.Running, copying = append(s.records, c.record()), append(s.Running, m), copying+1
			} else {
				s.complete(m, c)
			}
		}
		s.taken = append(s.taken, position)
	}
}

// isOvertaken holds if a move that has yet to start was planned for a cluster that is no more.
func isOvertaken(img *metadata.Image, m metadata.PlannedMove) bool {
	p := img.Partition(m.Partition())
	return p == nil || p.Moving() || !slices.Equal(p.Replicas, m.From) ||
		slices.ContainsFunc(m.To, func(id metadata.BrokerID) bool {
			return !slices.Contains(m.From, id) && (img.Broker(id) == nil || img.Cordoned(id))
		})
}

// A holdup is why a move cannot end for now. Its zero is none.
type holdup struct {
	broker metadata.BrokerID
	state  string
}

func (h holdup) String() string {
	if h.broker == metadata.NoBroker {
		return h.state
	}
	return fmt.Sprintf("broker %d %s", h.broker, h.state)
}

// holdupOf needs the partition to exist.
func holdupOf(img *metadata.Image, m metadata.PlannedMove) (h holdup) {
	if countAmong(m.To, m.From) == len(m.To) {
		return holdup{} // Only the order changes.
	}
	t := img.TopicByID(m.Topic)
	p, usable := t.Partition(m.Index), 0
	for _, id := range m.To {
		switch {
		case !img.Broker(id).Active():
			h = holdup{id, "is down"}
		case img.Lease(id) != nil:
			h = holdup{id, "has a stop lease"}
		case p.IsOffline(id):
			h = holdup{id, "has a failed disk"}
		default:
			usable++
			continue
		}
		if !slices.Contains(m.From, id) {
			return h
		}
	}
	switch {
	case p.Leader == metadata.NoBroker:
		return holdup{metadata.NoBroker, "the partition has no leader to copy from"}
	case usable < img.MinISR(t, p):
		return h
	}
	return holdup{}
}

// CancelPlan drops the moves that have yet to start, and takes back those under way.
// One whose new replica is needed by now goes on, as the plan's Running then shows.
func CancelPlan(img *metadata.Image, id metadata.UUID) (d Order) {
	switch plan := img.Plan(); {
	case plan == nil || plan.ID != id:
		d.Err = wire.Errorf(kerr.NoReassignmentInProgress, "another plan has taken that one's place; see `kctl cluster plan describe`")
		return d
	case plan.Stage > metadata.PlanRunning:
		return d
	}
	s := newPlanStep(img)
	s.Stage = metadata.PlanCancelled
	s.Running = slices.DeleteFunc(s.Running, func(m metadata.PlannedMove) bool {
		c := changeByID(img, m.Partition())
		if c.checkCancel() != nil {
			return false
		}
		c.endMove(c.Adding)
		if len(c.Replicas) == len(m.From) && countAmong(c.Replicas, m.From) == len(m.From) {
			c.Replicas = m.From
		}
		c.elect(nil) // With an ISR, no setting plays a part.
		s.records = append(s.records, c.record())
		return true
	})
	s.records = append(s.records, metadata.SetPlan{Plan: &s.Plan})
	d.Records = s.records
	return d
}

// DescribePlan reports the latest plan and the brokers.
func DescribePlan(img *metadata.Image) moveapi.Status {
	status := moveapi.Status{Plan: img.Plan()}
	for b := range img.Brokers() {
		status.Brokers = append(status.Brokers, moveapi.Broker{
			ID: b.ID, Rack: b.Rack, Up: b.Active(), Cordoned: img.Cordoned(b.ID), Replicas: img.Load(b.ID).Replicas,
		})
	}
	if status.Plan == nil {
		return status
	}
	waiting := map[holdup]int{}
	for _, m := range status.Plan.Running {
		name := ""
		if img.Partition(m.Partition()) != nil {
			name = img.TopicByID(m.Topic).Name
			waiting[holdupOf(img, m)]++
		}
		status.Running = append(status.Running, name)
	}
	if !status.Plan.IsRunning() {
		return status
	}
	for _, m := range img.QueuedMoves() {
		if !isOvertaken(img, m) {
			waiting[holdupOf(img, m)]++
		}
	}
	delete(waiting, holdup{})
	for _, h := range slices.SortedFunc(maps.Keys(waiting), func(a, b holdup) int {
		return cmp.Or(cmp.Compare(a.broker, b.broker), cmp.Compare(a.state, b.state))
	}) {
		status.Holdups = append(status.Holdups, moveapi.Holdup{Reason: h.String(), Moves: waiting[h]})
	}
	return status
}
