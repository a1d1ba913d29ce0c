package server

import (
	"strconv"
	"sync"
	"time"

	"github.com/twmb/franz-go/pkg/kerr"
	"github.com/twmb/franz-go/pkg/kmsg"
	"golang.org/x/time/rate"

	"github.com/kontiki-log/kontiki/internal/api"
	"github.com/kontiki-log/kontiki/internal/config"
	"github.com/kontiki-log/kontiki/internal/coordinator"
	"github.com/kontiki-log/kontiki/internal/group"
	"github.com/kontiki-log/kontiki/internal/wire"
	"github.com/kontiki-log/kontiki/metadata"
)

const (
	groupKeyType = 0
	// explainedKeys is how many keys of one request get a message with their error.
	explainedKeys = 100
)

// offsetsTopic tells those who wait for __consumer_offsets that it exists.
type offsetsTopic struct {
	created   chan struct{}
	once      sync.Once
	shortages rate.Sometimes
}

func (o *offsetsTopic) Publish(img *metadata.Image, _ metadata.Delta) {
	if img.Topic(group.Topic) != nil {
		o.once.Do(func() { close(o.created) })
	}
}

func (b *Broker) findCoordinator(call *api.Call, req *kmsg.FindCoordinatorRequest) (kmsg.Response, error) {
	keys := withoutRepeats(req.CoordinatorKeys)
	if req.Version < 4 {
		keys = []string{req.CoordinatorKey}
	}
	var refusal error
	if req.CoordinatorType != groupKeyType {
		refusal = wire.Errorf(kerr.InvalidRequest, "this broker coordinates only groups (key type 0), not transactions (1) or share groups (2); the key type is %d", req.CoordinatorType)
	} else if len(keys) > 0 {
		refusal = b.needOffsetsTopic(call)
	}

	view := b.viewFor(call)
	resp := &kmsg.FindCoordinatorResponse{Coordinators: make([]kmsg.FindCoordinatorResponseCoordinator, len(keys))}
	for i, key := range keys {
		found, err := &resp.Coordinators[i], refusal
		found.Key, found.NodeID, found.Port = key, int32(metadata.NoBroker), -1
		if err == nil {
			err = view.coordinator(group.Topic, found)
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

// needOffsetsTopic has the topic created if it is missing, and waits briefly for that.
func (b *Broker) needOffsetsTopic(call *api.Call) error {
	img := b.image.Load()
	if img.Topic(group.Topic) != nil {
		return nil
	}
	if err := b.checkOffsetsReplicas(img); err != nil {
		return err
	}
	b.createInBackground(call, []string{group.Topic})
	select {
	case <-b.offsets.created:
	case <-time.After(creationWait):
	}
	return nil
}

// checkOffsetsReplicas explains what otherwise looks like a consumer that hangs.
func (b *Broker) checkOffsetsReplicas(img *metadata.Image) error {
	live := 0
	for broker := range img.Brokers() {
		if broker.Active() {
			live++
		}
	}
	needed := config.OffsetsTopicReplicationFactor.Get(b.config)
	if live >= needed {
		return nil
	}
	err := wire.Errorf(kerr.CoordinatorNotAvailable, "%s cannot be created: offsets.topic.replication.factor is %d, but the live brokers number %d; "+
		"start more brokers, or set offsets.topic.replication.factor=%d in each broker's file", group.Topic, needed, live, max(live, 1))
	b.offsets.shortages.Do(func() { b.log.Warn("consumer groups have no coordinator", "error", err) })
	return err
}

func (b *Broker) offsetsTopicRequest() kmsg.CreateTopicsRequestTopic {
	return kmsg.CreateTopicsRequestTopic{
		Topic:             group.Topic,
		NumPartitions:     int32(config.OffsetsTopicNumPartitions.Get(b.config)),
		ReplicationFactor: int16(config.OffsetsTopicReplicationFactor.Get(b.config)),
		Configs: []kmsg.CreateTopicsRequestTopicConfig{
			{Name: "cleanup.policy", Value: new("compact")},
			{Name: "compression.type", Value: new("producer")},
			{Name: "segment.bytes", Value: new(strconv.Itoa(config.OffsetsTopicSegmentBytes.Get(b.config)))},
		},
	}
}
