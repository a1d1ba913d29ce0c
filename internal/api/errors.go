package api

import (
	"reflect"
	"slices"

	"github.com/twmb/franz-go/pkg/kerr"
	"github.com/twmb/franz-go/pkg/kmsg"

	"github.com/kontiki-log/kontiki/internal/wire"
)

// ErrorReply is the reply that refuses all of req with err. Like Kafka's, it names
// each topic and partition that was asked for, since clients look there for the
// code. It is nil for an API that is not listed here and has no top-level code.
func ErrorReply(req kmsg.Request, err error) kmsg.Response { //nolint:gocyclo // A flat table, with a case for each API.
	f := failure{code: wire.Code(err), message: wire.Message(err), explained: new(int)}
	resp := req.ResponseKind()
	said := f.setTopLevel(resp)
	switch resp := resp.(type) {
	case *kmsg.ProduceResponse:
		resp.Topics = each(req.(*kmsg.ProduceRequest).Topics, f.produce)
	case *kmsg.FetchResponse:
		// With topic IDs the top-level code is the whole answer, unless it is about them.
		if fetch := req.(*kmsg.FetchRequest); f.isAboutTopics() {
			resp.ErrorCode, resp.Topics = 0, each(fetch.Topics, f.fetch)
		} else if resp.SessionID = fetch.SessionID; fetch.Version < 13 {
			resp.Topics = each(fetch.Topics, f.fetch)
		}
	case *kmsg.ListOffsetsResponse:
		resp.Topics = each(req.(*kmsg.ListOffsetsRequest).Topics, f.listOffsets)
	case *kmsg.OffsetForLeaderEpochResponse:
		resp.Topics = each(req.(*kmsg.OffsetForLeaderEpochRequest).Topics, f.offsetForLeaderEpoch)
	case *kmsg.DeleteRecordsResponse:
		resp.Topics = each(req.(*kmsg.DeleteRecordsRequest).Topics, f.deleteRecords)
	case *kmsg.MetadataResponse:
		resp.Topics = each(req.(*kmsg.MetadataRequest).Topics, f.metadata)
	case *kmsg.DescribeTopicPartitionsResponse:
		resp.Topics = each(req.(*kmsg.DescribeTopicPartitionsRequest).Topics, f.describeTopicPartitions)
	case *kmsg.CreateTopicsResponse:
		resp.Topics = each(req.(*kmsg.CreateTopicsRequest).Topics, f.createTopic)
	case *kmsg.DeleteTopicsResponse:
		deletion := req.(*kmsg.DeleteTopicsRequest)
		resp.Topics = append(each(deletion.TopicNames, f.deleteTopicByName), each(deletion.Topics, f.deleteTopic)...)
	case *kmsg.CreatePartitionsResponse:
		resp.Topics = each(req.(*kmsg.CreatePartitionsRequest).Topics, f.createPartitions)
	case *kmsg.AlterConfigsResponse:
		resp.Resources = each(req.(*kmsg.AlterConfigsRequest).Resources, f.alterConfigs)
	case *kmsg.IncrementalAlterConfigsResponse:
		resp.Resources = each(req.(*kmsg.IncrementalAlterConfigsRequest).Resources, f.incrementalAlterConfigs)
	case *kmsg.DescribeConfigsResponse:
		resp.Resources = each(req.(*kmsg.DescribeConfigsRequest).Resources, f.describeConfigs)
	case *kmsg.ElectLeadersResponse:
		resp.Topics = each(req.(*kmsg.ElectLeadersRequest).Topics, f.electLeaders)
	case *kmsg.AlterPartitionAssignmentsResponse:
		resp.Topics = each(req.(*kmsg.AlterPartitionAssignmentsRequest).Topics, f.reassign)
	case *kmsg.DescribeQuorumResponse:
		if f.code == kerr.UnknownTopicOrPartition.Code {
			resp.ErrorCode, resp.ErrorMessage = 0, nil
			resp.Topics = each(req.(*kmsg.DescribeQuorumRequest).Topics, f.describeQuorum)
		}
	case *kmsg.ConsumerGroupDescribeResponse:
		resp.Groups = each(req.(*kmsg.ConsumerGroupDescribeRequest).Groups, f.describeConsumerGroup)
	case *kmsg.AlterReplicaLogDirsResponse:
		resp.Topics = slices.Concat(each(req.(*kmsg.AlterReplicaLogDirsRequest).Dirs, f.alterReplicaLogDirs)...)
	case *kmsg.EndTxnResponse:
		resp.ProducerID, resp.ProducerEpoch = -1, -1
	case *kmsg.InitProducerIDResponse:
		resp.ProducerID, resp.ProducerEpoch = -1, -1
	default:
		if listed := f.groupRequest(req, resp) || f.transactionRequest(req, resp) || f.accessRequest(req, resp); !listed && !said {
			return nil
		}
	}
	return resp
}

