//go:build interop

package differential

import (
	"fmt"

	"github.com/twmb/franz-go/pkg/kmsg"
)

func init() {
	txnScenario("TxnVersions", playEveryTxnVersion)
	txnScenario("TxnStates", playTxnStates)
	txnScenario("TxnRandom", playRandomTxns)
	scenario("TxnStaleBump", playStaleBump)
	txnScenario("TxnTimeouts", playTxnTimeouts)
	txnScenario("TxnFeatureLevels", playTxnFeatureLevels)
}

// fill writes to both partitions and to the group.
func (p *txnProducer) fill(s session) {
	s.t.Helper()
	s.expect(p.write(s, 0), p.write(s, 1), p.sendOffset(s))
}

func playEveryTxnVersion(s session) {
	at := s.newStage("a")
	for _, protocol := range txnProtocols {
		s := s.about(protocol.String())
		rounds := max(len(protocol.versions(s, kmsg.Produce)), len(s.versions(kmsg.InitProducerID)))
		for i := range rounds {
			p := s.on(int32(1+i%brokerCount)).newTxnProducer(at, protocol)
			p.version = func(versions []int16) int16 { return versions[i%len(versions)] }
			s.expect(p.start(s))
			p.observe(s.about("new"))
			for _, commit := range []bool{i%4 < 2, i%4 >= 2} {
				p.fill(s)
				p.observe(s.about("open"))
				s.expect(p.end(s, commit))
				p.observe(s.about(fmt.Sprint("ended ", commit)))
			}
		}
	}
}

// txnStates each take a producer that has just started to a state of its coordinator.
var txnStates = map[string]func(session, *txnProducer){
	"empty":     func(session, *txnProducer) {},
	"bumped":    func(s session, p *txnProducer) { s.expect(p.bump(s)) },
	"open":      func(s session, p *txnProducer) { p.fill(s) },
	"committed": func(s session, p *txnProducer) { p.fill(s); s.expect(p.end(s, true)) },
	"aborted":   func(s session, p *txnProducer) { p.fill(s); s.expect(p.end(s, false)) },
	"open again": func(s session, p *txnProducer) {
		p.fill(s)
		s.expect(p.end(s, true), p.write(s, 0))
	},
	"fenced": func(s session, p *txnProducer) { p.fill(s); s.expect(p.start(s)) },
}

// txnSenders each turn a copy of the rightful producer into the sender of a request.
var txnSenders = map[string]func(*txnProducer){
	"owner":          func(*txnProducer) {},
	"epoch-1":        func(p *txnProducer) { p.epoch-- },
	"epoch-2":        func(p *txnProducer) { p.epoch -= 2 },
	"epoch+1":        func(p *txnProducer) { p.become(p.producer, p.epoch+1) },
	"other producer": func(p *txnProducer) { p.become(ownProducer, p.epoch) },
}

// A txnStep is one request, with nothing that should come before it.
type txnStep struct {
	key  kmsg.Key
	send func(*txnProducer, session) bool
}

var txnSteps = map[string]txnStep{
	"commit":       {kmsg.EndTxn, func(p *txnProducer, s session) bool { return p.decide(s, true) }},
	"abort":        {kmsg.EndTxn, func(p *txnProducer, s session) bool { return p.decide(s, false) }},
	"add":          {kmsg.AddPartitionsToTxn, func(p *txnProducer, s session) bool { return p.add(s, 1) }},
	"add group":    {kmsg.AddOffsetsToTxn, (*txnProducer).addGroup},
	"produce near": {kmsg.Produce, func(p *txnProducer, s session) bool { return p.produce(s, 0) }},
	"produce far":  {kmsg.Produce, func(p *txnProducer, s session) bool { return p.produce(s, 1) }},
	"offset":       {kmsg.TxnOffsetCommit, (*txnProducer).commitOffset},
	"bump":         {kmsg.InitProducerID, (*txnProducer).bump},
}

// try sends a step at each version, from a random one on, until Kafka agrees to it.
func (p txnProducer) try(s session, step txnStep) bool {
	versions := p.protocol.versions(s, step.key)
	for _, i := range s.rand.Perm(len(versions)) {
		p.version = func([]int16) int16 { return versions[i] }
		if step.send(&p, s) {
			return true
		}
	}
	return false
}

// playTxnStates sends each request from each sender in each state. A producer serves until
// a request has had an effect.
func playTxnStates(s session) {
	for _, protocol := range txnProtocols {
		inOrder(s.about(protocol.String()), txnStates, func(s session, reach func(session, *txnProducer)) {
			at := s.newStage(fmt.Sprint("a", s.rand.Uint32()))
			var p *txnProducer
			inOrder(s, txnSenders, func(s session, disguise func(*txnProducer)) {
				inOrder(s, txnSteps, func(s session, step txnStep) {
					if p == nil {
						p = s.newTxnProducer(at, protocol)
						s.expect(p.start(s), p.start(s), p.start(s)) // So that there are older epochs.
						reach(s.about("before"), p)
					}
					sender, before := *p, p.settle(s)
					disguise(&sender)
					if before.State == "Ongoing" && step.key == kmsg.InitProducerID && sender.epoch != p.epoch {
						return // The outcomes differ: see playStaleBump.
					}
					if sender.try(s, step) || p.settle(s).ProducerEpoch != before.ProducerEpoch {
						p.observe(s.about("after"))
						p.retire(s)
						p = nil
					}
				})
				if p != nil {
					p.observe(s.about("refused"))
				}
			})
			if p != nil {
				p.retire(s)
			}
		})
	}
}

