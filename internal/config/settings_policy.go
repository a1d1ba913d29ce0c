package config

import (
	"fmt"
	"math"
	"regexp"

	"github.com/twmb/franz-go/pkg/kmsg"
)

// The limits on new topics, where Kafka takes a Java class.
var (
	TopicMinReplicationFactor = declare(controllers, "kontiki.topic.min.replication.factor", "1", between(1, math.MaxInt16),
		"The fewest replicas that a topic may be created with.").live().decided()
	TopicMaxPartitions = declare(controllers, "kontiki.topic.max.partitions", "2147483647", intFrom(1),
		"The most partitions that a topic may be created with or grow to.").live().decided()
	TopicNamePattern = declare(controllers, "kontiki.topic.name.pattern", "", pattern(),
		"What the whole name of a new topic must match.").live().decided()
)

const policyNames = "kontiki.topic.min.replication.factor, kontiki.topic.max.partitions and kontiki.topic.name.pattern"

// maxPatternBytes bounds the work of compiling and matching a pattern.
const maxPatternBytes = 1024

// pattern is left as text, since few of those who resolve settings would use it compiled.
func pattern() kind[string] {
	return kind[string]{syntax{
		wireType: kmsg.ConfigTypeString, mayBeEmpty: true,
		allowed: fmt.Sprintf("a regular expression in RE2 syntax of up to %d bytes, or nothing to allow any name", maxPatternBytes),
		clean: func(text string) (string, bool) {
			if len(text) > maxPatternBytes {
				return "", false
			}
			_, err := regexp.Compile(text)
			return text, err == nil
		},
	}, verbatim}
}
