package workload

import (
	"context"
	"fmt"

	"github.com/twmb/franz-go/pkg/kadm"
	"github.com/twmb/franz-go/pkg/kgo"
)

// newConsumer reads from offset 0, and reports a truncation where it might otherwise skip it.
func (l *Load) newConsumer() (*kgo.Client, error) {
	starts := map[int32]kgo.Offset{}
	for partition := range l.Partitions {
		starts[partition] = kgo.NoResetOffset().At(0)
	}
	return l.newClient(
		kgo.ConsumePartitions(map[string]map[int32]kgo.Offset{l.Topic: starts}),
		kgo.ConsumeResetOffset(kgo.NoResetOffset()),
	)
}

func (l *Load) consume(client *kgo.Client) {
	defer client.Close()
	for {
		fetches := client.PollFetches(l.ctx)
		if l.ctx.Err() != nil {
			return
		}
		fetches.EachError(func(_ string, partition int32, err error) {
			l.alarm(fmt.Errorf("the live consumer of partition %d: %w", partition, err))
		})
		l.update(func() {
			for r := range fetches.RecordsAll() {
				l.history.Seen = append(l.history.Seen, Record{r.Partition, r.Offset, string(r.Value)})
				l.partitions[r.Partition].seenEnd = r.Offset + 1
			}
		})
	}
}

// ReadBack stops the producers, reads the whole topic with a new client, and returns
// a History for Check. Every partition needs a leader. The load can go on afterwards.
func (l *Load) ReadBack(ctx context.Context) (History, error) {
	if err := l.StopProducers(ctx); err != nil {
		return History{}, err
	}
	if err := l.awaitConsumer(ctx); err != nil {
		return History{}, err
	}
	h := l.History()
	client, err := l.newConsumer()
	if err != nil {
		return h, err
	}
	defer client.Close()
	records, err := ReadToEnd(ctx, client, l.Topic)
	for _, r := range records {
		h.Final = append(h.Final, Record{r.Partition, r.Offset, string(r.Value)})
	}
	return h, err
}

// ReadToEnd polls a new consumer of one topic until it has reached the topic's present end.
func ReadToEnd(ctx context.Context, client *kgo.Client, topic string) ([]*kgo.Record, error) {
	unread, err := endOffsets(ctx, client, topic)
	if err != nil {
		return nil, err
	}
	var records []*kgo.Record
	for len(unread) > 0 {
		fetches := client.PollFetches(ctx)
		if err := fetches.Err(); err != nil {
			return nil, fmt.Errorf("reading %s up to the offsets %v: %w", topic, unread, err)
		}
		for r := range fetches.RecordsAll() {
			records = append(records, r)
			if r.Offset+1 >= unread[r.Partition] {
				delete(unread, r.Partition)
			}
		}
	}
	return records, nil
}

// endOffsets returns the ends of the partitions that have records. It asks again
// while a new leader is not yet sure of its end.
func endOffsets(ctx context.Context, client *kgo.Client, topic string) (map[int32]int64, error) {
	for {
		listed, err := kadm.NewClient(client).ListEndOffsets(ctx, topic)
		if err == nil {
			err = listed.Error()
		}
		if err == nil {
			ends := map[int32]int64{}
			for partition, end := range listed[topic] {
				if end.Offset > 0 {
					ends[partition] = end.Offset
				}
			}
			return ends, nil
		}
		if ctx.Err() != nil {
			return nil, fmt.Errorf("finding the end of %s: %w", topic, err)
		}
	}
}
