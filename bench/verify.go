package main

import (
	"cmp"
	"context"
	"encoding/binary"
	"fmt"
	"hash/maphash"
	"sync/atomic"

	"github.com/twmb/franz-go/pkg/kadm"
	"github.com/twmb/franz-go/pkg/kgo"
)

const serialBytes = 8

var tallySeed = maphash.MakeSeed()

// A tally sums up a set of records, in whatever order they come and from any goroutine. Two agree
// only if each record, known by the serial number that starts its value, has the same size and place in both.
type tally struct {
	records atomic.Int64
	digest  atomic.Uint64
}

func (t *tally) add(r *kgo.Record) {
	t.digest.Add(maphash.Comparable(tallySeed, [4]int64{int64(r.Partition), r.Offset, serialOf(r), int64(len(r.Value))}))
	t.records.Add(1)
}

func setSerial(r *kgo.Record, serial int64) { binary.BigEndian.PutUint64(r.Value, uint64(serial)) }

func serialOf(r *kgo.Record) int64 {
	if len(r.Value) < serialBytes {
		return -1
	}
	return int64(binary.BigEndian.Uint64(r.Value))
}

func checkTallies(acknowledged, consumed *tally) error {
	if a, c := acknowledged.records.Load(), consumed.records.Load(); a != c {
		return fmt.Errorf("%d records were acknowledged, but %d consumed", a, c)
	}
	if acknowledged.digest.Load() != consumed.digest.Load() {
		return fmt.Errorf("the %d records consumed are not those acknowledged, at the same offsets", consumed.records.Load())
	}
	return nil
}

// A reader consumes a topic from its start.
type reader struct {
	topic    *topic
	client   *kgo.Client
	consumed tally
}

func (t *topic) newReader(extra ...kgo.Opt) (*reader, error) {
	// Exact offsets spare the client a ListOffsets, which it would retry only after a second.
	starts := map[int32]kgo.Offset{}
	for p := range t.partitions {
		starts[p] = kgo.NewOffset().At(0)
	}
	client, err := t.cluster.newClient(append(extra, kgo.ConsumePartitions(map[string]map[int32]kgo.Offset{t.name: starts}))...)
	return &reader{topic: t, client: client}, err
}

// read consumes at least n more records, and shows each to seen, which may be nil.
func (r *reader) read(ctx context.Context, n int64, seen func(*kgo.Record)) error {
	for goal := r.consumed.records.Load() + n; r.consumed.records.Load() < goal; {
		fetches := r.client.PollFetches(ctx)
		if err := fetches.Err(); err != nil {
			return fmt.Errorf("consuming, after %d of %d records: %w", r.consumed.records.Load(), goal, err)
		}
		fetches.EachRecord(func(record *kgo.Record) {
			r.consumed.add(record)
			if seen != nil {
				seen(record)
			}
		})
	}
	return nil
}

// verify reads to the end of a topic that is no longer written to, and checks that it holds what
// was acknowledged and nothing else.
func (r *reader) verify(ctx context.Context) error {
	var stored int64
	err := retry(ctx, "the end offsets", func() error {
		ends, err := kadm.NewClient(r.client).ListEndOffsets(ctx, r.topic.name)
		stored = 0
		ends.Each(func(end kadm.ListedOffset) { stored += end.Offset })
		return cmp.Or(err, ends.Error())
	})
	if err != nil {
		return err
	}
	if err := r.read(ctx, stored-r.consumed.records.Load(), nil); err != nil {
		return err
	}
	return checkTallies(&r.topic.acknowledged, &r.consumed)
}

// verify is reader.verify for a topic that nobody has read yet.
func (t *topic) verify(ctx context.Context) error {
	r, err := t.newReader()
	if err != nil {
		return err
	}
	defer r.client.Close()
	return r.verify(ctx)
}
