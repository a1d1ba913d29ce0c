package configapi_test

import (
	"errors"
	"fmt"
	"slices"
	"testing"

	"github.com/twmb/franz-go/pkg/kerr"
	"github.com/twmb/franz-go/pkg/kgo"
	"github.com/twmb/franz-go/pkg/kmsg"

	"github.com/kontiki-log/kontiki/kontikitest"
)

func TestEachSourceOverridesTheNextAndOutlastsARestart(t *testing.T) {
	c := start(t, kontikitest.Options{Brokers: 2, Properties: map[string]string{"message.max.bytes": "1000"}})
	c.create("a", 1)
	c.create("b", 2)
	wantLimit := func(node int, name string, limit int) {
		t.Helper()
		c.await("the limit", func() bool { return c.value(node, topic(name), "max.message.bytes") == fmt.Sprint(limit) })
		if below, above := c.produce(node, name, limit-100), c.produce(node, name, limit); below != nil || !errors.Is(above, kerr.MessageTooLarge) {
			t.Errorf("%s, with a limit of %d: got %v below it and %v above", name, limit, below, above)
		}
	}
	wantLimit(1, "a", 1000)
	c.set(2, clusterDefault, "message.max.bytes=2000")
	wantLimit(1, "a", 2000)
	c.set(1, broker("1"), "message.max.bytes=3000")
	wantLimit(1, "a", 3000)
	wantLimit(2, "b", 2000)
	c.set(2, topic("a"), "max.message.bytes=4000")
	wantLimit(1, "a", 4000)

	for _, id := range []int32{1, 101} {
		c.StopNode(id)
	}
	for _, id := range []int32{101, 1} {
		c.StartNode(id)
	}
	c.await("a leader", func() bool { return c.partition(1, "a").LeaderID == 1 })
	wantLimit(1, "a", 4000)
	var synonyms []string
	for _, s := range c.describe(1, topic("a"), "max.message.bytes").ConfigSynonyms {
		synonyms = append(synonyms, fmt.Sprint(s.Source, " ", *s.Value))
	}
	want := []string{"DYNAMIC_TOPIC_CONFIG 4000", "DYNAMIC_BROKER_CONFIG 3000", "DYNAMIC_DEFAULT_BROKER_CONFIG 2000", "STATIC_BROKER_CONFIG 1000", "DEFAULT_CONFIG 1048588"}
	if !slices.Equal(synonyms, want) {
		t.Errorf("got %q", synonyms)
	}

	c.set(1, topic("a"), "!max.message.bytes")
	wantLimit(1, "a", 3000)
	c.set(1, broker("1"), "!message.max.bytes")
	c.set(1, clusterDefault, "!message.max.bytes")
	wantLimit(1, "a", 1000)
}

func TestLowerRetentionDeletesRecords(t *testing.T) {
	c := start(t, kontikitest.Options{Brokers: 1, Properties: map[string]string{"log.retention.check.interval.ms": "10"}})
	c.create("t", 1)
	c.set(1, topic("t"), "internal.segment.bytes=1000")
	for range 3 {
		if err := c.produce(1, "t", 800); err != nil {
			t.Fatal(err)
		}
	}
	admin := c.admin()
	c.set(1, clusterDefault, "log.retention.bytes=1")
	c.await("the first segments to go", func() bool {
		starts, err := admin.ListStartOffsets(c.ctx, "t")
		return err == nil && starts["t"][0].Offset == 2
	})
}

func TestR8NewMinISRAppliesToWritesAndClearsTheELR(t *testing.T) {
	c := start(t, kontikitest.Options{Brokers: 2})
	c.create("t", 1, 2)
	c.set(1, clusterDefault, "min.insync.replicas=2")
	c.StopNode(2)
	c.await("broker 2 to be eligible", func() bool { return slices.Equal(c.partition(1, "t").EligibleLeaderReplicas, []int32{2}) })
	wantError(t, c.produce(1, "t", 1), kerr.NotEnoughReplicas, "")

	c.set(1, topic("t"), "min.insync.replicas=1")
	if elr, err := c.partition(1, "t").EligibleLeaderReplicas, c.produce(1, "t", 1); len(elr) > 0 || err != nil {
		t.Errorf("the ELR is %v, and a write got %v", elr, err)
	}
}

func TestR10AllowingUncleanElectionBringsAPartitionBack(t *testing.T) {
	c := start(t, kontikitest.Options{Brokers: 2})
	c.create("t", 1, 2)
	c.StopNode(2)
	c.StopNode(1)
	c.StartNode(2)
	if p := c.partition(2, "t"); p.LeaderID != -1 {
		t.Fatalf("got %+v", p)
	}
	c.set(2, topic("t"), "unclean.leader.election.enable=true")
	if err := c.produce(2, "t", 1); err != nil {
		t.Error(err)
	}
}

func TestLimitsApplyToTopicsCreatedOnFirstUse(t *testing.T) {
	c := start(t, kontikitest.Options{Brokers: 1})
	c.set(1, clusterDefault, `kontiki.topic.name.pattern=app\..+`)
	client := c.client(kgo.AllowAutoTopicCreation(), kgo.UnknownTopicRetries(-1))
	wantError(t, client.ProduceSync(c.ctx, &kgo.Record{Topic: "other"}).FirstErr(), kerr.PolicyViolation, "")
	if err := client.ProduceSync(c.ctx, &kgo.Record{Topic: "app.orders"}).FirstErr(); err != nil {
		t.Error(err)
	}
}

func TestLogLevelsAreEachNodesOwn(t *testing.T) {
	c := start(t, kontikitest.Options{Brokers: 2, Controllers: 3})
	c.create("t", 1)
	var active int
	for _, id := range []int{101, 102, 103} {
		self := loggers(fmt.Sprint(id))
		c.set(id, self, "raft=DEBUG")
		// Only the active controller takes the rest, and the others then change nothing.
		results := c.alter(id, edit(self, "root=WARN"), edit(broker("2"), "log.roll.ms=5"))
		want := "WARN"
		if results[0] == nil && results[1] == nil {
			active = id
		} else {
			wantError(t, results[0], kerr.NotController, "")
			want = "INFO"
		}
		if got := c.value(id, self, "network"); got != want {
			t.Errorf("controller %d logs its network at %s, want %s", id, got, want)
		}
	}
	if active == 0 {
		t.Fatal("no controller took the change")
	}
	c.await("broker 2's setting", func() bool { return c.value(2, topic("t"), "segment.ms") == "5" })

	for _, id := range []int32{101, 102, 103} {
		c.StopNode(id)
	}
	c.set(1, loggers("1"), "root=ERROR")
	c.set(1, loggers("1"), "storage=TRACE")
	got := []string{c.value(1, loggers("1"), "replication"), c.value(2, loggers("2"), "storage")}
	c.set(1, loggers("1"), "!storage")
	if got = append(got, c.value(1, loggers("1"), "storage")); !slices.Equal(got, []string{"ERROR", "INFO", "ERROR"}) {
		t.Errorf("got %v", got)
	}
	if got := c.describe(1, loggers("1"), "root").Source; got != kmsg.ConfigSourceDynamicBrokerLoggerConfig {
		t.Errorf("the source is %v", got)
	}
}
