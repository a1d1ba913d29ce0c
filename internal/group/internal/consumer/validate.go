package consumer

import (
	"encoding/binary"
	"slices"
	"strings"

	"github.com/twmb/franz-go/pkg/kerr"
	"github.com/twmb/franz-go/pkg/kmsg"

	"github.com/kontiki-log/kontiki/internal/config"
	"github.com/kontiki-log/kontiki/internal/coordinator"
	"github.com/kontiki-log/kontiki/internal/group/internal/member"
	"github.com/kontiki-log/kontiki/internal/wire"
)

const (
	maxSubscribedTopics = 20_000
)

// Validate refuses a heartbeat that is wrong in itself. g is nil if there is no such group.
func Validate(settings *config.Config, req *kmsg.ConsumerGroupHeartbeatRequest, g *Group) error {
	if fault := faultIn(req, g); fault != "" {
		return wire.Errorf(kerr.InvalidRequest, "%s", fault)
	}
	if offered := config.GroupConsumerAssignors.Get(settings); req.ServerAssignor != nil && !slices.Contains(offered, *req.ServerAssignor) {
		return wire.Errorf(kerr.UnsupportedAssignor, "ServerAssignor %s is not supported. Supported assignors: %s.",
			*req.ServerAssignor, strings.Join(offered, ", "))
	}
	return checkLimits(req.SubscribedTopicNames, &req.MemberID, req.InstanceID, req.RackID)
}

func faultIn(req *kmsg.ConsumerGroupHeartbeatRequest, g *Group) string {
	switch {
	case isBlank(&req.MemberID) && (req.Version >= 1 || req.MemberEpoch > 0 || req.MemberEpoch == leaveEpoch):
		return "MemberId can't be empty."
	case isBlank(&req.Group):
		return "GroupId can't be empty."
	case isBlank(req.InstanceID):
		return "InstanceId can't be empty."
	case isBlank(req.RackID):
		return "RackId can't be empty."
	case req.MemberEpoch < awayEpoch:
		return "MemberEpoch is invalid."
	// franz-go leaves the instance ID out, which a member that is known to be static may.
	case req.MemberEpoch == awayEpoch && req.InstanceID == nil && !g.hasStaticMember(req.MemberID):
		return "InstanceId can't be null."
	case req.MemberEpoch != joinEpoch:
		return ""
	case req.RebalanceTimeoutMillis == unchangedTimeout:
		return "RebalanceTimeoutMs must be provided in first request."
	case req.Topics == nil || len(req.Topics) > 0:
		return "TopicPartitions must be empty when (re-)joining."
	case req.SubscribedTopicNames == nil && req.SubscribedTopicRegex == nil:
		return "Either SubscribedTopicNames or SubscribedTopicRegex must be non-null when (re-)joining."
	}
	return ""
}

func (g *Group) hasStaticMember(memberID string) bool {
	return g != nil && g.members[memberID] != nil && g.members[memberID].isStatic
}

func isBlank(text *string) bool { return text != nil && strings.TrimSpace(*text) == "" }

func checkLimits(topics []string, ids ...*string) error {
	if len(topics) > maxSubscribedTopics {
		return wire.Errorf(kerr.InvalidRequest, "The subscription names %d topics; the limit is %d.", len(topics), maxSubscribedTopics)
	}
	for _, id := range ids {
		if id != nil && len(*id) > member.MaxTextBytes {
			return tooLong(*id)
		}
	}
	for _, name := range topics {
		if len(name) > member.MaxTextBytes {
			return tooLong(name)
		}
	}
	return nil
}

// checkNamesFit keeps a member's record within a segment. One that cannot be appended
// would make every group of the partition load again.
func checkNamesFit(step *coordinator.Step, topics []string) error {
	size := 0
	for _, name := range topics {
		size += binary.MaxVarintLen16 + len(name)
	}
	if size > 0 && size > member.MaxBytes(step) {
		return wire.Errorf(kerr.InvalidRequest, "The subscription's topic names take %d bytes; the limit is %d.", size, member.MaxBytes(step))
	}
	return nil
}

func tooLong(name string) error {
	return wire.Errorf(kerr.InvalidRequest, "The name that starts %.40q is %d bytes long; the limit is %d.", name, len(name), member.MaxTextBytes)
}

// size is what a member adds to the steps that write of every member: those that delete
// the group or make it classic.
func (g *Group) size(memberID string, p *profile, regex string) int {
	const overhead, recordsEach, protocolOverhead = 256, 3, 64
	size := overhead + recordsEach*(len(g.id)+len(memberID)) + len(p.instance) + len(p.client.ID) + len(regex)
	if p.classic != nil {
		for _, offered := range p.classic.protocols {
			size += protocolOverhead + len(offered.Name) + len(offered.Metadata)
		}
	}
	return size
}

// checkSize judges a change to m, or a newcomer if m is nil.
func (g *Group) checkSize(step *coordinator.Step, m *participant, memberID string, c *change) error {
	growth := g.size(memberID, &c.profile, c.interest.regex)
	if m != nil {
		growth -= g.size(m.id, &m.profile, m.subscription.regex)
	}
	if growth > 0 && g.bytes+growth > member.MaxBytes(step) {
		return wire.Errorf(kerr.GroupMaxSizeReached, "The members' names and metadata would take %d bytes; the limit is %d.", g.bytes+growth, member.MaxBytes(step))
	}
	return nil
}
