package replica

import (
	"testing"

	"github.com/twmb/franz-go/pkg/kmsg"

	"github.com/kontiki-log/kontiki/internal/config"
	"github.com/kontiki-log/kontiki/metadata"
)

func (w *world) selectByRack() *testBroker {
	w.selector = config.RackAwareReplicaSelector
	return w.start(1, w.stop(1))
}

func fromRack(rack string, req *kmsg.FetchRequest) *kmsg.FetchRequest {
	req.Rack = rack
	return req
}

type readerOn struct {
	reader
	listener string
}

func (r readerOn) ListenerName() string { return r.listener }

func TestLeaderNamesAFollowerThatCanServe(t *testing.T) {
	inWorld(t, func(t *testing.T, w *world) {
		preferred := func(rack string, offset int64) int32 {
			return only(<-w.brokers[1].poll(fromRack(rack, w.consumerFetch(offset)))).PreferredReadReplica
		}
		w.catchUp(2, 1)
		expect(t, "without a selector", preferred("rack2", 0), -1)
		leader := w.selectByRack()
		expect(t, "before the follower has fetched", preferred("rack2", 0), -1)
		w.commitBatch("ab", 2, 3)
		w.commitBatch("c", 3)
		for rack, want := range map[string]int32{"rack1": -1, "rack2": 2, "rack3": 3, "rack4": -1, "": -1} {
			expect(t, "rack "+rack, preferred(rack, 0), want)
		}
		expect(t, "past the follower's end", preferred("rack2", 3), -1)
		expect(t, "a redirected poll", summary(t, leader.poll(waiting(fromRack("rack2", w.consumerFetch(0))))), "0:")
		expect(t, "a follower asked", only(<-w.brokers[3].poll(fromRack("rack2", w.consumerFetch(0)))).PreferredReadReplica, -1)

		outside := readerOn{reader{t.Context(), make(chan *kmsg.FetchResponse, 1)}, "OUTSIDE"}
		leader.Fetch(fromRack("rack2", w.consumerFetch(0)), outside)
		expect(t, "on a listener that the follower lacks", summary(t, outside.replies), "0:ab")

		w.catchUp(3, 1)
		w.check(w.brokers[3].partition().log.AdvanceStart(1))
		w.brokers[3].StartMoved(w.brokers[3].partition().log)
		w.catchUp(3, 1)
		w.catchUp(3, 1)
		expect(t, "before the follower's start", preferred("rack3", 0), -1)
		expect(t, "at the follower's start", preferred("rack3", 1), 3)
		w.commit(metadata.ChangeBroker{ID: 3, Epoch: 3, ShuttingDown: true})
		expect(t, "shutting down", preferred("rack3", 1), -1)
		w.assign(1, 1, 3)
		expect(t, "out of sync", preferred("rack2", 0), -1)
	})
}

func TestFollowerSendsItsConsumerBackForDeletedRecords(t *testing.T) {
	inWorld(t, func(t *testing.T, w *world) {
		w.selectByRack()
		follower := w.start(2, w.stop(2))
		w.commitBatch("ab", 2, 3)
		w.brokers[1].deleteBefore(1)
		w.catchUp(2, 1)
		behind := only(<-follower.poll(fromRack("rack2", w.consumerFetch(0))))
		expect(t, "before its start", codeName(behind.ErrorCode), "OFFSET_OUT_OF_RANGE")
		expect(t, "start shown", behind.LogStartOffset, 1)
		expect(t, "past its end", summary(t, follower.poll(fromRack("rack2", w.consumerFetch(3)))), "0:NOT_LEADER_FOR_PARTITION")
		expect(t, "a consumer that takes it for the leader", summary(t, follower.poll(w.consumerFetch(0))), "0:NOT_LEADER_FOR_PARTITION")
	})
}

func TestCommitEndsFollowersPollsOnlyUnderASelector(t *testing.T) {
	for selector, want := range map[bool]string{false: "waiting", true: "0:"} {
		inWorld(t, func(t *testing.T, w *world) {
			leader := w.brokers[1]
			if selector {
				leader = w.selectByRack()
			}
			w.commitBatch("a")
			id := (<-leader.poll(w.followerFetch(2, 0, openSession, 1))).SessionID
			replies := leader.poll(waiting(w.followerFetch(2, id, 1)))
			expect(t, "before the commit", summary(t, replies), "waiting")
			w.catchUp(3, 1)
			expect(t, "after the commit", summary(t, replies), want)
			expect(t, "the next poll", summary(t, leader.poll(waiting(w.followerFetch(2, id, 2)))), "waiting")
		})
	}
}
