package group_test

import (
	"context"
	"fmt"
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/twmb/franz-go/pkg/kadm"
	"github.com/twmb/franz-go/pkg/kerr"
	"github.com/twmb/franz-go/pkg/kgo"
	"github.com/twmb/franz-go/pkg/kmsg"

	"github.com/kontiki-log/kontiki/internal/group"
	"github.com/kontiki-log/kontiki/internal/wire/wiretest"
	"github.com/kontiki-log/kontiki/kontikitest"
)

// A cluster has a topic t of two partitions, and one partition of groups.
type cluster struct {
	*kontikitest.Cluster
	t   *testing.T
	ctx context.Context
}

func start(t *testing.T, brokers int, settings ...string) cluster {
	t.Parallel()
	properties := map[string]string{"offsets.topic.num.partitions": "1", "group.initial.rebalance.delay.ms": "0"}
	for pair := range slices.Chunk(settings, 2) {
		properties[pair[0]] = pair[1]
	}
	ctx, cancel := context.WithTimeout(t.Context(), time.Minute)
	t.Cleanup(cancel)
	c := cluster{kontikitest.Start(t, kontikitest.Options{Brokers: brokers, Properties: properties}), t, ctx}
	_, err := kadm.NewClient(c.client()).CreateTopic(ctx, 2, -1, nil, "t")
	c.must(err)
	for node := range int32(brokers) {
		until(c.dial(node+1), &kmsg.MetadataRequest{Version: 1}, func(r *kmsg.MetadataResponse) bool { return len(r.Topics) > 0 })
	}
	return c
}

func (c cluster) must(err error) {
	c.t.Helper()
	if err != nil {
		c.t.Fatal(err)
	}
}

func (c cluster) client(options ...kgo.Opt) *kgo.Client {
	client, err := kgo.NewClient(append(options, kgo.SeedBrokers(c.BootstrapServers()...), kgo.MetadataMinAge(20*time.Millisecond))...)
	c.must(err)
	c.t.Cleanup(client.Close)
	return client
}

type conn struct {
	cluster
	raw  *wiretest.Conn
	node int32
}

func (c cluster) dial(node int32) conn {
	raw, err := wiretest.Dial(c.BootstrapServers()[node-1])
	c.must(err)
	c.t.Cleanup(func() { raw.Close() })
	return conn{c, raw, node}
}

// coordinator asks a broker until it names one that serves, other than not.
func (c cluster) coordinator(ask, not int32) conn {
	found := until(c.dial(ask), &kmsg.FindCoordinatorRequest{Version: 3, CoordinatorKey: "g"}, func(r *kmsg.FindCoordinatorResponse) bool {
		return r.ErrorCode == 0 && r.NodeID != not
	})
	to := c.dial(found.NodeID)
	until(to, fetchRequest(), func(r *kmsg.OffsetFetchResponse) bool { return r.ErrorCode == 0 })
	return to
}

func receive[A kmsg.Response](c conn) A {
	c.t.Helper()
	resp, err := c.raw.Receive()
	c.must(err)
	return resp.(A)
}

func do[A kmsg.Response](c conn, req kmsg.Request) A {
	c.t.Helper()
	c.must(c.raw.Send(req))
	return receive[A](c)
}

func until[A kmsg.Response](c conn, req kmsg.Request, ready func(A) bool) A {
	c.t.Helper()
	for {
		resp := do[A](c, req)
		if ready(resp) {
			return resp
		}
		select {
		case <-c.ctx.Done():
			c.t.Fatalf("the reply is still %+v", resp)
		case <-time.After(5 * time.Millisecond):
		}
	}
}

func (c cluster) want(what string, code int16, want error) {
	c.t.Helper()
	if got := kerr.ErrorForCode(code); got != want { //nolint:errorlint // Both are bare codes.
		c.t.Fatalf("%s: got %v, want %v", what, got, want)
	}
}

