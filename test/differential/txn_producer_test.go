//go:build interop

package differential

import (
	"fmt"
	"maps"
	"slices"
	"strings"

	"github.com/twmb/franz-go/pkg/kerr"
	"github.com/twmb/franz-go/pkg/kmsg"

	"github.com/kontiki-log/kontiki/internal/batch"
)

// maxTransactionMillis is the default of transaction.max.timeout.ms. No run lasts so long.
const maxTransactionMillis = 900_000

// A txnProtocol is a transaction version, which a client chooses by the versions of its requests.
type txnProtocol int

const (
	verifying txnProtocol = 1 // The client adds partitions, and brokers verify that it did.
	bumping   txnProtocol = 2 // Brokers add partitions, and each transaction has its own epoch.
)

var txnProtocols = []txnProtocol{verifying, bumping}

func (p txnProtocol) String() string { return fmt.Sprint("TV", int(p)) }

// firstBumping has the versions from which a request belongs to transaction version 2.
var firstBumping = map[kmsg.Key]int16{kmsg.Produce: 12, kmsg.TxnOffsetCommit: 5, kmsg.EndTxn: 5}

// versions lists those that a client of the protocol may send.
func (p txnProtocol) versions(s session, key kmsg.Key) []int16 {
	return slices.DeleteFunc(slices.Clone(s.versions(key)), func(version int16) bool {
		if first, ok := firstBumping[key]; ok && (version >= first) != (p == bumping) {
			return true
		}
		return key == kmsg.Produce && version < 3 || key == kmsg.AddPartitionsToTxn && version > 3
	})
}

// A stage is where transactions write: partition i of the topic is led by broker i+1.
type stage struct {
	topic
	// read has the offsets below which both partitions are decided and have been compared.
	read *[brokerCount]int64
}

func (s session) newStage(base string) stage {
	return stage{s.createTopic(base, [][]int32{{1}, {2}}), new([brokerCount]int64)}
}

// A txnProducer builds its requests from what Kafka last told it. A copy is a second
// instance under the same transactional ID.
type txnProducer struct {
	stage
	protocol                      txnProtocol
	id, group                     string
	coordinator, groupCoordinator int32
	producer                      int64
	epoch                         int16
	sequences                     [brokerCount]int32
	// version chooses among those of the protocol.
	version func([]int16) int16
}

// newTxnProducer makes one that the session's broker coordinates, and that has no producer ID yet.
func (s session) newTxnProducer(at stage, protocol txnProtocol) *txnProducer {
	return s.newTxnProducerIn(at, protocol, pick[int32](s, 1, 2))
}

func (s session) newTxnProducerIn(at stage, protocol txnProtocol, groupCoordinator int32) *txnProducer {
	p := &txnProducer{
		stage: at, protocol: protocol, producer: -1, epoch: -1, coordinator: s.node, groupCoordinator: groupCoordinator,
		version: func(versions []int16) int16 { return pick(s, versions...) },
	}
	base := fmt.Sprint("t", s.rand.Uint64())
	p.id, p.group = s.group(base), s.on(p.groupCoordinator).newGroup(base, at.topic).group
	return p
}

func (p *txnProducer) versionOf(s session, key kmsg.Key) int16 {
	return p.version(p.protocol.versions(s, key))
}

func (p *txnProducer) become(producer int64, epoch int16) {
	if producer != p.producer || epoch != p.epoch {
		p.producer, p.epoch, p.sequences = producer, epoch, [brokerCount]int32{}
	}
}

func (p *txnProducer) initRequest(s session) *kmsg.InitProducerIDRequest {
	return &kmsg.InitProducerIDRequest{
		Version: p.versionOf(s, kmsg.InitProducerID), TransactionalID: &p.id, TransactionTimeoutMillis: maxTransactionMillis, ProducerID: -1, ProducerEpoch: -1,
	}
}

// initWith repeats the request, as clients do, while an open transaction is being aborted
// or Kafka is fetching a block of producer IDs.
func (p *txnProducer) initWith(s session, req *kmsg.InitProducerIDRequest) bool {
	resp := await(s.on(p.coordinator), req, func(r *kmsg.InitProducerIDResponse) bool {
		return r.ErrorCode != kerr.ConcurrentTransactions.Code && r.ErrorCode != kerr.CoordinatorLoadInProgress.Code
	})
	if resp.ErrorCode == 0 {
		p.become(resp.ProducerID, resp.ProducerEpoch)
	}
	return resp.ErrorCode == 0
}

