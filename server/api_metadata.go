package server

import (
	"slices"

	"github.com/twmb/franz-go/pkg/kerr"
	"github.com/twmb/franz-go/pkg/kmsg"

	"github.com/kontiki-log/kontiki/internal/api"
	"github.com/kontiki-log/kontiki/internal/config"
	"github.com/kontiki-log/kontiki/internal/wire"
	"github.com/kontiki-log/kontiki/metadata"
)

func (b *Broker) metadata(call *api.Call, req *kmsg.MetadataRequest) (kmsg.Response, error) {
	names, ids, err := askedTopics(req)
	if err != nil {
		return nil, err
	}
	b.pauses.awaitCatchUp()
	var forbidden map[string]bool
	if (req.Version < 4 || req.AllowAutoTopicCreation) && config.AutoCreateTopicsEnable.Get(b.config) {
		forbidden = b.createMissing(call, names)
	}

	view := b.routesFor(call)
	resp := kmsg.NewPtrMetadataResponse()
	resp.ClusterID, resp.ControllerID = &b.dirs.ClusterID, int32(view.controller())
	for broker := range view.img.Brokers() {
		if at, ok := view.endpoint(broker.ID); ok {
			resp.Brokers = append(resp.Brokers, kmsg.MetadataResponseBroker{
				NodeID: int32(broker.ID), Host: at.Host, Port: int32(at.Port), Rack: nullIfEmpty(broker.Rack),
			})
		}
	}
	if req.IncludeClusterAuthorizedOperations {
		resp.AuthorizedOperations = clusterOperations
	}

	if req.Topics == nil || req.Version == 0 && len(req.Topics) == 0 {
		for topic := range view.img.Topics() {
			resp.Topics = append(resp.Topics, view.topic(topic, req))
		}
	}
	for _, name := range names {
		if topic := view.img.Topic(name); topic != nil {
			resp.Topics = append(resp.Topics, view.topic(topic, req))
			continue
		}
		if forbidden[name] { // Or the client would wait for the topic until it timed out.
			refused := kmsg.NewMetadataResponseTopic()
			refused.Topic, refused.ErrorCode = &name, kerr.PolicyViolation.Code
			resp.Topics = append(resp.Topics, refused)
			continue
		}
		missing := kmsg.NewMetadataResponseTopic()
		missing.Topic, missing.IsInternal, missing.ErrorCode = &name, metadata.IsInternalTopic(name), wire.Code(noSuchTopic(name))
		if req.IncludeTopicAuthorizedOperations {
			missing.AuthorizedOperations = topicOperations
		}
		resp.Topics = append(resp.Topics, missing)
	}
	for _, id := range ids {
		if topic := view.img.TopicByID(id); topic != nil {
			resp.Topics = append(resp.Topics, view.topic(topic, req))
			continue
		}
		missing := kmsg.NewMetadataResponseTopic()
		missing.TopicID, missing.ErrorCode = id, kerr.UnknownTopicID.Code
		resp.Topics = append(resp.Topics, missing)
	}
	return resp, nil
}

// askedTopics drops repeats, which would multiply the size of the reply. As in
// Kafka, one topic ID makes a request's names count for nothing.
func askedTopics(req *kmsg.MetadataRequest) (names []string, ids []metadata.UUID, err error) {
	nameless := false
	for _, asked := range req.Topics {
		byID := asked.TopicID != [16]byte{}
		switch {
		case (byID || asked.Topic == nil) && req.Version < 12:
			return nil, nil, wire.Errorf(kerr.InvalidRequest, "Metadata version %d finds topics by name only", req.Version)
		case byID:
			ids = append(ids, asked.TopicID)
		case asked.Topic != nil:
			names = append(names, *asked.Topic)
		default:
			nameless = true
		}
	}
	if len(ids) > 0 {
		return nil, withoutRepeats(ids), nil
	}
	if nameless {
		return nil, nil, wire.Errorf(kerr.InvalidRequest, "a topic has neither a name nor an ID")
	}
	return withoutRepeats(names), nil, nil
}

func withoutRepeats[T comparable](list []T) []T {
	seen := map[T]bool{}
	return slices.DeleteFunc(list, func(item T) bool {
		repeat := seen[item]
		seen[item] = true
		return repeat
	})
}

// noSuchTopic is the refusal for a name that no topic has.
func noSuchTopic(name string) error {
	if err := metadata.CheckTopicName(name); err != nil {
		return wire.Errorf(kerr.InvalidTopicException, "%v", err)
	}
	return wire.Errorf(kerr.UnknownTopicOrPartition, "there is no topic %q", name)
}

func (v clusterView) topic(topic *metadata.Topic, req *kmsg.MetadataRequest) kmsg.MetadataResponseTopic {
	out := kmsg.NewMetadataResponseTopic()
	out.Topic, out.TopicID, out.IsInternal = &topic.Name, topic.ID, metadata.IsInternalTopic(topic.Name)
	if req.IncludeTopicAuthorizedOperations {
		out.AuthorizedOperations = topicOperations
	}
	out.Partitions = make([]kmsg.MetadataResponseTopicPartition, topic.PartitionCount())
	var room []int32
	for index, state := range topic.Partitions() {
		need := listsPerPartition * len(state.Replicas)
		if len(room) < need {
			room = make([]int32, need*(len(out.Partitions)-int(index)))
		}
		out.Partitions[index], room = v.partition(index, state, req.Version, room[:need]), room[need:]
	}
	return out
}

// listsPerPartition counts the replicas, those in sync and those offline.
const listsPerPartition = 3

// partition keeps its lists in room, so that a topic costs a few allocations however wide it is.
func (v clusterView) partition(index int32, state *metadata.Partition, version int16, room []int32) kmsg.MetadataResponseTopicPartition {
	n := len(state.Replicas)
	out := kmsg.MetadataResponseTopicPartition{
		Partition: index, Leader: int32(v.leader(state)), LeaderEpoch: int32(state.LeaderEpoch),
		Replicas:        appendIDs(room[:0:n], state.Replicas),
		ISR:             appendIDs(room[n:n:2*n], state.ISR),
		OfflineReplicas: v.appendOffline(room[2*n:2*n:3*n], state),
	}
	if version == 0 && len(out.OfflineReplicas) > 0 {
		// Version 0 promises that every broker it names is in the list of brokers.
		isOffline := func(id int32) bool { return slices.Contains(out.OfflineReplicas, id) }
		out.Replicas, out.ISR = slices.DeleteFunc(out.Replicas, isOffline), slices.DeleteFunc(out.ISR, isOffline)
		out.ErrorCode = kerr.ReplicaNotAvailable.Code
	}
	if out.Leader == int32(metadata.NoBroker) {
		out.ErrorCode = kerr.LeaderNotAvailable.Code
		if leader := v.img.Broker(state.Leader); leader != nil && !leader.Fenced && version >= 6 {
			if _, listens := leader.Endpoint(v.listener); !listens {
				out.ErrorCode = kerr.ListenerNotFound.Code
			}
		}
	}
	return out
}
