package api

import "github.com/twmb/franz-go/pkg/kmsg"

// groupRequest is the part of ErrorReply for the requests of groups. It reports whether req is one.
func (f failure) groupRequest(req kmsg.Request, resp kmsg.Response) bool {
	switch resp := resp.(type) {
	case *kmsg.FindCoordinatorResponse:
		if find := req.(*kmsg.FindCoordinatorRequest); find.Version >= 4 {
			resp.Coordinators = each(find.CoordinatorKeys, f.findCoordinator)
		}
		resp.NodeID, resp.Port = -1, -1
	case *kmsg.OffsetCommitResponse:
		resp.Topics = each(req.(*kmsg.OffsetCommitRequest).Topics, f.commit)
	case *kmsg.TxnOffsetCommitResponse:
		resp.Topics = each(req.(*kmsg.TxnOffsetCommitRequest).Topics, f.commitInTransaction)
	case *kmsg.OffsetFetchResponse:
		fetch := req.(*kmsg.OffsetFetchRequest)
		if resp.Groups = each(fetch.Groups, f.fetchGroup); fetch.Version < 2 || f.isAboutTopics() {
			resp.Topics = each(fetch.Topics, f.fetchOffsets)
		}
	case *kmsg.OffsetDeleteResponse:
		if f.isAboutTopics() {
			resp.ErrorCode, resp.Topics = 0, each(req.(*kmsg.OffsetDeleteRequest).Topics, f.deleteOffsets)
		}
	case *kmsg.DescribeGroupsResponse:
		resp.Groups = each(req.(*kmsg.DescribeGroupsRequest).Groups, f.describeGroup)
	case *kmsg.DeleteGroupsResponse:
		resp.Groups = each(req.(*kmsg.DeleteGroupsRequest).Groups, f.deleteGroup)
	default:
		return false
	}
	return true
}

func (f failure) findCoordinator(key string) kmsg.FindCoordinatorResponseCoordinator {
	return kmsg.FindCoordinatorResponseCoordinator{Key: key, NodeID: -1, Port: -1, ErrorCode: f.code, ErrorMessage: f.explain()}
}

func (f failure) commit(t kmsg.OffsetCommitRequestTopic) kmsg.OffsetCommitResponseTopic {
	return kmsg.OffsetCommitResponseTopic{Topic: t.Topic, TopicID: t.TopicID,
		Partitions: each(t.Partitions, func(p kmsg.OffsetCommitRequestTopicPartition) kmsg.OffsetCommitResponseTopicPartition {
			return kmsg.OffsetCommitResponseTopicPartition{Partition: p.Partition, ErrorCode: f.code}
		})}
}

func (f failure) commitInTransaction(t kmsg.TxnOffsetCommitRequestTopic) kmsg.TxnOffsetCommitResponseTopic {
	return kmsg.TxnOffsetCommitResponseTopic{Topic: t.Topic, TopicID: t.TopicID,
		Partitions: each(t.Partitions, func(p kmsg.TxnOffsetCommitRequestTopicPartition) kmsg.TxnOffsetCommitResponseTopicPartition {
			return kmsg.TxnOffsetCommitResponseTopicPartition{Partition: p.Partition, ErrorCode: f.code}
		})}
}

func (f failure) fetchGroup(g kmsg.OffsetFetchRequestGroup) kmsg.OffsetFetchResponseGroup {
	return kmsg.OffsetFetchResponseGroup{Group: g.Group, ErrorCode: f.code}
}

func (f failure) fetchOffsets(t kmsg.OffsetFetchRequestTopic) kmsg.OffsetFetchResponseTopic {
	return kmsg.OffsetFetchResponseTopic{Topic: t.Topic,
		Partitions: each(t.Partitions, func(index int32) kmsg.OffsetFetchResponseTopicPartition {
			return kmsg.OffsetFetchResponseTopicPartition{Partition: index, Offset: -1, LeaderEpoch: -1, Metadata: new(""), ErrorCode: f.code}
		})}
}

func (f failure) deleteOffsets(t kmsg.OffsetDeleteRequestTopic) kmsg.OffsetDeleteResponseTopic {
	return kmsg.OffsetDeleteResponseTopic{Topic: t.Topic,
		Partitions: each(t.Partitions, func(p kmsg.OffsetDeleteRequestTopicPartition) kmsg.OffsetDeleteResponseTopicPartition {
			return kmsg.OffsetDeleteResponseTopicPartition{Partition: p.Partition, ErrorCode: f.code}
		})}
}

func (f failure) describeGroup(id string) kmsg.DescribeGroupsResponseGroup {
	a := kmsg.NewDescribeGroupsResponseGroup()
	a.Group, a.ErrorCode, a.ErrorMessage = id, f.code, f.explain()
	return a
}

func (f failure) deleteGroup(id string) kmsg.DeleteGroupsResponseGroup {
	return kmsg.DeleteGroupsResponseGroup{Group: id, ErrorCode: f.code, ErrorMessage: f.explain()}
}
