package ctl

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"slices"
	"strconv"
	"sync"

	"github.com/twmb/franz-go/pkg/kerr"
	"github.com/twmb/franz-go/pkg/kmsg"

	"github.com/kontiki-log/kontiki/metadata"
)

// topicState is what the cluster says of a topic, and the JSON of describe.
type topicState struct {
	Name              string            `json:"name"`
	ID                string            `json:"id"`
	ReplicationFactor int16             `json:"replicationFactor"`
	Config            map[string]string `json:"config"`
	Partitions        []partitionState  `json:"partitions"`
}

type partitionState struct {
	Partition   int32   `json:"partition"`
	Leader      *int32  `json:"leader"`
	LeaderEpoch int32   `json:"leaderEpoch"`
	Replicas    []int32 `json:"replicas"`
	ISR         []int32 `json:"isr"`
	ELR         []int32 `json:"elr"`
	StartOffset *int64  `json:"startOffset"`
	EndOffset   *int64  `json:"endOffset"`
	// Tiers is nil unless the topic is tiered and the leader has answered.
	Tiers *partitionTiers `json:"tiers,omitempty"`
}

// describeTopics returns the named topics, or all, in order of name, without
// their settings and offsets.
func (a admin) describeTopics(ctx context.Context, names ...string) ([]*topicState, error) {
	topics := []*topicState{}
	req := kmsg.NewPtrDescribeTopicPartitionsRequest()
	for _, name := range slices.Compact(slices.Sorted(slices.Values(names))) {
		req.Topics = append(req.Topics, kmsg.DescribeTopicPartitionsRequestTopic{Topic: name})
	}
	for {
		page, err := req.RequestWith(ctx, a.raw)
		if err != nil {
			return nil, err
		}
		for _, t := range page.Topics {
			name := *cmp.Or(t.Topic, new(""))
			if err := kerr.ErrorForCode(t.ErrorCode); err != nil {
				return nil, topicError(name, err)
			}
			if len(topics) == 0 || topics[len(topics)-1].Name != name {
				topics = append(topics, &topicState{Name: name, ID: metadata.UUID(t.TopicID).String()})
			}
			topics[len(topics)-1].addPartitions(t.Partitions)
		}
		if page.NextCursor == nil {
			return topics, nil
		}
		req.Cursor = &kmsg.DescribeTopicPartitionsRequestCursor{Topic: page.NextCursor.Topic, Partition: page.NextCursor.Partition}
	}
}

// existingTopics is describeTopics for names of which some may be gone.
func (a admin) existingTopics(ctx context.Context, names []string) ([]*topicState, error) {
	if len(names) == 0 {
		return nil, nil
	}
	topics, err := a.describeTopics(ctx, names...)
	if errors.Is(err, kerr.UnknownTopicOrPartition) || errors.Is(err, kerr.InvalidTopicException) {
		topics, err = a.describeTopics(ctx)
		topics = slices.DeleteFunc(topics, func(t *topicState) bool { return !slices.Contains(names, t.Name) })
	}
	return topics, err
}

func (a admin) describeTopic(ctx context.Context, name string) (*topicState, error) {
	topics, err := a.describeTopics(ctx, name)
	if err != nil {
		return nil, err
	}
	if len(topics) == 0 {
		return nil, topicError(name, kerr.UnknownTopicOrPartition)
	}
	return topics[0], nil
}

func (t *topicState) addPartitions(partitions []kmsg.DescribeTopicPartitionsResponseTopicPartition) {
	for _, p := range partitions {
		state := partitionState{
			Partition:   p.Partition,
			LeaderEpoch: p.LeaderEpoch,
			// In JSON an empty list is [], not null.
			Replicas: append([]int32{}, p.Replicas...),
			ISR:      append([]int32{}, p.ISR...),
			ELR:      append([]int32{}, p.EligibleLeaderReplicas...),
		}
		if p.LeaderID >= 0 {
			state.Leader = &p.LeaderID
		}
		t.Partitions = append(t.Partitions, state)
		t.ReplicationFactor = int16(len(t.Partitions[0].Replicas))
	}
}

func (t *topicState) checkPartition(index int32) error {
	if index < 0 || int(index) >= len(t.Partitions) {
		return fmt.Errorf("topic %q has no partition %d; its partitions are 0 to %d", t.Name, index, len(t.Partitions)-1)
	}
	return nil
}

