//go:build interop

package differential

import (
	"fmt"

	"github.com/twmb/franz-go/pkg/kmsg"
)

// stalledTxns have written to broker 2. While it is down they stay in the states that
// otherwise pass too quickly to be compared.
type stalledTxns struct {
	producers []*txnProducer
	// orphans have broker 2 as their coordinator.
	orphans []*txnProducer
}

func (s session) openForOutage() (t stalledTxns) {
	at := s.newStage("stalled")
	for _, protocol := range txnProtocols {
		for range 2 {
			p := s.newTxnProducerIn(at, protocol, 1)
			s.expect(p.start(s), p.start(s), p.write(s, 1))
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
		inOrder(s, map[string]txnProducer{"before": before, "after": *p}, func(s session, sender txnProducer) {
			for _, name := range []string{"commit", "abort", "add", "add group", "produce near", "offset"} {
				txnSteps[name].send(&sender, s.about(name))
			}
		})
		ask(s.about("start"), p.initRequest(s))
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
	at := t.producers[0].stage
	for node := int32(1); node <= brokerCount; node++ {
		await(s.on(node), metadataRequest(12, at.name), func(r *kmsg.MetadataResponse) bool {
			return r.Topics[0].Partitions[0].Leader > 0 && r.Topics[0].Partitions[1].Leader > 0
		})
	}
	// Kafka looks for the leaders of waiting markers when it has another to send.
	nudge := s.newTxnProducerIn(at, bumping, 1)
	s.expect(nudge.start(s), nudge.write(s, 0), nudge.end(s, true))
	for _, p := range t.producers {
		p.settle(s)
	}
	for _, p := range t.producers {
		p.retire(s)
	}
}
