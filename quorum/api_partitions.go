package quorum

import (
	"fmt"

	"github.com/twmb/franz-go/pkg/kmsg"

	"github.com/kontiki-log/kontiki/internal/api"
	"github.com/kontiki-log/kontiki/internal/tierapi"
	"github.com/kontiki-log/kontiki/internal/wire"
	"github.com/kontiki-log/kontiki/metadata"
	"github.com/kontiki-log/kontiki/quorum/internal/decide"
)

func (r *reign) alterPartition(call *api.Call, req *kmsg.AlterPartitionRequest) (kmsg.Response, error) {
	reply, _, err := answer(call.Context(), r, fmt.Sprintf("ISR change by broker %d", req.BrokerID),
		func(img *metadata.Image) decide.Decision[*kmsg.AlterPartitionResponse] {
			return decide.AlterPartition(img, req)
		})
	return reply, err
}

func (r *reign) allocateProducerIDs(call *api.Call, req *kmsg.AllocateProducerIDsRequest) (kmsg.Response, error) {
	reply, _, err := answer(call.Context(), r, fmt.Sprintf("request for producer IDs of broker %d", req.BrokerID),
		func(img *metadata.Image) decide.Decision[*kmsg.AllocateProducerIDsResponse] {
			return decide.AllocateProducerIDs(img, req)
		})
	return reply, err
}

func (r *reign) reportLogs(call *api.Call, logs wire.LogReports) (struct{}, error) {
	return struct{}{}, r.elector.Report(call.Context(), logs)
}

func (r *reign) reportDamage(call *api.Call, report wire.DamageReport) (struct{}, error) {
	return struct{}{}, r.elector.ReportDamage(call.Context(), report)
}

func (r *reign) commitRemote(call *api.Call, c tierapi.Commit) (struct{}, error) {
	reply, _, err := answer(call.Context(), r, fmt.Sprintf("tiering by broker %d", c.Leader.ID),
		func(img *metadata.Image) decide.Order { return decide.CommitRemote(img, c) })
	return reply, err
}

func (r *reign) electLeaders(call *api.Call, req *kmsg.ElectLeadersRequest) (kmsg.Response, error) {
	return administer(r, call, req, func(img *metadata.Image) decide.Decision[*kmsg.ElectLeadersResponse] {
		return decide.ElectLeaders(img, req, r.elector.Reports())
	})
}
