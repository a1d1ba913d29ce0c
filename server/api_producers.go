package server

import (
	"github.com/twmb/franz-go/pkg/kerr"
	"github.com/twmb/franz-go/pkg/kmsg"

	"github.com/kontiki-log/kontiki/internal/api"
	"github.com/kontiki-log/kontiki/internal/wire"
	"github.com/kontiki-log/kontiki/metadata"
	"github.com/kontiki-log/kontiki/replica"
)

func (b *Broker) describeProducers(_ *api.Call, req *kmsg.DescribeProducersRequest) (kmsg.Response, error) {
	resp := kmsg.NewPtrDescribeProducersResponse()
	// A partition is described once, or a small request could ask for a huge reply.
	answered := map[replica.TopicPartition]bool{}
	for _, topic := range req.Topics {
		answers := kmsg.DescribeProducersResponseTopic{Topic: topic.Topic}
		var misnamed *string
		if err := metadata.CheckTopicName(topic.Topic); err != nil {
			misnamed = wire.Message(err)
		}
		for _, index := range topic.Partitions {
			name := replica.TopicPartition{Topic: topic.Topic, Index: index}
			if answered[name] {
				continue
			}
			answered[name] = true
			answer := kmsg.DescribeProducersResponseTopicPartition{Partition: index, ErrorCode: kerr.InvalidTopicException.Code, ErrorMessage: misnamed}
			if misnamed == nil {
				answer = b.producersOf(name)
			}
			answers.Partitions = append(answers.Partitions, answer)
		}
		resp.Topics = append(resp.Topics, answers)
	}
	return resp, nil
}

func (b *Broker) producersOf(name replica.TopicPartition) kmsg.DescribeProducersResponseTopicPartition {
	producers, err := b.replicas.Producers(name)
	answer := kmsg.DescribeProducersResponseTopicPartition{Partition: name.Index, ErrorCode: wire.Code(err), ErrorMessage: wire.Message(err)}
	for _, p := range producers {
		active := kmsg.DescribeProducersResponseTopicPartitionActiveProducer{
			ProducerID: p.ProducerID, ProducerEpoch: int32(p.Epoch), LastSequence: p.LastSequence, LastTimestamp: p.LastTimestamp,
			CoordinatorEpoch: p.CoordinatorEpoch, CurrentTxnStartOffset: -1,
		}
		if p.Open {
			active.CurrentTxnStartOffset = int64(p.First)
		}
		answer.ActiveProducers = append(answer.ActiveProducers, active)
	}
	return answer
}
