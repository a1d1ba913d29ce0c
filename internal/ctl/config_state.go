package ctl

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"slices"
	"strconv"
	"strings"

	"github.com/agnivade/levenshtein"
	"github.com/twmb/franz-go/pkg/kerr"
	"github.com/twmb/franz-go/pkg/kmsg"

	"github.com/kontiki-log/kontiki/internal/wire"
)

// resource is something that has settings. The broker with no name is the default for all.
type resource struct {
	kind kmsg.ConfigResourceType
	name string
}

func (r resource) isCluster() bool { return r.kind == kmsg.ConfigResourceTypeBroker && r.name == "" }

func (r resource) String() string {
	switch {
	case r.isCluster():
		return "the cluster"
	case r.kind == kmsg.ConfigResourceTypeBroker:
		return "broker " + r.name
	case r.kind == kmsg.ConfigResourceTypeBrokerLogger:
		return "the loggers of broker " + r.name
	case r.kind == kmsg.ConfigResourceTypeGroupConfig:
		return "group " + r.name
	}
	return "topic " + r.name
}

// refused words the cluster's refusal of something that concerns r's settings.
func (r resource) refused(err error) error {
	switch {
	case r.kind == kmsg.ConfigResourceTypeTopic:
		return topicError(r.name, err)
	case errors.Is(err, kerr.RequestTimedOut):
		return fmt.Errorf("%v: %w", r, errNoController)
	case r.kind == kmsg.ConfigResourceTypeGroupConfig:
		return groupError(r.name, err)
	}
	return fmt.Errorf("%v: %w", r, err)
}

// checkReachable fails for a broker that is not running, since only a broker itself answers for its settings.
func (a admin) checkReachable(ctx context.Context, r resource) error {
	if r.isCluster() || r.kind != kmsg.ConfigResourceTypeBroker && r.kind != kmsg.ConfigResourceTypeBrokerLogger {
		return nil
	}
	brokers, err := a.ListBrokers(ctx)
	if err != nil {
		return err
	}
	running := brokers.NodeIDs()
	if !slices.ContainsFunc(running, func(id int32) bool { return strconv.Itoa(int(id)) == r.name }) {
		return fmt.Errorf("broker %s is not running; the brokers that are: %s", r.name, idList(running))
	}
	return nil
}

const defaultSource = "default"

var sourceNames = map[kmsg.ConfigSource]string{
	kmsg.ConfigSourceDynamicTopicConfig:         "topic",
	kmsg.ConfigSourceGroupConfig:                "group",
	kmsg.ConfigSourceDynamicBrokerLoggerConfig:  "logger",
	kmsg.ConfigSourceDynamicBrokerConfig:        "broker",
	kmsg.ConfigSourceDynamicDefaultBrokerConfig: "cluster",
	kmsg.ConfigSourceStaticBrokerConfig:         "file",
	kmsg.ConfigSourceDefaultConfig:              defaultSource,
}

// settingState is a setting as it applies to a resource, and the JSON of get.
type settingState struct {
	Name      string  `json:"name"`
	Value     *string `json:"value"`
	Source    string  `json:"source"`
	ReadOnly  bool    `json:"readOnly"`
	Sensitive bool    `json:"sensitive"`
}

// describeConfig returns every setting of r, in order of name.
func (a admin) describeConfig(ctx context.Context, r resource) ([]settingState, error) {
	if err := a.checkReachable(ctx, r); err != nil {
		return nil, err
	}
	req := kmsg.NewPtrDescribeConfigsRequest()
	req.Resources = []kmsg.DescribeConfigsRequestResource{{ResourceType: r.kind, ResourceName: r.name}}
	resp, err := req.RequestWith(ctx, a.raw)
	if err != nil {
		return nil, r.refused(err)
	}
	described, err := only(resp.Resources)
	if err = cmp.Or(err, wire.ErrorFor(described.ErrorCode, described.ErrorMessage)); err != nil {
		return nil, r.refused(err)
	}
	settings := []settingState{}
	for _, c := range described.Configs {
		settings = append(settings, settingState{c.Name, c.Value, cmp.Or(sourceNames[c.Source], unknown), c.ReadOnly, c.IsSensitive})
	}
	slices.SortFunc(settings, func(a, b settingState) int { return cmp.Compare(a.Name, b.Name) })
	return settings, nil
}

