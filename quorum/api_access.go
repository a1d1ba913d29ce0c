package quorum

import (
	"github.com/twmb/franz-go/pkg/kmsg"

	"github.com/kontiki-log/kontiki/internal/accessapi"
	"github.com/kontiki-log/kontiki/internal/api"
	"github.com/kontiki-log/kontiki/metadata"
	"github.com/kontiki-log/kontiki/quorum/internal/decide"
)

func (c *Controller) describeACLs(_ *api.Call, req *kmsg.DescribeACLsRequest) (kmsg.Response, error) {
	return accessapi.DescribeACLs(c.machine.Image(), req), nil
}

func (c *Controller) describeScramCredentials(_ *api.Call, req *kmsg.DescribeUserSCRAMCredentialsRequest) (kmsg.Response, error) {
	return accessapi.DescribeCredentials(c.machine.Image(), req), nil
}

func (c *Controller) describeClientQuotas(_ *api.Call, req *kmsg.DescribeClientQuotasRequest) (kmsg.Response, error) {
	return accessapi.DescribeQuotas(c.machine.Image(), req), nil
}

func (r *reign) createACLs(call *api.Call, req *kmsg.CreateACLsRequest) (kmsg.Response, error) {
	return changeAccess(r, call, req, accessapi.CreateACLs)
}

func (r *reign) deleteACLs(call *api.Call, req *kmsg.DeleteACLsRequest) (kmsg.Response, error) {
	return changeAccess(r, call, req, accessapi.DeleteACLs)
}

func (r *reign) alterScramCredentials(call *api.Call, req *kmsg.AlterUserSCRAMCredentialsRequest) (kmsg.Response, error) {
	return changeAccess(r, call, req, accessapi.AlterCredentials)
}

func (r *reign) alterClientQuotas(call *api.Call, req *kmsg.AlterClientQuotasRequest) (kmsg.Response, error) {
	return changeAccess(r, call, req, accessapi.AlterQuotas)
}

func changeAccess[Q kmsg.Request, A kmsg.Response](r *reign, call *api.Call, req Q, change func(*metadata.Image, Q) ([]metadata.Record, A)) (kmsg.Response, error) {
	return administer(r, call, req, func(img *metadata.Image) decide.Decision[A] {
		records, reply := change(img, req)
		if err := decide.CheckLasting(img, records); err != nil {
			return decide.Decision[A]{Err: err}
		}
		return decide.Decision[A]{Records: records, Reply: reply}
	})
}
