//go:build interop

package differential

import (
	"fmt"
	"slices"
	"strings"

	"github.com/twmb/franz-go/pkg/kmsg"

	"github.com/kontiki-log/kontiki/internal/batch"
)

func init() {
	txnScenario("TxnAddresses", playMisaddressedTxns)
	txnScenario("TxnPartitions", playTxnPartitions)
	txnScenario("TxnWrites", playOddTxnWrites)
	txnScenario("TxnOffsets", playTxnOffsets)
	txnScenario("TxnListing", playTxnListing)
}

// playMisaddressedTxns sends each request with an ID that the broker does not have.
func playMisaddressedTxns(s session) {
	at := s.newStage("a")
	for _, protocol := range txnProtocols {
		p := s.newTxnProducer(at, protocol)
		s.expect(p.start(s))
		inOrder(s.about(protocol.String()), map[string]func(*txnProducer){
			"unknown ID":   func(p *txnProducer) { p.id = s.group(fmt.Sprint("unknown", protocol)) },
			"empty ID":     func(p *txnProducer) { p.id = "" },
			"wrong broker": func(p *txnProducer) { p.coordinator, p.groupCoordinator = 2, 3-p.groupCoordinator },
		}, func(s session, change func(*txnProducer)) {
			sender := *p
			change(&sender)
			for _, name := range []string{"commit", "abort", "add", "add group", "offset", "bump"} {
				sender.try(s.about(name), txnSteps[name])
			}
			if sender.id != p.id {
				sender.try(s.about("produce"), txnSteps["produce far"])
			}
			sender.settle(s)
		})
		for _, half := range []txnProducer{{producer: p.producer, epoch: -1}, {producer: -1, epoch: p.epoch}} {
			req := p.initRequest(s)
			req.Version, req.ProducerID, req.ProducerEpoch = 5, half.producer, half.epoch
			ask(s.about("half an identity"), req)
		}
		p.retire(s)
	}
}

func playTxnPartitions(s session) {
	at := s.newStage("a")
	for _, version := range s.versions(kmsg.AddPartitionsToTxn) {
		p, q, far := s.newTxnProducer(at, verifying), s.newTxnProducer(at, verifying), s.on(2).newTxnProducer(at, verifying)
		s.expect(p.start(s), q.start(s), far.start(s))
		send := func(s session, asked ...kmsg.AddPartitionsToTxnRequestTransaction) {
			req := p.addRequest(s)
			req.Version, req.Topics, req.Transactions = version, nil, asked
			for _, t := range asked[0].Topics {
				req.Topics = append(req.Topics, kmsg.AddPartitionsToTxnRequestTopic{Topic: t.Topic, Partitions: t.Partitions})
			}
			ask(s, req)
			p.settle(s)
			q.settle(s)
		}
		absent, stale := p.enlistment(false, 0), q.enlistment(true, 0)
		absent.Topics = append(absent.Topics, kmsg.AddPartitionsToTxnRequestTransactionTopic{Topic: s.name("absent"), Partitions: []int32{0}})
		stale.ProducerEpoch++
		send(s.about("absent topic"), absent, q.enlistment(true, 0))
		send(s.about("absent partition"), p.enlistment(false, 0, 2, -1), q.enlistment(true, 0, 2))
		send(s.about("no partitions"), p.enlistment(false))
		send(s.about("several"), p.enlistment(false, 0, 0), q.enlistment(false, 1), far.enlistment(false, 0))
		send(s.about("verify"), p.enlistment(true, 0, 1), stale, far.enlistment(true, 0))
		send(s.about("again"), p.enlistment(false, 1, 0), q.enlistment(true, 1))
		s.expect(p.end(s, true))
		send(s.about("verify ended"), p.enlistment(true, 0))
		s.expect(q.start(s))
		p.retire(s)
	}

	for _, protocol := range txnProtocols {
		s := s.about("deleted topic")
		p := s.newTxnProducer(at, protocol)
		s.expect(p.start(s), p.write(s, 0))
		doomed := *p
		doomed.stage, doomed.sequences = s.newStage(fmt.Sprint("doomed", protocol)), [brokerCount]int32{}
		doomed.fill(s)
		ask(s, &kmsg.DeleteTopicsRequest{Version: 5, TimeoutMillis: timeoutMillis, TopicNames: []string{doomed.name}})
		for node := int32(1); node <= brokerCount; node++ {
			await(s.on(node), metadataRequest(12, doomed.name), func(r *kmsg.MetadataResponse) bool { return r.Topics[0].ErrorCode != 0 })
		}
		s.expect(p.end(s, true))
		p.retire(s)
	}
}

