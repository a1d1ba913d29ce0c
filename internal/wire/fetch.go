package wire

import (
	"slices"

	"github.com/twmb/franz-go/pkg/kbin"
	"github.com/twmb/franz-go/pkg/kmsg"
)

// The versions of Fetch in which the reply changed.
const (
	fetchLogStart      = 5
	fetchSessions      = 7
	fetchPreferredRead = 11
	fetchFlexible      = 12
	fetchTopicIDs      = 13
)

// AppendFetchResponse encodes the body of resp (v4 to v18) without its records,
// which kmsg would copy. recordBytes is called once for each partition, in order,
// with its indexes in resp, and gives the length of its records. For each that
// is not zero, the position in out where the records belong is appended to cuts.
// Records are never null, which librdkafka cannot parse. RecordBatches are
// ignored, and so are unknown tags but for a partition's few.
func AppendFetchResponse(dst []byte, resp *kmsg.FetchResponse, recordBytes func(topic, partition int) int, cuts []int) (out []byte, outCuts []int) {
	v := fetchVersion(resp.Version)
	dst = kbin.AppendInt32(dst, resp.ThrottleMillis)
	if v >= fetchSessions {
		dst = kbin.AppendInt16(dst, resp.ErrorCode)
		dst = kbin.AppendInt32(dst, resp.SessionID)
	}
	dst = v.appendLength(dst, len(resp.Topics))
	for t := range resp.Topics {
		topic := &resp.Topics[t]
		dst = v.appendLength(v.appendTopic(dst, topic), len(topic.Partitions))
		for p := range topic.Partitions {
			partition := &topic.Partitions[p]
			size := recordBytes(t, p)
			dst = v.appendLength(v.appendPartition(dst, partition), size)
			if size > 0 {
				cuts = append(cuts, len(dst))
			}
			if v >= fetchFlexible {
				dst = appendPartitionTags(dst, partition)
			}
		}
		dst = v.appendNoTags(dst)
	}
	if v >= fetchFlexible {
		dst = appendEndpointsTag(dst, resp.Brokers)
	}
	return dst, cuts
}

type fetchVersion int16

// appendLength writes the length of an array or of bytes; -1 is null.
func (v fetchVersion) appendLength(dst []byte, n int) []byte {
	if v >= fetchFlexible {
		return kbin.AppendUvarint(dst, uint32(n+1))
	}
	return kbin.AppendInt32(dst, int32(n))
}

func (v fetchVersion) appendNoTags(dst []byte) []byte {
	if v >= fetchFlexible {
		return append(dst, 0)
	}
	return dst
}

func (v fetchVersion) appendTopic(dst []byte, topic *kmsg.FetchResponseTopic) []byte {
	switch {
	case v >= fetchTopicIDs:
		return append(dst, topic.TopicID[:]...)
	case v >= fetchFlexible:
		return kbin.AppendCompactString(dst, topic.Topic)
	default:
		return kbin.AppendString(dst, topic.Topic)
	}
}

// appendPartition writes the fields that precede the records.
func (v fetchVersion) appendPartition(dst []byte, p *kmsg.FetchResponseTopicPartition) []byte {
	dst = kbin.AppendInt32(dst, p.Partition)
	dst = kbin.AppendInt16(dst, p.ErrorCode)
	dst = kbin.AppendInt64(dst, p.HighWatermark)
	dst = kbin.AppendInt64(dst, p.LastStableOffset)
	if v >= fetchLogStart {
		dst = kbin.AppendInt64(dst, p.LogStartOffset)
	}
	if p.AbortedTransactions == nil {
		dst = v.appendLength(dst, -1)
	} else {
		dst = v.appendLength(dst, len(p.AbortedTransactions))
	}
	for _, aborted := range p.AbortedTransactions {
		dst = kbin.AppendInt64(dst, aborted.ProducerID)
		dst = kbin.AppendInt64(dst, aborted.FirstOffset)
		dst = v.appendNoTags(dst)
	}
	if v >= fetchPreferredRead {
		dst = kbin.AppendInt32(dst, p.PreferredReadReplica)
	}
	return dst
}

// appendPartitionTags writes each tagged struct that differs from its default,
// as its tag, its size, its fields and its own empty tags.
func appendPartitionTags(dst []byte, p *kmsg.FetchResponseTopicPartition) []byte {
	count := len(dst)
	dst = append(dst, 0)
	if d := &p.DivergingEpoch; d.Epoch != -1 || d.EndOffset != -1 {
		dst[count]++
		dst = kbin.AppendInt32(append(dst, 0, 4+8+1), d.Epoch)
		dst = append(kbin.AppendInt64(dst, d.EndOffset), 0)
	}
	if l := &p.CurrentLeader; l.LeaderID != -1 || l.LeaderEpoch != -1 {
		dst[count]++
		dst = kbin.AppendInt32(append(dst, 1, 4+4+1), l.LeaderID)
		dst = append(kbin.AppendInt32(dst, l.LeaderEpoch), 0)
	}
	if s := &p.SnapshotID; s.EndOffset != -1 || s.Epoch != -1 {
		dst[count]++
		dst = kbin.AppendInt64(append(dst, 2, 8+4+1), s.EndOffset)
		dst = append(kbin.AppendInt32(dst, s.Epoch), 0)
	}
	if n := p.UnknownTags.Len(); n > 0 {
		dst[count] += byte(n)
		dst = p.UnknownTags.AppendEach(dst)
	}
	return dst
}

// appendEndpointsTag ends the reply with the addresses of new leaders (KIP-951).
func appendEndpointsTag(dst []byte, brokers []kmsg.FetchResponseBroker) []byte {
	if len(brokers) == 0 {
		return append(dst, 0)
	}
	dst = append(dst, 1, 0) // One field, with tag 0.
	start := len(dst)
	dst = kbin.AppendCompactArrayLen(dst, len(brokers))
	for _, b := range brokers {
		dst = kbin.AppendInt32(dst, b.NodeID)
		dst = kbin.AppendCompactString(dst, b.Host)
		dst = kbin.AppendInt32(dst, b.Port)
		dst = append(kbin.AppendCompactNullableString(dst, b.Rack), 0)
	}
	return slices.Insert(dst, start, kbin.AppendUvarint(nil, uint32(len(dst)-start))...)
}
