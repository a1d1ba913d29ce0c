package main

import (
	"context"

	"github.com/twmb/franz-go/pkg/kgo"
	"golang.org/x/sync/errgroup"
)

// A stream is a new topic with one writer and its readers, all connected to every leader.
type stream struct {
	*topic
	writer  *writer
	readers []*reader
}

type streamPlan struct {
	values   valueSource
	options  []kgo.Opt          // the writer's
	settings map[string]*string // the topic's
	// readers each consume the whole topic. There is at least one.
	readers int
}

// withStream runs work on a new stream, then verifies the topic.
func (c *cluster) withStream(ctx context.Context, plan streamPlan, work func(stream) error) (err error) {
	var s stream
	if s.topic, err = c.createTopicWith(ctx, standardPartitions, plan.settings); err != nil {
		return err
	}
	if err := s.awaitFullISR(ctx); err != nil {
		return err
	}
	if s.writer, err = s.newWriter(0, plan.options...); err != nil {
		return err
	}
	defer s.writer.client.Close()
	s.writer.values = plan.values
	for range max(plan.readers, 1) {
		r, err := s.newReader()
		if err != nil {
			return err
		}
		defer r.client.Close()
		s.readers = append(s.readers, r)
	}
	if err := s.pump(ctx, int64(s.partitions), s.writer.writeToEach, nil); err != nil {
		return err
	}
	if err := work(s); err != nil {
		return err
	}
	return together(ctx, s.readers, func(ctx context.Context, r *reader) error { return r.verify(ctx) })
}

// pump runs produce beside the readers, until n records are acknowledged and each reader has consumed them.
// Every reader shows its records to seen, which may be nil, from a goroutine of its own.
func (s stream) pump(ctx context.Context, n int64, produce func(context.Context) error, seen func(*kgo.Record)) error {
	group, ctx := errgroup.WithContext(ctx)
	for _, r := range s.readers {
		group.Go(func() error { return r.read(ctx, n, seen) })
	}
	group.Go(func() error {
		if err := produce(ctx); err != nil {
			return err
		}
		return s.writer.flush(ctx)
	})
	return group.Wait()
}
