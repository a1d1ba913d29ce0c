package main

import (
	"context"
	"errors"
	"fmt"
	"sync"
	"sync/atomic"
	"time"

	"github.com/twmb/franz-go/pkg/kgo"
)

// A load is a number of clients, each of which writes one small record at a time.
type load struct {
	topic    *topic
	writers  []*loadWriter
	stopping atomic.Bool
	running  sync.WaitGroup
	// alive ends when a writer fails, with that as its cause.
	alive context.Context
	fail  context.CancelCauseFunc
}

type loadWriter struct {
	*writer
	writes     atomic.Int64
	longestGap atomic.Int64 // between two acknowledgements, in nanoseconds
}

type loadPlan struct {
	partitions, clients int32
	// pinned gives each client a partition of its own; otherwise each takes them in turn.
	pinned bool
	// interval is the least time between a client's writes.
	interval time.Duration
	options  []kgo.Opt
}

// startLoad returns once every client has written to all its partitions. The caller closes the load.
func startLoad(ctx context.Context, c *cluster, plan loadPlan) (*load, error) {
	topic, err := c.readyTopic(ctx, plan.partitions)
	if err != nil {
		return nil, err
	}
	l := &load{topic: topic}
	l.alive, l.fail = context.WithCancelCause(ctx)
	for client := range plan.clients {
		w, err := topic.newWriter(smallRecordBytes, plan.options...)
		if err != nil {
			l.close()
			return nil, err
		}
		writer := &loadWriter{writer: w}
		l.writers = append(l.writers, writer)
		l.running.Go(func() { l.write(writer, client, plan) })
	}
	if err := l.awaitWrites(int64(plan.partitions)); err != nil {
		l.close()
		return nil, err
	}
	return l, nil
}

func (l *load) write(w *loadWriter, client int32, plan loadPlan) {
	partition, previous := client%plan.partitions, time.Now()
	for serial := int64(client) << 32; !l.stopping.Load(); serial++ {
		sent := time.Now()
		if err := w.writeOne(l.alive, partition, serial); err != nil {
			l.fail(err)
			return
		}
		now := time.Now()
		if gap := int64(now.Sub(previous)); gap > w.longestGap.Load() {
			w.longestGap.Store(gap)
		}
		previous = now
		w.writes.Add(1)
		if !plan.pinned {
			partition = (partition + 1) % plan.partitions
		}
		time.Sleep(plan.interval - now.Sub(sent))
	}
}

// awaitWrites waits until every client has had n records acknowledged that it sent after the call.
func (l *load) awaitWrites(n int64) error {
	goals := make([]int64, len(l.writers))
	for i, w := range l.writers {
		goals[i] = w.writes.Load() + 1 + n // one may be in flight
	}
	return retry(l.alive, "every client to write", func() error {
		for i, w := range l.writers {
			if w.writes.Load() < goals[i] {
				return fmt.Errorf("client %d is stalled", i)
			}
		}
		return nil
	})
}

// count lets the load run for a while, and returns how many records were acknowledged in what time.
func (l *load) count(d time.Duration) (writes float64, took time.Duration, err error) {
	before, began := l.topic.acknowledged.records.Load(), time.Now()
	if err := sleep(l.alive, d); err != nil {
		return 0, 0, err
	}
	if err := l.awaitAnyWrite(before); err != nil {
		return 0, 0, err
	}
	return float64(l.topic.acknowledged.records.Load() - before), time.Since(began), nil
}

// awaitAnyWrite keeps a count from being zero, which nothing could be divided by.
func (l *load) awaitAnyWrite(before int64) error {
	return retry(l.alive, "a write", func() error {
		if l.topic.acknowledged.records.Load() == before {
			return errors.New("every client is stalled")
		}
		return nil
	})
}

// longestStall is the longest that any client has gone between two acknowledgements.
func (l *load) longestStall() time.Duration {
	var longest int64
	for _, w := range l.writers {
		longest = max(longest, w.longestGap.Load())
	}
	return time.Duration(longest)
}

func (l *load) forgetStalls() {
	for _, w := range l.writers {
		w.longestGap.Store(0)
	}
}

// finish lets each client complete its write, then verifies the topic.
func (l *load) finish() error {
	l.stopping.Store(true)
	l.running.Wait()
	if err := context.Cause(l.alive); err != nil {
		return err
	}
	return l.topic.verify(l.alive)
}

func (l *load) close() {
	l.fail(context.Canceled)
	l.running.Wait()
	for _, w := range l.writers {
		w.client.Close()
	}
}
