package server

import (
	"context"
	"time"

	"github.com/twmb/franz-go/pkg/kmsg"

	"github.com/kontiki-log/kontiki/internal/api"
	"github.com/kontiki-log/kontiki/internal/wire"
	"github.com/kontiki-log/kontiki/logstore"
	"github.com/kontiki-log/kontiki/replica"
)

func (b *Broker) deleteRecords(call *api.Call, req *kmsg.DeleteRecordsRequest) (kmsg.Response, error) {
	deletions := askedDeletions(req)
	ctx, cancel := context.WithTimeout(call.Context(), time.Duration(req.TimeoutMillis)*time.Millisecond)
	defer cancel()
	b.replicas.DeleteRecords(ctx, deletions)

	resp := kmsg.NewPtrDeleteRecordsResponse()
	places := map[string]int{}
	for _, d := range deletions {
		at, listed := places[d.Topic]
		if !listed {
			at, places[d.Topic] = len(resp.Topics), len(resp.Topics)
			resp.Topics = append(resp.Topics, kmsg.DeleteRecordsResponseTopic{Topic: d.Topic})
		}
		resp.Topics[at].Partitions = append(resp.Topics[at].Partitions, kmsg.DeleteRecordsResponseTopicPartition{
			Partition: d.Index, LowWatermark: int64(d.LowWatermark), ErrorCode: wire.Code(d.Err),
		})
	}
	return resp, nil
}

// askedDeletions lists each partition once. As in Kafka, its last mention counts.
func askedDeletions(req *kmsg.DeleteRecordsRequest) []replica.Deletion {
	var deletions []replica.Deletion
	places := map[replica.TopicPartition]int{}
	for _, topic := range req.Topics {
		for _, asked := range topic.Partitions {
			name := replica.TopicPartition{Topic: topic.Topic, Index: asked.Partition}
			at, listed := places[name]
			if !listed {
				at, places[name] = len(deletions), len(deletions)
				deletions = append(deletions, replica.Deletion{TopicPartition: name})
			}
			deletions[at].Before = logstore.Offset(asked.Offset)
		}
	}
	return deletions
}
