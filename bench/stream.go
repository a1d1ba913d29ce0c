package main

import (
	"context"

	"github.com/twmb/franz-go/pkg/kgo"
	"golang.org/x/sync/errgroup"
)

// A stream is a new topic with one writer and one reader, both connected to every leader.
type stream struct {
	*topic
	writer *writer
	reader *reader
}

// withStream runs work on a new stream, then verifies the topic.
func (c *cluster) withStream(ctx context.Context, recordBytes int, extra []kgo.Opt, work func(stream) error) (err error) {
	var s stream
	if s.topic, err = c.readyTopic(ctx, standardPartitions); err != nil {
		return err
	}
	if s.writer, err = s.newWriter(recordBytes, extra...); err != nil {
		return err
	}
	defer s.writer.client.Close()
	if s.reader, err = s.newReader(); err != nil {
		return err
	}
	defer s.reader.client.Close()
	if err := s.writer.writeToEach(ctx); err != nil {
		return err
	}
	if err := s.reader.read(ctx, int64(s.partitions), nil); err != nil {
		return err
	}
	if err := work(s); err != nil {
		return err
	}
	return s.reader.verify(ctx)
}

// pump runs produce beside a consumer of n records, until all are acknowledged and consumed.
func (s stream) pump(ctx context.Context, n int64, produce func(context.Context) error, seen func(*kgo.Record)) error {
	group, ctx := errgroup.WithContext(ctx)
	group.Go(func() error { return s.reader.read(ctx, n, seen) })
	group.Go(func() error {
		if err := produce(ctx); err != nil {
			return err
		}
		return s.writer.flush(ctx)
	})
	return group.Wait()
}
