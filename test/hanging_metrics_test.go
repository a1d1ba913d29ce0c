package test

import (
	"testing"
	"time"

	"github.com/twmb/franz-go/pkg/kadm"
	"github.com/twmb/franz-go/pkg/kerr"
	"github.com/twmb/franz-go/pkg/kmsg"

	"github.com/kontiki-log/kontiki/internal/batch"
	"github.com/kontiki-log/kontiki/internal/wire/wiretest"
	"github.com/kontiki-log/kontiki/test/internal/rig"
)

func TestR33MetricsNameAHangingTransaction(t *testing.T) {
	t.Parallel()
	s := &scenario{t: t, Cluster: rig.New(t, rig.Options{Brokers: 1, Controllers: 1, Properties: unshaken(map[string]string{
		"transaction.partition.verification.enable": "false",
	})})}
	s.startWatched(s.everyNode()...)
	s.AwaitBrokers(1)
	_, err := kadm.NewClient(s.Client()).CreateTopic(s.patience(), 1, 1, nil, "orders")
	s.must(err)
	records := batch.Build(batch.BuildOptions{Transactional: true, ProducerID: 77},
		batch.Record{Timestamp: time.Now().Add(-time.Hour).UnixMilli(), Value: []byte("stray")})
	conn, err := wiretest.Dial(s.Node(1).Address)
	s.must(err)
	defer conn.Close()
	rig.Eventually(t, "a write that no coordinator knows of", func() error {
		resp, err := conn.Do(&kmsg.ProduceRequest{Version: 11, TransactionID: new("unverified"), Acks: -1, TimeoutMillis: 60_000,
			Topics: []kmsg.ProduceRequestTopic{{Topic: "orders", Partitions: []kmsg.ProduceRequestTopicPartition{{Records: records}}}}})
		if err != nil {
			return err
		}
		return kerr.ErrorForCode(resp.(*kmsg.ProduceResponse).Topics[0].Partitions[0].ErrorCode)
	})
	const lag, late = `kontiki_last_stable_lag_offsets{partition="0",topic="orders"}`, "kontiki_late_transaction_partitions"
	s.awaitSamples(samples{lag: 1, late: 0}, 1)

	// A broker that starts dates the transaction by its records.
	s.Stop(1)
	s.startWatched(1)
	s.AwaitBrokers(1)
	got := s.awaitSamples(samples{lag: 1, late: 1}, 1)
	if age := got[`kontiki_open_transaction_age_seconds{partition="0",producer_id="77",topic="orders"}`]; age < time.Hour.Seconds() {
		t.Errorf("its age is %v seconds, want over an hour", age)
	}
}
