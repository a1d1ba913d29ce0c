package quorum

import (
	"github.com/twmb/franz-go/pkg/kmsg"

	"github.com/kontiki-log/kontiki/internal/api"
	"github.com/kontiki-log/kontiki/metadata"
	"github.com/kontiki-log/kontiki/quorum/internal/decide"
)

func (r *reign) reassign(call *api.Call, req *kmsg.AlterPartitionAssignmentsRequest) (kmsg.Response, error) {
	return administer(r, call, req, func(img *metadata.Image) decide.Decision[*kmsg.AlterPartitionAssignmentsResponse] {
		return decide.Reassign(img, r.cfg, req, r.elector.Damages())
	})
}

func (r *reign) listReassignments(call *api.Call, req *kmsg.ListPartitionReassignmentsRequest) (kmsg.Response, error) {
	return administer(r, call, req, func(img *metadata.Image) decide.Decision[*kmsg.ListPartitionReassignmentsResponse] {
		return decide.ListReassignments(img, req)
	})
}

func (r *reign) unregisterBroker(call *api.Call, req *kmsg.UnregisterBrokerRequest) (kmsg.Response, error) {
	return administer(r, call, req, func(img *metadata.Image) decide.Decision[*kmsg.UnregisterBrokerResponse] {
		return decide.UnregisterBroker(img, req, r.sessions.Live(img.Broker(metadata.BrokerID(req.BrokerID))))
	})
}
