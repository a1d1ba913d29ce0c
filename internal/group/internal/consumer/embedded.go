package consumer

import (
	"encoding/binary"
	"errors"
	"slices"

	"github.com/twmb/franz-go/pkg/kmsg"

	"github.com/kontiki-log/kontiki/internal/group/internal/assign"
	"github.com/kontiki-log/kontiki/metadata"
)

// latestEmbeddedVersion is that of the subscriptions and assignments which classic
// consumers put in JoinGroup and SyncGroup.
const latestEmbeddedVersion = 3

var errNegativeVersion = errors.New("its version is negative")

// An embeddedSubscription is what a classic member says when it joins.
type embeddedSubscription struct {
	interest interest
	rack     string
	owned    claim // never nil: a member that lists nothing has given everything up
}

func readSubscription(img *metadata.Image, raw []byte) (embeddedSubscription, error) {
	var sent kmsg.ConsumerMemberMetadata
	if err := sent.ReadFrom(raw); err != nil {
		return embeddedSubscription{}, err
	}
	if sent.Version < 0 {
		return embeddedSubscription{}, errNegativeVersion
	}
	s := embeddedSubscription{interest: interest{names: sortedSet(sent.Topics)}, owned: claim{}}
	setIfGiven(&s.rack, sent.Rack)
	for _, owned := range sent.OwnedPartitions {
		s.owned = s.owned.add(img, owned.Topic, owned.Partitions)
	}
	return s, checkLimits(sent.Topics)
}

func (c claim) add(img *metadata.Image, name string, partitions []int32) claim {
	if topic := img.Topic(name); topic != nil {
		return append(c, kmsg.ConsumerGroupHeartbeatRequestTopic{TopicID: topic.ID, Partitions: partitions})
	}
	return c
}

// existing lists the claimed partitions that there are, in order.
func (c claim) existing(img *metadata.Image) []metadata.PartitionID {
	var ids []metadata.PartitionID
	for _, topic := range c {
		for _, index := range topic.Partitions {
			if id := (metadata.PartitionID{Topic: topic.TopicID, Index: index}); img.Partition(id) != nil {
				ids = append(ids, id)
			}
		}
	}
	slices.SortFunc(ids, assign.Compare)
	return slices.Compact(ids)
}

func (s *subscription) embedded() []byte {
	return (&kmsg.ConsumerMemberMetadata{Topics: s.allNames()}).AppendTo(nil)
}

func embeddedAssignment(img *metadata.Image, sorted []metadata.PartitionID, version int16) []byte {
	assignment := kmsg.ConsumerMemberAssignment{Version: version}
	for _, t := range named(img, sorted) {
		assignment.Topics = append(assignment.Topics, kmsg.ConsumerMemberAssignmentTopic{Topic: t.Topic, Partitions: t.Partitions})
	}
	return assignment.AppendTo(nil)
}

// embeddedVersion is the latest that both the member and this broker know.
func (c *classicProfile) embeddedVersion() int16 {
	if raw := c.protocols[0].Metadata; len(raw) >= 2 {
		return int16(min(binary.BigEndian.Uint16(raw), latestEmbeddedVersion))
	}
	return 0
}
