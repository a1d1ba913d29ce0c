package metadata

import (
	"iter"
	"maps"
	"slices"
	"strconv"
)

// ControllerFile stands, in SetNodeConfig and BrokerConfig, for the file of the active controller. The
// image holds what that says of the settings that it applies for the whole cluster, so that brokers can report them.
const ControllerFile BrokerID = -2

// ClusterConfig holds the settings that are the default for every broker.
func (img *Image) ClusterConfig() map[string]string { return img.nodeConfigs[NoBroker] }

// BrokerConfig holds the settings made for one broker.
func (img *Image) BrokerConfig(id BrokerID) map[string]string { return img.nodeConfigs[id] }

// GroupConfig holds the settings made for one group. It does not allocate.
func (img *Image) GroupConfig(id string) map[string]string {
	settings, _ := img.groupConfigs.Get(lookupKey(id))
	return settings
}

// ConfiguredGroups yields the IDs of the groups that have settings of their own, in order.
func (img *Image) ConfiguredGroups() iter.Seq[string] {
	return func(yield func(string) bool) {
		img.groupConfigs.Root().Walk(func(id []byte, _ map[string]string) bool { return !yield(string(id)) })
	}
}

// MinISR is the min.insync.replicas in force for p: the topic's, else the
// cluster default, else 1, and never more than p's replication factor. A node's own file
// plays no part, since the ELR is safe only if leader and controller agree.
func (img *Image) MinISR(t *Topic, p *Partition) int {
	const name = "min.insync.replicas"
	text, ok := t.Config[name]
	if !ok {
		text, ok = img.ClusterConfig()[name]
	}
	if !ok {
		return 1
	}
	n, _ := strconv.Atoi(text) // Settings are validated before they are recorded.
	return max(1, min(n, p.ReplicationFactor()))
}

// SetNodeConfig changes a setting of one broker or, for NoBroker, the cluster
// default. A nil Value removes it.
type SetNodeConfig struct {
	Broker BrokerID `cbor:"1,keyasint"`
	Name   string   `cbor:"2,keyasint"`
	Value  *string  `cbor:"3,keyasint"`
}

func (SetNodeConfig) kind() kind { return kindSetNodeConfig }

func (r SetNodeConfig) applyTo(b *builder) error {
	settings := withSetting(b.nodeConfigs[r.Broker], r.Name, r.Value)
	b.nodeConfigs = withEntry(b.nodeConfigs, r.Broker, settings, len(settings) > 0)
	b.delta.NodeConfigs = true
	return nil
}

// SetGroupConfig changes a setting of a group, which need not exist. A nil Value removes it.
type SetGroupConfig struct {
	Group string  `cbor:"1,keyasint"`
	Name  string  `cbor:"2,keyasint"`
	Value *string `cbor:"3,keyasint"`
}

func (SetGroupConfig) kind() kind { return kindSetGroupConfig }

func (r SetGroupConfig) applyTo(b *builder) error {
	if settings := withSetting(b.GroupConfig(r.Group), r.Name, r.Value); len(settings) > 0 {
		b.groupConfigs, _, _ = b.groupConfigs.Insert([]byte(r.Group), settings)
	} else {
		b.groupConfigs, _, _ = b.groupConfigs.Delete([]byte(r.Group))
	}
	return nil
}

// SetTopicConfig changes a setting of a topic. A nil Value removes it.
type SetTopicConfig struct {
	Topic UUID    `cbor:"1,keyasint"`
	Name  string  `cbor:"2,keyasint"`
	Value *string `cbor:"3,keyasint"`
}

func (SetTopicConfig) kind() kind { return kindSetTopicConfig }

func (r SetTopicConfig) applyTo(b *builder) error {
	t, err := b.edit(r.Topic)
	if err != nil {
		return err
	}
	t.Config = withSetting(t.Config, r.Name, r.Value)
	b.delta.TopicConfigs = append(b.delta.TopicConfigs, r.Topic)
	return nil
}

func withSetting(settings map[string]string, name string, value *string) map[string]string {
	if value == nil {
		return withEntry(settings, name, "", false)
	}
	return withEntry(settings, name, *value, true)
}

// configRecords rebuilds the settings of all but topics.
func (img *Image) configRecords() (records []Record) {
	for _, id := range slices.Sorted(maps.Keys(img.nodeConfigs)) {
		for _, name := range slices.Sorted(maps.Keys(img.nodeConfigs[id])) {
			records = append(records, SetNodeConfig{id, name, new(img.nodeConfigs[id][name])})
		}
	}
	for id := range img.ConfiguredGroups() {
		settings := img.GroupConfig(id)
		for _, name := range slices.Sorted(maps.Keys(settings)) {
			records = append(records, SetGroupConfig{id, name, new(settings[name])})
		}
	}
	return records
}
