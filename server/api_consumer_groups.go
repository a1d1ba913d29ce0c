package server

import (
	"github.com/twmb/franz-go/pkg/kmsg"

	"github.com/kontiki-log/kontiki/internal/api"
	"github.com/kontiki-log/kontiki/internal/feature"
)

func (b *Broker) consumerGroupHeartbeat(call *api.Call, req *kmsg.ConsumerGroupHeartbeatRequest) {
	if err := b.needLevel(feature.Group, 1); err != nil {
		call.Reply(api.ErrorReply(req, err))
		return
	}
	b.groups.ConsumerHeartbeat(viewing(call), clientOf(call), req)
	call.Proceed()
}

func (b *Broker) consumerGroupDescribe(call *api.Call, req *kmsg.ConsumerGroupDescribeRequest) {
	req.Groups = withoutRepeats(req.Groups)
	if err := b.needLevel(feature.Group, 1); err != nil {
		call.Reply(api.ErrorReply(req, err))
		return
	}
	b.groups.DescribeConsumers(viewing(call), req)
}
