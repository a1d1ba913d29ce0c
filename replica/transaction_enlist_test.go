package replica

import (
	"testing"
	"testing/synctest"
	"time"

	"github.com/twmb/franz-go/pkg/kerr"

	"github.com/kontiki-log/kontiki/internal/batch"
	"github.com/kontiki-log/kontiki/internal/wire"
	"github.com/kontiki-log/kontiki/metadata"
)

func TestR33OnlyAFirstBatchWaitsForTheCoordinator(t *testing.T) {
	inSoloWorld(t, func(t *testing.T, _ *world, b *testBroker) {
		x := transactor{id: 7, version: 1}
		expect(t, "outside the transaction", x.start(b, 0, "a").answer(kerr.InvalidTxnState), "INVALID_TXN_STATE")
		first := x.start(b, 0, "a")
		expect(t, "the log meanwhile", b.holds(), "")
		expect(t, "the connection may go on", first.appended, false)
		expect(t, "verified", first.answer(nil), "offset 0")
		expect(t, "the connection may go on", first.appended, true)

		both := x.request(b, true, Write{TopicPartition: orders0, Records: x.batch(1, "b")},
			Write{TopicPartition: TopicPartition{Topic: "orders", Index: 2}, Records: x.batch(0, "c")})
		expect(t, "partitions asked about", len(both.asked), 1)
		expect(t, "the one asked about", both.asked[0].Index, 2)
		expect(t, "the request meanwhile", both.String(), "waiting")
		expect(t, "the open partition", both.answer(kerr.TransactionAbortable), "offset 1")
		expect(t, "the other", codeName(wire.Code(both.writes[1].Err)), "TRANSACTION_ABORTABLE")

		x.commit(b)
		expect(t, "the next transaction is verified anew", len(x.start(b, 2, "d").asked), 1)
	})
}

func TestR33R50AWriteThatAMarkerOvertookIsRefused(t *testing.T) {
	for version, refusal := range map[int16]string{1: "INVALID_TXN_STATE", 2: "INVALID_PRODUCER_EPOCH"} {
		inSoloWorld(t, func(t *testing.T, w *world, b *testBroker) {
			x, other := transactor{id: 7, version: version}, transactor{id: 8, version: version}
			late, bystander := x.start(b, 0, "late"), other.start(b, 0, "a")
			expect(t, "abort", x.abort(b).String(), "NONE")
			expect(t, "the verdict from before the abort", late.answer(nil), refusal)
			expect(t, "another producer", bystander.answer(nil), "offset 1")
			other.commit(b)
			expect(t, "nothing hangs", w.readCommitted(1, 0), `"a" lso=3 hw=3`)
		})
	}
}

func TestR33R50ADelayedCopyDoesNotReopenItsTransaction(t *testing.T) {
	inSoloWorld(t, func(t *testing.T, w *world, b *testBroker) {
		x := transactor{id: 7, version: 1}
		delayed := x.start(b, 1, "b")
		expect(t, "the first batch", x.write(b, 0, "a"), "offset 0")
		x.commit(b)
		expect(t, "the delayed batch", delayed.answer(nil), "INVALID_TXN_STATE")
		expect(t, "reader", w.readCommitted(1, 0), `"a" lso=2 hw=2`)
	})
}

func TestR46R50ACopyOfAnOldBatchDoesNotTurnBackTheNextTransaction(t *testing.T) {
	inSoloWorld(t, func(t *testing.T, _ *world, b *testBroker) {
		x := transactor{id: 7, version: 1}
		x.write(b, 0, "a")
		x.commit(b)
		next := x.start(b, 1, "b")
		expect(t, "the copy", x.write(b, 0, "a"), "offset 0")
		expect(t, "the next transaction", next.answer(nil), "offset 2")
	})
}

func TestR33AVerdictDoesNotOutliveTheLeadership(t *testing.T) {
	inWorld(t, func(t *testing.T, w *world) {
		x := transactor{id: 7, version: 1}
		late := x.start(w.brokers[1], 0, "late")
		w.assign(2, 1, 2, 3)
		x.abort(w.brokers[2])
		w.replicateAll(2, 1, 3)
		w.assign(1, 1, 2, 3)
		expect(t, "the write", late.answer(nil), "NOT_LEADER_FOR_PARTITION")
	})
}

func TestR33AForgottenGuardAsksForARetry(t *testing.T) {
	inSoloWorld(t, func(t *testing.T, _ *world, b *testBroker) {
		x := transactor{id: maxOpenings, version: 1}
		crowded := x.start(b, 0, "a")
		for id := range int64(maxOpenings) {
			transactor{id: id}.start(b, 0, "b").answer(kerr.InvalidTxnState)
		}
		expect(t, "crowded out", crowded.answer(nil), "NOT_ENOUGH_REPLICAS")
		expired := x.start(b, 0, "a")
		time.Sleep(openingLifetime + time.Minute)
		synctest.Wait()
		expect(t, "expired", expired.answer(nil), "NOT_ENOUGH_REPLICAS")
		b.partition().locked(func(*wakeups) { expect(t, "memory kept", cap(b.partition().leader.openings), 0) })
		expect(t, "the retry", x.write(b, 0, "a"), "offset 0")
	})
}

func TestTheNextTransactionWaitsOutTheMarkerOfTheLast(t *testing.T) {
	inSoloWorld(t, func(t *testing.T, w *world, b *testBroker) {
		x := transactor{id: 7, version: 2}
		x.write(b, 0, "a")
		early := x.next().start(b, 0, "b")
		x.commit(b)
		expect(t, "the write", early.answer(nil), "offset 2")
		expect(t, "reader", w.readCommitted(1, 0), `"a" lso=2 hw=3`)
	})
}