// maxExplainedEntries is how many of a refusal's entries repeat its message, which
// can be a hundred times the size of the entry that it answers.
const maxExplainedEntries = 10_000

type failure struct {
	code      int16
	message   *string
	explained *int
}

// isAboutTopics reports whether the code belongs in the entries of topics, even where a reply has one of its own.
func (f failure) isAboutTopics() bool { return f.code == kerr.TopicAuthorizationFailed.Code }

// explain returns the message for one more entry.
func (f failure) explain() *string {
	if *f.explained++; *f.explained > maxExplainedEntries {
		return nil
	}
	return f.message
}

// setTopLevel fills the fields that most replies have, and reports whether resp does.
func (f failure) setTopLevel(resp kmsg.Response) bool {
	fields := reflect.ValueOf(resp).Elem()
	if message := fields.FieldByName("ErrorMessage"); message.Kind() == reflect.Pointer {
		message.Set(reflect.ValueOf(f.message))
	}
	code := fields.FieldByName("ErrorCode")
	if code.IsValid() {
		code.SetInt(int64(f.code))
	}
	return code.IsValid()
}

func each[Q, A any](asked []Q, answer func(Q) A) []A {
	answers := make([]A, len(asked))
	for i, q := range asked {
		answers[i] = answer(q)
	}
	return answers
}

func (f failure) produce(t kmsg.ProduceRequestTopic) kmsg.ProduceResponseTopic {
	return kmsg.ProduceResponseTopic{Topic: t.Topic, TopicID: t.TopicID,
		Partitions: each(t.Partitions, func(p kmsg.ProduceRequestTopicPartition) kmsg.ProduceResponseTopicPartition {
			a := kmsg.NewProduceResponseTopicPartition()
			a.Partition, a.ErrorCode, a.ErrorMessage, a.BaseOffset = p.Partition, f.code, f.explain(), -1
			return a
		})}
}

func (f failure) fetch(t kmsg.FetchRequestTopic) kmsg.FetchResponseTopic {
	return kmsg.FetchResponseTopic{Topic: t.Topic, TopicID: t.TopicID,
		Partitions: each(t.Partitions, func(p kmsg.FetchRequestTopicPartition) kmsg.FetchResponseTopicPartition {
			a := kmsg.NewFetchResponseTopicPartition()
			a.Partition, a.ErrorCode, a.HighWatermark = p.Partition, f.code, -1
			a.RecordBatches = []byte{} // librdkafka cannot parse null.
			return a
		})}
}

func (f failure) listOffsets(t kmsg.ListOffsetsRequestTopic) kmsg.ListOffsetsResponseTopic {
	return kmsg.ListOffsetsResponseTopic{Topic: t.Topic,
		Partitions: each(t.Partitions, func(p kmsg.ListOffsetsRequestTopicPartition) kmsg.ListOffsetsResponseTopicPartition {
			return kmsg.ListOffsetsResponseTopicPartition{Partition: p.Partition, ErrorCode: f.code, Timestamp: -1, Offset: -1, LeaderEpoch: -1}
		})}
}

func (f failure) offsetForLeaderEpoch(t kmsg.OffsetForLeaderEpochRequestTopic) kmsg.OffsetForLeaderEpochResponseTopic {
	return kmsg.OffsetForLeaderEpochResponseTopic{Topic: t.Topic,
		Partitions: each(t.Partitions, func(p kmsg.OffsetForLeaderEpochRequestTopicPartition) kmsg.OffsetForLeaderEpochResponseTopicPartition {
			return kmsg.OffsetForLeaderEpochResponseTopicPartition{Partition: p.Partition, ErrorCode: f.code, LeaderEpoch: -1, EndOffset: -1}
		})}
}

func (f failure) deleteRecords(t kmsg.DeleteRecordsRequestTopic) kmsg.DeleteRecordsResponseTopic {
	return kmsg.DeleteRecordsResponseTopic{Topic: t.Topic,
		Partitions: each(t.Partitions, func(p kmsg.DeleteRecordsRequestTopicPartition) kmsg.DeleteRecordsResponseTopicPartition {
			return kmsg.DeleteRecordsResponseTopicPartition{Partition: p.Partition, ErrorCode: f.code, LowWatermark: -1}
		})}
}

func (f failure) metadata(t kmsg.MetadataRequestTopic) kmsg.MetadataResponseTopic {
	a := kmsg.NewMetadataResponseTopic()
	a.Topic, a.TopicID, a.ErrorCode = t.Topic, t.TopicID, f.code
	if a.Topic == nil {
		a.Topic = new("") // Before v12 it cannot be null.
	}
	return a
}

func (f failure) describeTopicPartitions(t kmsg.DescribeTopicPartitionsRequestTopic) kmsg.DescribeTopicPartitionsResponseTopic {
	a := kmsg.NewDescribeTopicPartitionsResponseTopic()
	a.Topic, a.ErrorCode = &t.Topic, f.code
	return a
}

