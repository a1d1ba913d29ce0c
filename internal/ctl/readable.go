package ctl

import (
	"cmp"
	"context"
	"sync"
	"time"

	"github.com/twmb/franz-go/pkg/kgo"
	"github.com/twmb/franz-go/pkg/kmsg"

	"github.com/kontiki-log/kontiki/metadata"
)

// isolation is what a reader sees of transactions, as the protocol numbers it.
type isolation int8

const (
	readUncommitted isolation = iota
	readCommitted
)

// isolationLevels is in the order of their numbers.
var isolationLevels = []string{"read_uncommitted", "read_committed"}

func (i isolation) forClient() kgo.IsolationLevel {
	if i == readCommitted {
		return kgo.ReadCommitted()
	}
	return kgo.ReadUncommitted()
}

// lookAheadBytes bounds one broker's answer to fetchAt.
const lookAheadBytes = 16 << 20

// skipUnreadable moves each position past what a reader would be shown nothing of: markers, batches that
// compaction has emptied and, if it reads committed, aborted records. It looks at up to partitionBytes of
// each partition, leaves those whose leaders do not answer, and reports whether any position moved.
func (a admin) skipUnreadable(ctx context.Context, topics []*topicState, positions map[topicPartition]int64, level isolation, partitionBytes int32) (moved bool) {
	a.fetchAt(ctx, topics, positions, level, partitionBytes, 0, func(tp topicPartition, p *kmsg.FetchResponseTopicPartition) {
		if next := firstReadable(p, positions[tp], level); next > positions[tp] {
			positions[tp], moved = next, true
		}
	})
	return moved
}

// fetchAt asks each leader once for what lies at the positions, and visits its answers one at a time. Only the
// first partition of an answer may have more than partitionBytes; the others are empty if their first batch does not fit.
// A leader with nothing at hand waits, as it must for records that are only in the remote store.
func (a admin) fetchAt(ctx context.Context, topics []*topicState, positions map[topicPartition]int64, level isolation, partitionBytes int32,
	wait time.Duration, visit func(topicPartition, *kmsg.FetchResponseTopicPartition)) {
	names := make(map[[16]byte]string)
	requests := make(map[int32]*kmsg.FetchRequest)
	for _, t := range topics {
		id, _ := metadata.ParseUUID(t.ID) // It was printed from one.
		names[id] = t.Name
		for _, p := range t.Partitions {
			position, wanted := positions[topicPartition{t.Name, p.Partition}]
			if !wanted || p.Leader == nil {
				continue
			}
			req := requests[*p.Leader]
			if req == nil {
				req = kmsg.NewPtrFetchRequest()
				req.IsolationLevel, req.MaxBytes = int8(level), lookAheadBytes
				req.MinBytes, req.MaxWaitMillis = 1, int32(wait.Milliseconds())
				requests[*p.Leader] = req
			}
			if len(req.Topics) == 0 || req.Topics[len(req.Topics)-1].Topic != t.Name {
				req.Topics = append(req.Topics, kmsg.FetchRequestTopic{Topic: t.Name, TopicID: id})
			}
			partition, topic := kmsg.NewFetchRequestTopicPartition(), &req.Topics[len(req.Topics)-1]
			partition.Partition, partition.FetchOffset, partition.PartitionMaxBytes = p.Partition, position, partitionBytes
			topic.Partitions = append(topic.Partitions, partition)
		}
	}
	var mu sync.Mutex
	var fetching sync.WaitGroup
	for leader, req := range requests {
		fetching.Go(func() {
			resp, err := req.RequestWith(ctx, a.raw.Broker(int(leader)))
			if err != nil {
				return
			}
			mu.Lock()
			defer mu.Unlock()
			for _, t := range resp.Topics {
				for _, p := range t.Partitions {
					a.fetched.Add(int64(len(p.RecordBatches)))
					visit(topicPartition{cmp.Or(t.Topic, names[t.TopicID]), p.Partition}, &p)
				}
			}
		})
	}
	fetching.Wait()
}

// firstReadable is the offset of the first record of p that a reader at position is shown, or else where p ends.
func firstReadable(p *kmsg.FetchResponseTopicPartition, position int64, level isolation) int64 {
	options := kgo.ProcessFetchPartitionOpts{Offset: position, IsolationLevel: level.forClient()}
	switch read, next := kgo.ProcessFetchPartition(options, p, kgo.DefaultDecompressor(), nil); {
	case read.Err != nil:
		return position
	case len(read.Records) > 0:
		return read.Records[0].Offset
	default:
		return next
	}
}
