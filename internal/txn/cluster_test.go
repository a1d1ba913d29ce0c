package txn_test

import (
	"context"
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/twmb/franz-go/pkg/kadm"
	"github.com/twmb/franz-go/pkg/kerr"
	"github.com/twmb/franz-go/pkg/kgo"
	"github.com/twmb/franz-go/pkg/kmsg"

	"github.com/kontiki-log/kontiki/internal/feature"
	"github.com/kontiki-log/kontiki/internal/txn"
	"github.com/kontiki-log/kontiki/kontikitest"
)

type cluster struct {
	*kontikitest.Cluster
	t   *testing.T
	ctx context.Context
}

func start(t *testing.T, brokers int, properties map[string]string) cluster {
	t.Parallel()
	ctx, cancel := context.WithTimeout(t.Context(), 2*time.Minute)
	t.Cleanup(cancel)
	return cluster{kontikitest.Start(t, kontikitest.Options{Brokers: brokers, Properties: properties}), t, ctx}
}

func (c cluster) must(err error) {
	c.t.Helper()
	if err != nil {
		c.t.Fatal(err)
	}
}

func (c cluster) client(options ...kgo.Opt) *kgo.Client {
	client, err := kgo.NewClient(append(options, kgo.SeedBrokers(c.BootstrapServers()...), kgo.MetadataMinAge(20*time.Millisecond),
		kgo.RetryBackoffFn(func(int) time.Duration { return 20 * time.Millisecond }), kgo.RequestRetries(10_000), kgo.UnknownTopicRetries(-1))...)
	c.must(err)
	c.t.Cleanup(client.Close)
	return client
}

func TestSmallClusterSaysWhyTransactionsHaveNoCoordinator(t *testing.T) {
	c := start(t, 1, map[string]string{"transaction.state.log.replication.factor": "3"})
	req := &kmsg.FindCoordinatorRequest{CoordinatorType: 1, CoordinatorKeys: []string{"x"}}
	resp, err := req.RequestWith(c.ctx, c.client().SeedBrokers()[0])
	c.must(err)
	found := resp.Coordinators[0]
	if found.ErrorCode != kerr.CoordinatorNotAvailable.Code || !strings.Contains(*found.ErrorMessage, "set transaction.state.log.replication.factor=1") {
		t.Errorf("got code %d and %q", found.ErrorCode, *found.ErrorMessage)
	}
}

func TestOpenTransactionOutlivesItsCoordinatorAndItsLevel(t *testing.T) {
	c := start(t, 3, map[string]string{"transaction.state.log.num.partitions": "1", "broker.session.timeout.ms": "600000"})
	admin := kadm.NewClient(c.client())
	_, err := admin.CreateTopic(c.ctx, 3, -1, nil, "t")
	c.must(err)
	producer := c.client(kgo.TransactionalID("x"), kgo.TransactionTimeout(10*time.Minute), kgo.RecordPartitioner(kgo.ManualPartitioner()))
	transact := func(value string, outcome kgo.TransactionEndTry, meanwhile func()) {
		t.Helper()
		c.must(producer.BeginTransaction())
		for index := range int32(3) {
			c.must(producer.ProduceSync(c.ctx, &kgo.Record{Topic: "t", Partition: index, Value: []byte(value)}).FirstErr())
		}
		meanwhile()
		c.must(producer.EndTransaction(c.ctx, outcome))
	}
	toLevel := func(level int16) func() {
		return func() {
			update := kmsg.UpdateFeaturesRequestFeatureUpdate{Feature: feature.Transaction, MaxVersionLevel: level, UpgradeType: 1}
			if level == 0 {
				update.UpgradeType = 2
			}
			req := &kmsg.UpdateFeaturesRequest{TimeoutMillis: 60_000, FeatureUpdates: []kmsg.UpdateFeaturesRequestFeatureUpdate{update}}
			resp, err := req.RequestWith(c.ctx, producer)
			c.must(err)
			c.must(kerr.ErrorForCode(resp.ErrorCode))
		}
	}
	transact("a", kgo.TryCommit, toLevel(0))
	transact("b", kgo.TryAbort, func() {})
	transact("c", kgo.TryCommit, toLevel(2))
	transact("d", kgo.TryCommit, func() {
		topics, err := admin.Metadata(c.ctx, txn.Topic)
		c.must(err)
		c.must(topics.Topics.Error())
		c.StopNode(topics.Topics[txn.Topic].Partitions[0].Leader)
	})

	reader := c.client(kgo.ConsumeTopics("t"), kgo.FetchIsolationLevel(kgo.ReadCommitted()))
	var read [3]string
	for slices.ContainsFunc(read[:], func(values string) bool { return !strings.HasSuffix(values, "d") }) {
		reader.PollFetches(c.ctx).EachRecord(func(r *kgo.Record) { read[r.Partition] += string(r.Value) })
		c.must(c.ctx.Err())
	}
	if read != [3]string{"acd", "acd", "acd"} {
		t.Errorf("the partitions show %q", read)
	}
}
