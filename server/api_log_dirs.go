package server

import (
	"cmp"
	"slices"

	"github.com/twmb/franz-go/pkg/kerr"
	"github.com/twmb/franz-go/pkg/kmsg"

	"github.com/kontiki-log/kontiki/internal/api"
	"github.com/kontiki-log/kontiki/internal/wire"
	"github.com/kontiki-log/kontiki/logstore"
	"github.com/kontiki-log/kontiki/metadata"
	"github.com/kontiki-log/kontiki/replica"
)

func (b *Broker) describeLogDirs(_ *api.Call, req *kmsg.DescribeLogDirsRequest) (kmsg.Response, error) {
	img, asked := b.image.Load(), map[metadata.PartitionID]bool{}
	for _, topic := range req.Topics {
		if t := img.Topic(topic.Topic); t != nil {
			for _, index := range topic.Partitions {
				asked[metadata.PartitionID{Topic: t.ID, Index: index}] = true
			}
		}
	}
	resp := req.ResponseKind().(*kmsg.DescribeLogDirsResponse)
	for _, usage := range b.store.Usage() {
		dir := kmsg.DescribeLogDirsResponseDir{Dir: usage.Path, TotalBytes: usage.TotalBytes, UsableBytes: usage.UsableBytes, IsCordoned: usage.Cordoned}
		if usage.Err != nil {
			dir.ErrorCode = kerr.KafkaStorageError.Code
		}
		for _, held := range contentsOf(usage) {
			if req.Topics == nil || asked[held.id.Partition] {
				dir.Topics = withLog(dir.Topics, held)
			}
		}
		resp.Dirs = append(resp.Dirs, dir)
	}
	return resp, nil
}

// heldLog is a log in a directory, or the copy of one that is moving there.
type heldLog struct {
	id logstore.ID
	kmsg.DescribeLogDirsResponseDirTopicPartition
}

// contentsOf lists a directory's logs and copies by topic.
func contentsOf(usage logstore.DirUsage) []heldLog {
	all := make([]heldLog, 0, len(usage.Logs)+len(usage.Futures))
	for _, log := range usage.Logs {
		// Kafka's lag is behind the replica's own high watermark, which never passes its end.
		all = append(all, heldLog{log.ID(), kmsg.DescribeLogDirsResponseDirTopicPartition{Partition: log.ID().Partition.Index, Size: log.Size()}})
	}
	for _, f := range usage.Futures {
		all = append(all, heldLog{f.ID, kmsg.DescribeLogDirsResponseDirTopicPartition{
			Partition: f.ID.Partition.Index, Size: f.Size, OffsetLag: f.Lag, IsFuture: true,
		}})
	}
	slices.SortStableFunc(all, func(a, b heldLog) int { return cmp.Compare(a.id.Name, b.id.Name) })
	return all
}

func withLog(topics []kmsg.DescribeLogDirsResponseDirTopic, held heldLog) []kmsg.DescribeLogDirsResponseDirTopic {
	if len(topics) == 0 || topics[len(topics)-1].Topic != held.id.Name {
		topics = append(topics, kmsg.DescribeLogDirsResponseDirTopic{Topic: held.id.Name})
	}
	last := &topics[len(topics)-1]
	last.Partitions = append(last.Partitions, held.DescribeLogDirsResponseDirTopicPartition)
	return topics
}

// alterReplicaLogDirs answers once for each partition. The last directory named for it counts.
func (b *Broker) alterReplicaLogDirs(_ *api.Call, req *kmsg.AlterReplicaLogDirsRequest) (kmsg.Response, error) {
	var order []replica.TopicPartition
	dirs := map[replica.TopicPartition]string{}
	for _, dir := range req.Dirs {
		for _, topic := range dir.Topics {
			for _, index := range topic.Partitions {
				tp := replica.TopicPartition{Topic: topic.Topic, Index: index}
				if _, repeated := dirs[tp]; !repeated {
					order = append(order, tp)
				}
				dirs[tp] = dir.Dir
			}
		}
	}
	resp := req.ResponseKind().(*kmsg.AlterReplicaLogDirsResponse)
	places := map[string]int{}
	for _, tp := range order {
		place, listed := places[tp.Topic]
		if !listed {
			place, places[tp.Topic] = len(resp.Topics), len(resp.Topics)
			resp.Topics = append(resp.Topics, kmsg.AlterReplicaLogDirsResponseTopic{Topic: tp.Topic})
		}
		topic := &resp.Topics[place]
		topic.Partitions = append(topic.Partitions, kmsg.AlterReplicaLogDirsResponseTopicPartition{
			Partition: tp.Index, ErrorCode: wire.Code(b.replicas.MoveToDir(tp, dirs[tp])),
		})
	}
	return resp, nil
}