func fetchRequest() *kmsg.OffsetFetchRequest {
	return &kmsg.OffsetFetchRequest{Version: 7, Group: "g", Topics: []kmsg.OffsetFetchRequestTopic{{Topic: "t", Partitions: []int32{0}}}}
}

func (c conn) wantOffset(want int64) {
	c.t.Helper()
	resp := do[*kmsg.OffsetFetchResponse](c, fetchRequest())
	if c.want("fetch", resp.ErrorCode, nil); resp.Topics[0].Partitions[0].Offset != want {
		c.t.Fatalf("the offset is %d, want %d", resp.Topics[0].Partitions[0].Offset, want)
	}
}

var outsider = &kmsg.JoinGroupResponse{Generation: -1}

func commitRequest(who *kmsg.JoinGroupResponse, offset int64) *kmsg.OffsetCommitRequest {
	return &kmsg.OffsetCommitRequest{Version: 8, Group: "g", MemberID: who.MemberID, Generation: who.Generation, Topics: []kmsg.OffsetCommitRequestTopic{
		{Topic: "t", Partitions: []kmsg.OffsetCommitRequestTopicPartition{{Offset: offset, LeaderEpoch: 7}}},
	}}
}

func (c conn) commit(who *kmsg.JoinGroupResponse, offset int64) int16 {
	c.t.Helper()
	return do[*kmsg.OffsetCommitResponse](c, commitRequest(who, offset)).Topics[0].Partitions[0].ErrorCode
}

func joinRequest(version int16, memberID string) *kmsg.JoinGroupRequest {
	return &kmsg.JoinGroupRequest{
		Version: version, Group: "g", MemberID: memberID, SessionTimeoutMillis: 120_000, RebalanceTimeoutMillis: 120_000,
		ProtocolType: "any", Protocols: []kmsg.JoinGroupRequestProtocol{{Name: "p", Metadata: []byte("metadata")}},
	}
}

func syncRequest(who *kmsg.JoinGroupResponse, assignment string) *kmsg.SyncGroupRequest {
	return &kmsg.SyncGroupRequest{Group: "g", MemberID: who.MemberID, Generation: who.Generation, GroupAssignment: []kmsg.SyncGroupRequestGroupAssignment{
		{MemberID: who.MemberID, MemberAssignment: []byte(assignment)},
	}}
}

func heartbeatRequest(who *kmsg.JoinGroupResponse) *kmsg.HeartbeatRequest {
	return &kmsg.HeartbeatRequest{Group: "g", MemberID: who.MemberID, Generation: who.Generation}
}

// joinAlone makes a stable group of one.
func (c conn) joinAlone() *kmsg.JoinGroupResponse {
	c.t.Helper()
	joined := do[*kmsg.JoinGroupResponse](c, joinRequest(0, ""))
	c.want("join", joined.ErrorCode, nil)
	c.want("sync", do[*kmsg.SyncGroupResponse](c, syncRequest(joined, "all")).ErrorCode, nil)
	return joined
}

// parkJoin returns once first can tell that another member is waiting to join.
func (c conn) parkJoin(first *kmsg.JoinGroupResponse) conn {
	second := c.dial(c.node)
	c.must(second.raw.Send(joinRequest(1, "")))
	until(c, heartbeatRequest(first), func(r *kmsg.HeartbeatResponse) bool { return r.ErrorCode == kerr.RebalanceInProgress.Code })
	return second
}

