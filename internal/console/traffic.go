package console

import (
	"slices"

	"github.com/kontiki-log/kontiki/internal/health"
	"github.com/kontiki-log/kontiki/metadata"
)

// flow is the bytes a second that producers send, and that consumers fetch.
type flow struct{ In, Out float64 }

var unknownFlow = flow{unknown, unknown}

func (f flow) plus(other flow) flow { return flow{f.In + other.In, f.Out + other.Out} }

// traffic is the brokers' counts, with what has flowed since the ones before.
type traffic struct {
	counts  Traffic
	brokers map[int32]flow
	topics  map[string]flow // By name.
}

// throughput is what flowed through one broker.
type throughput struct {
	topics map[string]flow // By ID.
	// others is that of the topics that it does not list, and unknown if the broker could not be measured.
	others flow
}

// measureTraffic credits bytes to the broker that counted them, so a change of leader leaves no gap.
func measureTraffic(before, now Traffic, topics []*topicLoad) *traffic {
	t := &traffic{counts: now, brokers: map[int32]flow{}, topics: make(map[string]flow, len(topics))}
	measured := map[int32]throughput{}
	for _, counts := range []Traffic{before, now} {
		for id := range counts {
			if _, done := measured[id]; !done {
				measured[id] = flowsBetween(before[id], now[id])
			}
		}
	}
	byID := map[string]flow{}
	for id, b := range measured {
		t.brokers[id] = b.others
		for topic, f := range b.topics {
			t.brokers[id], byID[topic] = t.brokers[id].plus(f), byID[topic].plus(f)
		}
	}
	for _, topic := range topics {
		t.topics[topic.Name] = byID[topic.ID]
		for id, b := range measured {
			if _, listed := b.topics[topic.ID]; !listed && b.others != (flow{}) && topic.hasReplicaOn(id) {
				t.topics[topic.Name] = unknownFlow
				break
			}
		}
	}
	return t
}

func flowsBetween(before, now *health.Traffic) throughput {
	if before == nil || now == nil || before.Started != now.Started || before.ElapsedMicros >= now.ElapsedMicros {
		return throughput{others: unknownFlow}
	}
	seconds := float64(now.ElapsedMicros-before.ElapsedMicros) / 1e6
	between := func(was, is health.TopicBytes) flow {
		if is.In < was.In || is.Out < was.Out {
			return unknownFlow
		}
		return flow{float64(is.In-was.In) / seconds, float64(is.Out-was.Out) / seconds}
	}
	earlier := make(map[metadata.UUID]health.TopicBytes, len(before.Topics))
	for _, was := range before.Topics {
		earlier[was.ID] = was
	}
	b := throughput{topics: make(map[string]flow, len(now.Topics)), others: between(before.Others, now.Others)}
	for _, is := range now.Topics {
		f := unknownFlow // A topic that a new right has brought into view may have been counted for long.
		if was, known := earlier[is.ID]; known || is.In+is.Out == 0 {
			f = between(was, is)
		}
		b.topics[is.ID.String()] = f
	}
	return b
}

func (t Topic) hasReplicaOn(broker int32) bool {
	return slices.ContainsFunc(t.Partitions, func(p Partition) bool { return slices.Contains(p.Replicas, broker) })
}

// ofTopic is unknown if t is nil, as it is in a reading that failed.
func (t *traffic) ofTopic(name string) flow {
	if t != nil {
		if f, known := t.topics[name]; known {
			return f
		}
	}
	return unknownFlow
}
