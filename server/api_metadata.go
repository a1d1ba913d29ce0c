package server

import (
	"slices"

	"github.com/twmb/franz-go/pkg/kerr"
	"github.com/twmb/franz-go/pkg/kmsg"

	"github.com/kontiki-log/kontiki/internal/api"
	"github.com/kontiki-log/kontiki/internal/config"
	"github.com/kontiki-log/kontiki/internal/rights"
	"github.com/kontiki-log/kontiki/internal/wire"
	"github.com/kontiki-log/kontiki/metadata"
)

func (b *Broker) metadata(call *api.Call, req *kmsg.MetadataRequest) (kmsg.Response, error) {
	names, ids, err := askedTopics(req)
	if err != nil {
		return nil, err
	}
	b.pauses.awaitCatchUp()
	creates := (req.Version < 4 || req.AllowAutoTopicCreation) && config.AutoCreateTopicsEnable.Get(b.config)
	names, refused := b.permittedTopics(call, names, creates)
	var forbidden map[string]bool
	if creates {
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
		resp.AuthorizedOperations = rights.ClusterOperations(call)
	}

	if req.Topics == nil || req.Version == 0 && len(req.Topics) == 0 {
		for topic := range view.img.Topics() {
			if call.May(kmsg.ACLOperationDescribe, rights.Topic(topic.Name)) {
				resp.Topics = append(resp.Topics, view.topic(call, topic, req))
			}
		}
	}
	for _, name := range names {
		resp.Topics = append(resp.Topics, view.topicNamed(call, name, forbidden[name], req))
	}
	for _, id := range ids {
		resp.Topics = append(resp.Topics, view.topicWithID(call, id, req))
	}
	resp.Topics = append(resp.Topics, refused...)
	return resp, nil
}

// permittedTopics parts names into those that the caller may describe and, if they are to be created, create, and refusals.
func (b *Broker) permittedTopics(call *api.Call, names []string, creates bool) (_ []string, refused []kmsg.MetadataResponseTopic) {
	img := b.image.Load()
	names = slices.DeleteFunc(names, func(name string) bool {
		out := kmsg.NewMetadataResponseTopic()
		err := call.Need(kmsg.ACLOperationDescribe, rights.Topic(name))
		if err == nil && creates && img.Topic(name) == nil {
			err, out.IsInternal = rights.NeedCreate(call, name), metadata.IsInternalTopic(name)
		}
		if err != nil {
			out.Topic, out.ErrorCode = new(name), wire.Code(err)
			refused = append(refused, out)
		}
		return err != nil
	})
	return names, refused
}

func (v clusterView) topicNamed(call *api.Call, name string, againstPolicy bool, req *kmsg.MetadataRequest) kmsg.MetadataResponseTopic {
	if topic := v.img.Topic(name); topic != nil {
		return v.topic(call, topic, req)
	}
	missing := kmsg.NewMetadataResponseTopic()
	if missing.Topic = &name; againstPolicy { // Or the client would wait for the topic until it timed out.
		missing.ErrorCode = kerr.PolicyViolation.Code
		return missing
	}
	missing.IsInternal, missing.ErrorCode = metadata.IsInternalTopic(name), wire.Code(noSuchTopic(name))
	if req.IncludeTopicAuthorizedOperations {
		missing.AuthorizedOperations = rights.Operations(call, rights.Topic(name))
	}
	return missing
}

func (v clusterView) topicWithID(call *api.Call, id metadata.UUID, req *kmsg.MetadataRequest) kmsg.MetadataResponseTopic {
	err := rights.NeedTopic(call, v.img, kmsg.ACLOperationDescribe, true, "", id)
	if err == nil {
		return v.topic(call, v.img.TopicByID(id), req)
	}
	refused := kmsg.NewMetadataResponseTopic()
	refused.TopicID, refused.ErrorCode = id, wire.Code(err)
	return refused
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

// noSuchTopic is the refusal for a name that no topic has.
func noSuchTopic(name string) error {
	if err := metadata.CheckTopicName(name); err != nil {
		return wire.Errorf(kerr.InvalidTopicException, "%v", err)
	}
	return wire.Errorf(kerr.UnknownTopicOrPartition, "there is no topic %q", name)
}

func (v clusterView) topic(call *api.Call, topic *metadata.Topic, req *kmsg.MetadataRequest) kmsg.MetadataResponseTopic {
	out := kmsg.NewMetadataResponseTopic()
	out.Topic, out.TopicID, out.IsInternal = &topic.Name, topic.ID, metadata.IsInternalTopic(topic.Name)
	if req.IncludeTopicAuthorizedOperations {
		out.AuthorizedOperations = rights.Operations(call, rights.Topic(topic.Name))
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
