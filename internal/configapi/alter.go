package configapi

import (
	"cmp"
	"errors"
	"fmt"
	"slices"
	"strconv"
	"strings"

	"github.com/hashicorp/go-hclog"
	"github.com/twmb/franz-go/pkg/kerr"
	"github.com/twmb/franz-go/pkg/kmsg"

	"github.com/kontiki-log/kontiki/internal/config"
	"github.com/kontiki-log/kontiki/internal/wire"
	"github.com/kontiki-log/kontiki/metadata"
)

const (
	// maxChanges is Kafka's bound on what one request may change.
	maxChanges = 10_000
	// maxGroupNameBytes bounds what every node holds in memory for a group's settings.
	maxGroupNameBytes = 1024
)

var errRepeated = wire.Errorf(kerr.InvalidRequest, "Each resource must appear at most once.")

// Decider has the active controller decide on changes, and returns an error or nil for each.
type Decider func(Alteration) ([]error, error)

// Alter answers either API. If decide fails, so does the request, and no log level
// changes. With vetted, a broker has already held the changes against its file.
func (n Node) Alter(a Alteration, vetted bool, decide Decider) (kmsg.Response, error) {
	if len(a.Changes) > maxChanges {
		return nil, wire.Errorf(kerr.PolicyViolation, "the request changes %d resources, and the limit is %d", len(a.Changes), maxChanges)
	}
	counts := map[Resource]int{}
	for _, c := range a.Changes {
		counts[c.Resource]++
	}
	results, settings := make([]error, len(a.Changes)), n.settings()
	stored, places := Alteration{Replaces: a.Replaces, ValidateOnly: a.ValidateOnly}, []int{}
	var levels map[string]hclog.Level
	for i, c := range a.Changes {
		err := cmp.Or(c.checkForm(), n.checkResource(c.Resource, a.Replaces))
		switch {
		case counts[c.Resource] > 1:
			err = errRepeated
		case err != nil:
		case c.Type == loggers:
			levels, err = levelsOf(n.Log, c.Edits)
		case !vetted:
			if c, err = n.withoutStores(c); err == nil {
				err = n.vet(settings, c, a.Replaces)
			}
		}
		// Stores can be checked while the quorum is out of reach, as it is once a certificate has expired.
		wasOfStores := len(c.Edits) == 0 && len(a.Changes[i].Edits) > 0 && !a.Replaces
		if results[i] = err; err == nil && c.Type != loggers && !wasOfStores {
			stored.Changes, places = append(stored.Changes, c), append(places, i)
		}
	}
	if len(places) > 0 {
		decided, err := decide(stored)
		if err != nil {
			return nil, err
		}
		for i, place := range places {
			results[place] = decided[i]
		}
	}
	if !a.ValidateOnly {
		n.Log.Change(levels)
	}
	return a.reply(results), nil
}

func (n Node) checkResource(r Resource, replaces bool) error {
	switch {
	case !slices.Contains(resourceTypes, r.Type):
		return unknownType(kerr.InvalidRequest, r.Type)
	case r.Type == clientMetrics:
		return errClientMetrics
	case r.Type == loggers && replaces:
		return wire.Errorf(kerr.InvalidRequest, "AlterConfigs cannot change log levels: use IncrementalAlterConfigs")
	// Clients that know only controllers send every broker's changes to the active one.
	case r.Type == loggers, r.Type == Broker && r.Name != "" && n.Role == config.RoleBroker:
		return n.checkIsSelf(r.Name)
	case r == Resource{Type: Topic}:
		return wire.Errorf(kerr.InvalidRequest, "a topic needs a name; the defaults for all topics are broker settings")
	case r == Resource{Type: Group}:
		return errNamelessGroup
	case r.Type == Group && len(r.Name) > maxGroupNameBytes:
		return wire.Errorf(kerr.InvalidRequest, "the group's name has %d bytes, and the limit for a group with settings is %d", len(r.Name), maxGroupNameBytes)
	}
	return nil
}

// vet holds a change against this node's file. The bounds for groups are settings of
// brokers, which the controller's file need not repeat.
func (n Node) vet(settings *config.Config, c Change, replaces bool) error {
	if c.Type == Topic {
		return nil
	}
	_, next, err := c.Apply(n.Image, replaces)
	switch {
	case err != nil:
		return err
	case c.Type == Group:
		return c.Refusal(settings.CheckGroup(next))
	case c.Name == "":
		settings = n.File.WithDynamic(next, nil)
	default:
		settings = n.File.WithDynamic(n.Image.ClusterConfig(), next)
		if err := n.vetCordon(settings, c, next); err != nil {
			return c.Refusal(err)
		}
	}
	return c.Refusal(cmp.Or(settings.CheckDefaults(), settings.CheckGroupDefaults()))
}

