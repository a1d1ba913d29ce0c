package server

import (
	"context"
	"time"

	"github.com/twmb/franz-go/pkg/kerr"
	"github.com/twmb/franz-go/pkg/kmsg"
	"golang.org/x/sync/errgroup"

	"github.com/kontiki-log/kontiki/internal/api"
	"github.com/kontiki-log/kontiki/internal/config"
	"github.com/kontiki-log/kontiki/internal/wire"
	"github.com/kontiki-log/kontiki/metadata"
	"github.com/kontiki-log/kontiki/replica"
)

// specialTimeSince gives the version of ListOffsets that introduced each negative time.
var specialTimeSince = map[int64]int16{-1: 1, -2: 1, -3: 7, -4: 8, -5: 9, -6: 11}

// concurrentRemoteLookups bounds the tiered partitions of one request that are searched at once.
const concurrentRemoteLookups = 16

func (b *Broker) listOffsets(_ *api.Call, req *kmsg.ListOffsetsRequest) (kmsg.Response, error) {
	mentions := map[replica.TopicPartition]int{}
	for _, topic := range req.Topics {
		for _, asked := range topic.Partitions {
			mentions[replica.TopicPartition{Topic: topic.Topic, Index: asked.Partition}]++
		}
	}
	timeout := config.RemoteListOffsetsTimeout.Get(b.config)
	if req.Version >= 10 && req.TimeoutMillis > 0 {
		timeout = time.Duration(req.TimeoutMillis) * time.Millisecond
	}
	img, deadline := b.image.Load(), time.Now().Add(timeout)
	var remote errgroup.Group
	remote.SetLimit(concurrentRemoteLookups)
	resp := kmsg.NewPtrListOffsetsResponse()
	for _, topic := range req.Topics {
		// The lookups point into it, so it must not move as it fills.
		answers := kmsg.ListOffsetsResponseTopic{Topic: topic.Topic, Partitions: make([]kmsg.ListOffsetsResponseTopicPartition, 0, len(topic.Partitions))}
		for _, asked := range topic.Partitions {
			query := replica.OffsetQuery{
				TopicPartition: replica.TopicPartition{Topic: topic.Topic, Index: asked.Partition},
				Replica:        metadata.BrokerID(req.ReplicaID),
				LeaderEpoch:    metadata.LeaderEpoch(asked.CurrentLeaderEpoch),
				Timestamp:      asked.Timestamp,
				ReadCommitted:  req.IsolationLevel == 1,
				Deadline:       deadline,
			}
			count, unanswered := mentions[query.TopicPartition]
			if !unanswered {
				continue
			}
			delete(mentions, query.TopicPartition)
			answers.Partitions = append(answers.Partitions, kmsg.NewListOffsetsResponseTopicPartition())
			answer := &answers.Partitions[len(answers.Partitions)-1]
			answer.Partition, answer.Offset, answer.Timestamp, answer.LeaderEpoch = asked.Partition, -1, -1, -1
			switch t := img.Topic(topic.Topic); {
			case count > 1:
				answer.ErrorCode = kerr.InvalidRequest.Code
			case t != nil && img.Remote(metadata.PartitionID{Topic: t.ID, Index: query.Index}).Holds():
				remote.Go(func() error {
					b.listOffset(answer, query, req.Version)
					return nil
				})
			default:
				b.listOffset(answer, query, req.Version)
			}
		}
		resp.Topics = append(resp.Topics, answers)
	}
	return resp, remote.Wait()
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

// epochPatience is how long a request about old epochs waits for the remote store, before the logs' own answers have to do.
const epochPatience = 2 * time.Second

func (b *Broker) offsetForLeaderEpoch(call *api.Call, req *kmsg.OffsetForLeaderEpochRequest) (kmsg.Response, error) {
	ctx, cancel := context.WithTimeout(call.Context(), epochPatience)
	defer cancel()
	resp := kmsg.NewPtrOffsetForLeaderEpochResponse()
	for _, topic := range req.Topics {
		answers := kmsg.OffsetForLeaderEpochResponseTopic{Topic: topic.Topic}
		for _, asked := range topic.Partitions {
			epoch, end, err := b.replicas.EndOfEpoch(ctx, replica.TopicPartition{Topic: topic.Topic, Index: asked.Partition},
				metadata.LeaderEpoch(asked.CurrentLeaderEpoch), metadata.LeaderEpoch(asked.LeaderEpoch))
			answers.Partitions = append(answers.Partitions, kmsg.OffsetForLeaderEpochResponseTopicPartition{
				Partition: asked.Partition, ErrorCode: wire.Code(err), LeaderEpoch: int32(epoch), EndOffset: int64(end),
			})
		}
		resp.Topics = append(resp.Topics, answers)
	}
	return resp, nil
}
