package main

import (
	"context"
	"fmt"
	"slices"
	"time"

	"github.com/twmb/franz-go/pkg/kgo"

	"github.com/kontiki-log/kontiki/internal/devcluster"
)

const retryInterval = 20 * time.Millisecond

// newClient returns the client that every system is measured with. Writes are idempotent, with
// acks=all. By default franz-go lingers 10 ms, backs off from 250 ms and refreshes metadata at most
// every 5 s, and those waits would be all that a fast cluster's figures showed.
func (c *cluster) newClient(extra ...kgo.Opt) (*kgo.Client, error) {
	return c.newClientAs(devcluster.Alice, extra...)
}

// newClientAs logs in only if the cluster is secured.
func (c *cluster) newClientAs(user string, extra ...kgo.Opt) (*kgo.Client, error) {
	return kgo.NewClient(slices.Concat([]kgo.Opt{
		kgo.SeedBrokers(c.layout.Bootstrap()...),
		kgo.ProducerBatchCompression(kgo.NoCompression()),
		kgo.ProducerLinger(0),
		kgo.RecordPartitioner(kgo.ManualPartitioner()),
		kgo.RetryBackoffFn(func(int) time.Duration { return retryInterval }),
		kgo.MetadataMinAge(retryInterval),
		kgo.UnknownTopicRetries(-1),
		kgo.FetchMaxWait(500 * time.Millisecond), // as Kafka's own consumer
		kgo.DisableClientMetrics(),               // which only Kafka would have to serve
	}, c.layout.Security.ClientOptions(user), extra)...)
}

// retry calls attempt until it succeeds. It pauses for 2% of the time that has passed, so that a
// slow system is not hampered by questions, and a fast one is timed closely.
func retry(ctx context.Context, awaited string, attempt func() error) error {
	began := time.Now()
	var last error
	for {
		err := attempt()
		if err == nil {
			return nil
		}
		if last == nil || ctx.Err() == nil {
			last = err
		}
		if err := sleep(ctx, max(5*time.Millisecond, time.Since(began)/50)); err != nil {
			return fmt.Errorf("waiting for %s: %w: %w", awaited, last, err)
		}
	}
}

func sleep(ctx context.Context, d time.Duration) error {
	select {
	case <-time.After(d):
	case <-ctx.Done():
	}
	return context.Cause(ctx)
}

// connection reaches one broker by its address, whether or not the cluster lists it.
func (c *cluster) connection(broker *node) *kgo.Broker {
	return c.admin.SeedBrokers()[slices.Index(c.brokers, broker)]
}
