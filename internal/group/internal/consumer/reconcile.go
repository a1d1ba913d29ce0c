package consumer

import (
	"cmp"
	"maps"
	"slices"
	"time"

	"github.com/twmb/franz-go/pkg/kmsg"

	"github.com/kontiki-log/kontiki/internal/config"
	"github.com/kontiki-log/kontiki/internal/coordinator"
	"github.com/kontiki-log/kontiki/internal/group/internal/assign"
	"github.com/kontiki-log/kontiki/metadata"
)

var assignors = map[string]func(assign.Group) [][]metadata.PartitionID{"uniform": assign.Uniform, "range": assign.Range}

// assignor is the one that most members ask for. A tie goes to the first in the settings.
func (g *Group) assignor(step *coordinator.Step) string {
	return slices.MaxFunc(config.GroupConsumerAssignors.Get(step.Config), func(a, b string) int { return cmp.Compare(g.votes[a], g.votes[b]) })
}

// retarget computes the target of the group's epoch, unless the last is too recent.
func (g *Group) retarget(step *coordinator.Step, interval time.Duration) {
	// A time in the future was stored by a broker with another clock.
	if age := step.Now.Sub(g.assignedAt); g.assignmentEpoch == g.epoch || 0 <= age && age < interval {
		return
	}
	for _, regex := range slices.Sorted(maps.Keys(g.patterns)) {
		if g.patterns[regex].unwritten {
			g.writePattern(step, regex)
		}
	}
	members := g.sortedMembers()
	for i, target := range assignors[g.assignor(step)](g.problem(members)) {
		if m := members[i]; !slices.Equal(m.target, target) {
			m.target = target
			g.writeTarget(step, m)
		}
	}
	g.assignmentEpoch, g.assignedAt, g.changedAt, g.settled = g.epoch, step.Now, step.Now, 0
	g.writeAssignmentEpoch(step)
}

func (g *Group) problem(members []*participant) assign.Group {
	topics := g.existingTopics()
	problem := assign.Group{Topics: make([]assign.Topic, len(topics)), Members: make([]assign.Member, len(members))}
	topicIndex := make(map[string]int, len(topics))
	for i, t := range topics {
		problem.Topics[i], topicIndex[t.name] = t.Topic, i
	}
	subscriptionIndex := make(map[*subscription]int, len(g.subscriptions))
	for i, m := range members {
		s, known := subscriptionIndex[m.subscription]
		if !known {
			s = len(problem.Subscriptions)
			subscriptionIndex[m.subscription] = s
			problem.Subscriptions = append(problem.Subscriptions, m.subscription.indexes(topicIndex))
		}
		problem.Members[i] = assign.Member{ID: m.id, Instance: m.instance, Subscription: s, Current: m.target}
	}
	return problem
}

// A claim is the partitions that a member says it owns. It is nil if it does not say.
type claim []kmsg.ConsumerGroupHeartbeatRequestTopic

func (c claim) includes(match func(metadata.PartitionID) bool) bool {
	for _, topic := range c {
		for _, index := range topic.Partitions {
			if match(metadata.PartitionID{Topic: topic.TopicID, Index: index}) {
				return true
			}
		}
	}
	return false
}

func (c claim) mayOwnAny(held holdings) bool {
	return len(held) > 0 && (c == nil || c.includes(held.has))
}

// hasGivenUp needs no word on deleted topics. Nobody waits for their partitions, and a client
// that dropped them before it was asked to sees no change to acknowledge.
func (c claim) hasGivenUp(img *metadata.Image, revoking holdings) bool {
	if c != nil {
		return !c.includes(revoking.has)
	}
	return !slices.ContainsFunc(revoking, func(h holding) bool { return img.TopicByID(h.Topic) != nil })
}

func (c claim) isWithin(held holdings) bool {
	return c != nil && !c.includes(func(id metadata.PartitionID) bool { return !held.has(id) })
}

// covers may be misled by a claim that names a partition twice.
func (c claim) covers(held holdings) bool {
	missing := len(held)
	return missing == 0 || c.includes(func(id metadata.PartitionID) bool {
		if held.has(id) {
			missing--
		}
		return missing == 0
	})
}

// reconcile takes a member as far towards its target as is safe, and reports whether it moved.
func (g *Group) reconcile(step *coordinator.Step, m *participant, owned claim, resubscribed bool) bool {
	var next progress
	switch {
	case !g.isSettled(m) && owned.hasGivenUp(step.Image, m.revoking):
		next = g.approach(step.Image, m, owned)
	case resubscribed:
		next = m.withoutUnsubscribed(step.Image, owned)
	default:
		return false
	}
	if next.equal(m.progress) {
		return false
	}
	g.setProgress(step, m, next)
	return true
}

func (g *Group) setProgress(step *coordinator.Step, m *participant, next progress) {
	g.countProgress(m, -1)
	m.progress = next
	g.countProgress(m, 1)
	g.writeProgress(step, m)
}

// approach is for a member that has given up all that it was asked to. It must give up
// whatever else its target lacks before it gets the target's epoch, or anything new.
func (g *Group) approach(img *metadata.Image, m *participant, owned claim) progress {
	kept, unwanted := m.assigned.split(func(id metadata.PartitionID) bool {
		_, targeted := slices.BinarySearchFunc(m.target, id, assign.Compare)
		return targeted && m.subscription.covers(img, id)
	})
	if owned.mayOwnAny(unwanted) {
		return progress{epoch: m.epoch, previousEpoch: m.epoch, state: unrevoked, assigned: kept, revoking: unwanted}
	}
	next := progress{epoch: g.assignmentEpoch, previousEpoch: m.epoch, state: stable}
	var gained holdings
	for _, id := range m.target {
		switch {
		case kept.has(id) || !m.subscription.covers(img, id):
		case g.isHeldByAnother(m, id):
			next.state = unreleased
		default:
			gained = append(gained, holding{id, next.epoch})
		}
	}
	next.assigned = kept.with(gained)
	return next
}

// isHeldByAnother is for a partition that is not assigned to m.
func (g *Group) isHeldByAnother(m *participant, id metadata.PartitionID) bool {
	holders := g.holders[id]
	return holders > 1 || holders == 1 && !m.revoking.has(id)
}

// withoutUnsubscribed takes away the topics that a member has dropped, ahead of the next target.
func (m *participant) withoutUnsubscribed(img *metadata.Image, owned claim) progress {
	kept, dropped := m.assigned.split(func(id metadata.PartitionID) bool { return m.subscription.covers(img, id) })
	next := m.progress
	if len(dropped) == 0 {
		return next
	}
	next.previousEpoch, next.assigned = m.epoch, kept
	if revoking := m.revoking.with(dropped); owned.mayOwnAny(revoking) {
		next.state, next.revoking = unrevoked, revoking
	}
	return next
}
