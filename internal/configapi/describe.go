package configapi

import (
	"slices"
	"strconv"

	"github.com/twmb/franz-go/pkg/kerr"
	"github.com/twmb/franz-go/pkg/kmsg"

	"github.com/kontiki-log/kontiki/internal/config"
	"github.com/kontiki-log/kontiki/internal/logging"
	"github.com/kontiki-log/kontiki/internal/wire"
	"github.com/kontiki-log/kontiki/metadata"
)

// The types of resource.
const (
	Topic  = kmsg.ConfigResourceTypeTopic
	Broker = kmsg.ConfigResourceTypeBroker // Without a name, the defaults for every broker.
	Group  = kmsg.ConfigResourceTypeGroupConfig

	loggers       = kmsg.ConfigResourceTypeBrokerLogger
	clientMetrics = kmsg.ConfigResourceTypeClientMetrics
)

// resourceTypes are those that the protocol defines.
var resourceTypes = []kmsg.ConfigResourceType{Topic, Broker, loggers, clientMetrics, Group}

var (
	errClientMetrics = wire.Errorf(kerr.InvalidRequest, "Kontiki collects no metrics from clients (KIP-714), so it has no subscriptions to them")
	errNamelessGroup = wire.Errorf(kerr.InvalidRequest, "a group needs a name; the defaults for all groups are broker settings")
)

func unknownType(code *kerr.Error, t kmsg.ConfigResourceType) error {
	return wire.Errorf(code, "resource type %d is unknown: use %d (topic), %d (broker), %d (log levels) or %d (group)", t, Topic, Broker, loggers, Group)
}

// Resource is something that has settings.
type Resource struct {
	Type kmsg.ConfigResourceType
	Name string
}

// Node is a broker or a controller at one moment.
type Node struct {
	Role  config.Role
	File  *config.Config
	Image *metadata.Image
	Log   *logging.Tree
}

func (n Node) settings() *config.Config {
	return n.File.WithDynamic(n.Image.ClusterConfig(), n.Image.BrokerConfig(metadata.BrokerID(n.File.NodeID)))
}

func (n Node) checkIsSelf(name string) error {
	if name == strconv.Itoa(int(n.File.NodeID)) {
		return nil
	}
	return wire.Errorf(kerr.InvalidRequest, "this is node %d, which cannot speak for node %.100q; ask that node", n.File.NodeID, name)
}

// Describe answers DescribeConfigs.
func (n Node) Describe(req *kmsg.DescribeConfigsRequest) (kmsg.Response, error) {
	settings := n.settings().WithDecided(n.Image.BrokerConfig(metadata.ControllerFile))
	resp := kmsg.NewPtrDescribeConfigsResponse()
	// A resource is answered once, or a small request could ask for a huge reply.
	answered := map[Resource]bool{}
	for _, asked := range req.Resources {
		resource := Resource{asked.ResourceType, asked.ResourceName}
		if !slices.Contains(resourceTypes, resource.Type) {
			return nil, unknownType(kerr.InvalidRequest, resource.Type)
		}
		if answered[resource] {
			continue
		}
		answered[resource] = true
		entries, err := n.entries(settings, resource)
		out := kmsg.DescribeConfigsResponseResource{
			ResourceType: resource.Type, ResourceName: resource.Name, ErrorCode: wire.Code(err), ErrorMessage: wire.Message(err),
		}
		for _, entry := range entries {
			if len(asked.ConfigNames) == 0 || slices.Contains(asked.ConfigNames, entry.Name) {
				out.Configs = append(out.Configs, describeEntry(entry, req))
			}
		}
		resp.Resources = append(resp.Resources, out)
	}
	return resp, nil
}

func (n Node) entries(settings *config.Config, r Resource) ([]config.Entry, error) {
	switch {
	case r.Type == clientMetrics:
		return nil, errClientMetrics
	case r.Type == Topic:
		topic, err := findTopic(n.Image, r.Name)
		if err != nil {
			return nil, err
		}
		return settings.DescribeTopic(topic.Config), nil
	case r == Resource{Type: Group}:
		return nil, errNamelessGroup
	case r.Type == Group:
		return settings.DescribeGroup(n.Image.GroupConfig(r.Name)), nil
	case r == Resource{Type: Broker}:
		return config.DescribeClusterDefaults(n.Image.ClusterConfig()), nil
	}
	if err := n.checkIsSelf(r.Name); err != nil {
		return nil, err
	}
	if r.Type == loggers {
		return describeLoggers(n.Log), nil
	}
	return settings.DescribeBroker(), nil
}

func findTopic(img *metadata.Image, name string) (*metadata.Topic, error) {
	if topic := img.Topic(name); topic != nil {
		return topic, nil
	}
	if err := metadata.CheckTopicName(name); err != nil {
		return nil, wire.Errorf(kerr.InvalidTopicException, "%v", err)
	}
	return nil, wire.Errorf(kerr.UnknownTopicOrPartition, "The topic '%s' does not exist.", name)
}

func describeEntry(entry config.Entry, req *kmsg.DescribeConfigsRequest) kmsg.DescribeConfigsResponseResourceConfig {
	out := kmsg.DescribeConfigsResponseResourceConfig{
		Name: entry.Name, Value: entry.Value, ReadOnly: entry.ReadOnly, IsSensitive: entry.Sensitive,
		Source: entry.Source, ConfigType: entry.Type,
	}
	if req.IncludeDocumentation {
		out.Documentation = &entry.Doc
	}
	if req.IncludeSynonyms {
		for _, synonym := range entry.Synonyms {
			out.ConfigSynonyms = append(out.ConfigSynonyms, kmsg.DescribeConfigsResponseResourceConfigConfigSynonym{
				Name: synonym.Name, Value: synonym.Value, Source: synonym.Source,
			})
		}
	}
	return out
}

// List answers ListConfigResources. A group is listed only if it has settings of its own.
func List(img *metadata.Image, req *kmsg.ListConfigResourcesRequest) (kmsg.Response, error) {
	resp := kmsg.NewPtrListConfigResourcesResponse()
	if req.Version == 0 { // It asks for subscriptions to clients' metrics alone (KIP-1142).
		return resp, nil
	}
	wanted := map[kmsg.ConfigResourceType]bool{}
	for _, t := range req.ResourceTypes {
		if !slices.Contains(resourceTypes, kmsg.ConfigResourceType(t)) {
			return nil, unknownType(kerr.UnsupportedVersion, kmsg.ConfigResourceType(t))
		}
		wanted[kmsg.ConfigResourceType(t)] = true
	}
	add := func(t kmsg.ConfigResourceType, name string) {
		if len(wanted) == 0 || wanted[t] {
			resp.ConfigResources = append(resp.ConfigResources, kmsg.ListConfigResourcesResponseConfigResource{Name: name, Type: int8(t)})
		}
	}
	for id := range img.ConfiguredGroups() {
		add(Group, id)
	}
	for broker := range img.Brokers() {
		add(loggers, strconv.Itoa(int(broker.ID)))
		add(Broker, strconv.Itoa(int(broker.ID)))
	}
	for topic := range img.Topics() {
		add(Topic, topic.Name)
	}
	return resp, nil
}
