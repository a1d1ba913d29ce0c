package quorum

import (
	"github.com/twmb/franz-go/pkg/kmsg"

	"github.com/kontiki-log/kontiki/internal/api"
	"github.com/kontiki-log/kontiki/internal/config"
	"github.com/kontiki-log/kontiki/internal/configapi"
	"github.com/kontiki-log/kontiki/metadata"
	"github.com/kontiki-log/kontiki/quorum/internal/decide"
)

func (c *Controller) configNode() configapi.Node {
	return configapi.Node{Role: config.RoleController, File: c.cfg, Image: c.machine.Image(), Log: c.log}
}

func (c *Controller) describeConfigs(_ *api.Call, req *kmsg.DescribeConfigsRequest) (kmsg.Response, error) {
	return c.configNode().Describe(req)
}

func (c *Controller) alterConfigs(call *api.Call, req *kmsg.AlterConfigsRequest) (kmsg.Response, error) {
	return c.alter(call, req, configapi.FromAlter(req))
}

func (c *Controller) incrementalAlterConfigs(call *api.Call, req *kmsg.IncrementalAlterConfigsRequest) (kmsg.Response, error) {
	return c.alter(call, req, configapi.FromIncremental(req))
}

// alter changes log levels on any controller, and all else on the active one only.
func (c *Controller) alter(call *api.Call, req kmsg.Request, asked configapi.Alteration) (kmsg.Response, error) {
	return c.configNode().Alter(asked, call.IsForwarded(), func(stored configapi.Alteration) ([]error, error) {
		r, err := c.active()
		if err != nil {
			return nil, err
		}
		return administer(r, call, req, func(img *metadata.Image) decide.Decision[[]error] {
			return decide.AlterConfigs(img, r.cfg, stored)
		})
	})
}
