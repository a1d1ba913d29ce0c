package group_test

import (
	"context"
	"fmt"
	"maps"
	"slices"
	"sync"
	"testing"
	"time"

	"github.com/twmb/franz-go/pkg/kadm"
	"github.com/twmb/franz-go/pkg/kgo"
	"github.com/twmb/franz-go/pkg/kmsg"
)

// A crew is the franz-go consumers of group g. It fails the test if two ever own one partition.
type crew struct {
	cluster
	producer *kgo.Client
	admin    *kadm.Client
	stops    map[string]func()

	mu     sync.Mutex
	owners map[string]string
	read   map[string]int
	rounds int
}

func newCrew(t *testing.T) *crew {
	c := &crew{
		cluster: start(t, 1, "group.consumer.assignment.interval.ms", "0", "group.consumer.min.heartbeat.interval.ms", "100", "group.consumer.heartbeat.interval.ms", "200"),
		stops:   map[string]func(){}, owners: map[string]string{}, read: map[string]int{},
	}
	c.producer = c.client(kgo.RecordPartitioner(kgo.ManualPartitioner()))
	c.admin = kadm.NewClient(c.producer)
	_, err := c.admin.UpdatePartitions(c.ctx, 6, "t")
	c.must(err)
	c.awaitPartitions("t", 6)
	return c
}

func (c *crew) awaitPartitions(topic string, n int) {
	until(c.dial(1), &kmsg.MetadataRequest{Version: 4, Topics: []kmsg.MetadataRequestTopic{{Topic: &topic}}}, func(r *kmsg.MetadataResponse) bool {
		return len(r.Topics[0].Partitions) == n
	})
}

func (c *crew) hire(name string, options ...kgo.Opt) {
	note := func(owns bool) func(context.Context, *kgo.Client, map[string][]int32) {
		return func(ctx context.Context, client *kgo.Client, partitions map[string][]int32) {
			if !owns {
				_ = client.CommitUncommittedOffsets(ctx) // If it fails, records are read twice, which the test sees.
			}
			c.noteOwner(name, partitions, owns)
		}
	}
	client := c.client(append([]kgo.Opt{
		kgo.ClientID(name), kgo.ConsumerGroup("g"), kgo.ConsumeTopics("t"), kgo.HeartbeatInterval(50 * time.Millisecond), kgo.FetchMaxWait(50 * time.Millisecond),
		kgo.OnPartitionsAssigned(note(true)), kgo.OnPartitionsRevoked(note(false)), kgo.OnPartitionsLost(note(false)),
	}, options...)...)
	done := make(chan struct{})
	go func() {
		defer close(done)
		for fetches := (kgo.Fetches{}); !fetches.IsClientClosed(); {
			fetches = client.PollFetches(context.Background())
			if fetches.NumRecords() > 0 {
				_ = client.CommitUncommittedOffsets(c.ctx) // As above.
			}
			c.mu.Lock()
			fetches.EachRecord(func(r *kgo.Record) { c.read[string(r.Value)]++ })
			c.mu.Unlock()
		}
	}()
	c.stops[name] = func() { client.Close(); <-done }
	c.t.Cleanup(c.stops[name])
}

func (c *crew) noteOwner(name string, partitions map[string][]int32, owns bool) {
	c.mu.Lock()
	defer c.mu.Unlock()
	for topic, indexes := range partitions {
		for _, index := range indexes {
			key := fmt.Sprint(topic, index)
			if owner := c.owners[key]; owner != "" && owner != name {
				c.t.Errorf("%s and %s both own %s", owner, name, key)
			}
			if delete(c.owners, key); owns {
				c.owners[key] = name
			}
		}
	}
}

func (c *crew) await(what string, done func() bool) {
	c.t.Helper()
	for {
		c.mu.Lock()
		ok, state := done(), fmt.Sprint(c.owners, c.read)
		c.mu.Unlock()
		if ok {
			return
		}
		select {
		case <-c.ctx.Done():
			c.t.Fatalf("waiting for %s, with owners and records %s", what, state)
		case <-time.After(5 * time.Millisecond):
		}
	}
}