// oddTxnWrites each change a request that would be right.
var oddTxnWrites = map[string]func(*kmsg.ProduceRequest, *batch.BuildOptions){
	"no transactional ID": func(req *kmsg.ProduceRequest, _ *batch.BuildOptions) { req.TransactionID = nil },
	"not transactional":   func(_ *kmsg.ProduceRequest, o *batch.BuildOptions) { o.Transactional, o.Idempotent = false, true },
	"no producer":         func(_ *kmsg.ProduceRequest, o *batch.BuildOptions) { *o = batch.BuildOptions{} },
	"control":             func(_ *kmsg.ProduceRequest, o *batch.BuildOptions) { o.Control = true },
	"gap":                 func(_ *kmsg.ProduceRequest, o *batch.BuildOptions) { o.BaseSequence += 5 },
	"sequence 0":          func(_ *kmsg.ProduceRequest, o *batch.BuildOptions) { o.BaseSequence = 0 },
	"acks=1":              func(req *kmsg.ProduceRequest, _ *batch.BuildOptions) { req.Acks = 1 },
	"other partitions": func(req *kmsg.ProduceRequest, o *batch.BuildOptions) {
		for _, partition := range []int32{1, 2} {
			req.Topics[0].Partitions = append(req.Topics[0].Partitions, kmsg.ProduceRequestTopicPartition{Partition: partition, Records: records(*o, 10)})
		}
	},
}

func playOddTxnWrites(s session) {
	for _, protocol := range txnProtocols {
		at := s.newStage(fmt.Sprint("a", protocol))
		inOrder(s.about(protocol.String()), map[string]func(session, *txnProducer){
			"first":  func(session, *txnProducer) {},
			"second": func(s session, p *txnProducer) { s.expect(p.write(s, 0)) },
			"next":   func(s session, p *txnProducer) { s.expect(p.write(s, 0), p.end(s, true)) },
		}, func(s session, reach func(session, *txnProducer)) {
			inOrder(s, oddTxnWrites, func(s session, change func(*kmsg.ProduceRequest, *batch.BuildOptions)) {
				p := s.newTxnProducer(at, protocol)
				s.expect(p.start(s))
				reach(s, p)
				req, o := p.produceRequest(s, 0), p.batchOptions(0)
				change(req, &o)
				// Kafka adds a partition even for a malformed batch, and Kontiki does not.
				if protocol == verifying || o.Control {
					s.expect(p.add(s, 0))
				}
				req.Topics[0].Partitions[0].Records = records(o, 10, 20)
				ask(s, req)
				p.observe(s.about("after"))
				p.retire(s)
			})
		})
	}
}

func (p *txnProducer) commitAs(s session, m classicMember) {
	req := p.offsetsRequest(s)
	req.Group, req.MemberID, req.InstanceID, req.Generation = m.group, m.id, m.instance, m.generation
	ask(s, req)
}

func playTxnOffsets(s session) {
	at := s.newStage("a")
	topics := []topic{at.topic, {s.name("absent"), absentID}}
	for _, protocol := range txnProtocols {
		s := s.about(protocol.String())
		p, q := s.newTxnProducerIn(at, protocol, 1), s.on(2).newTxnProducerIn(at, protocol, 1)
		q.group = p.group
		s.expect(p.start(s), q.start(s))
		for range 50 {
			switch actor := pick(s, p, q); s.rand.IntN(8) {
			case 0:
				actor.end(s, pick(s, true, false))
			case 1:
				ask(s.about("plain"), drawCommit(s, p.group, topics))
			case 2:
				ask(s, drawOffsetDelete(s, p.group, topics))
			case 3, 4:
				s.expect(actor.sendOffset(s))
			default:
				s.expect(protocol == bumping || actor.addGroup(s))
				req := actor.offsetsRequest(s)
				req.Topics = nil
				for _, t := range drawCommit(s, p.group, topics).Topics {
					asked := kmsg.TxnOffsetCommitRequestTopic{Topic: t.Topic, TopicID: t.TopicID}
					for _, c := range t.Partitions {
						asked.Partitions = append(asked.Partitions, kmsg.TxnOffsetCommitRequestTopicPartition{
							Partition: c.Partition, Offset: c.Offset, LeaderEpoch: c.LeaderEpoch, Metadata: c.Metadata,
						})
					}
					req.Topics = append(req.Topics, asked)
				}
				ask(s.about("odd"), req)
			}
			ask(s, drawOffsetFetch(s, []string{p.group}, topics))
			ask(s, &kmsg.OffsetFetchRequest{Version: 7, Group: p.group, RequireStable: true})
		}
		s.expect(q.start(s), p.sendOffset(s))
		ask(s.about("deleted group"), &kmsg.DeleteGroupsRequest{Version: 2, Groups: []string{p.group}})
		s.expect(p.end(s, true))
		p.retire(s)
		playTxnMembers(s, p)
	}
}

