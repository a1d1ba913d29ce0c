package server

import (
	"github.com/twmb/franz-go/pkg/kerr"
	"github.com/twmb/franz-go/pkg/kmsg"

	"github.com/kontiki-log/kontiki/internal/api"
	"github.com/kontiki-log/kontiki/internal/wire"
	"github.com/kontiki-log/kontiki/metadata"
	"github.com/kontiki-log/kontiki/replica"
)

// specialTimeSince gives the version of ListOffsets that introduced each negative time.
var specialTimeSince = map[int64]int16{-1: 1, -2: 1, -3: 7, -4: 8, -5: 9, -6: 11}

func (b *Broker) listOffsets(_ *api.Call, req *kmsg.ListOffsetsRequest) (kmsg.Response, error) {
	mentions := map[replica.TopicPartition]int{}
	for _, topic := range req.Topics {
		for _, asked := range topic.Partitions {
			mentions[replica.TopicPartition{Topic: topic.Topic, Index: asked.Partition}]++
		}
	}
	resp := kmsg.NewPtrListOffsetsResponse()
	for _, topic := range req.Topics {
		answers := kmsg.ListOffsetsResponseTopic{Topic: topic.Topic}
		for _, asked := range topic.Partitions {
			query := replica.OffsetQuery{
				TopicPartition: replica.TopicPartition{Topic: topic.Topic, Index: asked.Partition},
				Replica:        metadata.BrokerID(req.ReplicaID),
				LeaderEpoch:    metadata.LeaderEpoch(asked.CurrentLeaderEpoch),
				Timestamp:      asked.Timestamp,
				ReadCommitted:  req.IsolationLevel == 1,
			}
			count, unanswered := mentions[query.TopicPartition]
			if !unanswered {
				continue
			}
			delete(mentions, query.TopicPartition)
			answer := kmsg.NewListOffsetsResponseTopicPartition()
			answer.Partition, answer.Offset, answer.Timestamp, answer.LeaderEpoch = asked.Partition, -1, -1, -1
			if count > 1 {
				answer.ErrorCode = kerr.InvalidRequest.Code
			} else {
				b.listOffset(&answer, query, req.Version)
			}
			answers.Partitions = append(answers.Partitions, answer)
		}
		resp.Topics = append(resp.Topics, answers)
	}
	return resp, nil
}

func (b *Broker) listOffset(answer *kmsg.ListOffsetsResponseTopicPartition, query replica.OffsetQuery, version int16) {
	if since, known := specialTimeSince[query.Timestamp]; query.Timestamp < 0 && (!known || version < since) {
		answer.ErrorCode = kerr.UnsupportedVersion.Code
		return
	}
	found, err := b.replicas.ListOffset(query)
	answer.ErrorCode = wire.Code(err)
	answer.Offset, answer.Timestamp, answer.LeaderEpoch = int64(found.Offset), found.Timestamp, int32(found.Epoch)
	if answer.ErrorCode == kerr.OffsetNotAvailable.Code && version < 5 {
		answer.ErrorCode = kerr.LeaderNotAvailable.Code
	}
}

func (b *Broker) offsetForLeaderEpoch(_ *api.Call, req *kmsg.OffsetForLeaderEpochRequest) (kmsg.Response, error) {
	resp := kmsg.NewPtrOffsetForLeaderEpochResponse()
	for _, topic := range req.Topics {
		answers := kmsg.OffsetForLeaderEpochResponseTopic{Topic: topic.Topic}
		for _, asked := range topic.Partitions {
			epoch, end, err := b.replicas.EndOfEpoch(replica.TopicPartition{Topic: topic.Topic, Index: asked.Partition},
				metadata.LeaderEpoch(asked.CurrentLeaderEpoch), metadata.LeaderEpoch(asked.LeaderEpoch))
			answers.Partitions = append(answers.Partitions, kmsg.OffsetForLeaderEpochResponseTopicPartition{
				Partition: asked.Partition, ErrorCode: wire.Code(err), LeaderEpoch: int32(epoch), EndOffset: int64(end),
			})
		}
		resp.Topics = append(resp.Topics, answers)
	}
	return resp, nil
}
