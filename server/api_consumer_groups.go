package server

import (
	"github.com/twmb/franz-go/pkg/kerr"
	"github.com/twmb/franz-go/pkg/kmsg"

	"github.com/kontiki-log/kontiki/internal/api"
	"github.com/kontiki-log/kontiki/internal/feature"
	"github.com/kontiki-log/kontiki/internal/wire"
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

// needLevel refuses a request that the cluster's level of a feature does not allow.
func (b *Broker) needLevel(name string, least int16) error {
	if level := b.image.Load().Features()[name]; level < least {
		return wire.Errorf(kerr.UnsupportedVersion, "This needs %s %d, and the cluster is at %d; raise it with `kctl feature upgrade`.", name, least, level)
	}
	return nil
}
