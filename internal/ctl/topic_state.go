package ctl

import (
	"cmp"
	"context"
	"fmt"
	"slices"
	"strconv"
	"sync"

	"github.com/twmb/franz-go/pkg/kadm"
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

// topicNumber returns a numeric setting as it applies to a topic.
func (a admin) topicNumber(ctx context.Context, topic, name string) (int, error) {
	resources, err := a.DescribeTopicConfigs(ctx, topic)
	if err != nil {
		return 0, err
	}
	text, err := setting(resources, name)
	if err != nil {
		return 0, topicError(topic, err)
	}
	return strconv.Atoi(text)
}

// setting finds name in the reply about one resource.
func setting(resources kadm.ResourceConfigs, name string) (string, error) {
	for _, resource := range resources {
		if resource.Err != nil {
			return "", resource.Err
		}
		for _, c := range resource.Configs {
			if c.Key == name {
				return c.MaybeValue(), nil
			}
		}
	}
	return "", fmt.Errorf("the broker does not report %s", name)
}

// The timestamps by which ListOffsets asks for the ends of a log.
const (
	latestTimestamp   = -1
	earliestTimestamp = -2
)

// loadOffsets fills in the offsets of every partition whose leader answers, and
// leaves the others' nil.
func (a admin) loadOffsets(ctx context.Context, topics ...*topicState) {
	var both sync.WaitGroup
	both.Go(func() {
		a.listOffsets(ctx, topics, earliestTimestamp, func(p *partitionState, offset int64) { p.StartOffset = &offset })
	})
	a.listOffsets(ctx, topics, latestTimestamp, func(p *partitionState, offset int64) { p.EndOffset = &offset })
	both.Wait()
}

func (a admin) listOffsets(ctx context.Context, topics []*topicState, timestamp int64, found func(*partitionState, int64)) {
	type key struct {
		topic     string
		partition int32
	}
	asked := make(map[key]*partitionState)
	req := kmsg.NewPtrListOffsetsRequest()
	for _, t := range topics {
		topic := kmsg.ListOffsetsRequestTopic{Topic: t.Name}
		for i := range t.Partitions {
			if p := &t.Partitions[i]; p.Leader != nil { // The client would wait for a missing leader.
				partition := kmsg.NewListOffsetsRequestTopicPartition()
				partition.Partition, partition.Timestamp = p.Partition, timestamp
				topic.Partitions = append(topic.Partitions, partition)
				asked[key{t.Name, p.Partition}] = p
			}
		}
		if len(topic.Partitions) > 0 {
			req.Topics = append(req.Topics, topic)
		}
	}
	if len(asked) == 0 {
		return
	}
	for _, shard := range a.raw.RequestSharded(ctx, req) {
		if shard.Err != nil {
			continue
		}
		for _, t := range shard.Resp.(*kmsg.ListOffsetsResponse).Topics {
			for _, p := range t.Partitions {
				if state := asked[key{t.Topic, p.Partition}]; state != nil && p.ErrorCode == 0 {
					found(state, p.Offset)
				}
			}
		}
	}
}