// playRandomTxns has an owner work, restart and skip steps, while its earlier selves send late requests.
func playRandomTxns(s session) {
	for round := range 6 {
		s := s.about(fmt.Sprint("round ", round))
		p := s.on(pick[int32](s, 1, 2)).newTxnProducer(s.newStage(fmt.Sprint("a", round)), txnProtocols[round%2])
		s.expect(p.start(s))
		var selves []txnProducer
		for range 50 {
			selves = append(selves, *p)
			actor, state := p, p.settle(s)
			// Not from the same epoch: after an old sequence number, Kafka can refuse the right one.
			if self := pick(s, selves[max(0, len(selves)-8):]...); self.epoch != p.epoch && s.rand.IntN(2) == 0 {
				actor = &self
			}
			mayBump := state.State != "Ongoing" || actor.epoch == state.ProducerEpoch // See playStaleBump.
			if !actor.wander(s, mayBump) && actor == p && s.rand.IntN(2) == 0 {
				p.protocol = pick(s, p.protocol, p.protocol, verifying, bumping)
				s.expect(p.start(s))
			}
			p.observe(s)
		}
		p.retire(s)
	}
}

func (p *txnProducer) wander(s session, mayBump bool) bool {
	switch action := s.rand.IntN(20); {
	case action < 7:
		return p.write(s, s.rand.Int32N(brokerCount))
	case action < 9:
		return p.produce(s, s.rand.Int32N(brokerCount))
	case action < 12:
		return p.sendOffset(s)
	case action < 13:
		return p.commitOffset(s)
	case action < 19 || !mayBump:
		return p.end(s, pick(s, true, false))
	default:
		return p.bump(s)
	}
}

// playStaleBump has a fenced instance ask for a new epoch while its successor has a transaction open.
func playStaleBump(s session) {
	at := s.newStage("a")
	for _, protocol := range txnProtocols {
		p := s.newTxnProducer(at, protocol)
		s.expect(p.start(s))
		zombie := *p
		s.expect(p.start(s), p.write(s, 0))
		s.expect(!zombie.bump(s))
		p.settle(s.about("successor"))
		s.expect(p.start(s.ignoring("ProducerEpoch")))
	}
}

func playTxnTimeouts(s session) {
	at := s.newStage("a")
	for _, version := range s.versions(kmsg.InitProducerID) {
		s := s.about("limit")
		known, unknown := s.newTxnProducer(at, bumping), s.newTxnProducer(at, bumping)
		s.expect(known.start(s), known.write(s, 0))
		for _, millis := range []int32{maxTransactionMillis + 1, 0, -1} {
			for _, p := range []*txnProducer{known, unknown} {
				req := p.initRequest(s)
				req.Version, req.TransactionTimeoutMillis = version, millis
				ask(s, req)
				ask(s.on(2), req)
				p.settle(s)
			}
		}
		s.expect(known.end(s, true))
		known.retire(s)
	}

	// These transactions have partitions but no records, since a write would race with the abort.
	for _, protocol := range txnProtocols {
		inOrder(s.about(protocol.String()), txnSteps, func(s session, step txnStep) {
			p := s.newTxnProducer(at, protocol)
			req := p.initRequest(s)
			req.TransactionTimeoutMillis = 1
			s.expect(p.initWith(s, req))
			if protocol == verifying {
				s.expect(p.add(s, 0, 1))
			} else {
				ask(s, &kmsg.AddPartitionsToTxnRequest{Version: 5, Transactions: []kmsg.AddPartitionsToTxnRequestTransaction{p.enlistment(false, 0, 1)}})
			}
			await(s, p.describeRequest(), func(r *kmsg.DescribeTransactionsResponse) bool {
				return r.TransactionStates[0].State == "CompleteAbort"
			})
			p.try(s.about("late"), step)
			p.observe(s.about("late"))
			p.retire(s)
		})
	}
}

// playTxnFeatureLevels has clients of the older protocol, as the lower levels tell them to be.
func playTxnFeatureLevels(s session) {
	const feature, upgrade, downgrade = "transaction.version", 1, 2
	at := s.newStage("a")
	defer func() {
		ask(s, featureRequest(2, feature, 2, upgrade))
		awaitFeatureLevel(s, feature, 2)
	}()
	ask(s, featureRequest(2, feature, 3, upgrade))
	for _, level := range []int16{1, 0} {
		s := s.about(fmt.Sprint("level ", level))
		// Kafka cannot end a transaction of version 2 at level 0, whose records have no room for it.
		across := s.newTxnProducer(at, txnProtocols[level])
		s.expect(across.start(s))
		across.fill(s)
		ask(s, featureRequest(2, feature, level, downgrade))
		awaitFeatureLevel(s, feature, level)
		s.expect(across.end(s, true))
		across.retire(s)

		p := s.newTxnProducer(at, verifying)
		s.expect(p.start(s))
		p.fill(s)
		s.expect(p.end(s, true))
		p.fill(s)
		p.retire(s)
	}
}
