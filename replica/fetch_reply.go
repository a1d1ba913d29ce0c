package replica

import (
	"github.com/twmb/franz-go/pkg/kerr"
	"github.com/twmb/franz-go/pkg/kmsg"

	"github.com/kontiki-log/kontiki/internal/vfs"
	"github.com/kontiki-log/kontiki/internal/wire"
)

// keptFindings bounds the scratch space that a session keeps after a wide reply.
const keptFindings = 64

// A finding is a partition that a reply may mention.
type finding struct {
	watch *watch
	view
}

// replyBuilder turns findings into a response, reusing its memory.
type replyBuilder struct {
	found      []finding
	resp       kmsg.FetchResponse
	partitions []kmsg.FetchResponseTopicPartition
	records    []vfs.Range
}

func (b *replyBuilder) reset() {
	if len(b.found) > keptFindings {
		*b = replyBuilder{}
		return
	}
	clear(b.found)
	clear(b.records)
	b.found, b.partitions, b.records = b.found[:0], b.partitions[:0], b.records[:0]
}

func (b *replyBuilder) build(s *session, f *fetch) (*kmsg.FetchResponse, []vfs.Range) {
	b.resp = kmsg.FetchResponse{Version: f.version, SessionID: s.id, Topics: b.resp.Topics[:0]}
	if cap(b.partitions) < len(b.found) {
		// The topics point into it, so it must not move as it fills.
		b.partitions = make([]kmsg.FetchResponseTopicPartition, 0, len(b.found))
	}
	var topic *kmsg.FetchResponseTopic
	for i := range b.found {
		a, v := b.found[i].watch, &b.found[i].view
		if !f.full && !a.isNews(v) {
			continue
		}
		if topic == nil || topic.TopicID != a.name.TopicID || topic.Topic != a.name.Topic {
			b.resp.Topics = append(b.resp.Topics, kmsg.FetchResponseTopic{Topic: a.name.Topic, TopicID: a.name.TopicID})
			topic = &b.resp.Topics[len(b.resp.Topics)-1]
		}
		if v.records.Length > 0 {
			a.partition.traffic.sent(v.records.Length, s.isFollower())
		}
		told := describe(s, a, v, f.version)
		a.toldHighWatermark, a.toldStable, a.toldStart = v.highWatermark, v.stable, v.start
		if v.err != nil || v.diverged {
			// The reader takes neither from such a reply.
			a.toldHighWatermark, a.toldStart = -1, -1
		}
		b.partitions, b.records = append(b.partitions, told), append(b.records, v.records)
		topic.Partitions = b.partitions[len(b.partitions)-len(topic.Partitions)-1:]
	}
	return &b.resp, b.records
}

func describe(s *session, a *watch, v *view, version int16) kmsg.FetchResponseTopicPartition {
	out := kmsg.NewFetchResponseTopicPartition()
	out.Partition, out.ErrorCode = a.name.Index, wire.Code(v.err)
	out.HighWatermark, out.LastStableOffset, out.LogStartOffset = -1, -1, -1
	switch out.ErrorCode {
	case 0:
		out.HighWatermark, out.LastStableOffset = int64(v.highWatermark), int64(v.stable)
		out.LogStartOffset = int64(v.start)
		if s.stableOnly {
			out.AbortedTransactions = make([]kmsg.FetchResponseTopicPartitionAbortedTransaction, len(v.aborted))
			for i, aborted := range v.aborted {
				out.AbortedTransactions[i].ProducerID, out.AbortedTransactions[i].FirstOffset = aborted.ProducerID, int64(aborted.First)
			}
		}
		if v.epochs != nil && v.records.Length > 0 {
			wire.SetFetchEpochs(&out, v.epochs)
		}
		if v.redirected {
			out.PreferredReadReplica = int32(v.nearest)
		}
		if v.diverged {
			out.DivergingEpoch.Epoch, out.DivergingEpoch.EndOffset = int32(v.lastEpoch), int64(v.epochEnd)
		}
	case kerr.OffsetOutOfRange.Code:
		if s.isFollower() || v.showsStart {
			// It tells a follower where to start again, and a follower's consumer to ask the leader.
			out.LogStartOffset = int64(v.start)
		}
	case kerr.NotLeaderForPartition.Code, kerr.FencedLeaderEpoch.Code:
		if version >= 16 {
			leader, epoch := s.m.Leader(a.name)
			out.CurrentLeader.LeaderID, out.CurrentLeader.LeaderEpoch = int32(leader), int32(epoch)
		}
	case kerr.KafkaStorageError.Code:
		if version <= 5 {
			out.ErrorCode = kerr.NotLeaderForPartition.Code
		}
	}
	return out
}