// findSetting looks for name among the settings of r.
func findSetting(r resource, settings []settingState, name string) (settingState, error) {
	nearest, typos := "", mostTypos+1
	for _, s := range settings {
		if s.Name == name {
			return s, nil
		}
		if distance := levenshtein.ComputeDistance(strings.ToLower(name), s.Name); distance < typos {
			nearest, typos = s.Name, distance
		}
	}
	switch {
	case r.isCluster():
		return settingState{}, fmt.Errorf("%q is not set for the cluster; --broker shows the value that a broker uses", name)
	case nearest != "":
		return settingState{}, fmt.Errorf("there is no setting %q for %v; did you mean %s?", name, r, nearest)
	}
	return settingState{}, fmt.Errorf("there is no setting %q for %v; `kctl config get --all` lists them", name, r)
}

var errHidden = errors.New("comes from a provider, so the broker does not show it")

// isWithheld reports whether a setting cannot be read, though nothing is wrong.
func isWithheld(err error) bool { return isDenial(err) || errors.Is(err, errHidden) }

// settingValue returns one setting as it applies to r.
func (a admin) settingValue(ctx context.Context, r resource, name string) (string, error) {
	settings, err := a.describeConfig(ctx, r)
	if err != nil {
		return "", err
	}
	s, err := findSetting(r, settings, name)
	if s.Sensitive {
		err = fmt.Errorf("%s %w", name, errHidden)
	}
	return *cmp.Or(s.Value, new("")), err
}

// configChange is what set or unset does, and their JSON. It shows no value, since one may be a secret.
type configChange struct {
	resource resource
	values   []string // Of the names in Set.
	Applied  bool     `json:"applied"`
	Set      []string `json:"set"`
	Unset    []string `json:"unset"`
}

func newConfigChange(r resource, set []assignment, unset []string, dryRun bool) configChange {
	c := configChange{resource: r, Set: []string{}, Unset: []string{}, Applied: !dryRun}
	for _, s := range set {
		c.Set, c.values = append(c.Set, s.name), append(c.values, s.value)
	}
	for _, name := range unset {
		c.Unset = append(c.Unset, strings.TrimSpace(name))
	}
	return c
}

func (c configChange) isEmpty() bool { return len(c.Set)+len(c.Unset) == 0 }

func (c configChange) onTheWire() kmsg.IncrementalAlterConfigsRequestResource {
	var changes []kmsg.IncrementalAlterConfigsRequestResourceConfig
	for i, name := range c.Set {
		changes = append(changes, kmsg.IncrementalAlterConfigsRequestResourceConfig{Name: name, Op: kmsg.IncrementalAlterConfigOpSet, Value: &c.values[i]})
	}
	for _, name := range c.Unset {
		changes = append(changes, kmsg.IncrementalAlterConfigsRequestResourceConfig{Name: name, Op: kmsg.IncrementalAlterConfigOpDelete})
	}
	return kmsg.IncrementalAlterConfigsRequestResource{ResourceType: c.resource.kind, ResourceName: c.resource.name, Configs: changes}
}

// changeConfig sends the whole change as one resource, which the cluster takes or refuses as a whole.
func (a admin) changeConfig(ctx context.Context, c configChange) error {
	if err := a.checkReachable(ctx, c.resource); err != nil {
		return err
	}
	req := kmsg.NewPtrIncrementalAlterConfigsRequest()
	req.ValidateOnly = !c.Applied
	req.Resources = []kmsg.IncrementalAlterConfigsRequestResource{c.onTheWire()}
	resp, err := req.RequestWith(ctx, a.raw)
	if err != nil {
		return c.resource.refused(err)
	}
	altered, err := only(resp.Resources)
	if err = cmp.Or(err, wire.ErrorFor(altered.ErrorCode, altered.ErrorMessage)); err != nil {
		return c.resource.refused(err)
	}
	return nil
}
