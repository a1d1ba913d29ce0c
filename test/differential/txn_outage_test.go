//go:build interop

package differential

import (
	"fmt"

	"github.com/twmb/franz-go/pkg/kmsg"
)

// stalledTxns have written to a partition that takes no marker while broker 2 is down, so
// they stay in the states that otherwise pass too quickly to be compared.
type stalledTxns struct {
	strict    topic
	producers []*txnProducer
	// orphans have broker 2 as their coordinator.
	orphans []*txnProducer
}

func (s session) openForOutage() (t stalledTxns) {
	at := s.newStage("stalled")
	t.strict = s.createTopic("strict", [][]int32{{1, 2}}, "min.insync.replicas", "2")
	for _, protocol := range txnProtocols {
		for range 2 {
			p := s.newTxnProducerIn(at, protocol, 1)
			s.expect(p.start(s))
			elsewhere := *p
			elsewhere.topic = t.strict
			s.expect(elsewhere.write(s, 0))
			t.producers = append(t.producers, p)
		}
		orphan := s.on(2).newTxnProducerIn(at, protocol, 1)
		s.expect(orphan.start(s))
		t.orphans = append(t.orphans, orphan)
	}
	return t
}

func (t stalledTxns) decide(s session) {
	for i, p := range t.producers {
		commit := i%2 == 0
		s := s.about(fmt.Sprint(p.protocol, " prepared ", commit))
		before := *p
		s.expect(p.decide(s, commit))
		ask(s, p.describeRequest())
		for _, name := range []string{"commit", "abort", "produce near", "offset"} {
			sender := before
			txnSteps[name].send(&sender, s.about("late").about(name))
		}
		// What belongs to the next transaction waits a second in Kontiki, so each producer sends one such request.
		switch s := s.about("early"); i {
		case 0:
			p.add(s, 0)
		case 1:
			ask(s, p.initRequest(s))
		case 2:
			p.decide(s, false)
		default:
			p.produce(s, 0)
			p.commitOffset(s)
		}
		ask(s, p.describeRequest())
	}
	s.listTransactions(&kmsg.ListTransactionsRequest{StateFilters: []string{"PrepareCommit", "PrepareAbort"}})
	for _, p := range t.orphans {
		s := s.about(fmt.Sprint(p.protocol, " no coordinator"))
		ask(s, &kmsg.FindCoordinatorRequest{Version: 6, CoordinatorType: 1, CoordinatorKeys: []string{p.id}})
		p.produce(s, 0)
		p.commitOffset(s)
	}
}

func (t stalledTxns) complete(s session) {
	for _, p := range t.producers {
		p.settle(s)
	}
	// The markers land in any order, so only their effect is compared.
	stable := offsetRequest(t.strict, 0, -1)
	stable.IsolationLevel = 1
	s.expect(ask(s, stable).(*kmsg.ListOffsetsResponse).Topics[0].Partitions[0].Offset == int64(3*len(t.producers)))
	s.on(2).awaitHighWatermark(t.producers[0].topic, 1, 0)
	for _, p := range t.producers {
		p.retire(s)
	}
}
