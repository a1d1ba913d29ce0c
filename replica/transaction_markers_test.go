package replica

import (
	"math"
	"testing"
	"testing/synctest"
	"time"

	"github.com/kontiki-log/kontiki/internal/batch"
	"github.com/kontiki-log/kontiki/internal/wire"
	"github.com/kontiki-log/kontiki/logstore"
	"github.com/kontiki-log/kontiki/metadata"
)

func TestR35R36AMarkerCountsOnceItIsReplicated(t *testing.T) {
	inWorld(t, func(t *testing.T, w *world) {
		leader, x := w.brokers[1], transactor{id: 7, version: 2}
		x.write(leader, 0, "a")
		leader.acksOne("b")
		w.replicateAll(1, 2, 3)
		commit := x.commit(leader)
		w.catchUp(2, 1)
		expect(t, "on two of three replicas", commit.String(), "waiting")
		expect(t, "reader", w.readCommitted(1, 0), `"" lso=0 hw=2`)
		expect(t, "a follower's reader", w.readCommitted(2, 0), `"" lso=0 hw=2`)
		w.replicateAll(1, 3, 2)
		expect(t, "on all", commit.String(), "NONE")
		expect(t, "reader", w.readCommitted(1, 0), `"ab" lso=3 hw=3`)
		expect(t, "a follower's reader", w.readCommitted(2, 0), `"ab" lso=3 hw=3`)
	})
}

func TestMarkersFailAsWritesWithAcksAllDo(t *testing.T) {
	inWorld(t, func(t *testing.T, w *world) {
		leader, x := w.brokers[1], transactor{id: 7, version: 2}
		expect(t, "on a follower", x.commit(w.brokers[2]).String(), "NOT_LEADER_FOR_PARTITION")
		expect(t, "of no producer", leader.mark(batch.Marker{ProducerID: -1}, 1).String(), "INVALID_PRODUCER_EPOCH")
		unknown := []MarkerWrite{{TopicPartition: TopicPartition{Topic: "orders", Index: 9}}}
		leader.WriteMarkers(unknown, time.Second, func() {})
		expect(t, "of no partition", codeName(wire.Code(unknown[0].Err)), "UNKNOWN_TOPIC_OR_PARTITION")

		slow := x.commit(leader)
		time.Sleep(time.Second)
		synctest.Wait()
		expect(t, "unconfirmed", slow.String(), "REQUEST_TIMED_OUT")
		retry := x.commit(leader)
		expect(t, "its retry", retry.String(), "waiting")
		w.assign(1, 1)
		expect(t, "once the ISR has shrunk", retry.String(), "NOT_ENOUGH_REPLICAS_AFTER_APPEND")
		expect(t, "below the minimum ISR", x.commit(leader).String(), "NOT_ENOUGH_REPLICAS")
	})
}

func TestR34R50ADelayedMarkerDoesNotEndTheNextTransaction(t *testing.T) {
	inSoloWorld(t, func(t *testing.T, w *world, b *testBroker) {
		x := transactor{id: 7, version: 2}
		x.write(b, 0, "a")
		expect(t, "commit", x.commit(b).String(), "NONE")
		expect(t, "a retry", x.commit(b).String(), "NONE")
		expect(t, "a delayed batch", x.write(b, 1, "late"), "INVALID_PRODUCER_EPOCH")
		x.next().write(b, 0, "b")
		before := w.readCommitted(1, 0)
		expect(t, "a retry within the next transaction", x.commit(b).String(), "INVALID_PRODUCER_EPOCH")
		expect(t, "reader", w.readCommitted(1, 0), before)
		expect(t, "abort", x.next().abort(b).String(), "NONE")
		expect(t, "values", visible(t, only(<-b.poll(stable(w.consumerFetch(0))))), "a")
	})
}

func TestR35ADeposedCoordinatorIsRefusedByEveryLeader(t *testing.T) {
	inWorld(t, func(t *testing.T, w *world) {
		x := transactor{id: 7, version: 1}
		x.write(w.brokers[1], 0, "a")
		w.brokers[1].mark(x.marker(true, 5), 1)
		x.write(w.brokers[1], 1, "b")
		expect(t, "late commit", w.brokers[1].mark(x.marker(true, 4), 1).String(), "TRANSACTION_COORDINATOR_FENCED")
		w.replicateAll(1, 2, 3)
		w.start(2, w.stop(2))
		w.assign(2, 1, 2, 3)
		expect(t, "at the next leader", w.brokers[2].mark(x.marker(true, 4), 1).String(), "TRANSACTION_COORDINATOR_FENCED")
		w.replicateAll(2, 1, 3)
		expect(t, "reader", w.readCommitted(2, 0), `"a" lso=2 hw=3`)
	})
}

