package server

import (
	"github.com/twmb/franz-go/pkg/kmsg"

	"github.com/kontiki-log/kontiki/internal/api"
)

func (b *Broker) consumerGroupHeartbeat(call *api.Call, req *kmsg.ConsumerGroupHeartbeatRequest) {
	b.groups.ConsumerHeartbeat(call, clientOf(call), req)
	call.Proceed()
}

func (b *Broker) consumerGroupDescribe(call *api.Call, req *kmsg.ConsumerGroupDescribeRequest) {
	req.Groups = withoutRepeats(req.Groups)
	b.groups.DescribeConsumers(call, req)
}
