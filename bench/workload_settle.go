package main

import (
	"cmp"
	"context"
	"fmt"
	"slices"
	"sync"
	"time"

	"github.com/twmb/franz-go/pkg/kadm"
	"github.com/twmb/franz-go/pkg/kgo"

	"github.com/kontiki-log/kontiki/bench/internal/report"
)

const (
	groupMembers   = 100
	groupHeartbeat = 100 * time.Millisecond
	// settleLeadIn is how many groups form unmeasured.
	settleLeadIn = 3
)

// groupSettings shortens, for every system, the waits that would otherwise be all of a group's time to settle.
var groupSettings = map[string]string{
	// Kafka's backlog of 50 drops some of the members' connections, which the kernel tries again after a second.
	"socket.listen.backlog.size": "1024",

	"group.initial.rebalance.delay.ms":         "0",
	"group.consumer.assignment.interval.ms":    "0",
	"group.consumer.heartbeat.interval.ms":     fmt.Sprint(groupHeartbeat.Milliseconds()),
	"group.consumer.min.heartbeat.interval.ms": fmt.Sprint(groupHeartbeat.Milliseconds()),
}

// A groupProtocol uses the assignor that Kafka's own consumer has by default.
type groupProtocol struct {
	name    string // as ListGroups gives it
	figure  report.Figure
	options []kgo.Opt
}

var (
	classicProtocol = groupProtocol{
		name: "classic", figure: report.Figure{Name: "settle, classic protocol", Unit: "ms", Target: 1},
		options: []kgo.Opt{kgo.Balancers(kgo.RangeBalancer()), kgo.HeartbeatInterval(groupHeartbeat)},
	}
	consumerProtocol = groupProtocol{
		name: "consumer", figure: report.Figure{Name: "settle, consumer protocol (KIP-848)", Unit: "ms", Target: 1},
		options: []kgo.Opt{kgo.ServerSideBalancer()},
	}

	settleWorkload = &workload{
		name: "settle", title: "100 members join a group at once, 100 partitions; 100 ms heartbeats, no delays",
		figures: []report.Figure{classicProtocol.figure, consumerProtocol.figure},
		run:     runSettle, needs: warm,
	}
)

func runSettle(ctx context.Context, t *trial) error {
	topic, err := t.readyTopic(ctx, int32(max(scaled(t.opts, groupMembers), 2)))
	if err != nil {
		return err
	}
	for _, protocol := range []groupProtocol{classicProtocol, consumerProtocol} {
		for n := range settleLeadIn + maxTrials {
			took, err := protocol.settle(ctx, topic, fmt.Sprintf("%s-%s-%d", topic.name, protocol.name, n))
			if err != nil {
				return fmt.Errorf("%s protocol: %w", protocol.name, err)
			}
			if n >= settleLeadIn {
				t.record(protocol.figure, took.Seconds()*1000)
			}
		}
	}
	return nil
}

// settle times a new group, with a member for each partition, from the moment that they all subscribe.
func (p groupProtocol) settle(ctx context.Context, topic *topic, group string) (time.Duration, error) {
	owners := newOwnership(int(topic.partitions))
	var members []*kgo.Client
	defer func() {
		var closing sync.WaitGroup
		for _, member := range members {
			closing.Go(member.Close)
		}
		closing.Wait()
	}()
	for i := range int(topic.partitions) {
		member, err := topic.cluster.newClient(slices.Concat(p.options, owners.hooks(i), []kgo.Opt{kgo.ConsumerGroup(group), kgo.DisableAutoCommit()})...)
		if err != nil {
			return 0, err
		}
		members = append(members, member)
	}
	if err := together(ctx, members, func(ctx context.Context, member *kgo.Client) error { return member.Ping(ctx) }); err != nil {
		return 0, err
	}

	began := time.Now()
	for _, member := range members {
		member.AddConsumeTopics(topic.name)
	}
	select {
	case <-owners.settled:
	case <-ctx.Done():
		return 0, fmt.Errorf("waiting for every member to own a partition: %w", ctx.Err())
	}
	took := time.Since(began)
	return took, cmp.Or(owners.failure(), p.checkInUse(ctx, topic.cluster, group))
}

// checkInUse catches a client that has silently fallen back to another protocol.
func (p groupProtocol) checkInUse(ctx context.Context, c *cluster, group string) error {
	listed, err := kadm.NewClient(c.admin).ListGroupsByType(ctx, []string{p.name})
	if _, found := listed[group]; !found && err == nil {
		return fmt.Errorf("the cluster does not list %s as a group of type %s", group, p.name)
	}
	return err
}

// ownership is what the members of a group believe that they own.
type ownership struct {
	settled chan struct{} // closed once each member has one partition, or on a clash

	mu     sync.Mutex
	owner  map[int32]int
	shares []int // by member
	clash  error
	closed bool
}

func newOwnership(members int) *ownership {
	return &ownership{settled: make(chan struct{}), owner: map[int32]int{}, shares: make([]int, members)}
}

func (o *ownership) hooks(member int) []kgo.Opt {
	hook := func(change func(member int, partition int32)) func(context.Context, *kgo.Client, map[string][]int32) {
		return func(_ context.Context, _ *kgo.Client, topics map[string][]int32) {
			for _, partitions := range topics {
				o.apply(change, member, partitions)
			}
		}
	}
	return []kgo.Opt{kgo.OnPartitionsAssigned(hook(o.take)), kgo.OnPartitionsRevoked(hook(o.release)), kgo.OnPartitionsLost(hook(o.release))}
}

func (o *ownership) apply(change func(int, int32), member int, partitions []int32) {
	o.mu.Lock()
	defer o.mu.Unlock()
	for _, partition := range partitions {
		change(member, partition)
	}
	if !o.closed && (o.clash != nil || !slices.ContainsFunc(o.shares, func(n int) bool { return n != 1 })) {
		o.closed = true
		close(o.settled)
	}
}

func (o *ownership) take(member int, partition int32) {
	if other, owned := o.owner[partition]; !owned {
		o.owner[partition] = member
		o.shares[member]++
	} else if other != member {
		o.clash = fmt.Errorf("member %d was given partition %d while member %d owned it", member, partition, other)
	}
}

func (o *ownership) release(member int, partition int32) {
	if owner, owned := o.owner[partition]; owned && owner == member {
		delete(o.owner, partition)
		o.shares[member]--
	}
}

func (o *ownership) failure() error {
	o.mu.Lock()
	defer o.mu.Unlock()
	return o.clash
}
