package workload

import (
	"context"
	"fmt"
	"time"

	"github.com/twmb/franz-go/pkg/kerr"
	"github.com/twmb/franz-go/pkg/kgo"
	"github.com/twmb/franz-go/pkg/kmsg"

	"github.com/kontiki-log/kontiki/internal/batch"
	"github.com/kontiki-log/kontiki/internal/peer"
)

const (
	// Each producer sends a burst to every partition at this pace, which leaves the
	// processor to the several clusters that tests run at once.
	burstInterval = 20 * time.Millisecond
	burstRecords  = 3
	// window bounds a producer's unanswered records in each partition, so that one
	// without a leader does not hold up the rest.
	window = 100
)

// StartProducers starts an idempotent acks=all producer for each codec. They write
// to every partition until StopProducers.
func (l *Load) StartProducers(codecs ...kgo.CompressionCodec) error {
	quit := make(chan struct{})
	l.quit = quit
	for _, codec := range codecs {
		client, err := l.newClient(
			kgo.RecordPartitioner(kgo.ManualPartitioner()),
			kgo.ProducerLinger(0),
			kgo.ProducerBatchCompression(codec),
			kgo.ProducerOnDataLossDetected(func(_ string, partition int32) {
				l.alarm(fmt.Errorf("partition %d has lost a producer's sequence", partition))
			}),
		)
		if err != nil {
			return err
		}
		l.producers.Go(func() { l.produce(client, quit) })
	}
	return nil
}

// StopProducers waits until every record that they have sent is answered.
func (l *Load) StopProducers(ctx context.Context) error {
	if l.quit == nil {
		return nil
	}
	close(l.quit)
	l.quit = nil
	keep := context.AfterFunc(ctx, l.cancel)
	l.producers.Wait()
	if !keep() {
		return fmt.Errorf("records for %s were never answered: %w", l.Topic, ctx.Err())
	}
	return nil
}

func (l *Load) produce(client *kgo.Client, quit <-chan struct{}) {
	defer client.Close()
	id := l.newProducerID()
	windows := make([]chan struct{}, l.Partitions)
	for i := range windows {
		windows[i] = make(chan struct{}, window)
	}
	for pace := time.Tick(burstInterval); ; {
		for partition, unanswered := range windows {
			for range min(burstRecords, window-len(unanswered)) {
				unanswered <- struct{}{}
				l.send(client, id, int32(partition), unanswered)
			}
		}
		select {
		case <-pace:
		case <-quit:
			_ = client.Flush(l.ctx) // It fails only if the load is abandoned.
			return
		case <-l.ctx.Done():
			return
		}
	}
}

func (l *Load) send(client *kgo.Client, producer int, partition int32, unanswered <-chan struct{}) {
	index, value := l.begin(producer, partition)
	client.Produce(l.ctx, &kgo.Record{Topic: l.Topic, Partition: partition, Value: value}, func(r *kgo.Record, err error) {
		<-unanswered
		switch {
		case err == nil:
			l.finish(index, r.Offset, Acknowledged)
		case l.ctx.Err() == nil:
			// The client retries all that may pass, so this error is one that no fault excuses.
			l.alarm(fmt.Errorf("a producer gave up on partition %d: %w", partition, err))
		}
	})
}

// WriteOnce sends one record to the broker at address, with no retry and no
// idempotence, and returns that broker's answer. acks is 1 or -1.
func (l *Load) WriteOnce(ctx context.Context, address string, partition int32, acks int16) (Write, error) {
	index, value := l.begin(l.newProducerID(), partition)
	records := batch.Build(batch.BuildOptions{}, batch.Record{Timestamp: time.Now().UnixMilli(), Value: value})
	offset, err := l.produceOnce(ctx, address, acks, kmsg.ProduceRequestTopicPartition{Partition: partition, Records: records})
	return l.finish(index, offset, OutcomeOf(acks, err)), err
}

func (l *Load) produceOnce(ctx context.Context, address string, acks int16, p kmsg.ProduceRequestTopicPartition) (int64, error) {
	conn, err := peer.Dialer{ClientID: "workload"}.Dial(ctx, address)
	if err != nil {
		return -1, err
	}
	defer conn.Close()
	lookup := kmsg.NewPtrMetadataRequest()
	lookup.Topics = []kmsg.MetadataRequestTopic{{Topic: &l.Topic}}
	found, err := conn.Do(ctx, lookup)
	if err != nil {
		return -1, err
	}
	req := kmsg.NewPtrProduceRequest()
	req.Acks, req.TimeoutMillis = acks, int32(time.Minute.Milliseconds())
	req.Topics = []kmsg.ProduceRequestTopic{{
		TopicID: found.(*kmsg.MetadataResponse).Topics[0].TopicID, Partitions: []kmsg.ProduceRequestTopicPartition{p},
	}}
	resp, err := conn.Do(ctx, req)
	if err != nil {
		return -1, err
	}
	answer := resp.(*kmsg.ProduceResponse).Topics[0].Partitions[0]
	return answer.BaseOffset, kerr.ErrorForCode(answer.ErrorCode)
}
