package decide

import (
	"cmp"
	"fmt"
	"iter"
	"maps"
	"slices"

	"github.com/twmb/franz-go/pkg/kerr"

	"github.com/kontiki-log/kontiki/internal/config"
	"github.com/kontiki-log/kontiki/internal/configapi"
	"github.com/kontiki-log/kontiki/internal/wire"
	"github.com/kontiki-log/kontiki/metadata"
)

// maxConfiguredGroups bounds the metadata, since a group's settings outlast the group.
const maxConfiguredGroups = 100_000

// AlterConfigs changes the settings of topics, groups, brokers and the cluster, and the
// partitions that these bear on. The reply is an error or nil for each change. Each change
// sees those before it.
func AlterConfigs(img *metadata.Image, cfg *config.Config, a configapi.Alteration) (d Decision[[]error]) {
	s := alteration{img: img, file: cfg, cfg: inForce(img, cfg), groups: -1}
	for _, c := range a.Changes {
		d.Reply = append(d.Reply, s.change(c, a.Replaces))
	}
	if !a.ValidateOnly && len(s.records) > 0 {
		d.Records = slices.Concat(s.records, s.followMinISR(img), ElectLeaderless(s.img, cfg))
	}
	return d
}

// alteration is the state of one request.
type alteration struct {
	img       *metadata.Image // With the records so far.
	file, cfg *config.Config
	records   []metadata.Record
	groups    int // How many have settings; negative until counted.

	minISRTopics  []metadata.UUID
	minISRDefault bool
}

func (s *alteration) change(c configapi.Change, replaces bool) error {
	current, next, err := c.Apply(s.img, replaces)
	if err == nil {
		err = s.check(c.Resource, current, next)
	}
	if err != nil {
		return err
	}
	for name, value := range differences(current, next) {
		record := s.record(c.Resource, name, value)
		s.img, s.records = after(s.img, record), append(s.records, record)
	}
	if c.Resource == (configapi.Resource{Type: configapi.Broker}) {
		s.cfg = inForce(s.img, s.file)
	}
	return nil
}

func (s *alteration) check(r configapi.Resource, current, next map[string]string) error {
	switch {
	case r.Type == configapi.Topic:
		return r.Refusal(cmp.Or(s.cfg.CheckTopicChange(current, next), checkStaysLocal(s.cfg, r.Name, next)))
	case r.Type == configapi.Broker && r.Name == "":
		return r.Refusal(s.file.WithDynamic(next, nil).CheckDefaults())
	case r.Type == configapi.Group && len(current) == 0 && len(next) > 0:
		return s.addGroup()
	}
	return nil
}

// checkStaysLocal keeps the coordinators' topics from being tiered: they are replayed from the disk.
func checkStaysLocal(cfg *config.Config, topic string, settings map[string]string) error {
	if metadata.IsInternalTopic(topic) && cfg.Topic(settings).Tiered {
		return fmt.Errorf("the internal topic %s cannot be tiered: leave remote.storage.enable off", topic)
	}
	return nil
}

func (s *alteration) addGroup() error {
	if s.groups < 0 {
		s.groups = len(slices.Collect(s.img.ConfiguredGroups()))
	}
	if s.groups >= maxConfiguredGroups {
		return wire.Errorf(kerr.PolicyViolation, "%d groups have settings, which is the limit: remove those of groups that are gone", s.groups)
	}
	s.groups++
	return nil
}

func (s *alteration) record(r configapi.Resource, name string, value *string) metadata.Record {
	isMinISR := name == config.MinInsyncReplicas.Name
	switch r.Type {
	case configapi.Topic:
		id := s.img.Topic(r.Name).ID
		if isMinISR {
			s.minISRTopics = append(s.minISRTopics, id)
		}
		return metadata.SetTopicConfig{Topic: id, Name: name, Value: value}
	case configapi.Group:
		return metadata.SetGroupConfig{Group: r.Name, Name: name, Value: value}
	default:
		s.minISRDefault = s.minISRDefault || isMinISR
		return metadata.SetNodeConfig{Broker: r.BrokerID(), Name: name, Value: value}
	}
}

// differences yields, by name, the settings that next changes, with nil for those that it lacks.
func differences(current, next map[string]string) iter.Seq2[string, *string] {
	return func(yield func(string, *string) bool) {
		names := slices.AppendSeq(slices.Collect(maps.Keys(current)), maps.Keys(next))
		slices.Sort(names)
		for _, name := range slices.Compact(names) {
			old, was := current[name]
			value, is := next[name]
			if !is && !yield(name, nil) || is && (!was || old != value) && !yield(name, &value) {
				return
			}
		}
	}
}

// followMinISR changes the partitions whose minimum ISR differs from what it was before.
func (s *alteration) followMinISR(before *metadata.Image) (records []metadata.Record) {
	var topics []*metadata.Topic
	if s.minISRDefault {
		topics = slices.Collect(s.img.Topics())
	} else {
		for _, id := range s.minISRTopics {
			topics = append(topics, s.img.TopicByID(id))
		}
	}
	for _, t := range topics {
		old := before.TopicByID(t.ID)
		for i, p := range t.Partitions() {
			if c := changeOf(s.img, t, i); c.followMinISR(before.MinISR(old, p)) || c.moveIsDone() {
				records = append(records, c.record())
			}
		}
	}
	return records
}

// followMinISR reports whether the partition needs a new state under its new minimum.
//
// A lower minimum lets the high watermark pass the ELR, so that is cleared (KIP-966). A higher
// one needs a new partition epoch even if nothing else changes: otherwise a leader that has yet
// to hear of it could shrink the ISR, and go on committing without replicas that became eligible.
// Without a leader nothing is committed, and only the ELR knows who may lead next.
func (c *change) followMinISR(was int) bool {
	is := c.img.MinISR(c.topic, c.old)
	if is == was || c.Leader == metadata.NoBroker {
		return false
	}
	c.ELR, c.LastKnownELR = nil, nil
	return is > was || len(c.old.ELR)+len(c.old.LastKnownELR) > 0
}

// ShareFile tells the brokers what a new active controller's file says of the settings that it applies for them.
func ShareFile(img *metadata.Image, cfg *config.Config) (records []metadata.Record) {
	for name, value := range differences(img.BrokerConfig(metadata.ControllerFile), cfg.Decided()) {
		records = append(records, metadata.SetNodeConfig{Broker: metadata.ControllerFile, Name: name, Value: value})
	}
	return records
}
