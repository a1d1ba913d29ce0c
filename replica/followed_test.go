package replica

import (
	"testing"
	"testing/synctest"
	"time"

	"github.com/twmb/franz-go/pkg/kerr"

	"github.com/kontiki-log/kontiki/metadata"
)

func TestRetryIsNotLostBehindOneOfAnEarlierEpoch(t *testing.T) {
	inWorld(t, func(t *testing.T, w *world) {
		p := w.brokers[2].partition()
		f := &fetcher{m: p.m, work: newSignal(), maxBackoff: time.Second}
		f.followed.init(f)
		failIn := func(epoch metadata.LeaderEpoch) {
			f.follow(p, epoch)
			f.followed.obey(f.takeOrders())
			f.followed.rest(f.followed.all[p.log.ID().Partition], kerr.UnknownLeaderEpoch)
		}
		failIn(1)
		time.Sleep(firstBackoff / 2)
		failIn(2)
		// Both retries fall due while the fetcher is busy.
		time.Sleep(firstBackoff)
		synctest.Wait()
		f.followed.obey(f.takeOrders())
		expect(t, "resting partitions", f.followed.resting, 0)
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
