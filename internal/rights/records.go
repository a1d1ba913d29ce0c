package rights

import (
	"slices"

	"github.com/twmb/franz-go/pkg/kerr"
	"github.com/twmb/franz-go/pkg/kmsg"

	"github.com/kontiki-log/kontiki/internal/api"
	"github.com/kontiki-log/kontiki/internal/batch"
	"github.com/kontiki-log/kontiki/internal/wire"
	"github.com/kontiki-log/kontiki/metadata"
)

// Produce needs WRITE on each topic, and on the transactional ID if it has a transaction's records.
func Produce(image Images) api.Rule {
	return api.Check(func(c *api.Call, req *kmsg.ProduceRequest) error {
		// Such records without an ID are refused with or without an authorizer.
		if req.TransactionID != nil && slices.ContainsFunc(req.Topics, hasTransactionalRecords) {
			if err := c.Need(write, transaction(*req.TransactionID)); err != nil {
				return err
			}
		}
		api.Withhold(c, req, &req.Topics, func(t *kmsg.ProduceRequestTopic) error {
			return NeedTopic(c, image(), write, req.Version >= 13, t.Topic, t.TopicID)
		})
		return nil
	})
}

func hasTransactionalRecords(t kmsg.ProduceRequestTopic) bool {
	return slices.ContainsFunc(t.Partitions, func(p kmsg.ProduceRequestTopicPartition) bool {
		return len(p.Records) >= batch.HeaderBytes && batch.Batch(p.Records).IsTransactional()
	})
}

// Fetch needs CLUSTER_ACTION of a follower. Any other reader needs READ on each topic, which its session
// checks whenever it looks at one, since a request names only the partitions that have moved.
var Fetch = api.Check(func(c *api.Call, req *kmsg.FetchRequest) error {
	replica := req.ReplicaID
	if req.Version >= 15 {
		replica = req.ReplicaState.ID
	}
	switch {
	case replica < 0 || c.Need(clusterAction, api.Cluster) == nil:
		return nil
	case req.SessionEpoch > 0: // It may name no partition to refuse.
		return kerr.FetchSessionIDNotFound
	}
	return kerr.TopicAuthorizationFailed
})

// ListOffsets needs DESCRIBE on each topic, whatever replica ID it gives. A broker's own needs only CLUSTER_ACTION.
var ListOffsets = api.Check(func(c *api.Call, req *kmsg.ListOffsetsRequest) error {
	if wire.OfNode.IsIn(&req.UnknownTags) && c.IsNode() {
		return nil
	}
	api.Withhold(c, req, &req.Topics, func(t *kmsg.ListOffsetsRequestTopic) error { return c.Need(describe, Topic(t.Topic)) })
	return nil
})

// OffsetForLeaderEpoch needs CLUSTER_ACTION, or DESCRIBE on each topic.
var OffsetForLeaderEpoch = api.Check(func(c *api.Call, req *kmsg.OffsetForLeaderEpochRequest) error {
	if !c.IsNode() {
		api.Withhold(c, req, &req.Topics, func(t *kmsg.OffsetForLeaderEpochRequestTopic) error { return c.Need(describe, Topic(t.Topic)) })
	}
	return nil
})

// DeleteRecords needs DELETE on each topic.
var DeleteRecords = api.Audited(api.Check(func(c *api.Call, req *kmsg.DeleteRecordsRequest) error {
	api.Withhold(c, req, &req.Topics, func(t *kmsg.DeleteRecordsRequestTopic) error { return c.Need(remove, Topic(t.Topic)) })
	return nil
}), func(_ *kmsg.DeleteRecordsRequest, resp *kmsg.DeleteRecordsResponse, note api.Note) {
	for _, t := range resp.Topics {
		for _, p := range t.Partitions {
			note(p.ErrorCode, "topic", t.Topic, "partition", p.Partition, "start", p.LowWatermark)
		}
	}
})

// DescribeProducers needs READ on each topic. A name that no topic can have is refused as such.
var DescribeProducers = api.Check(func(c *api.Call, req *kmsg.DescribeProducersRequest) error {
	api.Withhold(c, req, &req.Topics, func(t *kmsg.DescribeProducersRequestTopic) error {
		if metadata.CheckTopicName(t.Topic) != nil {
			return kerr.InvalidTopicException
		}
		return c.Need(read, Topic(t.Topic))
	})
	return nil
})
