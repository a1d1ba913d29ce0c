package ctl

import (
	"context"
	"fmt"
	"maps"
	"slices"
	"time"

	"github.com/twmb/franz-go/pkg/kerr"
	"github.com/twmb/franz-go/pkg/kmsg"
)

const (
	// idleInterval is how long --to-end waits for records before it asks whether any are left.
	idleInterval = 500 * time.Millisecond
	// tailBytes is how much of a partition it then looks at in one step.
	tailBytes = 1 << 20
)

// findEnds gives where each partition ends for this reader. One that reads committed
// stops at the first record of a transaction that is still open.
func (r *reader) findEnds(ctx context.Context, a admin) (map[int32]int64, error) {
	var stable map[topicPartition]int64
	for topics := []*topicState{r.topic}; r.isolation == readCommitted; {
		stable = a.listOffsetsAs(ctx, topics, latestTimestamp, readCommitted)
		silent := checkAnswered(topics, r.conn.timeout, hasOffsetIn(stable))
		if silent == nil {
			break
		}
		if !pause(ctx) {
			return nil, silent
		}
	}
	ends := make(map[int32]int64)
	var held []int32
	for _, p := range r.topic.Partitions {
		end, limited := stable[topicPartition{r.topic.Name, p.Partition}]
		if !limited {
			end = *p.EndOffset
		}
		if ends[p.Partition] = end; end < *p.EndOffset {
			held = append(held, p.Partition)
		}
	}
	if r.toEnd && len(held) > 0 {
		r.cmd.PrintErrf("An open transaction hides the last records of %s; see `kctl txn list`.\n", partitionList(selection{r.topic.Name: held}))
	}
	return ends, nil
}

// awaitEnds follows a poll that brought nothing. It stops waiting for the partitions that have
// nothing left to print, and fails once reading has stood still for the timeout.
func (r *reader) awaitEnds(ctx context.Context) error {
	if r.group != "" {
		if err := r.followOthers(ctx); err != nil {
			return err
		}
	}
	r.skipUnprintable(ctx)
	if r.finished() || time.Since(r.progressed) < r.conn.timeout {
		return nil
	}
	switch unreadable := r.findUnreadable(ctx); {
	case unreadable != nil:
		return unreadable
	case r.group != "":
		return r.stalledGroup()
	}
	return leaderless(r.topic.Name, slices.Sorted(maps.Keys(r.ends)), r.conn.timeout)
}

// findUnreadable asks the leaders whether their storage is why reading stands still, since the client retries that in silence.
func (r *reader) findUnreadable(ctx context.Context) (unreadable error) {
	ctx, cancel := context.WithTimeout(ctx, r.conn.patience())
	defer cancel()
	a := newAdmin(r.client)
	if now, err := a.describeTopic(ctx, r.topic.Name); err == nil {
		positions := r.positions()
		a.fetchAt(ctx, []*topicState{now}, positions, r.isolation, tailBytes, idleInterval, func(tp topicPartition, p *kmsg.FetchResponseTopicPartition) {
			if p.ErrorCode == kerr.KafkaStorageError.Code {
				unreadable = fmt.Errorf("the leader of %s cannot read offset %d (%s); `kctl cluster health` says why", tp.name(), positions[tp], kerr.KafkaStorageError.Message)
			}
		})
	}
	return unreadable
}

// positions is where each partition that is still being read has got to.
func (r *reader) positions() map[topicPartition]int64 {
	positions := make(map[topicPartition]int64)
	for partition := range r.ends {
		positions[topicPartition{r.topic.Name, partition}] = r.reached[partition]
	}
	return positions
}

// skipUnprintable looks ahead, since the client says nothing of aborted records and empty
// batches, and a partition may end in either.
func (r *reader) skipUnprintable(ctx context.Context) {
	ctx, cancel := context.WithTimeout(ctx, r.conn.patience())
	defer cancel()
	a := newAdmin(r.client)
	now, err := a.describeTopic(ctx, r.topic.Name)
	for moved := err == nil && now.ID == r.topic.ID; moved && len(r.ends) > 0; {
		positions := r.positions()
		moved = a.skipUnreadable(ctx, []*topicState{now}, positions, r.isolation, tailBytes)
		for p, position := range positions {
			r.reach(p.Partition, position)
		}
	}
}

// reach notes that nothing before offset is left to print, and stops reading the partition if that is its end.
func (r *reader) reach(partition int32, offset int64) {
	end, reading := r.ends[partition]
	if !reading || offset <= r.reached[partition] {
		return
	}
	if r.reached[partition], r.progressed = offset, time.Now(); offset >= end {
		delete(r.ends, partition)
		r.client.PauseFetchPartitions(map[string][]int32{r.topic.Name: {partition}})
	}
}
