package config

import (
	"maps"
	"slices"
	"strings"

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
	if _, isOwn := d.override(name, overrides); !isOwn && c.isProvided(d) {
		e.Value, e.Sensitive = nil, true
	}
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
		e := d.entry(name, value, c.synonyms(d))
		if c.isProvided(d) || d == brokerID.declaration && c.isProvided(nodeID.declaration) {
			e.Value, e.Sensitive = nil, true
		}
		entries = append(entries, e)
	}
	entries = append(entries, c.describePrefixed()...)
	slices.SortFunc(entries, func(a, b Entry) int { return strings.Compare(a.Name, b.Name) })
	return entries
}

// isProvided reports whether the value in force came from a provider, by way of a synonym or not.
func (c *Config) isProvided(d *declaration) bool {
	for ; d != nil; d = d.standIn {
		_, ofBroker := c.brokerOverrides[d.Name]
		_, ofCluster := c.clusterDefaults[d.Name]
		if _, inFile := c.static[d.Name]; ofBroker || ofCluster || inFile {
			return !ofBroker && !ofCluster && c.provided[d.Name]
		}
	}
	return false
}

// describePrefixed lists the settings that are given for one listener.
func (c *Config) describePrefixed() (entries []Entry) {
	found := map[string][]Synonym{}
	add := func(source kmsg.ConfigSource, layer map[string]string) {
		for name, text := range layer {
			if nodeSettings[name] == nil {
				found[name] = append(found[name], c.synonym(nodeSetting(name), name, text, source))
			}
		}
	}
	add(kmsg.ConfigSourceDynamicBrokerConfig, c.brokerOverrides)
	add(kmsg.ConfigSourceDynamicDefaultBrokerConfig, c.clusterDefaults)
	add(kmsg.ConfigSourceStaticBrokerConfig, c.static)
	for name, synonyms := range found {
		e := nodeSetting(name).entry(name, "", synonyms)
		e.Value, e.Sensitive = synonyms[0].Value, synonyms[0].Value == nil
		entries = append(entries, e)
	}
	return entries
}

// synonym has no value if that is a secret or came from a provider.
func (c *Config) synonym(d *declaration, name, text string, source kmsg.ConfigSource) Synonym {
	if d.isSecret() || source == kmsg.ConfigSourceStaticBrokerConfig && c.provided[name] {
		return Synonym{name, nil, source}
	}
	return Synonym{name, &text, source}
}

// DescribeClusterDefaults lists the defaults that the metadata holds for every broker, by name.
func DescribeClusterDefaults(clusterDefaults map[string]string) []Entry {
	layer := liveOnly(clusterDefaults)
	entries := make([]Entry, 0, len(layer))
	for _, name := range slices.Sorted(maps.Keys(layer)) {
		text := layer[name]
		entries = append(entries, nodeSetting(name).entry(name, text, []Synonym{{name, &text, kmsg.ConfigSourceDynamicDefaultBrokerConfig}}))
	}
	return entries
}

func (d *declaration) entry(name, value string, synonyms []Synonym) Entry {
	e := Entry{Name: name, Source: kmsg.ConfigSourceDefaultConfig, Type: d.wireType, ReadOnly: !d.isLive, Doc: d.help, Synonyms: synonyms}
	if e.Sensitive = d.isSecret(); !e.Sensitive && (value != "" || d.mayBeEmpty && (d.wireType == kmsg.ConfigTypeList || len(synonyms) > 0)) {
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
				found = append(found, c.synonym(s, s.Name, text, source))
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
		return s.fallback, s.fallback != "" || s.isEmptyAtFirst
	})
	return found
}

// Overridden is a setting of a node's file that has no effect.
type Overridden struct {
	Name, InFile string
	// By is the cluster's default that applies in its place, as name=value.
	By string
}

// OverriddenByCluster lists the file's settings that differ from the cluster's default for
// them, be that under the same name or a stronger synonym. c comes from WithDynamic.
func (c *Config) OverriddenByCluster() (found []Overridden) {
	file := c.WithDynamic(nil, nil)
	for _, name := range slices.Sorted(maps.Keys(c.clusterDefaults)) {
		d := nodeSettings[name]
		if d == nil || file.inForce(d) == c.clusterDefaults[name] {
			continue
		}
		for s := d; s != nil; s = s.standIn {
			if text, ok := c.static[s.Name]; ok {
				if c.provided[s.Name] {
					text = Hidden
				}
				found = append(found, Overridden{s.Name, text, name + "=" + c.clusterDefaults[name]})
				break
			}
		}
	}
	return found
}