// loadConfigs fills in the settings that were given to each topic itself.
func (a admin) loadConfigs(ctx context.Context, topics []*topicState) error {
	byName := make(map[string]*topicState, len(topics))
	var names []string
	for _, t := range topics {
		t.Config = make(map[string]string)
		byName[t.Name] = t
		names = append(names, t.Name)
	}
	resources, err := a.DescribeTopicConfigs(ctx, names...)
	if err != nil {
		return err
	}
	for _, resource := range resources {
		if resource.Err != nil {
			return topicError(resource.Name, resource.Err)
		}
		for _, c := range resource.Configs {
			if t := byName[resource.Name]; t != nil && c.Source == kmsg.ConfigSourceDynamicTopicConfig {
				t.Config[c.Key] = c.MaybeValue()
			}
		}
	}
	return nil
}

// topicSetting returns a setting as it applies to a topic.
func (a admin) topicSetting(ctx context.Context, topic, name string) (string, error) {
	return a.settingValue(ctx, resource{kmsg.ConfigResourceTypeTopic, topic}, name)
}

func (a admin) topicNumber(ctx context.Context, topic, name string) (int, error) {
	text, err := a.topicSetting(ctx, topic, name)
	if err != nil {
		return 0, err
	}
	return strconv.Atoi(text)
}

// noOffset is the cluster's answer where it has no offset to give.
const noOffset = -1

// The timestamps by which ListOffsets asks for the ends of a log.
const (
	latestTimestamp   = -1
	earliestTimestamp = -2
)

// loadOffsets fills in the offsets of every partition whose leader answers, and
// leaves the others' nil.
func (a admin) loadOffsets(ctx context.Context, topics ...*topicState) {
	var starts map[topicPartition]int64
	var both sync.WaitGroup
	both.Go(func() { starts = a.listOffsets(ctx, topics, earliestTimestamp) })
	ends := a.listOffsets(ctx, topics, latestTimestamp)
	both.Wait()
	for _, t := range topics {
		for i := range t.Partitions {
			p := &t.Partitions[i]
			tp := topicPartition{t.Name, p.Partition}
			p.StartOffset, p.EndOffset = lookUp(starts, tp), lookUp(ends, tp)
		}
	}
}

func lookUp(offsets map[topicPartition]int64, p topicPartition) *int64 {
	if offset, ok := offsets[p]; ok {
		return &offset
	}
	return nil
}

// listOffsets has an entry for each partition whose leader answers.
func (a admin) listOffsets(ctx context.Context, topics []*topicState, timestamp int64) map[topicPartition]int64 {
	return a.listOffsetsAs(ctx, topics, timestamp, readUncommitted)
}

func (a admin) listOffsetsAs(ctx context.Context, topics []*topicState, timestamp int64, level isolation) map[topicPartition]int64 {
	req := offsetsRequest(topics, timestamp, level)
	if len(req.Topics) == 0 {
		return nil
	}
	offsets := make(map[topicPartition]int64)
	for _, shard := range a.raw.RequestSharded(ctx, req) {
		if shard.Err == nil {
			noteOffsets(offsets, shard.Resp.(*kmsg.ListOffsetsResponse))
		}
	}
	return offsets
}

func offsetsRequest(topics []*topicState, timestamp int64, level isolation) *kmsg.ListOffsetsRequest {
	req := kmsg.NewPtrListOffsetsRequest()
	req.IsolationLevel = int8(level)
	for _, t := range topics {
		topic := kmsg.ListOffsetsRequestTopic{Topic: t.Name}
		for _, p := range t.Partitions {
			if p.Leader != nil { // The client would wait for a missing leader.
				partition := kmsg.NewListOffsetsRequestTopicPartition()
				partition.Partition, partition.Timestamp = p.Partition, timestamp
				topic.Partitions = append(topic.Partitions, partition)
			}
		}
		if len(topic.Partitions) > 0 {
			req.Topics = append(req.Topics, topic)
		}
	}
	return req
}

func noteOffsets(offsets map[topicPartition]int64, resp *kmsg.ListOffsetsResponse) {
	for _, t := range resp.Topics {
		for _, p := range t.Partitions {
			if p.ErrorCode == 0 {
				offsets[topicPartition{t.Topic, p.Partition}] = p.Offset
			}
		}
	}
}
