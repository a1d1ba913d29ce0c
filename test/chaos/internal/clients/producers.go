package clients

import (
	"context"
	"sync/atomic"
	"time"

	"github.com/twmb/franz-go/pkg/kerr"
	"github.com/twmb/franz-go/pkg/kgo"
	"github.com/twmb/franz-go/pkg/kmsg"

	"github.com/kontiki-log/kontiki/internal/batch"
	"github.com/kontiki-log/kontiki/test/chaos/internal/history"
	"github.com/kontiki-log/kontiki/test/internal/workload"
)

// window bounds a producer's unanswered records in each partition, so that one without a leader does not hold up the rest.
const window = 50

func (l *Load) startProducers() {
	l.expect("write to", topics()...)
	for _, topic := range []string{plainTopic, plainTopic, flushedTopic, compactedTopic} {
		l.keep("producer of "+topic, 2*time.Minute, func(c *life) error { return c.produce(topic) })
	}
	l.keep("single attempts", time.Hour, (*life).produceOnce)
}

func (c *life) anyCodec() kgo.Opt {
	codecs := []kgo.CompressionCodec{kgo.NoCompression(), kgo.GzipCompression(), kgo.SnappyCompression(), kgo.Lz4Compression(), kgo.ZstdCompression()}
	return kgo.ProducerBatchCompression(codecs[c.rng.IntN(len(codecs))])
}

func (c *life) produce(topic string) error {
	// By default the client would start a new epoch when a partition has lost its sequence, and say nothing.
	client, err := c.connect(c.anyCodec(), kgo.StopProducerOnDataLossDetected())
	if err != nil {
		return err
	}
	producer := c.newProducer()
	var unanswered [partitions]atomic.Int32
	var failure atomic.Pointer[error]
	for failure.Load() == nil && c.pause(150*time.Millisecond) {
		for p := range int32(partitions) {
			for range min(1+c.rng.Int32N(3), window-unanswered[p].Load()) {
				unanswered[p].Add(1)
				c.send(client, history.Write{Log: logOf(topic, p), Producer: producer}, func(err error) {
					unanswered[p].Add(-1)
					// The client retries all that may pass, so this error is one that no fault excuses.
					if err != nil && c.ctx.Err() == nil && failure.CompareAndSwap(nil, &err) {
						c.alarm(logOf(topic, p), err)
					}
				})
			}
		}
	}
	return client.Flush(c.ctx)
}

// produceOnce sends each record just once and without idempotence, so that it can be refused for
// certain. It writes to any replica, which reaches leaders that do not yet know that they are deposed.
func (c *life) produceOnce() error {
	client, err := c.connect()
	if err != nil {
		return err
	}
	for c.pause(200 * time.Millisecond) {
		ctx, cancel := context.WithTimeout(c.ctx, 2*time.Second)
		if topic, err := describe(ctx, client, []string{plainTopic, flushedTopic}[c.rng.IntN(2)]); err == nil {
			c.attempt(ctx, client, topic)
		}
		cancel()
	}
	return nil
}

func (c *life) attempt(ctx context.Context, client *kgo.Client, topic kmsg.MetadataResponseTopic) {
	p := topic.Partitions[c.rng.IntN(len(topic.Partitions))]
	broker := p.Leader
	if broker < 0 || c.rng.IntN(3) == 0 {
		broker = p.Replicas[c.rng.IntN(len(p.Replicas))]
	}
	id, r := c.begin(history.Write{Log: logOf(*topic.Topic, p.Partition), Producer: c.newProducer()})
	records := batch.Build(batch.BuildOptions{}, batch.Record{Timestamp: time.Now().UnixMilli(), Key: r.Key, Value: r.Value})
	req := kmsg.NewPtrProduceRequest()
	req.Acks, req.TimeoutMillis = -1, 1000
	req.Topics = []kmsg.ProduceRequestTopic{{
		Topic: r.Topic, TopicID: topic.TopicID, Partitions: []kmsg.ProduceRequestTopicPartition{{Partition: p.Partition, Records: records}},
	}}
	resp, err := req.RequestWith(ctx, client.Broker(int(broker)))
	if err != nil {
		c.finish(id, -1, workload.MayBeWritten)
		return
	}
	answer := resp.Topics[0].Partitions[0]
	c.finish(id, answer.BaseOffset, workload.OutcomeOf(req.Acks, kerr.ErrorForCode(answer.ErrorCode)))
}

// describe returns what some broker believes of a topic.
func describe(ctx context.Context, client *kgo.Client, topic string) (kmsg.MetadataResponseTopic, error) {
	req := kmsg.NewPtrMetadataRequest()
	req.Topics = []kmsg.MetadataRequestTopic{{Topic: &topic}}
	resp, err := req.RequestWith(ctx, client)
	if err != nil {
		return kmsg.MetadataResponseTopic{}, err
	}
	return resp.Topics[0], kerr.ErrorForCode(resp.Topics[0].ErrorCode)
}
