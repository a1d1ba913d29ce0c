package server

import (
	"github.com/twmb/franz-go/pkg/kmsg"

	"github.com/kontiki-log/kontiki/internal/api"
	"github.com/kontiki-log/kontiki/internal/config"
	"github.com/kontiki-log/kontiki/internal/configapi"
)

func (b *Broker) configNode() configapi.Node {
	return configapi.Node{Role: config.RoleBroker, File: b.config, Image: b.image.Load(), Log: b.log}
}

func (b *Broker) describeConfigs(_ *api.Call, req *kmsg.DescribeConfigsRequest) (kmsg.Response, error) {
	return b.configNode().Describe(req)
}

func (b *Broker) listConfigResources(_ *api.Call, req *kmsg.ListConfigResourcesRequest) (kmsg.Response, error) {
	return configapi.List(b.image.Load(), req)
}

func (b *Broker) alterConfigs(call *api.Call, req *kmsg.AlterConfigsRequest) (kmsg.Response, error) {
	return b.alter(call, configapi.FromAlter(req))
}

func (b *Broker) incrementalAlterConfigs(call *api.Call, req *kmsg.IncrementalAlterConfigsRequest) (kmsg.Response, error) {
	return b.alter(call, configapi.FromIncremental(req))
}

func (b *Broker) alter(call *api.Call, asked configapi.Alteration) (kmsg.Response, error) {
	return b.configNode().Alter(asked, false, func(stored configapi.Alteration) ([]error, error) {
		resp, err := api.Forward(call.Context(), b.controller, call, stored.Request())
		if err != nil {
			return nil, err
		}
		return stored.Results(resp)
	})
}
