package server

import (
	"iter"
	"slices"

	"github.com/twmb/franz-go/pkg/kerr"
	"github.com/twmb/franz-go/pkg/kmsg"

	"github.com/kontiki-log/kontiki/internal/api"
	"github.com/kontiki-log/kontiki/internal/config"
	"github.com/kontiki-log/kontiki/internal/rights"
	"github.com/kontiki-log/kontiki/internal/wire"
	"github.com/kontiki-log/kontiki/metadata"
)

// describeTopicPartitions answers a page of partitions, in the order of topic names.
func (b *Broker) describeTopicPartitions(call *api.Call, req *kmsg.DescribeTopicPartitionsRequest) (kmsg.Response, error) {
	view := b.viewFor(call)
	var cursor kmsg.DescribeTopicPartitionsRequestCursor
	if req.Cursor != nil {
		cursor = *req.Cursor
	}
	names, err := pagedTopics(call, view.img, req, cursor)
	if err != nil {
		return nil, err
	}

	resp := kmsg.NewPtrDescribeTopicPartitionsResponse()
	var refused []kmsg.DescribeTopicPartitionsResponseTopic
	if len(req.Topics) > 0 {
		names, refused = withoutForbidden(call, names)
	}
	room := max(1, min(req.ResponsePartitionLimit, int32(config.MaxRequestPartitionSizeLimit.Get(b.config))))
	for name := range names {
		if room == 0 {
			resp.NextCursor = &kmsg.DescribeTopicPartitionsResponseNextCursor{Topic: name}
			break
		}
		out := kmsg.NewDescribeTopicPartitionsResponseTopic()
		out.Topic, out.IsInternal, out.AuthorizedOperations = &name, metadata.IsInternalTopic(name), rights.Operations(call, rights.Topic(name))
		topic := view.img.Topic(name)
		if topic == nil {
			out.ErrorCode = wire.Code(noSuchTopic(name))
			resp.Topics = append(resp.Topics, out)
			continue
		}
		out.TopicID = topic.ID
		var index int32
		if name == cursor.Topic {
			index = cursor.Partition
		}
		for ; index < topic.PartitionCount() && room > 0; index, room = index+1, room-1 {
			out.Partitions = append(out.Partitions, view.describePartition(index, topic.Partition(index)))
		}
		resp.Topics = append(resp.Topics, out)
		if index < topic.PartitionCount() {
			resp.NextCursor = &kmsg.DescribeTopicPartitionsResponseNextCursor{Topic: name, Partition: index}
			break
		}
	}
	resp.Topics = append(resp.Topics, refused...)
	return resp, nil
}

// withoutForbidden also returns the refusals, which take no room on a page.
func withoutForbidden(call *api.Call, asked iter.Seq[string]) (_ iter.Seq[string], refused []kmsg.DescribeTopicPartitionsResponseTopic) {
	var names []string
	for name := range asked {
		if err := call.Need(kmsg.ACLOperationDescribe, rights.Topic(name)); err != nil {
			out := kmsg.NewDescribeTopicPartitionsResponseTopic()
			out.Topic, out.ErrorCode = &name, wire.Code(err)
			refused = append(refused, out)
		} else {
			names = append(names, name)
		}
	}
	return slices.Values(names), refused
}

func pagedTopics(call *api.Call, img *metadata.Image, req *kmsg.DescribeTopicPartitionsRequest, cursor kmsg.DescribeTopicPartitionsRequestCursor) (iter.Seq[string], error) {
	if cursor.Partition < 0 {
		return nil, wire.Errorf(kerr.InvalidRequest, "the cursor's partition is %d; it cannot be negative", cursor.Partition)
	}
	if len(req.Topics) == 0 {
		return func(yield func(string) bool) {
			for topic := range img.TopicsFrom(cursor.Topic) {
				if call.May(kmsg.ACLOperationDescribe, rights.Topic(topic.Name)) && !yield(topic.Name) {
					return
				}
			}
		}, nil
	}
	names := make([]string, len(req.Topics))
	for i, asked := range req.Topics {
		names[i] = asked.Topic
	}
	slices.Sort(names)
	names = slices.Compact(names)
	first, found := slices.BinarySearch(names, cursor.Topic)
	if req.Cursor != nil && !found {
		return nil, wire.Errorf(kerr.InvalidRequest, "the cursor's topic %q is not among those asked for", cursor.Topic)
	}
	return slices.Values(names[first:]), nil
}

func (v clusterView) describePartition(index int32, state *metadata.Partition) kmsg.DescribeTopicPartitionsResponseTopicPartition {
	return kmsg.DescribeTopicPartitionsResponseTopicPartition{
		Partition: index, LeaderID: int32(v.leader(state)), LeaderEpoch: int32(state.LeaderEpoch),
		Replicas: wireIDs(state.Replicas), ISR: wireIDs(state.ISR), OfflineReplicas: v.offline(state),
		EligibleLeaderReplicas: wireIDs(state.ELR), LastKnownELR: wireIDs(state.LastKnownELR),
	}
}
