package server

import (
	"slices"
	"strconv"

	"github.com/twmb/franz-go/pkg/kerr"
	"github.com/twmb/franz-go/pkg/kmsg"

	"github.com/kontiki-log/kontiki/internal/api"
	"github.com/kontiki-log/kontiki/internal/config"
	"github.com/kontiki-log/kontiki/internal/wire"
	"github.com/kontiki-log/kontiki/metadata"
)

// resourceTypes are those that the protocol defines. Any other spoils its whole request.
var resourceTypes = []kmsg.ConfigResourceType{
	kmsg.ConfigResourceTypeTopic, kmsg.ConfigResourceTypeBroker, kmsg.ConfigResourceTypeBrokerLogger,
	kmsg.ConfigResourceTypeClientMetrics, kmsg.ConfigResourceTypeGroupConfig,
}

func (b *Broker) describeConfigs(_ *api.Call, req *kmsg.DescribeConfigsRequest) (kmsg.Response, error) {
	type resource struct {
		kind kmsg.ConfigResourceType
		name string
	}
	img := b.image.Load()
	settings := b.settings(img)
	resp := kmsg.NewPtrDescribeConfigsResponse()
	// A resource is answered once, or a small request could ask for a huge reply.
	answered := map[resource]bool{}
	for _, asked := range req.Resources {
		if !slices.Contains(resourceTypes, asked.ResourceType) {
			return nil, wire.Errorf(kerr.InvalidRequest, "resource type %d is unknown", asked.ResourceType)
		}
		if answered[resource{asked.ResourceType, asked.ResourceName}] {
			continue
		}
		answered[resource{asked.ResourceType, asked.ResourceName}] = true
		entries, err := b.configsOf(img, settings, asked.ResourceType, asked.ResourceName)
		out := kmsg.DescribeConfigsResponseResource{
			ResourceType: asked.ResourceType, ResourceName: asked.ResourceName,
			ErrorCode: wire.Code(err), ErrorMessage: wire.Message(err),
		}
		for _, entry := range entries {
			if len(asked.ConfigNames) == 0 || slices.Contains(asked.ConfigNames, entry.Name) {
				out.Configs = append(out.Configs, describeConfig(entry, req))
			}
		}
		resp.Resources = append(resp.Resources, out)
	}
	return resp, nil
}

func (b *Broker) configsOf(img *metadata.Image, settings *config.Config, kind kmsg.ConfigResourceType, name string) ([]config.Entry, error) {
	switch kind {
	case kmsg.ConfigResourceTypeTopic:
		topic := img.Topic(name)
		if topic == nil {
			return nil, noSuchTopic(name)
		}
		return settings.DescribeTopic(topic.Config), nil
	case kmsg.ConfigResourceTypeBroker:
		switch name {
		case "":
			return config.DescribeClusterDefaults(img.ClusterConfig()), nil
		case strconv.Itoa(int(b.id)):
			return settings.DescribeBroker(), nil
		}
		return nil, wire.Errorf(kerr.InvalidRequest, "this is broker %d, which cannot describe broker %q; ask that broker", b.id, name)
	}
	return nil, wire.Errorf(kerr.InvalidRequest, "resources of type %d have no settings; topics and brokers do", kind)
}

func describeConfig(entry config.Entry, req *kmsg.DescribeConfigsRequest) kmsg.DescribeConfigsResponseResourceConfig {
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
