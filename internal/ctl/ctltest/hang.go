// Package ctltest gives tests the faults that an operator's tools are there to repair.
package ctltest

import (
	"context"
	"testing"
	"time"

	"github.com/twmb/franz-go/pkg/kerr"
	"github.com/twmb/franz-go/pkg/kgo"
	"github.com/twmb/franz-go/pkg/kmsg"
	"github.com/twmb/franz-go/pkg/kversion"

	"github.com/kontiki-log/kontiki/internal/batch"
)

// Verification is the setting that must be false for Hang to work.
const Verification = "transaction.partition.verification.enable"

// lastOldProduce is the last version of Produce that does not add its partitions to the transaction.
const lastOldProduce = 11

// Hang writes a transactional record of which no coordinator hears, as a write that arrives after its abort
// does, and returns the producer's ID. If transactionalID is nil, no coordinator knows the producer either.
func Hang(t testing.TB, brokers []string, transactionalID *string, record *kgo.Record) int64 {
	t.Helper()
	ctx, cancel := context.WithTimeout(t.Context(), 2*time.Minute)
	defer cancel()
	versions := kversion.Stable()
	versions.SetMaxKeyVersion(int16(kmsg.Produce), lastOldProduce)
	client, err := kgo.NewClient(kgo.SeedBrokers(brokers...), kgo.MaxVersions(versions))
	if err != nil {
		t.Fatal(err)
	}
	defer client.Close()
	persist := func(attempt func() (code int16, err error)) {
		t.Helper()
		for {
			code, err := attempt()
			if err == nil {
				err = kerr.ErrorForCode(code)
			}
			if err == nil {
				return
			}
			if !kerr.IsRetriable(err) || ctx.Err() != nil {
				t.Fatalf("making a transaction hang: %v", err)
			}
			time.Sleep(10 * time.Millisecond)
		}
	}

	var producer *kmsg.InitProducerIDResponse
	persist(func() (code int16, err error) {
		req := kmsg.NewPtrInitProducerIDRequest()
		req.TransactionalID, req.TransactionTimeoutMillis = transactionalID, 600_000
		if producer, err = req.RequestWith(ctx, client); err == nil {
			code = producer.ErrorCode
		}
		return code, err
	})
	records := batch.Build(batch.BuildOptions{ProducerID: producer.ProducerID, ProducerEpoch: producer.ProducerEpoch, Transactional: true},
		batch.Record{Value: record.Value, Timestamp: record.Timestamp.UnixMilli()})
	persist(func() (int16, error) {
		cluster, err := (&kmsg.MetadataRequest{Topics: []kmsg.MetadataRequestTopic{{Topic: &record.Topic}}}).RequestWith(ctx, client)
		if err != nil {
			return 0, err
		}
		for _, p := range cluster.Topics[0].Partitions {
			if p.Partition == record.Partition && p.Leader >= 0 {
				return produce(ctx, client.Broker(int(p.Leader)), record, records)
			}
		}
		return kerr.LeaderNotAvailable.Code, nil
	})
	return producer.ProducerID
}

func produce(ctx context.Context, leader *kgo.Broker, to *kgo.Record, records batch.Batch) (code int16, err error) {
	req := &kmsg.ProduceRequest{TransactionID: new("unverified"), Acks: -1, TimeoutMillis: 60_000, Topics: []kmsg.ProduceRequestTopic{
		{Topic: to.Topic, Partitions: []kmsg.ProduceRequestTopicPartition{{Partition: to.Partition, Records: records}}},
	}}
	resp, err := req.RequestWith(ctx, leader)
	if err != nil {
		return 0, err
	}
	return resp.Topics[0].Partitions[0].ErrorCode, nil
}