// start is what a new instance does. Like the other steps, it reports whether Kafka agreed.
func (p *txnProducer) start(s session) bool { return p.initWith(s, p.initRequest(s)) }

// bump asks for the next epoch (KIP-360).
func (p *txnProducer) bump(s session) bool {
	req := p.initRequest(s)
	req.Version, req.ProducerID, req.ProducerEpoch = max(req.Version, 3), p.producer, p.epoch
	return p.initWith(s, req)
}

func (p *txnProducer) addRequest(s session, partitions ...int32) *kmsg.AddPartitionsToTxnRequest {
	return &kmsg.AddPartitionsToTxnRequest{
		Version: p.versionOf(s, kmsg.AddPartitionsToTxn), TransactionalID: p.id, ProducerID: p.producer, ProducerEpoch: p.epoch,
		Topics: []kmsg.AddPartitionsToTxnRequestTopic{{Topic: p.name, Partitions: partitions}},
	}
}

func (p *txnProducer) add(s session, partitions ...int32) bool {
	return ask(s.on(p.coordinator), p.addRequest(s, partitions...)).(*kmsg.AddPartitionsToTxnResponse).Topics[0].Partitions[0].ErrorCode == 0
}

// enlistment is the producer's part of a request between brokers.
func (p *txnProducer) enlistment(verifyOnly bool, partitions ...int32) kmsg.AddPartitionsToTxnRequestTransaction {
	return kmsg.AddPartitionsToTxnRequestTransaction{
		TransactionalID: p.id, ProducerID: p.producer, ProducerEpoch: p.epoch, VerifyOnly: verifyOnly,
		Topics: []kmsg.AddPartitionsToTxnRequestTransactionTopic{{Topic: p.name, Partitions: partitions}},
	}
}

func (p *txnProducer) addGroup(s session) bool {
	return ask(s.on(p.coordinator), &kmsg.AddOffsetsToTxnRequest{
		Version: p.versionOf(s, kmsg.AddOffsetsToTxn), TransactionalID: p.id, ProducerID: p.producer, ProducerEpoch: p.epoch, Group: p.group,
	}).(*kmsg.AddOffsetsToTxnResponse).ErrorCode == 0
}

func (p *txnProducer) batchOptions(partition int32) batch.BuildOptions {
	return batch.BuildOptions{Transactional: true, ProducerID: p.producer, ProducerEpoch: p.epoch, BaseSequence: p.sequences[partition]}
}

// produceRequest holds two records.
func (p *txnProducer) produceRequest(s session, partition int32) *kmsg.ProduceRequest {
	req := produceRequest(p.versionOf(s, kmsg.Produce), produceTopic(p.topic, partition, records(p.batchOptions(partition), s.rand.Int64N(100), s.rand.Int64N(100))))
	req.TransactionID = &p.id
	return req
}

func (p *txnProducer) produce(s session, partition int32) bool {
	ok := ask(s.on(partition+1), p.produceRequest(s, partition)).(*kmsg.ProduceResponse).Topics[0].Partitions[0].ErrorCode == 0
	if ok {
		p.sequences[partition] += 2
	}
	return ok
}

func (p *txnProducer) offsetsRequest(s session) *kmsg.TxnOffsetCommitRequest {
	return &kmsg.TxnOffsetCommitRequest{
		Version: p.versionOf(s, kmsg.TxnOffsetCommit), TransactionalID: p.id, ProducerID: p.producer, ProducerEpoch: p.epoch, Group: p.group, Generation: -1,
		Topics: []kmsg.TxnOffsetCommitRequestTopic{{Topic: p.name, TopicID: p.topic.id, Partitions: []kmsg.TxnOffsetCommitRequestTopicPartition{
			{Partition: pick[int32](s, 0, 1), Offset: s.rand.Int64N(1000), LeaderEpoch: pick[int32](s, -1, 4), Metadata: pick(s, nil, new("note"))},
		}}},
	}
}

func (p *txnProducer) commitOffset(s session) bool {
	return ask(s.on(p.groupCoordinator), p.offsetsRequest(s)).(*kmsg.TxnOffsetCommitResponse).Topics[0].Partitions[0].ErrorCode == 0
}

