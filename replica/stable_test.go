package replica

import (
	"fmt"
	"strings"
	"testing"
	"testing/synctest"
	"time"

	"github.com/kontiki-log/kontiki/metadata"
)

func TestR36ReadersStopAtTheOldestOpenTransaction(t *testing.T) {
	inSoloWorld(t, func(t *testing.T, w *world, b *testBroker) {
		x, y := transactor{id: 7, version: 2}, transactor{id: 8, version: 1}
		b.put(0, "a")
		x.write(b, 0, "x")
		y.write(b, 0, "b")
		expect(t, "two are open", w.readCommitted(1, 0), `"a" lso=1 hw=3`)
		expect(t, "between the two offsets", w.readCommitted(1, 2), `"" lso=1 hw=3`)
		all := only(<-b.poll(w.consumerFetch(0)))
		expect(t, "read_uncommitted", fmt.Sprint(values(t, all.RecordBatches), " ", all.LastStableOffset), "axb 1")
		x.abort(b)
		expect(t, "one is open", w.readCommitted(1, 0), `"a" lso=2 hw=4`)
		y.commit(b)
		expect(t, "none is", w.readCommitted(1, 0), `"ab" lso=5 hw=5`)
		expect(t, "aborts for read_uncommitted", len(only(<-b.poll(w.consumerFetch(0))).AbortedTransactions), 0)
	})
}

func TestR36R49AShortReadListsAnAbortInALaterSegment(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		w := newWorld(t, 1, map[string]string{"min.insync.replicas": "1", "segment.ms": "1"})
		w.assign(1, 1)
		b, x := w.brokers[1], transactor{id: 7, version: 2}
		for _, step := range []func(){
			func() { x.write(b, 0, "x") }, func() { b.put(0, "a") }, func() { x.write(b, 1, "y") }, func() { x.abort(b) },
			func() { x.next().write(b, 0, "b") }, func() { x.next().commit(b) },
		} {
			step()
			time.Sleep(time.Second)
		}
		var seen []string
		for offset := range int64(6) {
			req := stable(w.consumerFetch(offset))
			req.Topics[0].Partitions[0].PartitionMaxBytes = 1
			seen = append(seen, visible(t, only(<-b.poll(req))))
		}
		expect(t, "batch by batch", strings.Join(seen, ","), ",a,,,b,")
	})
}

func TestR49APollWaitsForTheLastStableOffsetToMove(t *testing.T) {
	inSoloWorld(t, func(t *testing.T, w *world, b *testBroker) {
		x := transactor{id: 7, version: 2}
		x.write(b, 0, "a")
		id := (<-b.poll(inSession(stable(w.consumerFetch(0)), 0, openSession))).SessionID

		start := time.Now()
		idle := <-b.poll(waiting(inSession(stable(w.consumerFetch()), id, 1)))
		expect(t, "a pinned reader waits", time.Since(start), time.Minute)
		expect(t, "and has no news", len(idle.Topics), 0)

		poll := b.poll(waiting(inSession(stable(w.consumerFetch()), id, 2)))
		b.put(0, "b")
		expect(t, "records behind the transaction", summary(t, poll), "waiting")
		x.commit(b)
		expect(t, "replies after the commit", len(poll), 1)
		woken := only(<-poll)
		expect(t, "reply", fmt.Sprint(visible(t, woken), " ", woken.LastStableOffset), "ab 3")

		x.next().write(b, 0, strings.Repeat("c", 1000))
		hungry := waiting(stable(w.consumerFetch(0)))
		hungry.MinBytes = 1000
		poll = b.poll(hungry)
		expect(t, "open records are no part of min_bytes", len(poll), 0)
		x.next().abort(b)
		expect(t, "aborted ones are", len(poll), 1)
	})
}

func TestR49ASessionThatChangesItsIsolationMissesNothing(t *testing.T) {
	inSoloWorld(t, func(t *testing.T, w *world, b *testBroker) {
		transactor{id: 7}.write(b, 0, "a")
		id := (<-b.poll(inSession(stable(w.consumerFetch(0)), 0, openSession))).SessionID
		expect(t, "read_uncommitted", summary(t, b.poll(inSession(w.consumerFetch(), id, 1))), "0:a")
	})
}

func TestR36AFollowersPollEndsWhenItsMarkerCommits(t *testing.T) {
	inWorld(t, func(t *testing.T, w *world) {
		x := transactor{id: 7, version: 2}
		x.write(w.brokers[1], 0, "a")
		w.replicateAll(1, 2, 3)
		poll := w.brokers[2].poll(waiting(stable(w.consumerFetch(0))))
		x.commit(w.brokers[1])
		w.catchUp(2, 1)
		expect(t, "replies while only it has the marker", len(poll), 0)
		w.replicateAll(1, 3, 2)
		expect(t, "replies", len(poll), 1)
		expect(t, "values", visible(t, only(<-poll)), "a")
	})
}

func TestR36ListOffsetsHidesOpenTransactions(t *testing.T) {
	inSoloWorld(t, func(t *testing.T, w *world, b *testBroker) {
		x := transactor{id: 7, version: 2}
		b.put(0, "a")
		time.Sleep(time.Second)
		x.write(b, 0, "b")
		times := []int64{latestOffset, earliestOffset, largestTimestamp, time.Now().UnixMilli()}
		list := func(readCommitted bool) (offsets []int64) {
			for _, timestamp := range times {
				found, err := b.ListOffset(OffsetQuery{
					TopicPartition: orders0, Replica: metadata.NoBroker, LeaderEpoch: metadata.NoLeaderEpoch, Timestamp: timestamp, ReadCommitted: readCommitted,
				})
				w.check(err)
				offsets = append(offsets, int64(found.Offset))
			}
			return offsets
		}
		expect(t, "read_committed", fmt.Sprint(list(true)), "[1 0 0 -1]")
		expect(t, "read_uncommitted", fmt.Sprint(list(false)), "[2 0 1 1]")
		x.commit(b)
		expect(t, "after the commit", fmt.Sprint(list(true)), "[3 0 1 1]")
	})
}

func TestR33OpenTransactionsAreNamed(t *testing.T) {
	inSoloWorld(t, func(t *testing.T, _ *world, b *testBroker) {
		x := transactor{id: 1000, epoch: 2, version: 1}
		b.put(0, "a")
		x.write(b, 0, "b")
		time.Sleep(time.Minute)
		expect(t, "it hangs after a minute", b.OpenTransactions()[0].Late, false)
		for id := range int64(maxListedTransactions) {
			transactor{id: id}.write(b, 0, "c")
		}
		time.Sleep(20 * time.Minute)
		long := b.OpenTransactions()
		expect(t, "listed", len(long), maxListedTransactions)
		expect(t, "the oldest", long[0], OpenTransaction{
			Topic: "orders", ProducerID: 1000, ProducerEpoch: 2, First: 1, Lag: 101, Age: 21 * time.Minute, Late: true,
		})
		expect(t, "the next hangs", long[1].Late, false)
		x.abort(b)
		expect(t, "the oldest after an abort", b.OpenTransactions()[0].ProducerID, 0)
	})
}
