package crowd

import (
	"context"
	"errors"
	"fmt"
	"slices"

	"github.com/twmb/franz-go/pkg/kerr"
	"github.com/twmb/franz-go/pkg/kmsg"
	"golang.org/x/sync/errgroup"

	"github.com/kontiki-log/kontiki/internal/pause"
	"github.com/kontiki-log/kontiki/internal/wire"
	"github.com/kontiki-log/kontiki/metadata"
)

const replicationFactor = 3

// CreateTopics creates topics in one request. The controller answers once the brokers have fetched them.
func (c *Crowd) CreateTopics(ctx context.Context, topics, partitions int) error {
	req := kmsg.NewPtrCreateTopicsRequest()
	for range topics {
		c.topics++
		req.Topics = append(req.Topics, kmsg.CreateTopicsRequestTopic{
			Topic: fmt.Sprint("topic-", c.topics), NumPartitions: int32(partitions), ReplicationFactor: replicationFactor,
		})
	}
	for {
		err := c.create(ctx, req)
		if !errors.Is(err, kerr.NotController) {
			return err
		}
		// That refusal is for each topic, so the client does not move on by itself.
		if _, err := c.describeQuorum(ctx); err != nil {
			return err
		}
	}
}

func (c *Crowd) create(ctx context.Context, req *kmsg.CreateTopicsRequest) error {
	resp, err := ask[*kmsg.CreateTopicsResponse](ctx, c.admin, req)
	if err != nil {
		return err
	}
	for _, t := range resp.Topics {
		if err := wire.ErrorFor(t.ErrorCode, t.ErrorMessage); err != nil {
			return fmt.Errorf("creating %s: %w", t.Topic, err)
		}
	}
	return nil
}

// AwaitTopics waits until everybody knows of the last topic that was created.
func (c *Crowd) AwaitTopics(ctx context.Context) error {
	name := fmt.Sprint("topic-", c.topics)
	return c.Await(ctx, name, func(img *metadata.Image) bool { return img.Topic(name) != nil })
}

// AwaitQuorum waits until every voter has the whole log, and returns the active controller's ID.
func (c *Crowd) AwaitQuorum(ctx context.Context) (active int32, err error) {
	for {
		quorum, err := c.describeQuorum(ctx)
		if err != nil {
			return 0, err
		}
		lags := func(v kmsg.DescribeQuorumResponseTopicPartitionReplicaState) bool {
			return v.LogEndOffset < quorum.HighWatermark
		}
		if !slices.ContainsFunc(quorum.CurrentVoters, lags) {
			return quorum.LeaderID, nil
		}
		pause.For(ctx, eagerInterval, nil)
	}
}

func (c *Crowd) describeQuorum(ctx context.Context) (*kmsg.DescribeQuorumResponseTopicPartition, error) {
	req := kmsg.NewPtrDescribeQuorumRequest()
	req.Topics = []kmsg.DescribeQuorumRequestTopic{{Topic: metadata.LogName, Partitions: []kmsg.DescribeQuorumRequestTopicPartition{{}}}}
	resp, err := ask[*kmsg.DescribeQuorumResponse](ctx, c.admin, req)
	if err != nil {
		return nil, fmt.Errorf("describing the quorum: %w", err)
	}
	if len(resp.Topics) != 1 || len(resp.Topics[0].Partitions) != 1 {
		return nil, fmt.Errorf("DescribeQuorum lists no partition, with error code %d", resp.ErrorCode)
	}
	quorum := &resp.Topics[0].Partitions[0]
	return quorum, kerr.ErrorForCode(quorum.ErrorCode)
}

// Rejoin starts a broker, has every leader take it back into its ISRs, and waits until it leads what it did.
func (c *Crowd) Rejoin(ctx context.Context, b *Broker) error {
	if err := b.Start(ctx); err != nil {
		return err
	}
	if err := c.Await(ctx, "a broker's return", func(img *metadata.Image) bool { return img.Broker(b.ID).Active() }); err != nil {
		return err
	}
	proposals := readmissions(c.Image(), b.ID)
	group, proposing := errgroup.WithContext(ctx)
	for _, leader := range c.Members {
		if topics := proposals[leader.ID]; len(topics) > 0 {
			group.Go(func() error { return leader.alterPartitions(proposing, topics) })
		}
	}
	if err := group.Wait(); err != nil {
		return err
	}
	// The witness has every proposal once it has a later entry.
	if err := c.CreateTopics(ctx, 1, 1); err != nil {
		return err
	}
	if err := c.AwaitTopics(ctx); err != nil {
		return err
	}
	return c.Await(ctx, "preferred leaders", func(img *metadata.Image) bool {
		for range img.Displaced() {
			return false
		}
		return true
	})
}

// readmissions gives, by leader, a proposal for each ISR that lacks a broker.
func readmissions(img *metadata.Image, absent metadata.BrokerID) map[metadata.BrokerID][]kmsg.AlterPartitionRequestTopic {
	byLeader := map[metadata.BrokerID][]kmsg.AlterPartitionRequestTopic{}
	for t := range img.Topics() {
		for i, p := range t.Partitions() {
			if !slices.Contains(p.Replicas, absent) || slices.Contains(p.ISR, absent) {
				continue
			}
			proposal := kmsg.AlterPartitionRequestTopicPartition{Partition: i, LeaderEpoch: int32(p.LeaderEpoch), PartitionEpoch: p.Epoch}
			for _, id := range append(slices.Clip(p.ISR), absent) {
				proposal.NewEpochISR = append(proposal.NewEpochISR,
					kmsg.AlterPartitionRequestTopicPartitionNewEpochISR{BrokerID: int32(id), BrokerEpoch: int64(img.Broker(id).Epoch)})
			}
			byLeader[p.Leader] = append(byLeader[p.Leader],
				kmsg.AlterPartitionRequestTopic{TopicID: t.ID, Partitions: []kmsg.AlterPartitionRequestTopicPartition{proposal}})
		}
	}
	return byLeader
}

// alterPartitions leaves each partition's outcome to CheckWhole: a slow request is sent again, and the repeat refused.
func (b *Broker) alterPartitions(ctx context.Context, topics []kmsg.AlterPartitionRequestTopic) error {
	resp, err := ask[*kmsg.AlterPartitionResponse](ctx, b.control,
		&kmsg.AlterPartitionRequest{BrokerID: int32(b.ID), BrokerEpoch: int64(b.epoch), Topics: topics})
	if err == nil {
		err = kerr.ErrorForCode(resp.ErrorCode)
	}
	if err != nil {
		return fmt.Errorf("AlterPartition of broker %d: %w", b.ID, err)
	}
	return nil
}
