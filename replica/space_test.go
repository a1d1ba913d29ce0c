package replica

import (
	"math"
	"strings"
	"testing"
	"testing/synctest"
	"time"

	"github.com/twmb/franz-go/pkg/kmsg"

	"github.com/kontiki-log/kontiki/internal/pause"
	"github.com/kontiki-log/kontiki/internal/wire"
	"github.com/kontiki-log/kontiki/logstore"
)

func TestAFullLeaderRefusesWithARetriableErrorThatNamesTheDirectory(t *testing.T) {
	inWorld(t, func(t *testing.T, w *world) {
		leader := w.brokers[1]
		leader.store.Configure(logstore.Settings{ReserveBytes: math.MaxInt64})
		refused := leader.acksOne("a")
		expect(t, "write", refused.String(), "KAFKA_STORAGE_ERROR")
		expect(t, "the directory is named", strings.Contains(*wire.Message(refused.writes[0].Err), leader.dir), true)
		leader.store.Configure(logstore.Settings{ReserveBytes: 0})
		expect(t, "retry", leader.acksOne("a").String(), "offset 0")
	})
}

func TestR14AFullFollowerRestsButFollowsTheLeadersStart(t *testing.T) {
	inWorld(t, func(t *testing.T, w *world) {
		leader, follower := w.brokers[1], w.brokers[2]
		leader.acksOne("a")
		leader.acksOne("b")
		w.catchUp(3, 1)
		w.catchUp(2, 1)
		follower.store.Configure(logstore.Settings{ReserveBytes: math.MaxInt64})
		leader.acksOne("c")
		w.check(leader.partition().log.AdvanceStart(1))

		p := follower.partition()
		f := &fetcher{m: p.m, work: pause.NewSignal(), maxBackoff: time.Second}
		f.session.init(f)
		f.follow(p, p.epoch)
		fetch := func() (askedBytes int32) {
			f.session.obey(f.takeOrders())
			askedBytes = f.session.request().Topics[0].Partitions[0].PartitionMaxBytes
			reply := []kmsg.FetchResponseTopicPartition{*w.ask(2, 1).reply}
			w.check(f.session.apply(&kmsg.FetchResponse{Topics: []kmsg.FetchResponseTopic{{TopicID: w.topic, Partitions: reply}}}))
			return askedBytes
		}
		expect(t, "bytes asked for", fetch(), 1)
		expect(t, "follower", follower.holds(), "b")
		time.Sleep(fullDiskRest - time.Millisecond)
		synctest.Wait()
		f.session.obey(f.takeOrders())
		expect(t, "idle", f.session.isIdle(), true)

		follower.store.Configure(logstore.Settings{ReserveBytes: 0})
		time.Sleep(time.Millisecond)
		synctest.Wait()
		expect(t, "bytes asked for", fetch(), f.session.partitionMaxBytes)
		expect(t, "follower", follower.holds(), "bc")
	})
}
