package server

import (
	"sync/atomic"
	"time"

	"github.com/twmb/franz-go/pkg/kerr"
	"github.com/twmb/franz-go/pkg/kmsg"

	"github.com/kontiki-log/kontiki/internal/api"
	"github.com/kontiki-log/kontiki/internal/batch"
	"github.com/kontiki-log/kontiki/internal/group"
	"github.com/kontiki-log/kontiki/internal/wire"
	"github.com/kontiki-log/kontiki/replica"
)

// markerTimeout is how long a marker waits for the followers. The request names no limit of its own.
const markerTimeout = 30 * time.Second

func (b *Broker) writeTxnMarkers(call *api.Call, req *kmsg.WriteTxnMarkersRequest) {
	b.writeMarkers(req, func(resp *kmsg.WriteTxnMarkersResponse) { call.Reply(resp) })
	call.Proceed()
}

// writeMarkers ends transactions on partitions that this broker leads. It calls done
// once, from any goroutine, with a reply in the order of the request.
func (b *Broker) writeMarkers(req *kmsg.WriteTxnMarkersRequest, done func(*kmsg.WriteTxnMarkersResponse)) {
	resp := &kmsg.WriteTxnMarkersResponse{Version: req.Version, Markers: make([]kmsg.WriteTxnMarkersResponseMarker, len(req.Markers))}
	var pending atomic.Int32
	pending.Store(1)
	settle := func() {
		if pending.Add(-1) == 0 {
			done(resp)
		}
	}
	var writes []replica.MarkerWrite
	var codes []*int16
	for i := range req.Markers {
		asked := &req.Markers[i]
		marker := batch.Marker{ProducerID: asked.ProducerID, ProducerEpoch: asked.ProducerEpoch, Commit: asked.Committed, CoordinatorEpoch: asked.CoordinatorEpoch}
		version := int16(asked.TransactionVersion)
		topics := make([]kmsg.WriteTxnMarkersResponseMarkerTopic, len(asked.Topics))
		resp.Markers[i].ProducerID, resp.Markers[i].Topics = asked.ProducerID, topics
		for j, topic := range asked.Topics {
			results := make([]kmsg.WriteTxnMarkersResponseMarkerTopicPartition, len(topic.Partitions))
			topics[j].Topic, topics[j].Partitions = topic.Topic, results
			for k, index := range topic.Partitions {
				results[k].Partition = index
				name := replica.TopicPartition{Topic: topic.Topic, Index: index}
				switch {
				case topic.Topic != group.Topic:
					writes = append(writes, replica.MarkerWrite{TopicPartition: name, Marker: marker, Version: version})
					codes = append(codes, &results[k].ErrorCode)
				case !b.replicas.Hosts(name):
					// Not left to the replicas: had they gained it meanwhile, they would confirm the marker unwritten.
					results[k].ErrorCode = kerr.UnknownTopicOrPartition.Code
				default:
					pending.Add(1)
					b.groups.EndTransaction(index, marker, version, func(err error) {
						results[k].ErrorCode = wire.Code(err)
						settle()
					})
				}
			}
		}
	}
	b.replicas.WriteMarkers(writes, markerTimeout, func() {
		for i := range writes {
			*codes[i] = wire.Code(writes[i].Err)
		}
		settle()
	})
}