func TestR24R36ATruncatedMarkerLeavesItsTransactionOpen(t *testing.T) {
	for commit, wanted := range map[bool]string{true: `"ab" lso=3 hw=3`, false: `"b" lso=3 hw=3`} {
		inWorld(t, func(t *testing.T, w *world) {
			x := transactor{id: 7, version: 2}
			x.write(w.brokers[1], 0, "a")
			w.replicateAll(1, 2, 3)
			// The opposite outcome, so that any trace of this marker shows.
			lost := w.brokers[1].mark(x.marker(!commit, 1), 2)
			w.assign(2, 1, 2, 3)
			expect(t, "the old leader's marker", lost.String(), "NOT_LEADER_FOR_PARTITION")
			w.brokers[2].acksOne("b")
			w.replicateAll(2, 1, 3)
			w.assign(1, 1, 2, 3)
			expect(t, "back on the old leader", w.readCommitted(1, 0), `"" lso=0 hw=2`)
			resent := w.brokers[1].mark(x.marker(commit, 1), 2)
			w.replicateAll(1, 2, 3)
			expect(t, "the marker", resent.String(), "NONE")
			for id := range w.brokers {
				expect(t, "reader", w.readCommitted(id, 0), wanted)
			}
		})
	}
}

func TestR36ANewReplicaLearnsOfOpenAndAbortedTransactions(t *testing.T) {
	inWorld(t, func(t *testing.T, w *world) {
		aborted, open := transactor{id: 7, version: 2}, transactor{id: 8, version: 2}
		leader := w.brokers[1]
		aborted.write(leader, 0, "x")
		leader.acksOne("a")
		aborted.abort(leader)
		open.write(leader, 0, "b")
		leader.acksOne("c")
		w.replicateAll(1, 2, 3)

		w.commit(metadata.RegisterBroker{Broker: metadata.Broker{ID: 4, Epoch: 4, Incarnation: metadata.NewUUID()}})
		added := w.start(4, t.TempDir())
		place := func(state metadata.Partition) { w.commit(metadata.SetPartition{Topic: w.topic, State: state}) }
		place(metadata.Partition{Replicas: []metadata.BrokerID{1, 2, 3, 4}, ISR: []metadata.BrokerID{1, 2, 3}, Leader: 1, Epoch: 1})
		w.replicateAll(1, 4)
		close((<-leader.proposals).answer)
		place(metadata.Partition{Replicas: []metadata.BrokerID{4, 2}, ISR: []metadata.BrokerID{4, 2}, Leader: 4, LeaderEpoch: 1, Epoch: 2})

		expect(t, "reader", w.readCommitted(4, 0), `"a" lso=3 hw=5`)
		expect(t, "the aborted producer", aborted.write(added, 1, "y"), "INVALID_PRODUCER_EPOCH")
		expect(t, "the open one, unasked", open.start(added, 1, "d").String(), "offset 5")
		open.commit(added)
		w.replicateAll(4, 2)
		expect(t, "reader", w.readCommitted(4, 0), `"abcd" lso=7 hw=7`)
	})
}

func TestFullDisksTakeMarkers(t *testing.T) {
	inWorld(t, func(t *testing.T, w *world) {
		leader, x := w.brokers[1], transactor{id: 7, version: 2}
		x.write(leader, 0, "a")
		w.replicateAll(1, 2, 3)
		for _, b := range w.brokers {
			b.store.Configure(logstore.Settings{ReserveBytes: math.MaxInt64})
		}
		expect(t, "a batch", x.write(leader, 1, "b"), "KAFKA_STORAGE_ERROR")
		commit := x.commit(leader)
		w.replicateAll(1, 2, 3)
		expect(t, "the marker", commit.String(), "NONE")
		expect(t, "reader", w.readCommitted(1, 0), `"a" lso=2 hw=2`)
	})
}

func TestR26CompactionKeepsMarkersWhileAReplicaIsOutOfSync(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		w := newWorld(t, 1, map[string]string{"cleanup.policy": "compact"})
		for _, members := range [][]metadata.BrokerID{{1, 2, 3}, {1, 2}, {1, 2, 3}} {
			w.assign(1, members...)
			for _, b := range w.brokers {
				expect(t, "markers are kept", b.partition().settings.Load().KeepMarkers, len(members) < 3)
			}
		}
	})
}
