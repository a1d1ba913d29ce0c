package consumer

import (
	"slices"

	"github.com/twmb/franz-go/pkg/kerr"
	"github.com/twmb/franz-go/pkg/kmsg"

	"github.com/kontiki-log/kontiki/internal/config"
	"github.com/kontiki-log/kontiki/internal/coordinator"
	"github.com/kontiki-log/kontiki/internal/group/internal/assign"
	"github.com/kontiki-log/kontiki/internal/group/internal/member"
	"github.com/kontiki-log/kontiki/internal/wire"
	"github.com/kontiki-log/kontiki/metadata"
)

func allows(step *coordinator.Step, direction string) bool {
	policy := config.GroupConsumerMigrationPolicy.Get(step.Config)
	return policy == direction || policy == "bidirectional"
}

func cannotUpgrade(id, because string, args ...any) error {
	return wire.Errorf(kerr.GroupIDNotFound, "Cannot upgrade classic group %s to consumer group because "+because+".", append([]any{id}, args...)...)
}

// FromClassic returns a group with the members and the assignment of a classic one
// that has members. It writes nothing: Store does, once the classic group is deleted.
func FromClassic(step *coordinator.Step, id string, old *kmsg.GroupMetadataValue) (*Group, error) {
	switch limit := config.GroupConsumerMaxSize.Get(step.Config); {
	case !allows(step, "upgrade"):
		return nil, cannotUpgrade(id, "group.consumer.migration.policy is %s", config.GroupConsumerMigrationPolicy.Get(step.Config))
	case old.ProtocolType != Type:
		return nil, cannotUpgrade(id, "its protocol type is %q, not %q", old.ProtocolType, Type)
	case len(old.Members) > limit:
		return nil, cannotUpgrade(id, "it has %d members, and group.consumer.max.size is %d", len(old.Members), limit)
	}
	g := New(id)
	g.epoch = max(old.Generation, firstEpoch)
	g.assignmentEpoch = g.epoch
	owned := map[*participant]claim{}
	for i := range old.Members {
		// One that has yet to finish a join owns nothing, and is about to join again.
		if stored := &old.Members[i]; old.Protocol != nil && *old.Protocol != "" && len(stored.Subscription) > 0 {
			m, claimed, err := g.adopt(step, old, stored)
			if err != nil {
				return nil, err
			}
			owned[m] = claimed
		}
	}
	if limit := member.MaxBytes(step); g.bytes > limit {
		return nil, cannotUpgrade(id, "its members' names and metadata would take %d bytes, and the limit is %d", g.bytes, limit)
	}
	g.stale = !g.isWhollyAssigned()
	for _, m := range g.sortedMembers() {
		g.holdUnassigned(m, owned[m].existing(step.Image))
	}
	g.epochHash = g.topicsHash
	g.startTimers(step)
	return g, nil
}

func (g *Group) adopt(step *coordinator.Step, old *kmsg.GroupMetadataValue, stored *kmsg.GroupMetadataValueMember) (*participant, claim, error) {
	sent, err := readSubscription(step.Image, stored.Subscription)
	var assignment kmsg.ConsumerMemberAssignment
	if err == nil && len(stored.Assignment) > 0 {
		err = assignment.ReadFrom(stored.Assignment)
	}
	if err != nil {
		return nil, nil, cannotUpgrade(g.id, "the embedded consumer protocol of client %q is malformed: %v", stored.ClientID, err)
	}
	if len(assignment.UserData) > 0 {
		return nil, nil, cannotUpgrade(g.id, "its custom assignor %q sends members data that would be lost; switch to a default assignor first", *old.Protocol)
	}
	var given claim
	for _, t := range assignment.Topics {
		given = given.add(step.Image, t.Topic, t.Partitions)
	}

	m := &participant{id: stored.MemberID, target: given.existing(step.Image), profile: profile{
		rack: sent.rack, client: member.Client{ID: stored.ClientID, Host: stored.ClientHost},
		rebalanceTimeoutMillis: stored.RebalanceTimeoutMillis, subscription: g.subscribe(step, sent.interest, nil),
		classic: &classicProfile{stored.SessionTimeoutMillis, []kmsg.JoinGroupRequestProtocol{{Name: *old.Protocol, Metadata: stored.Subscription}}},
	}}
	m.setInstanceID(stored.InstanceID)
	m.progress = progress{epoch: old.Generation, previousEpoch: old.Generation, assigned: hold(m.target, old.Generation)}
	g.members[m.id] = m
	g.index(m)
	return m, sent.owned, nil
}

// isWhollyAssigned is false of a classic group that was caught in a rebalance.
func (g *Group) isWhollyAssigned() bool {
	for _, t := range g.topics {
		for index := range t.Partitions {
			if g.holders[metadata.PartitionID{Topic: t.ID, Index: index}] != 1 {
				return false
			}
		}
	}
	return true
}

// holdUnassigned leaves with a cooperative member what it owned when it last joined and
// nobody has been given since, as it may not have finished giving that up.
func (g *Group) holdUnassigned(m *participant, owned []metadata.PartitionID) {
	owned = slices.DeleteFunc(owned, func(id metadata.PartitionID) bool { return g.holders[id] > 0 })
	g.countProgress(m, -1)
	m.assigned = m.assigned.with(hold(owned, m.epoch))
	g.countProgress(m, 1)
	m.target = append(m.target, owned...)
	slices.SortFunc(m.target, assign.Compare)
}

const classicValueVersion = 3

// leaverSessionMillis is how long the leaver lasts in a classic group that is loaded before its rebalance ends.
const leaverSessionMillis = 1000

// Downgrade is asked after every step. If the step removed a member and left only classic
// ones, it returns the classic group that is to replace this one.
//
// That group still lists the leaver, whose leaving it must then be told of. So it
// rebalances, and would do so too if it were loaded from the record.
func (g *Group) Downgrade(step *coordinator.Step) (classic *kmsg.GroupMetadataValue, leaver string) {
	departed := g.departed
	g.departed = nil
	if departed == nil || g.members[departed.id] != nil || g.IsEmpty() || g.classic < len(g.members) ||
		!allows(step, "downgrade") || len(g.members) > config.GroupMaxSize.Get(step.Config) {
		return nil, ""
	}
	members := g.sortedMembers()
	protocol, ok := g.sharedProtocol(members[0].classic.protocols)
	if !ok {
		return nil, ""
	}
	classic = &kmsg.GroupMetadataValue{
		Version: classicValueVersion, ProtocolType: Type, Protocol: &protocol, Leader: new(members[0].id), CurrentStateTimestamp: step.Now.UnixMilli(),
	}
	for _, m := range members {
		subscription, _ := m.classic.metadataFor(protocol)
		classic.Generation = max(classic.Generation, m.epoch)
		classic.Members = append(classic.Members, kmsg.GroupMetadataValueMember{
			MemberID: m.id, InstanceID: m.instanceID(), ClientID: m.client.ID, ClientHost: m.client.Host,
			RebalanceTimeoutMillis: m.rebalanceTimeoutMillis, SessionTimeoutMillis: m.classic.sessionTimeoutMillis,
			Subscription: subscription, Assignment: embeddedAssignment(step.Image, m.held(), m.classic.embeddedVersion()),
		})
	}
	classic.Members = append(classic.Members, kmsg.GroupMetadataValueMember{
		MemberID: departed.id, ClientID: departed.client.ID, ClientHost: departed.client.Host, SessionTimeoutMillis: leaverSessionMillis,
		Subscription: (&subscription{}).embedded(),
	})
	return classic, departed.id
}