func (f failure) createTopic(t kmsg.CreateTopicsRequestTopic) kmsg.CreateTopicsResponseTopic {
	a := kmsg.NewCreateTopicsResponseTopic()
	a.Configs = []kmsg.CreateTopicsResponseTopicConfig{}
	a.Topic, a.ErrorCode, a.ErrorMessage = t.Topic, f.code, f.explain()
	return a
}

func (f failure) deleteTopicByName(name string) kmsg.DeleteTopicsResponseTopic {
	return f.deleteTopic(kmsg.DeleteTopicsRequestTopic{Topic: &name})
}

func (f failure) deleteTopic(t kmsg.DeleteTopicsRequestTopic) kmsg.DeleteTopicsResponseTopic {
	return kmsg.DeleteTopicsResponseTopic{Topic: t.Topic, TopicID: t.TopicID, ErrorCode: f.code, ErrorMessage: f.explain()}
}

func (f failure) createPartitions(t kmsg.CreatePartitionsRequestTopic) kmsg.CreatePartitionsResponseTopic {
	return kmsg.CreatePartitionsResponseTopic{Topic: t.Topic, ErrorCode: f.code, ErrorMessage: f.explain()}
}

func (f failure) describeConfigs(r kmsg.DescribeConfigsRequestResource) kmsg.DescribeConfigsResponseResource {
	return kmsg.DescribeConfigsResponseResource{ResourceType: r.ResourceType, ResourceName: r.ResourceName, ErrorCode: f.code, ErrorMessage: f.explain()}
}

func (f failure) alterConfigs(r kmsg.AlterConfigsRequestResource) kmsg.AlterConfigsResponseResource {
	return kmsg.AlterConfigsResponseResource{ResourceType: r.ResourceType, ResourceName: r.ResourceName, ErrorCode: f.code, ErrorMessage: f.explain()}
}

func (f failure) incrementalAlterConfigs(r kmsg.IncrementalAlterConfigsRequestResource) kmsg.IncrementalAlterConfigsResponseResource {
	return kmsg.IncrementalAlterConfigsResponseResource{ResourceType: r.ResourceType, ResourceName: r.ResourceName, ErrorCode: f.code, ErrorMessage: f.explain()}
}

func (f failure) describeConsumerGroup(id string) kmsg.ConsumerGroupDescribeResponseGroup {
	a := kmsg.NewConsumerGroupDescribeResponseGroup()
	a.Group, a.ErrorCode, a.ErrorMessage = id, f.code, f.explain()
	return a
}

func (f failure) describeQuorum(t kmsg.DescribeQuorumRequestTopic) kmsg.DescribeQuorumResponseTopic {
	return kmsg.DescribeQuorumResponseTopic{Topic: t.Topic,
		Partitions: each(t.Partitions, func(p kmsg.DescribeQuorumRequestTopicPartition) kmsg.DescribeQuorumResponseTopicPartition {
			return kmsg.DescribeQuorumResponseTopicPartition{Partition: p.Partition, ErrorCode: f.code, ErrorMessage: f.explain()}
		})}
}

func (f failure) electLeaders(t kmsg.ElectLeadersRequestTopic) kmsg.ElectLeadersResponseTopic {
	return kmsg.ElectLeadersResponseTopic{Topic: t.Topic,
		Partitions: each(t.Partitions, func(p int32) kmsg.ElectLeadersResponseTopicPartition {
			return kmsg.ElectLeadersResponseTopicPartition{Partition: p, ErrorCode: f.code, ErrorMessage: f.explain()}
		})}
}

func (f failure) reassign(t kmsg.AlterPartitionAssignmentsRequestTopic) kmsg.AlterPartitionAssignmentsResponseTopic {
	return kmsg.AlterPartitionAssignmentsResponseTopic{Topic: t.Topic,
		Partitions: each(t.Partitions, func(p kmsg.AlterPartitionAssignmentsRequestTopicPartition) kmsg.AlterPartitionAssignmentsResponseTopicPartition {
			return kmsg.AlterPartitionAssignmentsResponseTopicPartition{Partition: p.Partition, ErrorCode: f.code, ErrorMessage: f.explain()}
		})}
}

func (f failure) alterReplicaLogDirs(dir kmsg.AlterReplicaLogDirsRequestDir) []kmsg.AlterReplicaLogDirsResponseTopic {
	return each(dir.Topics, f.moveTopicToDir)
}

func (f failure) moveTopicToDir(t kmsg.AlterReplicaLogDirsRequestDirTopic) kmsg.AlterReplicaLogDirsResponseTopic {
	return kmsg.AlterReplicaLogDirsResponseTopic{Topic: t.Topic,
		Partitions: each(t.Partitions, func(index int32) kmsg.AlterReplicaLogDirsResponseTopicPartition {
			return kmsg.AlterReplicaLogDirsResponseTopicPartition{Partition: index, ErrorCode: f.code}
		})}
}