// playTxnMembers commits in the name of members, true and false, of each kind of group (KIP-447).
func playTxnMembers(s session, p *txnProducer) {
	classic := s.newGroup(fmt.Sprint("classic", p.protocol), p.topic)
	classic.instance = new("i")
	classic.join(s, 9)
	consumer := consumerMember{group: s.promptGroup(fmt.Sprint("consumer", p.protocol)), id: fmt.Sprint("m", s.rand.Int()), topics: []string{p.name}}
	consumer.send(s, consumer.fullRequest(1, 0, nil))
	s.expect(p.sendOffset(s))
	try := func(s session, m classicMember) {
		for _, version := range p.protocol.versions(s, kmsg.TxnOffsetCommit) {
			sender := *p
			sender.version = func([]int16) int16 { return version }
			inOrder(s, map[string]classicMember{
				"member":         m,
				"older":          {id: m.id, generation: m.generation - 1},
				"newer":          {id: m.id, generation: m.generation + 1},
				"no generation":  {id: m.id, generation: -1},
				"stranger":       {id: "nobody", generation: m.generation},
				"other instance": {id: "nobody", instance: new("i"), generation: m.generation},
				"no member":      {generation: m.generation},
				"tool":           {generation: -1},
			}, func(s session, as classicMember) {
				as.group = m.group
				sender.commitAs(s, as)
			})
		}
		ask(s, &kmsg.OffsetFetchRequest{Version: 7, Group: m.group, RequireStable: true})
	}
	try(s.about("completing"), classic)
	ask(s, classic.syncRequest(5))
	try(s.about("stable"), classic)
	try(s.about("consumer"), classicMember{group: consumer.group, id: consumer.id, generation: consumer.epoch})
	try(s.about("absent group"), classicMember{group: s.group(fmt.Sprint("absent", p.protocol)), id: "nobody", generation: 1})
	s.expect(p.end(s, true))
	for _, group := range []string{classic.group, consumer.group} {
		ask(s, &kmsg.OffsetFetchRequest{Version: 7, Group: group, RequireStable: true})
	}
	ask(s, classic.leaveRequest(5))
	s.disband(consumer.group)
	p.retire(s)
}

// listTransactions compares only the transactions of this scenario.
func (s session) listTransactions(req *kmsg.ListTransactionsRequest) {
	own := func(c client, req kmsg.Request) *kmsg.ListTransactionsResponse {
		resp := poll(s, c, req, func(*kmsg.ListTransactionsResponse) bool { return true })
		resp.TransactionStates = append([]kmsg.ListTransactionsResponseTransactionState{}, slices.DeleteFunc(resp.TransactionStates,
			func(t kmsg.ListTransactionsResponseTransactionState) bool {
				return !strings.HasSuffix(t.TransactionalID, s.suffix)
			})...)
		return resp
	}
	s.compare(req, own(s.kafka, req), own(s.kontiki, s.run.aliases.translate(req)))
}

func playTxnListing(s session) {
	at := s.newStage("a")
	var all []*txnProducer
	ids, producers := []string{"", s.group("absent")}, []int64{ownProducer}
	inOrder(s, txnStates, func(s session, reach func(session, *txnProducer)) {
		p := s.on(pick[int32](s, 1, 1, 2)).newTxnProducer(at, pick(s, txnProtocols...))
		s.expect(p.start(s))
		reach(s, p)
		all, ids, producers = append(all, p), append(ids, p.id), append(producers, p.producer)
	})
	states := []string{"Empty", "Ongoing", "CompleteCommit", "CompleteAbort", "PrepareCommit", "PrepareAbort", "PrepareEpochFence", "Dead", "ongoing", "other", ""}
	for _, version := range s.versions(kmsg.ListTransactions) {
		for range 40 {
			s.on(pick[int32](s, 1, 1, 2)).listTransactions(&kmsg.ListTransactionsRequest{
				Version: version, StateFilters: pick(s, nil, distinct(s, states...)), ProducerIDFilters: pick(s, nil, nil, distinct(s, producers...)),
				DurationFilterMillis:   pick[int64](s, -1, -1, -5, maxTransactionMillis),
				TransactionalIDPattern: pick(s, nil, nil, new(""), new("t"), new("t1.*"), new(".*"), new("x|t.*"), new("(")),
			})
		}
	}
	ask(s, &kmsg.DescribeTransactionsRequest{})
	ask(s.about("repeated"), &kmsg.DescribeTransactionsRequest{TransactionalIDs: []string{ids[2], ids[2]}})
	for range 20 {
		ask(s.on(pick[int32](s, 1, 2)), &kmsg.DescribeTransactionsRequest{TransactionalIDs: distinct(s, ids...)})
		ask(s.on(pick[int32](s, 1, 2)), producersRequest(pick(s, at.topic, at.topic, topic{name: s.name("absent")}, topic{name: "a b"}), drawPartitions(s)...))
	}
	ask(s, &kmsg.DescribeProducersRequest{})
	ask(s, producersRequest(at.topic))
	ask(s.about("repeated"), producersRequest(at.topic, 0, 0))
	for _, p := range all {
		s.expect(p.start(s))
	}
	all[0].retire(s)
}