func TestR38BelowTheMinimumISRNothingIsPromisedAndMembersCarryOn(t *testing.T) {
	c := start(t, 2, "min.insync.replicas", "2")
	to := c.coordinator(1, 0)
	member := to.joinAlone()
	c.want("commit", to.commit(member, 5), nil)

	follower := 3 - to.node
	c.StopNode(follower)
	until(to, &kmsg.MetadataRequest{Version: 1}, func(r *kmsg.MetadataResponse) bool { return len(r.Brokers) == 1 })
	c.want("commit with one replica", to.commit(member, 6), kerr.CoordinatorNotAvailable)
	c.want("heartbeat", do[*kmsg.HeartbeatResponse](to, heartbeatRequest(member)).ErrorCode, nil)
	to.wantOffset(5)

	// Leaving cannot be refused untouched, so it is not confirmed, and not shown.
	left := do[*kmsg.LeaveGroupResponse](to, &kmsg.LeaveGroupRequest{Group: "g", MemberID: member.MemberID})
	c.want("leave", left.ErrorCode, kerr.CoordinatorNotAvailable)
	describe := &kmsg.DescribeGroupsRequest{Groups: []string{"g"}}
	c.want("describe", do[*kmsg.DescribeGroupsResponse](to, describe).Groups[0].ErrorCode, kerr.CoordinatorNotAvailable)

	c.StartNode(follower)
	until(to, describe, func(r *kmsg.DescribeGroupsResponse) bool { return r.Groups[0].State == "Empty" })
	to.wantOffset(5)
}

func TestR39TheNextCoordinatorHasAllThatWasAcknowledged(t *testing.T) {
	c := start(t, 3, "auto.leader.rebalance.enable", "false")
	old := c.coordinator(1, 0)
	member := old.joinAlone()
	const commits = 50
	for offset := range int64(commits) {
		c.must(old.raw.Send(commitRequest(member, offset+1)))
	}
	for range commits {
		c.want("pipelined commit", receive[*kmsg.OffsetCommitResponse](old).Topics[0].Partitions[0].ErrorCode, nil)
	}
	waiting := old.parkJoin(member)

	c.StopNode(old.node)
	c.want("the parked join", receive[*kmsg.JoinGroupResponse](waiting).ErrorCode, kerr.NotCoordinator)
	next := c.coordinator(old.node%3+1, old.node)
	next.wantOffset(commits)
	if again := do[*kmsg.SyncGroupResponse](next, syncRequest(member, "")); string(again.MemberAssignment) != "all" {
		t.Errorf("after the failover the member is told %+v", again)
	}
	c.want("commit", next.commit(member, commits+1), nil)
}

func TestR41AnOldGenerationCannotCommit(t *testing.T) {
	c := start(t, 1)
	to := c.coordinator(1, 0)
	before := to.joinAlone()
	other := to.parkJoin(before)
	leader := do[*kmsg.JoinGroupResponse](to, joinRequest(0, before.MemberID))
	follower := receive[*kmsg.JoinGroupResponse](other)

	// Any bytes are relayed, and a member that the leader leaves out gets none and no error.
	c.must(other.raw.Send(syncRequest(follower, "ignored")))
	led, followed := do[*kmsg.SyncGroupResponse](to, syncRequest(leader, "\xff\x00")), receive[*kmsg.SyncGroupResponse](other)
	if string(led.MemberAssignment) != "\xff\x00" || followed.ErrorCode != 0 || len(followed.MemberAssignment) != 0 {
		t.Errorf("the leader is told %+v, and the follower %+v", led, followed)
	}

	c.want("the new owner", other.commit(follower, 9), nil)
	c.want("the old generation", to.commit(before, 3), kerr.IllegalGeneration)
	c.want("an outsider", to.commit(outsider, 3), kerr.UnknownMemberID)
	to.wantOffset(9)
}

