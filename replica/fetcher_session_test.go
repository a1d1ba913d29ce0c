package replica

import (
	"testing"
	"testing/synctest"
	"time"

	"github.com/twmb/franz-go/pkg/kerr"

	"github.com/kontiki-log/kontiki/internal/batch"
	"github.com/kontiki-log/kontiki/internal/config"
	"github.com/kontiki-log/kontiki/internal/pause"
	"github.com/kontiki-log/kontiki/logstore"
	"github.com/kontiki-log/kontiki/metadata"
)

func TestRetryIsNotLostBehindOneOfAnEarlierEpoch(t *testing.T) {
	inWorld(t, func(t *testing.T, w *world) {
		p := w.brokers[2].partition()
		f := &fetcher{m: p.m, work: pause.NewSignal(), maxBackoff: time.Second}
		f.session.init(f)
		failIn := func(epoch metadata.LeaderEpoch) {
			f.follow(p, epoch)
			f.session.obey(f.takeOrders())
			f.session.rest(f.session.all[p.log.ID().Partition], kerr.UnknownLeaderEpoch)
		}
		failIn(1)
		time.Sleep(firstBackoff / 2)
		failIn(2)
		// Both retries fall due while the fetcher is busy.
		time.Sleep(firstBackoff)
		synctest.Wait()
		f.session.obey(f.takeOrders())
		expect(t, "resting partitions", f.session.resting, 0)
	})
}

func TestPartitionsJoinASessionInPortionsThatTheLeaderTolerates(t *testing.T) {
	inWorld(t, func(t *testing.T, w *world) {
		const partitions = joinsPerRequest + 10
		follower := w.brokers[2]
		f := &fetcher{m: follower.Manager, work: pause.NewSignal(), maxBackoff: time.Second}
		f.session.init(f)
		unknown := metadata.NewUUID()
		for index := range int32(partitions) {
			log, err := follower.store.Create(logstore.ID{Name: "new", Partition: metadata.PartitionID{Topic: unknown, Index: index}}, config.DefaultTopic())
			w.check(err)
			p := newPartition(follower.Manager, log)
			p.fetcher, p.epoch = f, 0
			f.follow(p, p.epoch)
		}
		for _, want := range []int{joinsPerRequest, partitions - joinsPerRequest} {
			f.obeyOrders()
			req := f.session.request()
			expect(t, "partitions named", len(req.Topics[0].Partitions), want)
			expect(t, "it may wait", req.MaxWaitMillis > 0, want < joinsPerRequest)
			req.Version = 17
			w.check(f.session.apply(<-w.brokers[1].poll(req)))
		}
		expect(t, "partitions refused", f.session.resting, partitions)
	})
}

func TestR1FollowerRestartsIfRetentionHasPassedWhereLogsPart(t *testing.T) {
	inWorld(t, func(t *testing.T, w *world) {
		for _, value := range []string{"a", "b", "c"} {
			w.brokers[1].acksOne(value)
		}
		w.assign(2, 2, 3)
		w.brokers[2].acksAll("X")
		w.brokers[2].acksAll("Y")
		w.catchUp(3, 2)
		w.check(w.brokers[2].partition().log.AdvanceStart(1))
		w.assign(1, 1) // Unclean.
		w.catchUp(2, 1)
		expect(t, "follower", w.brokers[2].holds(), "abc")
	})
}

func TestMadeUpReplicaIDsGetNoExtraSessions(t *testing.T) {
	inSoloWorld(t, func(t *testing.T, w *world, b *testBroker) {
		for replica := range int32(10) {
			req := inSession(w.consumerFetch(0), 0, openSession)
			req.ReplicaState.ID = 1000 + replica
			<-b.poll(req)
		}
		expect(t, "sessions", b.sessions.count, b.sessions.slots)
	})
}

func TestR1FollowerKeepsNoProducerOfAnotherHistoryBelowTheLeadersStart(t *testing.T) {
	first := batch.BuildOptions{Idempotent: true, ProducerID: 7}
	for name, c := range map[string]struct {
		copied bool
		tail   int
		want   string
	}{
		"it ends at the start":   {false, 0, "offset 2"},
		"it ends past the start": {false, 1, "offset 2"},
		"its history is shared":  {true, 0, "offset 0"},
	} {
		t.Run(name, func(t *testing.T) {
			inWorld(t, func(t *testing.T, w *world) {
				w.brokers[1].send(orders0, false, first, "a")
				if c.copied {
					w.catchUp(2, 1)
				}
				for range c.tail {
					w.brokers[1].acksOne("b")
				}
				w.assign(2, 2, 3)
				if !c.copied {
					w.brokers[2].acksOne("X")
				}
				w.brokers[2].acksOne("Y")
				w.catchUp(3, 2)
				w.check(w.brokers[2].partition().log.AdvanceStart(1))
				w.deliver(w.ask(1, 2))
				w.catchUp(1, 2)
				expect(t, "follower", w.brokers[1].holds(), "Y")
				w.assign(1, 1)
				expect(t, "a retry", w.brokers[1].send(orders0, false, first, "a").String(), c.want)
			})
		})
	}
}