func TestR31ASecondBatchCannotOvertakeAFirstThatWasTurnedBack(t *testing.T) {
	inSoloWorld(t, func(t *testing.T, _ *world, b *testBroker) {
		x := transactor{id: 7, version: 1}
		x.start(b, 4, "a").answer(kerr.NotEnoughReplicas)
		expect(t, "the second", x.write(b, 5, "b"), "OUT_OF_ORDER_SEQUENCE_NUMBER")
		expect(t, "the first again", x.write(b, 4, "a"), "offset 0")
		expect(t, "the second again", x.write(b, 5, "b"), "offset 1")
		expect(t, "version 2 starts at 0", transactor{id: 8, version: 2}.write(b, 1, "c"), "OUT_OF_ORDER_SEQUENCE_NUMBER")
	})
}

func TestR30R46ATransactionsRetryIsRecognisedByTheNextLeader(t *testing.T) {
	inWorld(t, func(t *testing.T, w *world) {
		x := transactor{id: 7, version: 2}
		slow := x.start(w.brokers[1], 0, "a")
		expect(t, "a retry that overtakes", x.write(w.brokers[1], 0, "a"), "offset 0")
		expect(t, "the original", slow.answer(nil), "offset 0")
		x.write(w.brokers[1], 1, "b")
		w.catchUp(2, 1)
		w.assign(2, 2, 3)
		retry := x.request(w.brokers[2], true, Write{TopicPartition: orders0, Records: x.batch(1, "b")})
		expect(t, "questions", len(retry.asked), 0)
		expect(t, "before it is replicated", retry.String(), "waiting")
		w.catchUp(3, 2)
		expect(t, "afterwards", retry.String(), "offset 1")
		expect(t, "the log", w.brokers[2].holds(), "ab")
	})
}

func TestBatchesThatNoCoordinatorIsAskedAbout(t *testing.T) {
	inSoloWorld(t, func(t *testing.T, _ *world, b *testBroker) {
		x := transactor{id: 7, epoch: 3, version: 1}
		x.write(b, 0, "a")
		refusal := func(batches ...batch.Batch) string {
			var writes []Write
			for i, records := range batches {
				writes = append(writes, Write{TopicPartition: TopicPartition{Topic: "orders", Index: int32(i)}, Records: records})
			}
			return x.request(b, true, writes...).String()
		}
		expect(t, "two producers", refusal(x.batch(1, "b"), transactor{id: 8}.batch(0, "b")), "INVALID_PRODUCER_ID_MAPPING")
		expect(t, "two epochs", refusal(x.batch(1, "b"), x.next().batch(0, "b")), "INVALID_PRODUCER_ID_MAPPING")
		expect(t, "an old epoch", refusal(transactor{id: 7, epoch: 2}.batch(1, "b")), "INVALID_PRODUCER_EPOCH")
		expect(t, "no producer", refusal(transactor{id: -1, epoch: -1}.batch(0, "b")), "INVALID_RECORD")
		expect(t, "a client's marker", refusal(x.marker(true, 1).Build(time.Now())), "INVALID_RECORD")
		options := batch.BuildOptions{ProducerID: 7, ProducerEpoch: 3, BaseSequence: 1}
		expect(t, "a plain write within the transaction", b.send(orders0, true, options, "b").String(), "INVALID_TXN_STATE")
		options.Transactional = true
		expect(t, "no transactional ID", b.send(orders0, true, options, "b").String(), "TRANSACTIONAL_ID_AUTHORIZATION_FAILED")
		expect(t, "the log", b.holds(), "a")
	})
}

func TestR33ATenuresGuard(t *testing.T) {
	inSoloWorld(t, func(t *testing.T, w *world, b *testBroker) {
		tenure, _ := b.Tenure(metadata.PartitionID{Topic: w.topic}, nil)
		x := transactor{id: 7, version: 1}
		write := func(g Guard) string {
			_, err := tenure.AppendGuarded(x.batch(-1, "a"), g, time.Now())
			return codeName(wire.Code(err))
		}
		end := func(coordinatorEpoch int32) string {
			_, err := tenure.AppendMarker(x.marker(false, coordinatorEpoch), x.version, time.Now())
			return codeName(wire.Code(err))
		}
		overtaken, open := tenure.Guard(x.id, x.epoch)
		expect(t, "open", open, false)
		expect(t, "marker", end(5), "NONE")
		expect(t, "after a marker", write(overtaken), "INVALID_TXN_STATE")

		fresh, _ := tenure.Guard(x.id, x.epoch)
		expect(t, "the old guard beside a new one", write(overtaken), "INVALID_TXN_STATE")
		expect(t, "the new one", write(fresh), "NONE")
		within, open := tenure.Guard(x.id, x.epoch)
		expect(t, "open", open, true)
		expect(t, "within the transaction", write(within), "NONE")
		expect(t, "a deposed coordinator", end(4), "TRANSACTION_COORDINATOR_FENCED")
		expect(t, "marker", end(5), "NONE")
		expect(t, "after its end", write(within), "INVALID_TXN_STATE")
		expect(t, "reader", w.readCommitted(1, 0), `"" lso=4 hw=4`)
		w.assign(2, 2)
		expect(t, "after the tenure", end(5), "NOT_LEADER_FOR_PARTITION")
	})
}
