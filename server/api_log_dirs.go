package server

import (
	"github.com/twmb/franz-go/pkg/kerr"
	"github.com/twmb/franz-go/pkg/kmsg"

	"github.com/kontiki-log/kontiki/internal/api"
	"github.com/kontiki-log/kontiki/logstore"
	"github.com/kontiki-log/kontiki/metadata"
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
		dir := kmsg.DescribeLogDirsResponseDir{Dir: usage.Path, TotalBytes: usage.TotalBytes, UsableBytes: usage.UsableBytes}
		if usage.Err != nil {
			dir.ErrorCode = kerr.KafkaStorageError.Code
		}
		for _, log := range usage.Logs {
			if req.Topics == nil || asked[log.ID().Partition] {
				dir.Topics = withLog(dir.Topics, log)
			}
		}
		resp.Dirs = append(resp.Dirs, dir)
	}
	return resp, nil
}

// withLog needs the logs of one topic to come together.
func withLog(topics []kmsg.DescribeLogDirsResponseDirTopic, log *logstore.Log) []kmsg.DescribeLogDirsResponseDirTopic {
	id := log.ID()
	if len(topics) == 0 || topics[len(topics)-1].Topic != id.Name {
		topics = append(topics, kmsg.DescribeLogDirsResponseDirTopic{Topic: id.Name})
	}
	last := &topics[len(topics)-1]
	// Kafka's lag is behind the replica's own high watermark, which never passes its end.
	last.Partitions = append(last.Partitions, kmsg.DescribeLogDirsResponseDirTopicPartition{Partition: id.Partition.Index, Size: log.Size()})
	return topics
}
