package config

import (
	"fmt"
	"maps"
	"slices"
	"strings"

	"github.com/twmb/franz-go/pkg/kmsg"
)

// Edit is one change to a setting. Value plays no part in a deletion.
type Edit struct {
	Name  string
	Op    kmsg.IncrementalAlterConfigOp
	Value string
}

// NameError refuses an edit that names no setting, or treats one as a list that is none.
type NameError struct{ error }

// Catalog is the settings that the metadata can hold for one kind of resource.
type Catalog struct {
	// find says why a name cannot be set, if so.
	find func(name string) (*declaration, error)
	// kafkaNames may all be deleted, to no effect: Kafka's tools clear settings that they never made.
	kafkaNames func() []string
}

// The kinds of resource. OfCluster is the defaults for every broker.
var (
	OfTopic   = Catalog{findTopicSetting, topicNames}
	OfGroup   = Catalog{findGroupSetting, kafkaGroupNames}
	OfCluster = Catalog{findClusterSetting, kafkaNodeNames}
	OfBroker  = Catalog{findBrokerSetting, kafkaNodeNames}
)

// Edit returns what the edits make of current, with their values in canonical spelling.
func (k Catalog) Edit(current map[string]string, edits []Edit) (map[string]string, error) {
	next := make(map[string]string, len(current))
	maps.Copy(next, current)
	for _, e := range edits {
		if err := k.apply(next, e); err != nil {
			return nil, err
		}
	}
	return next, nil
}

func (k Catalog) apply(settings map[string]string, e Edit) error {
	d, err := k.find(e.Name)
	text, isSet := settings[e.Name]
	if e.Op == kmsg.IncrementalAlterConfigOpDelete && (err == nil || isSet || slices.Contains(k.kafkaNames(), e.Name)) {
		delete(settings, e.Name)
		return nil
	}
	switch {
	case err != nil:
		return err
	case e.Op == kmsg.IncrementalAlterConfigOpSet:
		text = e.Value
	case d.wireType != kmsg.ConfigTypeList:
		return NameError{fmt.Errorf("cannot %v with %s, which is not a list: use SET", e.Op, e.Name)}
	case isSet:
		text = editList(text, e)
	default:
		text = editList(d.fallback, e) // As in Kafka, whatever the resource inherits.
	}
	settings[e.Name], err = d.check(e.Name, text)
	return err
}

func editList(text string, e Edit) string {
	items, given := splitList(text), splitList(e.Value)
	if e.Op == kmsg.IncrementalAlterConfigOpAppend {
		return strings.Join(append(items, given...), ",")
	}
	return strings.Join(slices.DeleteFunc(items, func(item string) bool {
		return slices.ContainsFunc(given, func(gone string) bool { return strings.EqualFold(gone, item) })
	}), ",")
}

// ValidateTopic checks each setting that a client gives a new topic, and returns them in canonical spelling.
func ValidateTopic(overrides map[string]string) (map[string]string, error) {
	var edits []Edit
	for _, name := range slices.Sorted(maps.Keys(overrides)) {
		edits = append(edits, Edit{Name: name, Value: overrides[name]})
	}
	return OfTopic.Edit(nil, edits)
}

func findTopicSetting(name string) (*declaration, error) {
	if d := topicSetting(name); d != nil {
		return d, nil
	}
	return nil, NameError{unknownTopicSetting(name)}
}

func findGroupSetting(name string) (*declaration, error) {
	if d := groupSettings[name]; d != nil {
		return d, nil
	}
	return nil, NameError{unknownGroupSetting(name)}
}

func findClusterSetting(name string) (*declaration, error) {
	if name == CordonedLogDirs.Name {
		return nil, fmt.Errorf("%s has no cluster default: set it for one broker", name)
	}
	return findLiveSetting(name)
}

func findBrokerSetting(name string) (*declaration, error) {
	d, err := findLiveSetting(name)
	if err == nil && d.scope == controllers {
		return nil, fmt.Errorf("%s cannot be set for one broker, since the controller applies it: set it as a cluster default", name)
	}
	return d, err
}

func findLiveSetting(name string) (*declaration, error) {
	d := nodeSetting(name)
	switch {
	case d == nil:
		return nil, unknownNodeSetting(name)
	case name != d.Name && (name != splitPrefix(name).String() || !listenerName.MatchString(name)):
		return nil, NameError{fmt.Errorf("%s is not how a listener's setting is named: write the listener's name in lower case", quote(name))}
	case d.isLive:
		return d, nil
	case isOfStore(d.Name):
		return nil, fmt.Errorf("%s cannot be changed live: write the new store over the old one, which takes effect at once; "+
			"to have a node check it, ask that node to set listener.name.LISTENER.%s to what its file has", name, d.Name)
	case d == LogLevel.declaration:
		return nil, fmt.Errorf("%s cannot be changed live: set the level of the node's root logger (resource type BROKER_LOGGER) instead", name)
	}
	if topicName, ok := topicNameFor(name); ok {
		return nil, fmt.Errorf("%s cannot be changed live: set %s instead", name, topicSettings[topicName].Name)
	}
	return nil, fmt.Errorf("%s cannot be changed live: set it in the file of each %s, and restart that", name, d.scope.reader())
}

func (s scope) reader() string {
	if s == both {
		return "node"
	}
	return string(s)
}

func unknownNodeSetting(name string) error {
	if d := topicSettings[name]; d != nil {
		return NameError{fmt.Errorf("%s is a topic setting: for a broker, use %s", name, d.Name)}
	}
	if d := groupSettings[name]; d != nil {
		return NameError{fmt.Errorf("%s is a group setting: for a broker, use %s", name, d.Name)}
	}
	if slices.Contains(kafkaNodeNames(), name) || strings.HasPrefix(name, listenerPrefix) {
		return NameError{fmt.Errorf("the broker setting %s is not supported by Kontiki: leave it out", quote(name))}
	}
	return NameError{misspelt("broker", name, slices.Collect(maps.Keys(nodeSettings)))}
}
