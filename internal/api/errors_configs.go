package api

import "github.com/twmb/franz-go/pkg/kmsg"

func (f failure) alterConfigs(r kmsg.AlterConfigsRequestResource) kmsg.AlterConfigsResponseResource {
	return kmsg.AlterConfigsResponseResource{ResourceType: r.ResourceType, ResourceName: r.ResourceName, ErrorCode: f.code, ErrorMessage: f.explain()}
}

func (f failure) incrementalAlterConfigs(r kmsg.IncrementalAlterConfigsRequestResource) kmsg.IncrementalAlterConfigsResponseResource {
	return kmsg.IncrementalAlterConfigsResponseResource{ResourceType: r.ResourceType, ResourceName: r.ResourceName, ErrorCode: f.code, ErrorMessage: f.explain()}
}
