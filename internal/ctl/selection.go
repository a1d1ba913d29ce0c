package ctl

import (
	"cmp"
	"context"
	"fmt"
	"maps"
	"slices"
	"strconv"
	"strings"
	"time"
)

type topicPartition struct {
	Topic     string `json:"topic"`
	Partition int32  `json:"partition"`
}

func (p topicPartition) name() string { return fmt.Sprintf("%s-%d", p.Topic, p.Partition) }

func (p topicPartition) compare(other topicPartition) int {
	return cmp.Or(cmp.Compare(p.Topic, other.Topic), cmp.Compare(p.Partition, other.Partition))
}

// selection is some partitions of each topic, or all where the list is nil.
type selection map[string][]int32

// parseSelection reads the values of --topic, in the form that Kafka's tools take.
func parseSelection(texts []string) (selection, error) {
	s := make(selection)
	for _, text := range texts {
		malformed := fmt.Errorf("--topic %q: want TOPIC or TOPIC:PARTITION,..., as in orders:0,1", text)
		topic, list, some := strings.Cut(text, ":")
		if topic = strings.TrimSpace(topic); topic == "" {
			return nil, malformed
		}
		partitions, seen := s[topic]
		whole := !some || seen && partitions == nil
		if some {
			for number := range strings.SplitSeq(list, ",") {
				index, err := strconv.ParseUint(strings.TrimSpace(number), 10, 31)
				if err != nil {
					return nil, malformed
				}
				partitions = append(partitions, int32(index))
			}
		}
		if whole {
			partitions = nil
		}
		s[topic] = partitions
	}
	return s, nil
}

func (s selection) has(p topicPartition) bool {
	partitions, ok := s[p.Topic]
	return ok && (partitions == nil || slices.Contains(partitions, p.Partition))
}

// partitionList is the inverse of parseSelection: "audit orders:0,1".
func partitionList(byTopic map[string][]int32) string {
	var texts []string
	for _, topic := range slices.Sorted(maps.Keys(byTopic)) {
		if partitions := byTopic[topic]; partitions != nil {
			topic += ":" + idList(partitions)
		}
		texts = append(texts, topic)
	}
	return cmp.Or(strings.Join(texts, " "), absent)
}

// locate returns the selected topics with only the selected partitions, once it
// has the offsets of them all. It waits out an election, until ctx ends after timeout.
func (a admin) locate(ctx context.Context, s selection, timeout time.Duration) ([]*topicState, error) {
	var unavailable error
	for {
		topics, err := a.describeSelection(ctx, s)
		if err != nil {
			if unavailable != nil && ctx.Err() != nil {
				return nil, unavailable
			}
			return nil, err
		}
		a.loadOffsets(ctx, topics...)
		unavailable = checkAnswered(topics, timeout, func(_ string, p partitionState) bool { return p.StartOffset != nil && p.EndOffset != nil })
		if unavailable == nil {
			return topics, nil
		}
		if !pause(ctx) {
			return nil, unavailable
		}
	}
}

func (a admin) describeSelection(ctx context.Context, s selection) ([]*topicState, error) {
	topics, err := a.describeTopics(ctx, slices.Collect(maps.Keys(s))...)
	if err != nil {
		return nil, err
	}
	for _, t := range topics {
		for _, index := range s[t.Name] {
			if err := t.checkPartition(index); err != nil {
				return nil, err
			}
		}
		t.Partitions = slices.DeleteFunc(t.Partitions, func(p partitionState) bool { return !s.has(topicPartition{t.Name, p.Partition}) })
	}
	return topics, nil
}

// checkAnswered names the first topic that has partitions without an answer.
func checkAnswered(topics []*topicState, timeout time.Duration, answered func(topic string, p partitionState) bool) error {
	for _, t := range topics {
		var silent []int32
		for _, p := range t.Partitions {
			if !answered(t.Name, p) {
				silent = append(silent, p.Partition)
			}
		}
		if len(silent) > 0 {
			return leaderless(t.Name, silent, timeout)
		}
	}
	return nil
}

func hasOffsetIn(offsets map[topicPartition]int64) func(string, partitionState) bool {
	return func(topic string, p partitionState) bool {
		return lookUp(offsets, topicPartition{topic, p.Partition}) != nil
	}
}

func leaderless(topic string, partitions []int32, timeout time.Duration) error {
	return fmt.Errorf("topic %q: no leader of partition %s answered within %v; see `kctl topic describe %s`",
		topic, idList(partitions), timeout, topic)
}
