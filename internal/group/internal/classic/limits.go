package classic

import (
	"github.com/twmb/franz-go/pkg/kerr"
	"github.com/twmb/franz-go/pkg/kmsg"

	"github.com/kontiki-log/kontiki/internal/config"
	"github.com/kontiki-log/kontiki/internal/coordinator"
	"github.com/kontiki-log/kontiki/internal/group/internal/member"
	"github.com/kontiki-log/kontiki/internal/wire"
)

// With member.MaxBytes, these bound a group's memory, its leader's JoinGroup reply and its record.
const (
	maxMemberBytes    = 1 << 20
	maxPendingMembers = 10_000

	// What a member and each of its protocols cost besides the client's own bytes.
	memberOverhead   = 256
	protocolOverhead = 64
)

func (p *participant) measure() {
	// Either name may be repeated in the member's ID.
	p.size = memberOverhead + 2*len(p.client.ID)
	if p.instanceID != nil {
		p.size += 2 * len(*p.instanceID)
	}
	for _, offered := range p.protocols {
		p.size += protocolOverhead + len(offered.Name) + len(offered.Metadata)
	}
}

func checkNames(req *kmsg.JoinGroupRequest) error {
	longest := len(req.ProtocolType)
	if req.InstanceID != nil {
		longest = max(longest, len(*req.InstanceID))
	}
	for _, offered := range req.Protocols {
		longest = max(longest, len(offered.Name))
	}
	if longest > member.MaxTextBytes {
		return wire.Errorf(kerr.InvalidRequest, "an instance ID, protocol type or protocol name has %d bytes; the limit is %d", longest, member.MaxTextBytes)
	}
	return nil
}

// checkBytes judges a member that would replace old, which may be nil.
func (g *Group) checkBytes(step *coordinator.Step, p, old *participant) error {
	total := g.bytes + p.size
	if old != nil {
		total -= old.size
	}
	switch limit := member.MaxBytes(step); {
	case p.size > maxMemberBytes:
		return wire.Errorf(kerr.MessageTooLarge, "a member's metadata has %d bytes; the limit is %d", p.size, maxMemberBytes)
	case total > limit:
		return wire.Errorf(kerr.GroupMaxSizeReached, "the members' metadata would have %d bytes; the limit is %d", total, limit)
	}
	return nil
}

// checkSize admits the first to come in a rebalance, which is how a group shrinks to a lowered limit.
func (g *Group) checkSize(step *coordinator.Step, known *participant) error {
	limit := config.GroupMaxSize.Get(step.Config)
	room := known != nil || len(g.members) < limit
	if g.state == preparing {
		room = known != nil && known.join != nil || g.joined < limit
	}
	if !room {
		return wire.Errorf(kerr.GroupMaxSizeReached, "the group is full: group.max.size is %d", limit)
	}
	return nil
}
