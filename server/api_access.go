package server

import (
	"github.com/twmb/franz-go/pkg/kmsg"

	"github.com/kontiki-log/kontiki/internal/accessapi"
	"github.com/kontiki-log/kontiki/internal/api"
)

func (b *Broker) describeACLs(_ *api.Call, req *kmsg.DescribeACLsRequest) (kmsg.Response, error) {
	return accessapi.DescribeACLs(b.image.Load(), req), nil
}

func (b *Broker) describeScramCredentials(_ *api.Call, req *kmsg.DescribeUserSCRAMCredentialsRequest) (kmsg.Response, error) {
	return accessapi.DescribeCredentials(b.image.Load(), req), nil
}

func (b *Broker) describeClientQuotas(_ *api.Call, req *kmsg.DescribeClientQuotasRequest) (kmsg.Response, error) {
	return accessapi.DescribeQuotas(b.image.Load(), req), nil
}