// expect waits for the members to own these numbers of partitions in a stable group of
// that type. Then a new record in each partition of t must be read, and nothing twice.
func (c *crew) expect(groupType string, shares map[string]int) {
	c.t.Helper()
	c.await(fmt.Sprint("shares ", shares), func() bool {
		got := map[string]int{}
		for _, owner := range c.owners {
			got[owner]++
		}
		return maps.Equal(got, shares)
	})
	until(c.dial(1), &kmsg.ListGroupsRequest{Version: 5}, func(r *kmsg.ListGroupsResponse) bool {
		return r.Groups[0].GroupType == groupType && r.Groups[0].GroupState == "Stable"
	})
	c.rounds++
	for index := range int32(6) {
		c.must(c.producer.ProduceSync(c.ctx, &kgo.Record{Topic: "t", Partition: index, Value: fmt.Append(nil, c.rounds, "/", index)}).FirstErr())
	}
	c.await("the records", func() bool {
		if len(c.read) > 0 && slices.Max(slices.Collect(maps.Values(c.read))) > 1 {
			c.t.Errorf("records were read twice: %v", c.read)
		}
		return len(c.read) == 6*c.rounds
	})
}

func TestFranzGoSharesPartitionsByTheConsumerProtocol(t *testing.T) {
	c := newCrew(t)
	c.hire("a", kgo.ServerSideBalancer())
	c.expect("consumer", map[string]int{"a": 6})
	c.hire("b", kgo.ServerSideBalancer())
	c.hire("c", kgo.ServerSideBalancer(), kgo.InstanceID("i"))
	c.expect("consumer", map[string]int{"a": 2, "b": 2, "c": 2})

	before := do[*kmsg.ConsumerGroupDescribeResponse](c.dial(1), &kmsg.ConsumerGroupDescribeRequest{Groups: []string{"g"}}).Groups[0]
	c.stops["c"]()
	c.hire("c2", kgo.ServerSideBalancer(), kgo.InstanceID("i"))
	c.expect("consumer", map[string]int{"a": 2, "b": 2, "c2": 2})
	after := do[*kmsg.ConsumerGroupDescribeResponse](c.dial(1), &kmsg.ConsumerGroupDescribeRequest{Groups: []string{"g"}}).Groups[0]
	if len(after.Members) != 3 || after.Epoch != before.Epoch {
		t.Errorf("a static member's restart took the group from %+v to %+v", before, after)
	}

	// kadm finds lag as exporters do, by DescribeGroups.
	lags, err := c.admin.Lag(c.ctx, "g")
	c.must(err)
	lag := lags["g"].Lag.Sorted()
	if len(lag) != 6 || slices.ContainsFunc(lag, func(l kadm.GroupMemberLag) bool { return l.Member == nil || l.Lag != 0 }) {
		t.Errorf("the lag is %+v", lags)
	}

	c.stops["a"]()
	c.expect("consumer", map[string]int{"b": 3, "c2": 3})
}

func TestFranzGoFollowsARegularExpression(t *testing.T) {
	c := newCrew(t)
	c.hire("a", kgo.ServerSideBalancer(), kgo.ConsumeRegex(), kgo.ConsumeTopics("^t$", "^new-"))
	c.expect("consumer", map[string]int{"a": 6})
	_, err := c.admin.CreateTopics(c.ctx, 2, -1, nil, "new-x", "other")
	c.must(err)
	c.expect("consumer", map[string]int{"a": 8})
	_, err = c.admin.DeleteTopic(c.ctx, "new-x")
	c.must(err)
	c.expect("consumer", map[string]int{"a": 6})
}

func TestR41FranzGoMigratesOneMemberAtATime(t *testing.T) {
	for name, balancer := range map[string]kgo.GroupBalancer{"cooperative": kgo.CooperativeStickyBalancer(), "eager": kgo.RangeBalancer()} {
		t.Run(name, func(t *testing.T) {
			c := newCrew(t)
			classic := kgo.Balancers(balancer)
			c.hire("old1", classic)
			c.hire("old2", classic)
			c.expect("classic", map[string]int{"old1": 3, "old2": 3})
			c.stops["old1"]()
			c.hire("new1", kgo.ServerSideBalancer())
			c.expect("consumer", map[string]int{"new1": 3, "old2": 3})
			c.stops["old2"]()
			c.hire("new2", kgo.ServerSideBalancer())
			c.expect("consumer", map[string]int{"new1": 3, "new2": 3})
			c.stops["new1"]()
			c.hire("old3", classic)
			c.expect("consumer", map[string]int{"old3": 3, "new2": 3})
			c.stops["new2"]()
			c.hire("old4", classic)
			c.expect("classic", map[string]int{"old3": 3, "old4": 3})
		})
	}
}