// vetCordon checks a change of the cordoned directories. Only the broker knows its paths,
// so a controller takes none that is not cordoned already.
func (n Node) vetCordon(settings *config.Config, c Change, next map[string]string) error {
	name, current := config.CordonedLogDirs.Name, n.Image.BrokerConfig(c.BrokerID())
	switch {
	case next[name] == current[name]:
		return nil
	case n.Role == config.RoleBroker:
		return settings.CheckCordon()
	}
	for dir := range strings.SplitSeq(next[name], ",") {
		if dir != "" && dir != config.EveryDirectory && !slices.Contains(strings.Split(current[name], ","), dir) {
			return fmt.Errorf("a controller cannot check %.200q against the broker's log.dirs: add it to %s through the broker, or use *", dir, name)
		}
	}
	return nil
}

// Apply returns the settings that the resource has in img, and those that the change
// leaves it with. Each new value is checked, but not against the others.
func (c Change) Apply(img *metadata.Image, replaces bool) (current, next map[string]string, err error) {
	catalog, current, missing := c.find(img)
	if missing != nil && !errors.Is(missing, kerr.UnknownTopicOrPartition) {
		return nil, nil, missing
	}
	start := current
	if replaces {
		start = nil
	}
	next, err = catalog.Edit(start, c.Edits)
	// As in Kafka, a bad value is reported before a topic's absence.
	if err = cmp.Or(c.Refusal(err), missing, c.checkMinISR(next)); err != nil {
		return nil, nil, err
	}
	return current, next, nil
}

func (r Resource) find(img *metadata.Image) (config.Catalog, map[string]string, error) {
	switch {
	case r.Type == Topic:
		topic, err := findTopic(img, r.Name)
		if err != nil {
			return config.OfTopic, nil, err
		}
		return config.OfTopic, topic.Config, nil
	case r.Type == Group:
		return config.OfGroup, img.GroupConfig(r.Name), nil
	case r.Name == "":
		return config.OfCluster, img.ClusterConfig(), nil
	}
	id := r.BrokerID()
	switch {
	case id < 0 || strconv.Itoa(int(id)) != r.Name:
		return config.OfBroker, nil, wire.Errorf(kerr.InvalidRequest, "%.100q is no broker's ID: give a number, or no name for the cluster's defaults", r.Name)
	case img.Broker(id) == nil:
		return config.OfBroker, nil, wire.Errorf(kerr.BrokerIDNotRegistered, "no broker has ID %d; controllers take live settings as cluster defaults only", id)
	}
	return config.OfBroker, img.BrokerConfig(id), nil
}

// BrokerID is the broker that a resource of that type names, or NoBroker for the cluster's defaults.
func (r Resource) BrokerID() metadata.BrokerID {
	id, err := strconv.ParseInt(r.Name, 10, 32)
	if err != nil {
		return metadata.NoBroker
	}
	return metadata.BrokerID(id)
}

// checkMinISR keeps the minimum ISR where leaders and the controller both find the same one (KIP-966).
func (c Change) checkMinISR(next map[string]string) error {
	name := config.MinInsyncReplicas.Name
	_, isSet := next[name]
	switch {
	case c.Type != Broker:
	case c.Name == "" && !isSet:
		return wire.Errorf(kerr.InvalidConfig, "the cluster's default for %s cannot be removed, since brokers and controllers must agree on it: keep it, or set another", name)
	case c.Name != "" && slices.ContainsFunc(c.Edits, func(e config.Edit) bool { return e.Name == name }):
		return wire.Errorf(kerr.InvalidConfig, "%s cannot be changed for one broker, since brokers and controllers must agree on it: set it for a topic or as the cluster's default", name)
	}
	return nil
}

// Refusal gives an error of package config, or nil, the code that Kafka has for it.
func (r Resource) Refusal(err error) error {
	if err == nil {
		return nil
	}
	if _, isName := errors.AsType[config.NameError](err); r.Type == Broker && !isName {
		return wire.Errorf(kerr.InvalidRequest, "%v", err)
	}
	return wire.Errorf(kerr.InvalidConfig, "%v", err)
}
