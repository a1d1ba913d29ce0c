package consumer

import (
	"github.com/twmb/franz-go/pkg/kerr"

	"github.com/kontiki-log/kontiki/internal/coordinator"
	"github.com/kontiki-log/kontiki/internal/group/internal/member"
	"github.com/kontiki-log/kontiki/internal/wire"
	"github.com/kontiki-log/kontiki/metadata"
)

// firstCommitVersion is the first version of OffsetCommit whose senders understand STALE_MEMBER_EPOCH.
const firstCommitVersion = 9

// CheckCommit fences a commit of offsets. One with an epoch that the member has since
// left behind is good for the partitions that it has held from that epoch on (KIP-1251),
// and perPartition, if it is not nil, refuses the others.
func (g *Group) CheckCommit(_ *coordinator.Step, c member.Committer) (perPartition func(metadata.UUID, int32) error, err error) {
	anonymous := c.Generation == -1 && c.MemberID == "" && c.InstanceID == nil
	if c.Generation < 0 && g.IsEmpty() || c.Transactional && anonymous {
		return nil, nil
	}
	m, err := g.find(c.MemberID, nil)
	switch {
	case err != nil:
		return nil, err
	case !c.Transactional && m.classic == nil && c.Version < firstCommitVersion:
		return nil, wire.Errorf(kerr.UnsupportedVersion, "OffsetCommit version %d or above must be used by members using the consumer group protocol.", firstCommitVersion)
	case c.Generation == m.epoch:
		return nil, nil
	case c.Generation > m.epoch:
		return nil, m.wrongEpoch(c.Generation)
	}
	return func(topic metadata.UUID, partition int32) error {
		id := metadata.PartitionID{Topic: topic, Index: partition}
		h, held := m.assigned.find(id)
		if !held {
			h, held = m.revoking.find(id)
		}
		if !held || c.Generation < h.since {
			return m.wrongEpoch(c.Generation)
		}
		return nil
	}, nil
}

// CheckFetch fences a fetch of offsets that names a member or an epoch.
func (g *Group) CheckFetch(memberID *string, epoch int32) error {
	if memberID == nil && epoch < 0 {
		return nil
	}
	var id string
	setIfGiven(&id, memberID)
	m, err := g.find(id, nil)
	if err == nil && epoch != m.epoch {
		return m.wrongEpoch(epoch)
	}
	return err
}

func (m *participant) wrongEpoch(epoch int32) error {
	kind := kerr.StaleMemberEpoch
	if m.classic != nil {
		kind = kerr.IllegalGeneration
	}
	return wire.Errorf(kind, "Member %s is at epoch %d, not %d.", m.id, m.epoch, epoch)
}