// write and sendOffset do all that the protocol asks of a client.
func (p *txnProducer) write(s session, partition int32) bool {
	return (p.protocol == bumping || p.add(s, partition)) && p.produce(s, partition)
}

func (p *txnProducer) sendOffset(s session) bool {
	return (p.protocol == bumping || p.addGroup(s)) && p.commitOffset(s)
}

// decide does not wait for the markers.
func (p *txnProducer) decide(s session, commit bool) bool {
	resp := ask(s.on(p.coordinator), &kmsg.EndTxnRequest{
		Version: p.versionOf(s, kmsg.EndTxn), TransactionalID: p.id, ProducerID: p.producer, ProducerEpoch: p.epoch, Commit: commit,
	}).(*kmsg.EndTxnResponse)
	if resp.ErrorCode == 0 && p.protocol == bumping {
		p.become(resp.ProducerID, resp.ProducerEpoch)
	}
	return resp.ErrorCode == 0
}

func (p *txnProducer) end(s session, commit bool) bool {
	ok := p.decide(s, commit)
	p.settle(s)
	return ok
}

func (p *txnProducer) describeRequest() *kmsg.DescribeTransactionsRequest {
	return &kmsg.DescribeTransactionsRequest{TransactionalIDs: []string{p.id}}
}

// settle waits until the markers of a decided transaction are written, and describes it.
func (p *txnProducer) settle(s session) kmsg.DescribeTransactionsResponseTransactionState {
	return await(s.on(p.coordinator), p.describeRequest(), func(r *kmsg.DescribeTransactionsResponse) bool {
		return !strings.HasPrefix(r.TransactionStates[0].State, "Prepare")
	}).TransactionStates[0]
}

func committedFetch(version int16, t topic, partition kmsg.FetchRequestTopicPartition) *kmsg.FetchRequest {
	req := fetchRequest(version, fetchTopic(t, partition))
	req.IsolationLevel = 1
	return req
}

func producersRequest(t topic, partitions ...int32) *kmsg.DescribeProducersRequest {
	return &kmsg.DescribeProducersRequest{Topics: []kmsg.DescribeProducersRequestTopic{{Topic: t.name, Partitions: partitions}}}
}

// observe compares all that shows a transaction, and reports whether any reader is held back.
func (p *txnProducer) observe(s session) (held bool) {
	p.settle(s)
	for partition := range int32(brokerCount) {
		s := s.on(partition + 1)
		ask(s, producersRequest(p.topic, partition))
		req := committedFetch(s.anyVersion(kmsg.Fetch), p.topic, fetchPartition(partition, p.read[partition]))
		fetched := ask(s, req).(*kmsg.FetchResponse).Topics[0].Partitions[0]
		p.read[partition], held = fetched.LastStableOffset, held || fetched.LastStableOffset != fetched.HighWatermark
	}
	offsets := ask(s.on(p.groupCoordinator), &kmsg.OffsetFetchRequest{
		Version: 7, Group: p.group, RequireStable: true, Topics: []kmsg.OffsetFetchRequestTopic{{Topic: p.name, Partitions: []int32{0, 1}}},
	}).(*kmsg.OffsetFetchResponse)
	return held || slices.ContainsFunc(offsets.Topics[0].Partitions, func(p kmsg.OffsetFetchResponseTopicPartition) bool { return p.ErrorCode != 0 })
}

// retire has a new instance abort what is open, after which nothing on the stage may hang.
func (p *txnProducer) retire(s session) {
	s.t.Helper()
	s = s.about("retired")
	s.expect(p.start(s))
	if p.observe(s) {
		s.t.Errorf("%s: a transaction is left hanging", s.label)
	}
}

// expect stops a scenario whose script has gone wrong, since it would compare only refusals.
func (s session) expect(agreed ...bool) {
	s.t.Helper()
	if i := slices.Index(agreed, false); i >= 0 {
		s.t.Fatalf("%s: Kafka refused step %d of %d", s.label, i+1, len(agreed))
	}
}

// inOrder visits cases by name, so that a seed decides all that is drawn.
func inOrder[V any](s session, cases map[string]V, visit func(session, V)) {
	for _, name := range slices.Sorted(maps.Keys(cases)) {
		visit(s.about(name), cases[name])
	}
}
