package server

import (
	"github.com/twmb/franz-go/pkg/kmsg"

	"github.com/kontiki-log/kontiki/internal/api"
	"github.com/kontiki-log/kontiki/internal/rights"
	"github.com/kontiki-log/kontiki/internal/vfs"
	"github.com/kontiki-log/kontiki/internal/wire"
	"github.com/kontiki-log/kontiki/metadata"
	"github.com/kontiki-log/kontiki/replica"
)

func (b *Broker) fetch(call *api.Call, req *kmsg.FetchRequest) {
	if b.replicas.NeedsLookup(req) {
		call.Aside(func() { b.startFetch(call, req) })
	} else {
		b.startFetch(call, req)
	}
}

func (b *Broker) startFetch(call *api.Call, req *kmsg.FetchRequest) {
	if call.IsGuarded() {
		b.replicas.Fetch(req, guardedFetchCall{fetchCall{call, b}})
	} else {
		b.replicas.Fetch(req, fetchCall{call, b})
	}
	call.Proceed()
}

// fetchCall adds the addresses of the leaders that a reply names.
type fetchCall struct {
	*api.Call
	broker *Broker
}

func (c fetchCall) ListenerName() string { return c.Listener }

func (c fetchCall) ReplyFetch(resp *kmsg.FetchResponse, records []vfs.Range) {
	var leaders leaderHints
	for i := range resp.Topics {
		for j := range resp.Topics[i].Partitions {
			leaders.add(metadata.BrokerID(resp.Topics[i].Partitions[j].CurrentLeader.LeaderID))
		}
	}
	leaders.each(c.broker.image.Load(), c.Listener, func(leader *metadata.Broker, at metadata.Endpoint) {
		resp.Brokers = append(resp.Brokers, kmsg.FetchResponseBroker{
			NodeID: int32(leader.ID), Host: at.Host, Port: int32(at.Port), Rack: nullIfEmpty(leader.Rack),
		})
	})
	c.Call.ReplyFetch(resp, records)
}

// guardedFetchCall is a replica.GuardedReader. A consumer needs READ on each topic.
type guardedFetchCall struct{ fetchCall }

func (c guardedFetchCall) Owner() string      { return c.Principal }
func (c guardedFetchCall) RightsVersion() any { return c.Actor().RightsVersion() }

func (c guardedFetchCall) MayRead(p replica.TopicPartition) error {
	return rights.NeedTopic(c.Call, c.broker.image.Load(), kmsg.ACLOperationRead, p.ByID, p.Topic, p.TopicID)
}

var _ replica.GuardedReader = guardedFetchCall{}

func (b *Broker) wakeFetch(call *api.Call, session wire.FetchSession) (struct{}, error) {
	b.replicas.WakeFetch(session.ID, call.Principal)
	return struct{}{}, nil
}
