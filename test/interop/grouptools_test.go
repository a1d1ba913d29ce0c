//go:build interop

package interop

import (
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"slices"
	"strings"
	"testing"

	"github.com/twmb/franz-go/pkg/kadm"
	"github.com/twmb/franz-go/pkg/kgo"

	"github.com/kontiki-log/kontiki/test/internal/consumers"
	"github.com/kontiki-log/kontiki/test/internal/rig"
	"github.com/kontiki-log/kontiki/test/internal/workload"
)

// startGroups returns a cluster with the numbers below 10 in the topic numbers, and three groups:
// old and new have one member each and have committed 3 and 4; idle has none and has committed 5.
func startGroups(t *testing.T) *cluster {
	t.Helper()
	c := start(t, "--override", "group.initial.rebalance.delay.ms=0", "--override", "offsets.topic.num.partitions=1")
	c.writeEverySecond("numbers", 10)
	c.join("old", 3, kgo.Balancers(kgo.RangeBalancer()))
	c.join("new", 4, kgo.ServerSideBalancer())
	c.join("idle", 5).Close()
	rig.Eventually(t, "the member of the new protocol to confirm its assignment", func() error {
		groups, err := kadm.NewClient(c.client()).DescribeConsumerGroups(t.Context(), "new")
		if state := groups["new"].State; state != "Stable" {
			return errors.Join(err, fmt.Errorf("the group is %q", state))
		}
		return nil
	})
	return c
}

// join returns a member that has read and committed n of the numbers.
func (c *cluster) join(group string, n int, options ...kgo.Opt) *kgo.Client {
	c.t.Helper()
	ctx, cancel := context.WithTimeout(c.t.Context(), rig.Patience)
	defer cancel()
	member := c.client(append(options, kgo.ConsumerGroup(group), kgo.ClientID(group+"-client"), kgo.ConsumeTopics("numbers"), kgo.DisableAutoCommit())...)
	for n > 0 {
		fetches := member.PollRecords(ctx, n)
		c.must(fetches.Err())
		c.must(member.CommitRecords(ctx, fetches.Records()...))
		n -= fetches.NumRecords()
	}
	return member
}

// committed returns a group's offsets in the first partition of each topic.
func (c *cluster) committed(group string) map[string]int64 {
	c.t.Helper()
	fetched, err := kadm.NewClient(c.client()).FetchOffsets(c.t.Context(), group)
	c.must(errors.Join(err, fetched.Error()))
	offsets := map[string]int64{}
	for topic, partitions := range fetched {
		offsets[topic] = partitions[0].At
	}
	return offsets
}

// wantRows requires each row once in a table. A space in a row stands for the gap between columns.
func (c *cluster) wantRows(table string, rows ...string) {
	c.t.Helper()
	for _, row := range rows {
		c.wantMatches(table, 1, "^"+strings.ReplaceAll(row, " ", " +")+" *$")
	}
}

func TestKafkaConsumerGroupsDescribes(t *testing.T) {
	c := startGroups(t)
	c.wantRows(c.kafka("kafka-consumer-groups --list --type --state", ""), "old Classic Stable", "new Consumer Stable", "idle Classic Empty")
	const host = `/127\.\d+\.\d+\.\d+`
	c.wantRows(c.kafka("kafka-consumer-groups --describe --all-groups --offsets", ""),
		`old numbers 0 3 10 7 old-client-\S+ `+host+` old-client`,
		`new numbers 0 4 10 6 \S+ `+host+` new-client`,
		`idle numbers 0 5 10 5 - - -`)
	c.wantRows(c.kafka("kafka-consumer-groups --describe --group old --group new --members --verbose", ""),
		`old old-client-\S+ `+host+` old-client 1 - numbers:0 - -`,
		`new \S+ `+host+` new-client 1 [1-9] numbers:0 [1-9] numbers:0`)
	coordinator := c.Host + `:\d+ \([123]\)`
	c.wantRows(c.kafka("kafka-consumer-groups --describe --all-groups --state", ""),
		`old `+coordinator+` range Stable 1`, `new `+coordinator+` uniform Stable 1`, `idle `+coordinator+` - Empty 0`)
}

func TestKafkaConsumerGroupsChanges(t *testing.T) {
	c := startGroups(t)
	c.wantRows(c.kafka("kafka-consumer-groups --reset-offsets --group idle --topic numbers --shift-by -3 --execute", ""), "idle numbers 0 2")
	c.wantEqual(c.committed("idle"), map[string]int64{"numbers": 2})

	c.wantRows(c.kafka("kafka-consumer-groups --delete-offsets --group idle --topic numbers", ""), "numbers 0 Successful")
	c.wantEqual(c.committed("idle"), map[string]int64{})
	c.wantMatches(c.refusal("kafka-consumer-groups --delete-offsets --group new --topic numbers"), 1, `^numbers +0 +Error: .*subscribed`)

	deletion := c.refusal("kafka-consumer-groups --delete --group idle --group old --group new --group unknown")
	c.wantMatches(deletion, 2, `^\* Group '(old|new)' could not be deleted due to: .*GroupNotEmptyException`)
	c.wantMatches(deletion, 1, `^\* Group 'unknown' could not be deleted due to: .*GroupIdNotFoundException`)
	c.wantMatches(deletion, 1, `were deleted successfully: 'idle'$`)
	left, err := kadm.NewClient(c.client()).ListGroups(t.Context())
	c.must(err)
	c.wantEqual(left.Groups(), []string{"new", "old"})
	c.wantEqual(c.committed("new"), map[string]int64{"numbers": 4})
}

