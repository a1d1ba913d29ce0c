package group

import (
	"cmp"
	"errors"
	"slices"

	"github.com/twmb/franz-go/pkg/kerr"
	"github.com/twmb/franz-go/pkg/kmsg"

	"github.com/kontiki-log/kontiki/internal/coordinator"
	"github.com/kontiki-log/kontiki/internal/wire"
	"github.com/kontiki-log/kontiki/metadata"
)

type (
	fetchedTopic     = kmsg.OffsetFetchResponseGroupTopic
	fetchedPartition = kmsg.OffsetFetchResponseGroupTopicPartition
)

// Fetch serves OffsetFetch. What is asked for twice is answered once, since repeats
// would multiply the size of the reply.
func (s *Service) Fetch(c Caller, req *kmsg.OffsetFetchRequest) {
	asked := askedGroups(req)
	resp := &kmsg.OffsetFetchResponse{Groups: make([]kmsg.OffsetFetchResponseGroup, len(asked))}
	parts := gather(func() {
		if req.Version < 8 {
			unbatch(resp, req)
		}
		c.Reply(resp)
	})
	for i := range asked {
		want, result := &asked[i], &resp.Groups[i]
		result.Group = want.Group
		parts.expect()
		finish := func(err error) {
			if errors.Is(err, kerr.CoordinatorNotAvailable) {
				err = kerr.NotCoordinator // Older Java consumers take the other for fatal here.
			}
			if err != nil {
				result.ErrorCode, result.Topics = wire.Code(err), nil
			}
			parts.done()
		}
		err := s.do(want.Group, func(_ *machine, step *coordinator.Step, g *group) {
			after, refusal := g.offsetsEnd, g.members.CheckFetch(want.MemberID, want.MemberEpoch)
			if step.Doubtful {
				refusal = kerr.NotCoordinator // An old offset would take the consumer back.
			}
			if want.MemberID != nil || refusal != nil {
				after = max(after, g.membersEnd)
			}
			var unstable pending
			if req.RequireStable {
				unstable, after = g.pending, max(after, g.pendingEnd)
			}
			if want.Topics == nil {
				result.Topics = g.offsets.fetchAll(step.Image, unstable)
			} else {
				result.Topics = g.offsets.fetch(step.Image, unstable, want.Topics, req.Version >= 10)
			}
			step.ReplyAfter(after, func(lost error) { finish(cmp.Or(lost, refusal)) })
		})
		if err != nil {
			finish(err)
		}
	}
	parts.done()
}

// askedGroups gives every version the shape of the newest, with one entry for each group.
func askedGroups(req *kmsg.OffsetFetchRequest) (groups []kmsg.OffsetFetchRequestGroup) {
	if req.Version < 8 {
		only := kmsg.OffsetFetchRequestGroup{Group: req.Group, MemberEpoch: -1}
		if req.Topics != nil {
			only.Topics = make([]kmsg.OffsetFetchRequestGroupTopic, len(req.Topics))
		}
		for i, topic := range req.Topics {
			only.Topics[i] = kmsg.OffsetFetchRequestGroupTopic{Topic: topic.Topic, Partitions: topic.Partitions}
		}
		return append(groups, only)
	}
	places := map[string]int{}
	for _, asked := range req.Groups {
		switch i, repeat := places[asked.Group]; {
		case !repeat:
			places[asked.Group], groups = len(groups), append(groups, asked)
		case asked.Topics == nil || groups[i].Topics == nil:
			groups[i].Topics = nil
		default:
			groups[i].Topics = append(groups[i].Topics, asked.Topics...)
		}
	}
	return groups
}

// unbatch moves the only group to where versions before 8 have it.
func unbatch(resp *kmsg.OffsetFetchResponse, req *kmsg.OffsetFetchRequest) {
	only := resp.Groups[0]
	if resp.ErrorCode = only.ErrorCode; only.ErrorCode != 0 && req.Version < 2 {
		for _, asked := range req.Topics {
			topic := fetchedTopic{Topic: asked.Topic}
			for _, index := range asked.Partitions {
				topic.Partitions = append(topic.Partitions, uncommitted(index, only.ErrorCode))
			}
			only.Topics = append(only.Topics, topic)
		}
	}
	for _, topic := range only.Topics {
		partitions := make([]kmsg.OffsetFetchResponseTopicPartition, len(topic.Partitions))
		for i, partition := range topic.Partitions {
			partitions[i] = kmsg.OffsetFetchResponseTopicPartition(partition)
		}
		resp.Topics = append(resp.Topics, kmsg.OffsetFetchResponseTopic{Topic: topic.Topic, Partitions: partitions})
	}
}

func (o offsets) fetch(img *metadata.Image, unstable pending, asked []kmsg.OffsetFetchRequestGroupTopic, byID bool) []fetchedTopic {
	topics := make([]fetchedTopic, len(asked))
	shown := map[metadata.PartitionID]bool{}
	for i, want := range asked {
		topic, result := findTopic(img, byID, want.Topic, want.TopicID), &topics[i]
		result.Topic, result.TopicID, result.Partitions = want.Topic, want.TopicID, make([]fetchedPartition, 0, len(want.Partitions))
		var partitions map[int32]committed
		var code int16
		if topic != nil {
			partitions = o[topic.Name]
		} else if byID {
			code = kerr.UnknownTopicID.Code
		}
		for _, index := range want.Partitions {
			c := partitions[index]
			switch id := (metadata.PartitionID{Topic: c.topicID, Index: index}); {
			case unstable.has(topic, index):
				result.Partitions = append(result.Partitions, uncommitted(index, kerr.UnstableOffsetCommit.Code))
			case !c.isOf(topic):
				result.Partitions = append(result.Partitions, uncommitted(index, code))
			case !shown[id]:
				shown[id] = true
				result.Partitions = append(result.Partitions, c.fetched(index))
			}
		}
	}
	return topics
}

// fetchAll leaves out a partition that has only pending offsets, as Kafka does.
func (o offsets) fetchAll(img *metadata.Image, unstable pending) (topics []fetchedTopic) {
	for _, name := range o.topics() {
		topic := img.Topic(name)
		var partitions []fetchedPartition
		for index, c := range o[name] {
			switch {
			case !c.isOf(topic):
			case unstable.has(topic, index):
				partitions = append(partitions, uncommitted(index, kerr.UnstableOffsetCommit.Code))
			default:
				partitions = append(partitions, c.fetched(index))
			}
		}
		if len(partitions) > 0 {
			slices.SortFunc(partitions, func(a, b fetchedPartition) int { return cmp.Compare(a.Partition, b.Partition) })
			topics = append(topics, fetchedTopic{Topic: name, TopicID: topic.ID, Partitions: partitions})
		}
	}
	return topics
}

func (c *committed) fetched(index int32) fetchedPartition {
	return fetchedPartition{Partition: index, Offset: c.offset, LeaderEpoch: c.leaderEpoch, Metadata: new(c.metadata)}
}

func uncommitted(index int32, code int16) fetchedPartition {
	return fetchedPartition{Partition: index, Offset: noOffset, LeaderEpoch: int32(metadata.NoLeaderEpoch), Metadata: new(""), ErrorCode: code}
}
