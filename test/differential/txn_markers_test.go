//go:build interop

package differential

import (
	"fmt"

	"github.com/twmb/franz-go/pkg/kmsg"

	"github.com/kontiki-log/kontiki/internal/batch"
)

func init() {
	txnScenario("TxnMarkers", playMarkers)
	txnScenario("TxnReadCommitted", playReadCommitted)
}

func markerTopics(name string, partitions ...int32) []kmsg.WriteTxnMarkersRequestMarkerTopic {
	return []kmsg.WriteTxnMarkersRequestMarkerTopic{{Topic: name, Partitions: partitions}}
}

func markersRequest(version int16, markers ...kmsg.WriteTxnMarkersRequestMarker) *kmsg.WriteTxnMarkersRequest {
	return &kmsg.WriteTxnMarkersRequest{Version: version, Markers: markers}
}

func playMarkers(s session) {
	// Markers of producers that no coordinator knows, among their plain writes.
	for _, version := range s.versions(kmsg.WriteTxnMarkers) {
		t := s.createTopic(fmt.Sprint("t", version), [][]int32{{1, 2}, {2, 1}, {1, 2}})
		ask(s.about("none"), markersRequest(version))
		ask(s.about("no topics"), markersRequest(version, kmsg.WriteTxnMarkersRequestMarker{ProducerID: ownProducer}))
		for i := range int16(40) {
			producer, epoch := ownProducer+s.rand.Int64N(3), i/8+pick[int16](s, 0, 0, 1, 2)
			if s.rand.IntN(4) == 0 {
				ask(s, produceRequest(11, produceTopic(t, 0, records(batch.BuildOptions{ProducerID: producer, ProducerEpoch: epoch}, 10))))
				continue
			}
			ask(s, markersRequest(version, kmsg.WriteTxnMarkersRequestMarker{
				ProducerID: producer, ProducerEpoch: epoch, Committed: pick(s, true, false), TransactionVersion: pick[int8](s, 0, 1, 2),
				CoordinatorEpoch: int32(i/8) + pick[int32](s, -1, 0, 0, 1), Topics: markerTopics(pick(s, t.name, t.name, t.name, s.name("absent")), drawPartitions(s)...),
			}))
			ask(s, producersRequest(t, 0, 2))
		}
		ask(s.about("several"), markersRequest(version,
			kmsg.WriteTxnMarkersRequestMarker{ProducerID: ownProducer + 8, Topics: markerTopics(t.name, 0)},
			kmsg.WriteTxnMarkersRequestMarker{ProducerID: ownProducer + 9, Topics: append(markerTopics(t.name, 2), markerTopics(offsetsTopic, 0, 1, 2)...)}))
		for _, partition := range []int32{0, 2} {
			end := ask(s, committedFetch(12, t, fetchPartition(partition, 0))).(*kmsg.FetchResponse).Topics[0].Partitions[0].HighWatermark
			s.on(2).awaitHighWatermark(t, partition, end)
			ask(s.on(2).about("follower"), producersRequest(t, partition))
		}
	}

	// Markers for an open transaction, as from an operator's tool or a late coordinator.
	at := s.newStage("a")
	for _, protocol := range txnProtocols {
		for _, markerVersion := range []int8{0, 2} {
			for _, step := range []int16{-1, 0, 1} {
				s := s.about(fmt.Sprintf("%v open, marker of TV%d at epoch%+d", protocol, markerVersion, step))
				p := s.newTxnProducerIn(at, protocol, 1)
				s.expect(p.start(s), p.start(s))
				p.fill(s)
				req := markersRequest(2, kmsg.WriteTxnMarkersRequestMarker{
					ProducerID: p.producer, ProducerEpoch: p.epoch + step, TransactionVersion: markerVersion, CoordinatorEpoch: pick[int32](s, -1, 0),
					Topics: append(markerTopics(p.name, 0), markerTopics(offsetsTopic, 0)...),
				})
				for range 2 {
					ask(s, req)
					p.observe(s)
				}
				p.retire(s)
			}
		}
	}
}

// playReadCommitted interleaves transactions and plain writes, and reads from everywhere.
func playReadCommitted(s session) {
	at := stage{s.createTopic("a", [][]int32{{1, 2}, {2, 1}}), new([brokerCount]int64)}
	var producers []*txnProducer
	for i := range 4 {
		p := s.on(int32(1+i/2)).newTxnProducer(at, txnProtocols[i%2])
		s.expect(p.start(s))
		producers = append(producers, p)
	}
	for range 8 {
		for range 12 {
			switch p := pick(s, producers...); s.rand.IntN(8) {
			case 0:
				ask(s, produceRequest(12, produceTopic(at.topic, 0, records(batch.BuildOptions{}, s.rand.Int64N(100)))))
			case 1, 2, 3:
				s.expect(p.write(s, 0), p.end(s, pick(s, true, false, false)))
			default:
				s.expect(p.write(s, 0))
			}
		}
		readEverywhere(s, at.topic, 0)
	}

	// The log's start passes the start of an open transaction, and lands between its batches.
	p := producers[0]
	s.expect(p.write(s, 0), p.write(s, 0))
	start := readEverywhere(s, at.topic, 0) - 2
	ask(s, deletionRequest(2, deletionTopic(at.topic, 0, start)))
	readEverywhere(s.about("cut"), at.topic, start)
	for _, p := range producers {
		s.expect(p.start(s))
	}
	readEverywhere(s.about("cut and aborted"), at.topic, start)
	at.read[0] = start
	p.retire(s)
}

// readEverywhere reads partition 0 from start on, and returns its high watermark.
func readEverywhere(s session, t topic, start int64) int64 {
	all := committedFetch(12, t, fetchPartition(0, start))
	leader := ask(s, all).(*kmsg.FetchResponse).Topics[0].Partitions[0]
	end := leader.HighWatermark
	for _, version := range s.versions(kmsg.Fetch) {
		p := fetchPartition(0, start+s.rand.Int64N(end-start+1))
		p.PartitionMaxBytes = pick[int32](s, 1<<20, 1<<20, 1, 200, 500)
		req := committedFetch(version, t, p)
		req.IsolationLevel, req.MinBytes, req.MaxWaitMillis = pick[int8](s, 1, 1, 1, 0), pick[int32](s, 0, 1), 2
		ask(s, req)
	}
	least := int64(90)
	if start > 0 {
		least = 100 // Later than all deleted data, at which Kafka's search would end.
	}
	for _, version := range s.versions(kmsg.ListOffsets) {
		for _, timestamp := range []int64{-1, -2, least + s.rand.Int64N(12)} {
			req := offsetRequest(t, 0, timestamp)
			req.Version, req.IsolationLevel, req.TimeoutMillis = version, pick[int8](s, 1, 1, 0), timeoutMillis
			ask(s, req)
		}
	}
	await(s.on(2).about("follower"), all, func(r *kmsg.FetchResponse) bool {
		p := r.Topics[0].Partitions[0]
		return p.HighWatermark == end && p.LastStableOffset == leader.LastStableOffset && p.LogStartOffset == start
	})
	return end
}
