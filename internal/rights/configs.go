package rights

import (
	"github.com/twmb/franz-go/pkg/kerr"
	"github.com/twmb/franz-go/pkg/kmsg"

	"github.com/kontiki-log/kontiki/internal/api"
	"github.com/kontiki-log/kontiki/internal/wire"
)

// needConfigs is Call.Need for whatever has settings. Those of brokers and their loggers are the cluster's.
func needConfigs(c *api.Call, op kmsg.ACLOperation, t kmsg.ConfigResourceType, name string) error {
	switch t {
	case kmsg.ConfigResourceTypeTopic:
		return c.Need(op, Topic(name))
	case kmsg.ConfigResourceTypeGroupConfig:
		return c.Need(op, group(name))
	case kmsg.ConfigResourceTypeBroker, kmsg.ConfigResourceTypeBrokerLogger, kmsg.ConfigResourceTypeClientMetrics:
		return c.Need(op, api.Cluster)
	default:
		return errUnknownResourceType
	}
}

var errUnknownResourceType = wire.Errorf(kerr.InvalidRequest, "the resource type is unknown: use 2 (topic), 4 (broker), 8 (log levels) or 32 (group)")

// ListConfigResources needs DESCRIBE_CONFIGS on the cluster.
var ListConfigResources = api.OnCluster(describeConfigs)

// DescribeConfigs needs DESCRIBE_CONFIGS on each resource.
var DescribeConfigs = api.Check(func(c *api.Call, req *kmsg.DescribeConfigsRequest) error {
	api.Withhold(c, req, &req.Resources, func(r *kmsg.DescribeConfigsRequestResource) error {
		return needConfigs(c, describeConfigs, r.ResourceType, r.ResourceName)
	})
	return nil
})

// AlterConfigs needs ALTER_CONFIGS on each resource. A broker judges all before it applies or forwards any, and the
// controller judges its part again. The audit log gets the names of settings, but not their values, which can be secret.
var AlterConfigs = api.Audited(api.Check(func(c *api.Call, req *kmsg.AlterConfigsRequest) error {
	api.Withhold(c, req, &req.Resources, func(r *kmsg.AlterConfigsRequestResource) error {
		return needConfigs(c, alterConfigs, r.ResourceType, r.ResourceName)
	})
	return nil
}), func(req *kmsg.AlterConfigsRequest, resp *kmsg.AlterConfigsResponse, note api.Note) {
	if req.ValidateOnly {
		return
	}
	for i, r := range req.Resources {
		var names []string
		for _, setting := range r.Configs {
			names = append(names, setting.Name)
		}
		note(resp.Resources[i].ErrorCode, "resource_type", r.ResourceType, "resource", r.ResourceName, "settings", names)
	}
})

var (
	// IncrementalAlterConfigs is like AlterConfigs.
	IncrementalAlterConfigs = incrementalAlterConfigs(alterConfigs)
	// IncrementalAlterControllerConfigs is that for a controller, whose log levels need CLUSTER_ACTION, as Kafka's do.
	IncrementalAlterControllerConfigs = incrementalAlterConfigs(clusterAction)
)

func incrementalAlterConfigs(forLogLevels kmsg.ACLOperation) api.Rule {
	return api.Audited(api.Check(func(c *api.Call, req *kmsg.IncrementalAlterConfigsRequest) error {
		api.Withhold(c, req, &req.Resources, func(r *kmsg.IncrementalAlterConfigsRequestResource) error {
			if r.ResourceType == kmsg.ConfigResourceTypeBrokerLogger {
				return c.Need(forLogLevels, api.Cluster)
			}
			return needConfigs(c, alterConfigs, r.ResourceType, r.ResourceName)
		})
		return nil
	}), tellOfEdits)
}

func tellOfEdits(req *kmsg.IncrementalAlterConfigsRequest, resp *kmsg.IncrementalAlterConfigsResponse, note api.Note) {
	if req.ValidateOnly {
		return
	}
	for i, r := range req.Resources {
		var edits []string
		for _, setting := range r.Configs {
			edits = append(edits, setting.Op.String()+":"+setting.Name)
		}
		note(resp.Resources[i].ErrorCode, "resource_type", r.ResourceType, "resource", r.ResourceName, "settings", edits)
	}
}
