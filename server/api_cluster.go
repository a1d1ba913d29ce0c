package server

import (
	"github.com/twmb/franz-go/pkg/kerr"
	"github.com/twmb/franz-go/pkg/kmsg"

	"github.com/kontiki-log/kontiki/internal/api"
	"github.com/kontiki-log/kontiki/internal/rights"
	"github.com/kontiki-log/kontiki/internal/wire"
	"github.com/kontiki-log/kontiki/metadata"
)

// The endpoint types of DescribeCluster (KIP-919).
const (
	brokerEndpoints     = 1
	controllerEndpoints = 2
)

func (b *Broker) describeCluster(call *api.Call, req *kmsg.DescribeClusterRequest) (kmsg.Response, error) {
	switch req.EndpointType {
	case brokerEndpoints:
	case controllerEndpoints:
		return nil, wire.Errorf(kerr.MismatchedEndpointType, "this is a broker, but the request is for a controller; use --bootstrap-server")
	default:
		return nil, wire.Errorf(kerr.UnsupportedEndpointType, "endpoint type %d is unknown; 1 is a broker and 2 a controller", req.EndpointType)
	}
	view := b.viewFor(call)
	resp := kmsg.NewPtrDescribeClusterResponse()
	resp.ClusterID, resp.ControllerID = b.dirs.ClusterID, int32(view.controller())
	if req.IncludeClusterAuthorizedOperations {
		resp.ClusterAuthorizedOperations = rights.ClusterOperations(call)
	}
	for broker := range view.img.Brokers() {
		if at, ok := broker.Endpoint(call.Listener); ok && (!broker.Fenced || req.IncludeFencedBrokers) {
			resp.Brokers = append(resp.Brokers, kmsg.DescribeClusterResponseBroker{
				NodeID: int32(broker.ID), Host: at.Host, Port: int32(at.Port), Rack: nullIfEmpty(broker.Rack), IsFenced: broker.Fenced,
			})
		}
	}
	return resp, nil
}

// voterStatus lets a tool find the voters through a broker while the quorum is down.
func (b *Broker) voterStatus(*api.Call, struct{}) (wire.VoterState, error) { return b.status(), nil }

func (b *Broker) status() wire.VoterState {
	status := wire.VoterState{
		NodeID: int32(b.id), ClusterID: b.dirs.ClusterID, Role: wire.RoleObserver,
		LeaderID: int32(metadata.NoBroker), LogEndOffset: b.image.Load().Offset(),
	}
	for _, voter := range b.image.Load().Voters() {
		status.Voters = append(status.Voters, wire.VoterAddress{ID: int32(voter.ID), Address: voter.Address, Directory: voter.Directory})
	}
	return status
}
