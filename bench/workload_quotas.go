package main

import (
	"context"
	"errors"
	"math"
	"sync/atomic"
	"time"

	"github.com/twmb/franz-go/pkg/kadm"
	"github.com/twmb/franz-go/pkg/kgo"
	"golang.org/x/sync/errgroup"

	"github.com/kontiki-log/kontiki/bench/internal/report"
)

const (
	limitedClient = "limited"
	// The consumer's quota is the lower, so that it always has records waiting.
	producerQuota, consumerQuota = 8 << 20, 4 << 20
	// quotaSpan is the time over which a broker averages by default. A new client may burst within its first.
	quotaSpan = 11 * time.Second
)

var (
	limitedProducerRate = report.Figure{Name: "the producer's rate", Unit: "MiB/s"}
	limitedProducerMiss = report.Figure{Name: "the producer's distance from its quota", Unit: "%", Limit: 10}
	limitedConsumerRate = report.Figure{Name: "the consumer's rate", Unit: "MiB/s"}
	limitedConsumerMiss = report.Figure{Name: "the consumer's distance from its quota", Unit: "%", Limit: 10}

	quotasWorkload = &workload{
		name: "quotas", title: "a producer with a quota of 8 MiB/s and a consumer with one of 4 MiB/s, both flat out",
		figures: []report.Figure{limitedProducerRate, limitedProducerMiss, limitedConsumerRate, limitedConsumerMiss},
		run:     runQuotas, alone: true, single: true, spoils: true,
	}
)

func runQuotas(ctx context.Context, t *trial) error {
	if err := t.setQuotas(ctx); err != nil {
		return err
	}
	topic, err := t.readyTopic(ctx, 1)
	if err != nil {
		return err
	}
	w, err := topic.newWriter(bulkRecordBytes, kgo.ClientID(limitedClient), kgo.MaxBufferedRecords(1<<10), kgo.ProducerBatchMaxBytes(64<<10))
	if err != nil {
		return err
	}
	defer w.client.Close()
	r, err := topic.newReader(kgo.ClientID(limitedClient))
	if err != nil {
		return err
	}
	defer r.client.Close()

	var clients errgroup.Group
	measuring, stop := context.WithCancel(ctx)
	clients.Go(func() error {
		for serial := int64(0); measuring.Err() == nil; serial++ {
			w.send(ctx, 0, serial)
		}
		return w.flush(ctx)
	})
	clients.Go(func() error {
		if err := r.read(measuring, math.MaxInt32, nil); !errors.Is(err, context.Canceled) {
			return err
		}
		return nil
	})
	rates, err := steadyRates(ctx, scaled(t.opts, quotaSpan), &topic.acknowledged.records, &r.consumed.records)
	stop()
	if err := errors.Join(err, clients.Wait()); err != nil {
		return err
	}
	record := func(rate, miss report.Figure, records, quota float64) {
		t.record(rate, records*bulkRecordBytes/(1<<20))
		t.record(miss, 100*math.Abs(records*bulkRecordBytes/quota-1))
	}
	record(limitedProducerRate, limitedProducerMiss, rates[0], producerQuota)
	record(limitedConsumerRate, limitedConsumerMiss, rates[1], consumerQuota)
	return topic.verify(ctx)
}

func (c *cluster) setQuotas(ctx context.Context) error {
	altered, err := kadm.NewClient(c.admin).AlterClientQuotas(ctx, []kadm.AlterClientQuotaEntry{{
		Entity: kadm.ClientQuotaEntity{{Type: "client-id", Name: new(limitedClient)}},
		Ops:    []kadm.AlterClientQuotaOp{{Key: "producer_byte_rate", Value: producerQuota}, {Key: "consumer_byte_rate", Value: consumerQuota}},
	}})
	for _, entity := range altered {
		err = errors.Join(err, entity.Err)
	}
	return err
}

// steadyRates lets one span pass, and returns how much each counter then rises a second over two.
func steadyRates(ctx context.Context, span time.Duration, counters ...*atomic.Int64) ([]float64, error) {
	if err := sleep(ctx, span); err != nil {
		return nil, err
	}
	began, rates := time.Now(), make([]float64, len(counters))
	for i, counter := range counters {
		rates[i] = float64(counter.Load())
	}
	err := sleep(ctx, 2*span)
	for i, counter := range counters {
		rates[i] = (float64(counter.Load()) - rates[i]) / time.Since(began).Seconds()
	}
	return rates, err
}
