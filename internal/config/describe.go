package config

import (
	"maps"
	"slices"

	"github.com/twmb/franz-go/pkg/kmsg"
)

// Entry is one setting as DescribeConfigs reports it.
type Entry struct {
	Name                string
	Value               *string
	Source              kmsg.ConfigSource
	Type                kmsg.ConfigType
	ReadOnly, Sensitive bool
	Doc                 string
	Synonyms            []Synonym // Strongest first.
}

// Synonym is one of the places that give a setting a value.
type Synonym struct {
	Name   string
	Value  *string
	Source kmsg.ConfigSource
}

// DescribeTopic lists every setting of a topic, by name.
func (c *Config) DescribeTopic(overrides map[string]string) []Entry {
	entries := make([]Entry, 0, len(topicNames()))
	for _, name := range topicNames() {
		d := topicSetting(name)
		if _, isSet := overrides[name]; isSet || !d.isHidden {
			entries = append(entries, c.describeOverride(d, name, overrides, kmsg.ConfigSourceDynamicTopicConfig))
		}
	}
	return entries
}

// DescribeGroup lists every setting of a group, by name.
func (c *Config) DescribeGroup(overrides map[string]string) (entries []Entry) {
	for _, name := range slices.Sorted(maps.Keys(groupSettings)) {
		entries = append(entries, c.describeOverride(groupSettings[name], name, overrides, kmsg.ConfigSourceGroupConfig))
	}
	return entries
}

// describeOverride describes the setting of a topic or group whose default is d.
func (c *Config) describeOverride(d *declaration, name string, overrides map[string]string, source kmsg.ConfigSource) Entry {
	value := c.inForce(d)
	var synonyms []Synonym
	if d.Name != "" {
		synonyms = c.synonyms(d)
	}
	if text, ok := d.override(name, overrides); ok {
		value = text
		synonyms = slices.Insert(synonyms, 0, Synonym{name, &text, source})
	}
	e := d.entry(name, value, synonyms)
	e.ReadOnly = false
	return e
}

// DescribeBroker lists every setting of this node, by name.
func (c *Config) DescribeBroker() []Entry {
	entries := make([]Entry, 0, len(nodeSettings))
	for _, name := range slices.Sorted(maps.Keys(nodeSettings)) {
		d := nodeSettings[name]
		if _, isSet := c.given(d); d.isHidden && !isSet {
			continue
		}
		value := c.own(d)
		if d == nodeID.declaration || d == brokerID.declaration {
			value = c.inForce(nodeID.declaration)
		}
		entries = append(entries, d.entry(name, value, c.synonyms(d)))
	}
	return entries
}

// DescribeClusterDefaults lists the defaults that the metadata holds for every broker, by name.
func DescribeClusterDefaults(clusterDefaults map[string]string) []Entry {
	layer := liveOnly(clusterDefaults)
	entries := make([]Entry, 0, len(layer))
	for _, name := range slices.Sorted(maps.Keys(layer)) {
		text := layer[name]
		entries = append(entries, nodeSettings[name].entry(name, text, []Synonym{{name, &text, kmsg.ConfigSourceDynamicDefaultBrokerConfig}}))
	}
	return entries
}

func (d *declaration) entry(name, value string, synonyms []Synonym) Entry {
	e := Entry{Name: name, Source: kmsg.ConfigSourceDefaultConfig, Type: d.wireType, ReadOnly: !d.isLive, Doc: d.help, Synonyms: synonyms}
	if value != "" || d.mayBeEmpty && (d.wireType == kmsg.ConfigTypeList || len(synonyms) > 0) {
		e.Value = &value
	}
	if len(synonyms) > 0 {
		e.Source = synonyms[0].Source
	}
	return e
}

// synonyms lists the values of d and its stand-ins, layer by layer. As in Kafka,
// the list starts at the first value under d's own name and is empty without one:
// log.retention.hours alone leaves the source of retention.ms at "default".
func (c *Config) synonyms(d *declaration) []Synonym {
	var found []Synonym
	add := func(source kmsg.ConfigSource, textOf func(*declaration) (string, bool)) {
		for s := d; s != nil; s = s.standIn {
			// Kafka counts other units of time as synonyms, but not older spellings.
			if text, ok := textOf(s); ok && (s == d || len(found) > 0 && s.unit != 0) {
				found = append(found, Synonym{s.Name, &text, source})
			}
		}
	}
	in := func(layer map[string]string) func(*declaration) (string, bool) {
		return func(s *declaration) (string, bool) { text, ok := layer[s.Name]; return text, ok }
	}
	add(kmsg.ConfigSourceDynamicBrokerConfig, in(c.brokerOverrides))
	add(kmsg.ConfigSourceDynamicDefaultBrokerConfig, in(c.clusterDefaults))
	add(kmsg.ConfigSourceStaticBrokerConfig, in(c.static))
	add(kmsg.ConfigSourceDefaultConfig, func(s *declaration) (string, bool) {
		return s.fallback, s.fallback != "" || s == CordonedLogDirs.declaration // Its default is the empty list.
	})
	return found
}
