package consumer

import (
	"bytes"
	"slices"
	"time"

	"github.com/twmb/franz-go/pkg/kmsg"

	"github.com/kontiki-log/kontiki/internal/group/internal/assign"
	"github.com/kontiki-log/kontiki/internal/group/internal/member"
	"github.com/kontiki-log/kontiki/metadata"
)

// The member epochs that are requests.
const (
	joinEpoch  = 0
	leaveEpoch = -1
	// awayEpoch is that of a static member which has stopped, and whose partitions wait for its successor.
	awayEpoch = -2
)

// unchangedTimeout is a heartbeat's way to leave the rebalance timeout out.
const unchangedTimeout = -1

// A participant is a member. Its profile, its target and its progress are a record each.
type participant struct {
	id string
	profile
	target []metadata.PartitionID // in the order of assign.Compare
	progress

	sessionEnds time.Time
	// mustActBy is when it must have given up partitions, or made its next classic request. It may be zero.
	mustActBy time.Time
	// remindAt is when it is told its assignment again, unless it has claimed it all by then.
	remindAt time.Time
}

func newParticipant(id string) *participant {
	return &participant{id: id, progress: progress{previousEpoch: -1}}
}

// A profile is what a member has said of itself.
type profile struct {
	isStatic               bool
	instance               string
	rack, assignor         string // empty for none
	client                 member.Client
	rebalanceTimeoutMillis int32
	subscription           *subscription
	classic                *classicProfile // nil for a member that speaks the consumer protocol
}

type classicProfile struct {
	sessionTimeoutMillis int32
	protocols            []kmsg.JoinGroupRequestProtocol // never empty
}

func (p profile) equal(other profile) bool {
	a, b := p.classic, other.classic
	p.classic, other.classic = nil, nil
	if p != other || a == nil || b == nil {
		return p == other && a == b
	}
	return a.sessionTimeoutMillis == b.sessionTimeoutMillis && slices.EqualFunc(a.protocols, b.protocols,
		func(x, y kmsg.JoinGroupRequestProtocol) bool {
			return x.Name == y.Name && bytes.Equal(x.Metadata, y.Metadata)
		})
}

func (p *profile) instanceID() *string {
	if !p.isStatic {
		return nil
	}
	return new(p.instance)
}

func (p *profile) setInstanceID(id *string) {
	if id != nil {
		p.isStatic, p.instance = true, *id
	}
}

// metadataFor returns what a classic member sent for one of its protocols.
func (c *classicProfile) metadataFor(protocol string) ([]byte, bool) {
	for _, p := range c.protocols {
		if p.Name == protocol {
			return p.Metadata, true
		}
	}
	return nil, false
}

// A memberState has the value that Kafka stores.
type memberState int8

const (
	// stable: it has all that the target of its epoch gives it.
	stable memberState = iota
	// unrevoked: it keeps its epoch until it has given up some partitions.
	unrevoked
	// unreleased: it waits for partitions that others hold.
	unreleased
)

// Progress is how far a member has got towards its target. Its lists are never changed in place.
type progress struct {
	epoch, previousEpoch int32
	state                memberState
	assigned, revoking   holdings
}

func (p progress) equal(other progress) bool {
	return p.epoch == other.epoch && p.previousEpoch == other.previousEpoch && p.state == other.state &&
		slices.Equal(p.assigned, other.assigned) && slices.Equal(p.revoking, other.revoking)
}

// A holding is a partition, and the epoch at which its member was given it (KIP-1251).
type holding struct {
	metadata.PartitionID
	since int32
}

// Holdings are in the order of assign.Compare.
type holdings []holding

func hold(partitions []metadata.PartitionID, since int32) holdings {
	held := make(holdings, len(partitions))
	for i, id := range partitions {
		held[i] = holding{id, since}
	}
	return held
}

func (hs holdings) find(id metadata.PartitionID) (holding, bool) {
	i, ok := slices.BinarySearchFunc(hs, id, func(h holding, id metadata.PartitionID) int { return assign.Compare(h.PartitionID, id) })
	if !ok {
		return holding{}, false
	}
	return hs[i], true
}

func (hs holdings) has(id metadata.PartitionID) bool {
	_, ok := hs.find(id)
	return ok
}

func (hs holdings) with(more holdings) holdings {
	all := slices.Concat(hs, more)
	slices.SortFunc(all, func(a, b holding) int { return assign.Compare(a.PartitionID, b.PartitionID) })
	return all
}

func (hs holdings) split(keep func(metadata.PartitionID) bool) (kept, rest holdings) {
	for _, h := range hs {
		if keep(h.PartitionID) {
			kept = append(kept, h)
		} else {
			rest = append(rest, h)
		}
	}
	return kept, rest
}

func (hs holdings) partitions() []metadata.PartitionID {
	ids := make([]metadata.PartitionID, len(hs))
	for i, h := range hs {
		ids[i] = h.PartitionID
	}
	return ids
}

// topicPartitions is the form that partitions have on the wire and in records.
type topicPartitions struct {
	id      metadata.UUID
	indexes []int32
}

func byTopic(sorted []metadata.PartitionID) []topicPartitions {
	var topics []topicPartitions
	for _, p := range sorted {
		if len(topics) == 0 || topics[len(topics)-1].id != p.Topic {
			topics = append(topics, topicPartitions{id: p.Topic})
		}
		last := &topics[len(topics)-1]
		last.indexes = append(last.indexes, p.Index)
	}
	return topics
}
