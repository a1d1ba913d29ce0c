package api

import "github.com/twmb/franz-go/pkg/kmsg"

func (f failure) alterReplicaLogDirs(dir kmsg.AlterReplicaLogDirsRequestDir) []kmsg.AlterReplicaLogDirsResponseTopic {
	return each(dir.Topics, f.moveTopicToDir)
}

func (f failure) moveTopicToDir(t kmsg.AlterReplicaLogDirsRequestDirTopic) kmsg.AlterReplicaLogDirsResponseTopic {
	return kmsg.AlterReplicaLogDirsResponseTopic{Topic: t.Topic,
		Partitions: each(t.Partitions, func(index int32) kmsg.AlterReplicaLogDirsResponseTopicPartition {
			return kmsg.AlterReplicaLogDirsResponseTopicPartition{Partition: index, ErrorCode: f.code}
		})}
}
