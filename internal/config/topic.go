package config

import (
	"fmt"
	"maps"
	"slices"
	"time"
)

const logAppendTime = "LogAppendTime"

// Topic is the resolved settings of one topic. A duration of math.MaxInt64 is no limit.
// The minimum ISR is not here: brokers and controllers must agree on it, so they read it from the metadata alone.
type Topic struct {
	MaxMessageBytes int

	SegmentBytes              int64
	SegmentAge, SegmentJitter time.Duration
	SegmentIndexBytes         int
	IndexIntervalBytes        int

	FlushMessages int64
	FlushInterval time.Duration

	RetentionBytes int64         // Negative for no limit.
	RetentionAge   time.Duration // Negative for no limit.

	LogAppendTime                         bool
	TimestampBeforeMax, TimestampAfterMax time.Duration

	UncleanLeaderElection bool
}

// Topic resolves a topic's own settings over this node's defaults.
func (c *Config) Topic(overrides map[string]string) Topic {
	return Topic{
		MaxMessageBytes:       messageMaxBytes.forTopic(c, overrides),
		SegmentBytes:          int64(segmentBytes.forTopic(c, overrides)),
		SegmentAge:            rollMillis.forTopic(c, overrides),
		SegmentJitter:         rollJitterMillis.forTopic(c, overrides),
		SegmentIndexBytes:     indexMaxBytes.forTopic(c, overrides),
		IndexIntervalBytes:    indexIntervalBytes.forTopic(c, overrides),
		FlushMessages:         flushMessages.forTopic(c, overrides),
		FlushInterval:         flushMillis.forTopic(c, overrides),
		RetentionBytes:        retentionBytes.forTopic(c, overrides),
		RetentionAge:          retentionMillis.forTopic(c, overrides),
		LogAppendTime:         timestampType.forTopic(c, overrides) == logAppendTime,
		TimestampBeforeMax:    timestampBeforeMax.forTopic(c, overrides),
		TimestampAfterMax:     timestampAfterMax.forTopic(c, overrides),
		UncleanLeaderElection: UncleanLeaderElectionEnable.forTopic(c, overrides),
	}
}

// DefaultTopic returns the settings of a topic when nothing is set anywhere.
func DefaultTopic() Topic {
	var c Config
	c.resolve()
	return c.Topic(nil)
}

func (s Setting[T]) forTopic(c *Config, overrides map[string]string) T {
	if text, ok := s.override(overrides); ok {
		return s.convert(text).(T)
	}
	return s.Get(c)
}

// override returns a topic's own value for d, unless this build cannot read it.
func (d *declaration) override(overrides map[string]string) (string, bool) {
	text, ok := overrides[d.topicName]
	if !ok {
		return "", false
	}
	return d.clean(text)
}

// ValidateTopic checks the settings that a client gives a topic, and returns them in canonical spelling.
func ValidateTopic(overrides map[string]string) (cleaned map[string]string, err error) {
	cleaned = map[string]string{}
	for _, name := range slices.Sorted(maps.Keys(overrides)) {
		d, ok := topicSettings[name]
		if !ok {
			return nil, unknownTopicSetting(name)
		}
		if cleaned[name], err = d.check(name, overrides[name]); err != nil {
			return nil, err
		}
	}
	return cleaned, nil
}

func unknownTopicSetting(name string) error {
	if slices.Contains(kafkaTopicNames(), name) {
		return fmt.Errorf("the topic setting %s is not supported by Kontiki: leave it out", name)
	}
	if topicName, ok := topicNameFor(name); ok {
		return fmt.Errorf("%s is a broker setting: for a topic, use %s", name, topicName)
	}
	known := slices.AppendSeq(kafkaTopicNames(), maps.Keys(topicSettings))
	if meant, distance := nearest(name, known); distance <= resemblance {
		return fmt.Errorf("unknown topic setting %s: did you mean %s?", quote(name), meant)
	}
	return fmt.Errorf("unknown topic setting %s: leave it out", quote(name))
}

// topicNameFor returns the topic setting whose default a node's setting gives.
func topicNameFor(nodeName string) (string, bool) {
	for topicName, d := range topicSettings {
		for ; d != nil; d = d.standIn {
			if d.Name == nodeName {
				return topicName, true
			}
		}
	}
	return "", false
}
