package main

import (
	"context"
	"fmt"
	"sync"
	"sync/atomic"

	"github.com/twmb/franz-go/pkg/kgo"
)

const smallRecordBytes = 100

// A writer produces records to a topic, and tallies those that are acknowledged.
// One goroutine at a time uses it.
type writer struct {
	topic  *topic
	client *kgo.Client
	// promise is w.settle, bound once so that a record costs no closure.
	promise func(*kgo.Record, error)
	values  valueSource
	spare   sync.Pool // acknowledged records, to be sent again
	failure atomic.Pointer[error]
}

func (t *topic) newWriter(recordBytes int, extra ...kgo.Opt) (*writer, error) {
	client, err := t.cluster.newClient(extra...)
	w := &writer{topic: t, client: client, values: zeroValues(recordBytes)}
	w.promise = w.settle
	w.spare.New = func() any { return new(kgo.Record) }
	return w, err
}

// send buffers a record, and blocks only while the client's buffer is full.
func (w *writer) send(ctx context.Context, partition int32, serial int64) {
	w.client.Produce(ctx, w.newRecord(partition, serial), w.promise)
}

func (w *writer) newRecord(partition int32, serial int64) *kgo.Record {
	record := w.spare.Get().(*kgo.Record)
	*record = kgo.Record{Topic: w.topic.name, Partition: partition, Value: w.values(record.Value, serial)}
	return record
}

func (w *writer) settle(record *kgo.Record, err error) {
	if err != nil {
		failure := fmt.Errorf("producing to %s-%d: %w", record.Topic, record.Partition, err)
		w.failure.CompareAndSwap(nil, &failure)
		return
	}
	w.topic.acknowledged.add(record)
	w.spare.Put(record)
}

// flush waits for the answer to every record sent, and returns the first failure.
func (w *writer) flush(ctx context.Context) error {
	if err := w.client.Flush(ctx); err != nil {
		return fmt.Errorf("waiting for %d acknowledgements: %w", w.client.BufferedProduceRecords(), err)
	}
	return w.firstFailure()
}

// writeOne sends a record and waits for its answer. It costs the client less than send and flush.
func (w *writer) writeOne(ctx context.Context, partition int32, serial int64) error {
	settled := make(chan struct{})
	w.client.Produce(ctx, w.newRecord(partition, serial), func(record *kgo.Record, err error) {
		w.settle(record, err)
		close(settled)
	})
	select {
	case <-settled:
		return w.firstFailure()
	case <-ctx.Done():
		return context.Cause(ctx)
	}
}

func (w *writer) firstFailure() error {
	if failure := w.failure.Load(); failure != nil {
		return *failure
	}
	return nil
}

// writeToEach has one record acknowledged on every partition.
func (w *writer) writeToEach(ctx context.Context) error {
	for p := range w.topic.partitions {
		w.send(ctx, p, -1)
	}
	return w.flush(ctx)
}

// writeToEach is writer.writeToEach with a client of its own.
func (t *topic) writeToEach(ctx context.Context, extra ...kgo.Opt) error {
	w, err := t.newWriter(smallRecordBytes, extra...)
	if err != nil {
		return err
	}
	defer w.client.Close()
	return w.writeToEach(ctx)
}
