package clients

import (
	"context"
	"fmt"
	"sync/atomic"
	"time"

	"github.com/twmb/franz-go/pkg/kgo"
	"github.com/twmb/franz-go/pkg/kmsg"

	"github.com/kontiki-log/kontiki/test/chaos/internal/history"
	"github.com/kontiki-log/kontiki/test/internal/workload"
)

const (
	classicGroup  = "classic"
	consumerGroup = "consumer" // Of KIP-848.

	sessionTimeout = 6 * time.Second
	heartbeat      = 500 * time.Millisecond
)

func (l *Load) startGroups() {
	for _, group := range []string{classicGroup, consumerGroup} {
		l.expect("commit by "+group, plainTopic)
		for i := range 2 {
			l.keep(fmt.Sprintf("%s-%d", group, i), 40*time.Second, func(c *life) error { return c.consume(group) })
		}
	}
}

// stragglers notices a commit that was sent and never answered.
type stragglers struct{ seen atomic.Bool }

func (s *stragglers) OnBrokerE2E(_ kgo.BrokerMetadata, key int16, e2e kgo.BrokerE2E) {
	if key == kmsg.OffsetCommit.Int16() && e2e.Err() != nil {
		s.seen.Store(true)
	}
}

// consume is a member that commits what it reads. One in five ends without leaving, as if it had crashed.
func (c *life) consume(group string) error {
	r := c.newReader(history.Reader{Group: group})
	forget := func(context.Context, *kgo.Client, map[string][]int32) { r.forget() }
	unanswered := new(stragglers)
	options := []kgo.Opt{
		kgo.ConsumerGroup(group), kgo.ConsumeTopics(plainTopic), kgo.WithHooks(unanswered),
		kgo.SessionTimeout(sessionTimeout), kgo.HeartbeatInterval(heartbeat), kgo.RebalanceTimeout(sessionTimeout),
		kgo.DisableAutoCommit(), kgo.BlockRebalanceOnPoll(),
		kgo.OnPartitionsAssigned(forget), kgo.OnPartitionsRevoked(forget), kgo.OnPartitionsLost(forget),
	}
	if group == consumerGroup {
		options = append(options, kgo.ServerSideBalancer())
	}
	client, err := c.connect(options...)
	if err != nil {
		return err
	}
	for err == nil && c.pause(300*time.Millisecond) {
		var records []*kgo.Record
		if records, err = r.poll(client); len(records) > 0 {
			c.commit(client, group, records, unanswered)
		}
		client.AllowRebalance()
	}
	if c.rng.IntN(5) > 0 {
		c.leave(client)
	}
	return err
}

func (c *life) leave(client *kgo.Client) {
	ctx, cancel := context.WithTimeout(c.ctx, 2*time.Second)
	defer cancel()
	_ = client.LeaveGroupContext(ctx) // If it fails, the session ends by itself.
}

func (c *life) commit(client *kgo.Client, group string, records []*kgo.Record, unanswered *stragglers) {
	offsets := map[int32]kgo.EpochOffset{}
	for _, r := range records {
		offsets[r.Partition] = kgo.EpochOffset{Offset: r.Offset + 1}
	}
	ctx, cancel := context.WithTimeout(c.ctx, 5*time.Second)
	defer cancel()
	commit := history.Commit{Call: history.Call{Sent: c.now()}, Group: group}
	if client.CommitRecords(ctx, records...) == nil {
		commit.Outcome = workload.Acknowledged
	}
	commit.Done, commit.Straggles = c.now(), unanswered.seen.Swap(false)
	c.noteCommits(commit, map[string]map[int32]kgo.EpochOffset{plainTopic: offsets})
}

func (c *life) noteCommits(commit history.Commit, offsets map[string]map[int32]kgo.EpochOffset) {
	c.note(func(h *history.History) {
		for topic, ofTopic := range offsets {
			for partition, o := range ofTopic {
				commit.Log, commit.Offset = logOf(topic, partition), o.Offset
				h.Commits = append(h.Commits, commit)
				if commit.Outcome == workload.Acknowledged {
					c.advance("commit by "+commit.Group, commit.Log, commit.Sent)
				}
			}
		}
	})
}
