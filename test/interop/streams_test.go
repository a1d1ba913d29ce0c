//go:build interop

package interop

import (
	"context"
	"errors"
	"fmt"
	"os"
	"path/filepath"
	"slices"
	"strconv"
	"testing"
	"time"

	"github.com/twmb/franz-go/pkg/kgo"

	"github.com/kontiki-log/kontiki/test/internal/rig"
)

// streamsProperties turn the cache off, so that every count is sent and each can be checked.
// The settings for internal topics have the changelogs compacted within the test. The transaction timeout
// is twice the default, since a commit that a slow machine makes late is fatal to Streams.
const streamsProperties = `
application.id=shop
bootstrap.servers=%s
state.dir=%s
processing.guarantee=exactly_once_v2
statestore.cache.max.bytes=0
repartition.purge.interval.ms=1000
producer.transaction.timeout.ms=20000
consumer.session.timeout.ms=6000
consumer.heartbeat.interval.ms=1000
topic.segment.ms=5000
topic.min.cleanable.dirty.ratio=0.01
`

const shopCustomers, shopRegions, shopPartitions = 50, 7, 3

// A shop makes the input of OrderCounts and knows the results.
type shop struct{ opened time.Time }

func (shop) region(customer int) string { return fmt.Sprint("region-", customer%shopRegions) }

// placed goes round five windows, so that a count that was restored is also added to.
func (s shop) placed(order int) time.Time {
	return s.opened.Add(time.Duration(order%300) * time.Second)
}

func (s shop) customers() (records []*kgo.Record) {
	for i := range shopCustomers {
		records = append(records, &kgo.Record{
			Topic: "customers", Key: fmt.Append(nil, "customer-", i), Value: []byte(s.region(i)), Timestamp: s.opened.Add(-time.Hour),
		})
	}
	return records
}

func (s shop) orders(from, to int) (records []*kgo.Record) {
	for i := from; i < to; i++ {
		records = append(records, &kgo.Record{
			Topic: "orders", Key: fmt.Append(nil, "order-", i), Value: fmt.Append(nil, "customer-", i%shopCustomers), Timestamp: s.placed(i),
		})
	}
	return records
}

// results gives the values of each key of the two outputs: an order's one region, and a window's counts from 1 up.
func (s shop) results(orders int) (located, counts map[string][]string) {
	located, counts = map[string][]string{}, map[string][]string{}
	for i := range orders {
		region := s.region(i % shopCustomers)
		located[fmt.Sprint("order-", i)] = []string{region}
		window := fmt.Sprint(region, "@", s.placed(i).Truncate(time.Minute).UnixMilli())
		counts[window] = append(counts[window], strconv.Itoa(len(counts[window])+1))
	}
	return located, counts
}

func valuesByKey(partitions map[int32][]*kgo.Record) map[string][]string {
	values := map[string][]string{}
	for _, records := range partitions {
		for _, r := range records {
			values[string(r.Key)] = append(values[string(r.Key)], string(r.Value))
		}
	}
	return values
}

func TestStreamsCountsExactlyOnce(t *testing.T) {
	t.Parallel()
	c := startAppCluster(t)
	for _, topic := range []string{"customers", "orders", "located", "counts"} {
		c.createTopic(topic, shopPartitions, nil)
	}
	s := shop{opened: time.Now().Add(-time.Hour).Truncate(time.Minute)}
	c.must(c.client.ProduceSync(t.Context(), s.customers()...).FirstErr())
	counts, sent := c.tail("counts", kgo.ReadCommitted()), c.tail("counts", kgo.ReadUncommitted())

	state, brake := filepath.Join(t.TempDir(), "state"), filepath.Join(t.TempDir(), "brake")
	properties := tempFile(t, fmt.Sprintf(streamsProperties, c.bootstrap(), state))
	first := startApp(t, "the first application", javaProgram(t, "OrderCounts", properties, brake))
	orders := startTrickle(t, func(ctx context.Context, from, to int) error {
		return c.client.ProduceSync(ctx, s.orders(from, to)...).FirstErr()
	})
	first.awaitRecords(counts, orders.later())
	c.killEachBroker(func() { first.awaitRecords(counts, orders.later()) })
	first.await("a purge of the repartition topic", func() error { return c.hasLostItsStart("shop-by-region-repartition") })
	first.await("a compaction of the changelog", func() error { return c.hasLostItsStart("shop-counts-changelog") })

	// The application dies with counts in an open transaction. Its transactional ID goes with its
	// state, so nobody fences it: the coordinator must time it out.
	c.must(os.WriteFile(brake, nil, 0o644))
	orders.later()
	last := first.awaitLine(`hanging after (\S+)=(\d+)`)
	first.await("its last count to reach the log", func() error {
		if !slices.ContainsFunc(sent.records(), func(r *kgo.Record) bool { return string(r.Key) == last[0] && string(r.Value) == last[1] }) {
			return errors.New("it has not")
		}
		return nil
	})
	first.process.Kill()
	c.must(errors.Join(os.RemoveAll(state), os.Remove(brake)))

	var second *app
	c.withoutBroker(c.nodes.BrokerIDs()[0], func() {
		second = startApp(t, "the second application", javaProgram(t, "OrderCounts", properties, brake))
		second.awaitLine(`restored [1-9]\d* records of regions-\d`)
		second.awaitLine(`restored [1-9]\d* records of counts-\d`)
	})
	second.awaitRecords(counts, orders.later())
	total := orders.stop()
	second.awaitRecords(counts, total)
	second.stop()

	wantLocated, wantCounts := s.results(total)
	wantExactly(t, "the joined orders", valuesByKey(c.readCommitted("located")), wantLocated)
	wantExactly(t, "the counts", valuesByKey(c.readCommitted("counts")), wantCounts)
	wantExactly(t, "the counts as they were committed", valuesByKey(map[int32][]*kgo.Record{0: counts.records()}), wantCounts)
	rig.Eventually(t, "the aborted counts to show among the uncommitted", func() error {
		if n := len(sent.records()); n <= total {
			return fmt.Errorf("%d counts were sent for %d orders", n, total)
		}
		return nil
	})
	c.awaitHealth()
}

// hasLostItsStart returns nil once the first record of some partition is gone.
func (s *appSite) hasLostItsStart(topic string) error {
	ctx, cancel := context.WithTimeout(s.t.Context(), rig.Patience)
	defer cancel()
	client := s.newClient(kgo.ConsumeTopics(topic))
	defer client.Close()
	fetches := client.PollRecords(ctx, 1)
	if records := fetches.Records(); len(records) == 0 || records[0].Offset == 0 {
		return errors.Join(fmt.Errorf("%s begins at offset 0", topic), fetches.Err())
	}
	return nil
}