func TestKafkaFormattersDecodeTheOffsetsTopic(t *testing.T) {
	c := startGroups(t)
	_, err := kadm.NewClient(c.client()).DeleteGroup(t.Context(), "idle")
	c.must(err)
	ctx, cancel := context.WithTimeout(t.Context(), rig.Patience)
	defer cancel()
	records, err := workload.ReadToEnd(ctx, c.client(kgo.ConsumeTopics(consumers.OffsetsTopic)), consumers.OffsetsTopic)
	c.must(err)

	type decoded struct {
		Key   struct{ Data struct{ Group, Topic string } }
		Value *struct {
			Data struct {
				Offset                 int64
				ProtocolType, Protocol string
				Members                []struct{ ClientID string }
			}
		}
	}
	// history returns a summary of each record of each group, without repeats.
	history := func(formatter string, summarize func(decoded) string) map[string][]string {
		output := c.kafka(fmt.Sprintf("kafka-console-consumer --topic %s --partition 0 --offset earliest --max-messages %d --formatter org.apache.kafka.tools.consumer.%s",
			consumers.OffsetsTopic, len(records), formatter), "")
		groups := map[string][]string{}
		for decoder := json.NewDecoder(strings.NewReader(output)); decoder.More(); {
			var d decoded
			c.must(decoder.Decode(&d))
			summary := "deleted"
			if d.Value != nil {
				summary = summarize(d)
			}
			groups[d.Key.Data.Group] = slices.Compact(append(groups[d.Key.Data.Group], summary))
		}
		return groups
	}
	c.wantEqual(history("OffsetsMessageFormatter", func(d decoded) string { return fmt.Sprint(d.Key.Data.Topic, " ", d.Value.Data.Offset) }),
		map[string][]string{"old": {"numbers 3"}, "new": {"numbers 4"}, "idle": {"numbers 5", "deleted"}})
	groups := history("GroupMetadataMessageFormatter", func(d decoded) string {
		return fmt.Sprint(d.Value.Data.ProtocolType, " ", d.Value.Data.Protocol, " ", d.Value.Data.Members)
	})
	last := func(n int, group string) []string { return groups[group][max(0, len(groups[group])-n):] }
	c.wantEqual(last(1, "old"), []string{"consumer range [{old-client}]"})
	c.wantEqual(last(3, "idle"), []string{"consumer cooperative-sticky [{idle-client}]", "consumer  []", "deleted"})

	// The formatters skip the records of the new protocol, which this decoder knows too.
	dump := c.dumpLog(c.glob(c.Nodes()[c.Controllers].DataDir, consumers.OffsetsTopic+"-0", "*.log"), "--offsets-decoder")
	c.atLeast(dump, 1, `key: \{"type":"5","data":\{"groupId":"new",.*"clientId":"new-client",.*"subscribedTopicNames":\["numbers"\]`)
	c.atLeast(dump, 1, `key: \{"type":"8","data":\{"groupId":"new",.*"assignedPartitions":\[\{"topicId":"\S{22}","partitions":\[0\]`)
	c.wantMatches(dump, 0, `(?i)unknown|error`)
}

func TestConsoleConsumerResumesUnderTheOtherProtocol(t *testing.T) {
	c := start(t)
	c.writeEverySecond("numbers", 10)
	const consume = "kafka-console-consumer --topic numbers --group console --from-beginning --max-messages 4"
	c.wantEqual(c.kafka(consume, ""), "0\n1\n2\n3\n")
	c.wantEqual(c.kafka(consume+" --command-property group.protocol=consumer", ""), "4\n5\n6\n7\n")
	c.wantEqual(c.kcat("-e -G console numbers", ""), "8\n9\n")
	c.wantEqual(c.committed("console"), map[string]int64{"numbers": 10})
}

func TestConsumerPerfTest(t *testing.T) {
	c := start(t, "--override", "group.initial.rebalance.delay.ms=0")
	c.kctl("topic create perf --partitions 1", "")
	var records []*kgo.Record
	for range 20 << 10 {
		records = append(records, &kgo.Record{Topic: "perf", Value: make([]byte, 256)})
	}
	c.write(records)
	report := c.kafka("kafka-consumer-perf-test --topic perf --group perf --num-records 20480 --timeout 90000", "")
	c.wantMatches(report, 1, `^[^,]+, [^,]+, 5\.0000, [\d.]+, 20480, `)
	c.wantEqual(c.committed("perf"), map[string]int64{"perf": 20480})
}
