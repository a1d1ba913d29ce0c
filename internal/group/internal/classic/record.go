package classic

import (
	"bytes"
	"time"

	"github.com/twmb/franz-go/pkg/kmsg"

	"github.com/kontiki-log/kontiki/internal/coordinator"
	"github.com/kontiki-log/kontiki/internal/group/internal/member"
)

// KeyType is the first field of the key of a classic group's record.
const KeyType = 2

const valueVersion = 3

// Restore returns the group that a record describes. It keeps none of value's bytes.
func Restore(id string, value *kmsg.GroupMetadataValue) *Group {
	g := &Group{id: id, stored: true, state: empty, generation: value.Generation, protocolType: value.ProtocolType}
	if value.Version >= 2 && value.CurrentStateTimestamp >= 0 {
		g.since = time.UnixMilli(value.CurrentStateTimestamp)
	}
	if value.Protocol != nil {
		g.protocol = *value.Protocol
	}
	for _, m := range value.Members {
		p := &participant{
			id: m.MemberID, instanceID: m.InstanceID, client: member.Client{ID: m.ClientID, Host: m.ClientHost},
			sessionTimeout: member.Millis(m.SessionTimeoutMillis), rebalanceTimeout: member.Millis(m.RebalanceTimeoutMillis),
			protocols:  []kmsg.JoinGroupRequestProtocol{{Name: g.protocol, Metadata: bytes.Clone(m.Subscription)}},
			assignment: bytes.Clone(m.Assignment),
		}
		if value.Version == 0 {
			p.rebalanceTimeout = p.sessionTimeout
		}
		p.measure()
		g.add(p)
		g.state = stable
		if value.Leader != nil && *value.Leader == p.id {
			g.leader = p
		}
	}
	return g
}

// Snapshot is the group as a record. During a rebalance it has the assignments of the last one.
func (g *Group) Snapshot() *kmsg.GroupMetadataValue {
	value := &kmsg.GroupMetadataValue{Version: valueVersion, ProtocolType: g.protocolType, Generation: g.generation, CurrentStateTimestamp: -1}
	if !g.since.IsZero() {
		value.CurrentStateTimestamp = g.since.UnixMilli()
	}
	if g.leader != nil {
		value.Protocol, value.Leader = new(g.protocol), new(g.leader.id)
	}
	for _, p := range g.members {
		value.Members = append(value.Members, kmsg.GroupMetadataValueMember{
			MemberID: p.id, InstanceID: p.instanceID, ClientID: p.client.ID, ClientHost: p.client.Host,
			RebalanceTimeoutMillis: int32(p.rebalanceTimeout.Milliseconds()), SessionTimeoutMillis: int32(p.sessionTimeout.Milliseconds()),
			Subscription: g.subscription(p), Assignment: p.assignment,
		})
	}
	return value
}

// Store writes the group's record.
func (g *Group) Store(step *coordinator.Step) {
	g.stored = true
	step.Write(g.key(), g.Snapshot().AppendTo(nil))
}

// IsStored reports whether the log has a record of the group.
func (g *Group) IsStored() bool { return g.stored }

// Delete writes the tombstone of the group's record.
func (g *Group) Delete(step *coordinator.Step) { step.Write(g.key(), nil) }

func (g *Group) key() []byte {
	return (&kmsg.GroupMetadataKey{Version: KeyType, Group: g.id}).AppendTo(nil)
}