func TestOffsetsAreReadAsClientsExpect(t *testing.T) {
	c := start(t, 1)
	to := c.coordinator(1, 0)
	c.want("commit", to.commit(outsider, 5), nil)
	asked := []kmsg.OffsetFetchRequestGroupTopic{{Topic: "t", Partitions: []int32{0, 1, 9}}, {Topic: "absent", Partitions: []int32{0}}}
	var got []string
	for _, g := range do[*kmsg.OffsetFetchResponse](to, &kmsg.OffsetFetchRequest{
		Version: 8, Groups: []kmsg.OffsetFetchRequestGroup{{Group: "g", Topics: asked}, {Group: "absent", Topics: asked[1:]}},
	}).Groups {
		for _, topic := range g.Topics {
			for _, p := range topic.Partitions {
				got = append(got, fmt.Sprint(g.ErrorCode, p.ErrorCode, p.Offset, p.LeaderEpoch))
			}
		}
	}
	if miss := "0 0 -1 -1"; !slices.Equal(got, []string{"0 0 5 7", miss, miss, miss, miss}) {
		t.Errorf("codes, offsets and epochs: %q", got)
	}

	// Lag tools read the topic itself.
	fetches := c.client(kgo.ConsumeTopics(group.Topic)).PollFetches(c.ctx)
	c.must(fetches.Err())
	var key kmsg.OffsetCommitKey
	var value kmsg.OffsetCommitValue
	c.must(key.ReadFrom(fetches.Records()[0].Key))
	c.must(value.ReadFrom(fetches.Records()[0].Value))
	if key.Group != "g" || key.Topic != "t" || value.Offset != 5 {
		t.Errorf("the record is %+v: %+v", key, value)
	}

	described, err := kadm.NewClient(c.client()).DescribeTopicConfigs(c.ctx, group.Topic)
	c.must(err)
	if !slices.ContainsFunc(described[0].Configs, func(s kadm.Config) bool { return s.Key == "cleanup.policy" && s.MaybeValue() == "compact" }) {
		t.Errorf("%s is not compacted", group.Topic)
	}
}

func TestTooFewBrokersAreExplained(t *testing.T) {
	c := start(t, 1, "offsets.topic.replication.factor", "3")
	resp := do[*kmsg.FindCoordinatorResponse](c.dial(1), &kmsg.FindCoordinatorRequest{Version: 4, CoordinatorKeys: []string{"g"}}).Coordinators[0]
	if c.want("find", resp.ErrorCode, kerr.CoordinatorNotAvailable); !strings.Contains(*resp.ErrorMessage, "set offsets.topic.replication.factor=1") {
		t.Errorf("the message is %q", *resp.ErrorMessage)
	}
}

func TestConsumersShareATopicAndResume(t *testing.T) {
	c := start(t, 1)
	producer := c.client(kgo.RecordPartitioner(kgo.ManualPartitioner()), kgo.DefaultProduceTopic("t"))
	produce := func(value string) {
		c.must(producer.ProduceSync(c.ctx, &kgo.Record{Value: []byte(value)}, &kgo.Record{Partition: 1, Value: []byte(value)}).FirstErr())
	}
	assigned := make(chan int, 10)
	consumer := func() *kgo.Client {
		return c.client(kgo.ConsumerGroup("g"), kgo.ConsumeTopics("t"), kgo.HeartbeatInterval(20*time.Millisecond), kgo.FetchMaxWait(50*time.Millisecond),
			kgo.OnPartitionsAssigned(func(_ context.Context, _ *kgo.Client, added map[string][]int32) {
				if len(added["t"]) > 0 {
					assigned <- len(added["t"])
				}
			}))
	}
	read := func(client *kgo.Client, want ...string) {
		t.Helper()
		var got []string
		for len(got) < len(want) && c.ctx.Err() == nil {
			client.PollFetches(c.ctx).EachRecord(func(r *kgo.Record) { got = append(got, string(r.Value)) })
		}
		if c.must(client.CommitUncommittedOffsets(c.ctx)); !slices.Equal(got, want) {
			t.Fatalf("read %q, want %q", got, want)
		}
	}

	first := consumer()
	produce("1")
	read(first, "1", "1")
	second := consumer()
	for _, want := range []int{2, 1} {
		select {
		case got := <-assigned:
			if got != want {
				t.Fatalf("a member was given %d partitions, want %d", got, want)
			}
		case <-c.ctx.Done():
			t.Fatal("the second member got nothing")
		}
	}
	produce("2")
	read(first, "2")
	read(second, "2")
}
