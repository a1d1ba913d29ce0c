package server

import (
	"github.com/twmb/franz-go/pkg/kerr"
	"github.com/twmb/franz-go/pkg/kmsg"

	"github.com/kontiki-log/kontiki/internal/api"
	"github.com/kontiki-log/kontiki/internal/coordinator"
	"github.com/kontiki-log/kontiki/internal/wire"
	"github.com/kontiki-log/kontiki/metadata"
)

const (
	groupKeyType       = 0
	transactionKeyType = 1
	// explainedKeys is how many keys of one request get a message with their error.
	explainedKeys = 100
)

func (b *Broker) findCoordinator(call *api.Call, req *kmsg.FindCoordinatorRequest) (kmsg.Response, error) {
	keys := withoutRepeats(req.CoordinatorKeys)
	if req.Version < 4 {
		keys = []string{req.CoordinatorKey}
	}
	var refusal error
	var topic *stateTopic
	switch req.CoordinatorType {
	case groupKeyType:
		topic = b.offsets
	case transactionKeyType:
		topic = b.transactionState
	default:
		refusal = wire.Errorf(kerr.InvalidRequest, "this broker coordinates groups (key type 0) and transactions (1), not share groups (2); the key type is %d", req.CoordinatorType)
	}
	if refusal == nil && len(keys) > 0 {
		refusal = b.needStateTopic(topic)
	}

	view := b.routesFor(call)
	resp := &kmsg.FindCoordinatorResponse{Coordinators: make([]kmsg.FindCoordinatorResponseCoordinator, len(keys))}
	for i, key := range keys {
		found, err := &resp.Coordinators[i], refusal
		found.Key, found.NodeID, found.Port = key, int32(metadata.NoBroker), -1
		if err == nil {
			err = view.coordinator(topic.name, found)
		}
		if found.ErrorCode = wire.Code(err); i < explainedKeys {
			found.ErrorMessage = wire.Message(err)
		}
	}
	if req.Version < 4 {
		only := resp.Coordinators[0]
		resp.ErrorCode, resp.ErrorMessage, resp.NodeID, resp.Host, resp.Port = only.ErrorCode, only.ErrorMessage, only.NodeID, only.Host, only.Port
	}
	return resp, nil
}

// coordinator fills in the broker that leads the key's partition of an internal topic.
func (v clusterView) coordinator(name string, found *kmsg.FindCoordinatorResponseCoordinator) error {
	topic := v.img.Topic(name)
	if topic == nil {
		return wire.Errorf(kerr.CoordinatorNotAvailable, "%s is being created", name)
	}
	index := coordinator.PartitionFor(found.Key, topic.PartitionCount())
	leader := topic.Partition(index).Leader
	at, ok := v.endpoint(leader)
	if !ok {
		return wire.Errorf(kerr.CoordinatorNotAvailable, "%s-%d has no leader on listener %s", name, index, v.listener)
	}
	found.NodeID, found.Host, found.Port = int32(leader), at.Host, int32(at.Port)
	return nil
}
