package decide

import (
	"regexp"

	"github.com/twmb/franz-go/pkg/kerr"

	"github.com/kontiki-log/kontiki/internal/config"
	"github.com/kontiki-log/kontiki/internal/wire"
	"github.com/kontiki-log/kontiki/metadata"
)

// policy is the operator's limits on topics. Internal topics are exempt: they have settings of their own.
type policy struct {
	minFactor, maxPartitions int
	names                    *regexp.Regexp // Nil allows any.
}

func policyOf(cfg *config.Config) policy {
	p := policy{minFactor: config.TopicMinReplicationFactor.Get(cfg), maxPartitions: config.TopicMaxPartitions.Get(cfg)}
	if pattern := config.TopicNamePattern.Get(cfg); pattern != "" {
		p.names = regexp.MustCompile(pattern) // A Config holds only patterns that compile.
		p.names.Longest()
	}
	return p
}

func (p policy) checkNew(name string, partitions, factor int) error {
	switch {
	case metadata.IsInternalTopic(name):
		return nil
	case p.names != nil && p.names.FindString(name) != name:
		return wire.Errorf(kerr.PolicyViolation, "Topic name '%s' does not match %s, which is %q.", name, config.TopicNamePattern.Name, p.names)
	case factor < p.minFactor:
		return wire.Errorf(kerr.PolicyViolation, "Topic '%s' would have a replication factor of %d, and %s is %d.",
			name, factor, config.TopicMinReplicationFactor.Name, p.minFactor)
	}
	return p.checkSize(name, partitions)
}

func (p policy) checkSize(name string, partitions int) error {
	if partitions <= p.maxPartitions || metadata.IsInternalTopic(name) {
		return nil
	}
	return wire.Errorf(kerr.PolicyViolation, "Topic '%s' would have %d partitions, and %s is %d.", name, partitions, config.TopicMaxPartitions.Name, p.maxPartitions)
}
