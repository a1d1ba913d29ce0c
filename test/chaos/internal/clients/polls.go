package clients

import (
	"context"
	"errors"
	"fmt"
	"slices"
	"time"

	"github.com/twmb/franz-go/pkg/kerr"
	"github.com/twmb/franz-go/pkg/kgo"
	"github.com/twmb/franz-go/pkg/kmsg"

	"github.com/kontiki-log/kontiki/internal/coordinator"
	"github.com/kontiki-log/kontiki/test/chaos/internal/history"
)

// groupTopics says what each group reads.
var groupTopics = []struct{ group, topic string }{{classicGroup, plainTopic}, {consumerGroup, plainTopic}, {copiersGroup, ordersTopic}}

func (l *Load) startPollers() {
	l.expect("latest offset of", topics()...)
	l.expect("stable offset of", topics()...)
	l.keep("offset poller", time.Hour, func(c *life) error {
		return c.pollWith(func(ctx context.Context, client *kgo.Client) error {
			return errors.Join(l.pollEnds(ctx, client, history.Latest), l.pollEnds(ctx, client, history.Stable))
		})
	})
	for _, g := range groupTopics {
		l.expect("committed offset of "+g.group+" in", g.topic)
		l.keep("poller of "+g.group, time.Hour, func(c *life) error {
			return c.pollWith(func(ctx context.Context, client *kgo.Client) error {
				return l.pollCommitted(ctx, client, g.group, g.topic)
			})
		})
	}
}

func (c *life) pollWith(poll func(context.Context, *kgo.Client) error) error {
	client, err := c.connect(kgo.RequestRetries(0))
	if err != nil {
		return err
	}
	for c.pause(400 * time.Millisecond) {
		ctx, cancel := context.WithTimeout(c.ctx, 5*time.Second)
		err := poll(ctx, client)
		cancel()
		// Any other failure says nothing; a poll that always fails shows as a lack of progress.
		if isDenial(err) {
			return err
		}
	}
	return nil
}

func (l *Load) notePoll(p history.Poll) {
	what := p.Mark.String() + " offset of"
	if p.Mark == history.Committed {
		what += " " + p.Group + " in"
	}
	l.note(func(h *history.History) {
		h.Polls = append(h.Polls, p)
		l.advance(what, p.Log, p.Sent)
	})
}

// pollEnds asks the leaders that some broker names. Each request holds the epoch that its leader must have.
func (l *Load) pollEnds(ctx context.Context, client *kgo.Client, mark history.Mark) error {
	lookup := kmsg.NewPtrMetadataRequest()
	for _, topic := range topics() {
		lookup.Topics = append(lookup.Topics, kmsg.MetadataRequestTopic{Topic: &topic})
	}
	view, err := lookup.RequestWith(ctx, client)
	if err != nil {
		return err
	}
	for _, broker := range view.Brokers {
		req := kmsg.NewPtrListOffsetsRequest()
		if mark == history.Stable {
			req.IsolationLevel = 1
		}
		epochs := map[history.LogID]int32{}
		for _, topic := range view.Topics {
			asked := kmsg.ListOffsetsRequestTopic{Topic: *topic.Topic}
			for _, p := range topic.Partitions {
				if p.Leader == broker.NodeID {
					epochs[logOf(asked.Topic, p.Partition)] = p.LeaderEpoch
					asked.Partitions = append(asked.Partitions, kmsg.ListOffsetsRequestTopicPartition{Partition: p.Partition, CurrentLeaderEpoch: p.LeaderEpoch, Timestamp: -1})
				}
			}
			if len(asked.Partitions) > 0 {
				req.Topics = append(req.Topics, asked)
			}
		}
		if len(epochs) > 0 {
			err = errors.Join(err, l.askLeader(ctx, client.Broker(int(broker.NodeID)), req, mark, epochs))
		}
	}
	return err
}

func (l *Load) askLeader(ctx context.Context, leader *kgo.Broker, req *kmsg.ListOffsetsRequest, mark history.Mark, epochs map[history.LogID]int32) error {
	sent := l.now()
	resp, err := req.RequestWith(ctx, leader)
	if err != nil {
		return err
	}
	done := l.now()
	for _, topic := range resp.Topics {
		for _, p := range topic.Partitions {
			if log := logOf(topic.Topic, p.Partition); p.ErrorCode == 0 {
				l.notePoll(history.Poll{Sent: sent, Done: done, Mark: mark, Log: log, Offset: p.Offset, Epoch: epochs[log]})
			}
		}
	}
	return nil
}

// pollCommitted fetches a group's offsets. A deposed coordinator may answer with old ones until it learns
// of its fate, so an answer counts only if the same broker then commits to the same log for another group.
func (l *Load) pollCommitted(ctx context.Context, client *kgo.Client, group, topicName string) error {
	offsets, err := describe(ctx, client, offsetsTopic)
	if err != nil {
		return err
	}
	topic, err := describe(ctx, client, topicName)
	if err != nil {
		return err
	}
	count := int32(len(offsets.Partitions))
	home := coordinator.PartitionFor(group, count)
	at := slices.IndexFunc(offsets.Partitions, func(p kmsg.MetadataResponseTopicPartition) bool { return p.Partition == home })
	if offsets.Partitions[at].Leader < 0 {
		return kerr.CoordinatorNotAvailable
	}
	broker := client.Broker(int(offsets.Partitions[at].Leader))

	req := kmsg.NewPtrOffsetFetchRequest()
	asked := kmsg.NewOffsetFetchRequestGroup()
	asked.Group, asked.Topics = group, []kmsg.OffsetFetchRequestGroupTopic{{Topic: topicName, TopicID: topic.TopicID}}
	for p := range int32(partitions) {
		asked.Topics[0].Partitions = append(asked.Topics[0].Partitions, p)
	}
	req.RequireStable, req.Groups = true, []kmsg.OffsetFetchRequestGroup{asked}
	sent := l.now()
	resp, err := req.RequestWith(ctx, broker)
	done := l.now()
	if err == nil {
		err = kerr.ErrorForCode(resp.Groups[0].ErrorCode)
	}
	if err == nil {
		err = commitProbe(ctx, broker, neighbour(home, count), topic)
	}
	if err != nil {
		return err
	}
	for _, p := range resp.Groups[0].Topics[0].Partitions {
		if p.ErrorCode == 0 {
			l.notePoll(history.Poll{Sent: sent, Done: done, Mark: history.Committed, Group: group, Log: logOf(topicName, p.Partition), Offset: p.Offset})
		}
		err = errors.Join(err, kerr.ErrorForCode(p.ErrorCode))
	}
	return err
}

// neighbour names a group that lives in one partition of __consumer_offsets.
func neighbour(partition, count int32) string {
	for i := 0; ; i++ {
		if name := fmt.Sprintf("probe-%d", i); coordinator.PartitionFor(name, count) == partition {
			return name
		}
	}
}

func commitProbe(ctx context.Context, broker *kgo.Broker, group string, topic kmsg.MetadataResponseTopic) error {
	req := kmsg.NewPtrOffsetCommitRequest()
	req.Group = group
	req.Topics = []kmsg.OffsetCommitRequestTopic{{
		Topic: *topic.Topic, TopicID: topic.TopicID, Partitions: []kmsg.OffsetCommitRequestTopicPartition{kmsg.NewOffsetCommitRequestTopicPartition()},
	}}
	resp, err := req.RequestWith(ctx, broker)
	if err != nil {
		return err
	}
	return kerr.ErrorForCode(resp.Topics[0].Partitions[0].ErrorCode)
}
