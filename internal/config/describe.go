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
	entries := make([]Entry, 0, len(topicSettings))
	for _, name := range slices.Sorted(maps.Keys(topicSettings)) {
		d := topicSettings[name]
		value, synonyms := c.inForce(d), c.synonyms(d)
		if text, ok := d.override(name, overrides); ok {
			value = text
			synonyms = slices.Insert(synonyms, 0, Synonym{name, &text, kmsg.ConfigSourceDynamicTopicConfig})
		}
		entries = append(entries, d.entry(name, value, synonyms))
	}
	return entries
}

// DescribeBroker lists every setting of this node, by name.
func (c *Config) DescribeBroker() []Entry {
	entries := make([]Entry, 0, len(nodeSettings))
	for _, name := range slices.Sorted(maps.Keys(nodeSettings)) {
		d := nodeSettings[name]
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
	if value != "" {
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
	add := func(source kmsg.ConfigSource, textOf func(*declaration) string) {
		for s := d; s != nil; s = s.standIn {
			// Kafka counts other units of time as synonyms, but not older spellings.
			if text := textOf(s); text != "" && (s == d || len(found) > 0 && s.unit != 0) {
				found = append(found, Synonym{s.Name, &text, source})
			}
		}
	}
	add(kmsg.ConfigSourceDynamicBrokerConfig, func(s *declaration) string { return c.brokerOverrides[s.Name] })
	add(kmsg.ConfigSourceDynamicDefaultBrokerConfig, func(s *declaration) string { return c.clusterDefaults[s.Name] })
	add(kmsg.ConfigSourceStaticBrokerConfig, func(s *declaration) string { return c.static[s.Name] })
	add(kmsg.ConfigSourceDefaultConfig, func(s *declaration) string { return s.fallback })
	return found
}
