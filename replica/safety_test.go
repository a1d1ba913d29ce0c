package replica

import (
	"os"
	"path/filepath"
	"strings"
	"testing"
	"testing/synctest"
	"time"

	"github.com/twmb/franz-go/pkg/kerr"
	"github.com/twmb/franz-go/pkg/kmsg"

	"github.com/kontiki-log/kontiki/internal/batch"
	"github.com/kontiki-log/kontiki/internal/wire"
	"github.com/kontiki-log/kontiki/metadata"
)

func inWorld(t *testing.T, f func(*testing.T, *world)) {
	t.Helper()
	synctest.Test(t, func(t *testing.T) { f(t, newWorld(t, 1, nil)) })
}

func TestR1FollowerKeepsAcknowledgedRecordsAboveItsHighWatermark(t *testing.T) {
	inWorld(t, func(t *testing.T, w *world) {
		write := w.brokers[1].acksAll("a")
		w.catchUp(2, 1)
		w.catchUp(3, 1)
		expect(t, "write", write.String(), "offset 0")
		b := w.start(2, w.stop(2))
		expect(t, "high watermark after the restart", b.highWatermark(), 0)
		w.assign(2, 2, 3)
		expect(t, "log", b.holds(), "a")
	})
}

func TestR1TruncationFindsWhereEpochsPart(t *testing.T) {
	inWorld(t, func(t *testing.T, w *world) {
		w.brokers[1].acksOne("a")
		w.catchUp(2, 1)
		w.brokers[1].acksOne("b")
		// The two lead in turn, and neither hears of the other's records.
		w.assign(2, 1, 2)
		w.brokers[2].acksOne("X")
		w.assign(1, 1, 2)
		w.brokers[1].acksOne("c")
		w.assign(2, 1, 2)
		w.brokers[2].acksOne("Y")
		expect(t, "follower", w.brokers[1].holds(), "abc")
		w.catchUp(1, 2)
		expect(t, "follower", w.brokers[1].holds(), "aXY")
	})
}

func TestR2DivergingFetchMovesNoHighWatermark(t *testing.T) {
	inWorld(t, func(t *testing.T, w *world) {
		w.brokers[1].acksOne("a")
		w.assign(2, 1, 2)
		write := w.brokers[2].acksAll("X")
		w.ask(1, 2)
		expect(t, "write, with another record at its offset on the follower", write.String(), "waiting")

		w.assign(2, 2, 3)
		w.catchUp(3, 2)
		reply := w.ask(1, 2)
		expect(t, "leader's high watermark", reply.reply.HighWatermark, 1)
		w.deliver(reply)
		expect(t, "follower's high watermark", w.brokers[1].highWatermark(), 0)
		expect(t, "follower", w.brokers[1].holds(), "")
	})
}

func TestR3LeaderKnowsItsEpochBeforeAnyWrite(t *testing.T) {
	inWorld(t, func(t *testing.T, w *world) {
		w.brokers[1].acksOne("a")
		w.catchUp(2, 1)
		w.assign(3, 2, 3)
		w.brokers[3].acksOne("X")
		w.assign(2, 2, 3)
		w.catchUp(3, 2)
		expect(t, "follower", w.brokers[3].holds(), "a")
	})
}

func TestR4EpochsAreChecked(t *testing.T) {
	inWorld(t, func(t *testing.T, w *world) {
		w.brokers[1].acksOne("a")
		late := w.ask(2, 1)
		w.assign(3, 2, 3)
		w.deliver(late)
		expect(t, "follower after the old leader's late reply", w.brokers[2].holds(), "")

		w.brokers[3].acksOne("X")
		twice := w.ask(2, 3)
		w.deliver(twice)
		w.deliver(twice)
		expect(t, "follower after a repeated reply", w.brokers[2].holds(), "X")

		for epoch, want := range map[int32]string{-1: "NONE", 0: "FENCED_LEADER_EPOCH", 1: "NONE", 2: "UNKNOWN_LEADER_EPOCH"} {
			req := w.consumerFetch(0)
			req.Topics[0].Partitions[0].CurrentLeaderEpoch = epoch
			expect(t, "fetch", codeName(only(<-w.brokers[3].poll(req)).ErrorCode), want)
		}
	})
}

func TestR6ProposalStaysInFlightAfterATimeout(t *testing.T) {
	inWorld(t, func(t *testing.T, w *world) {
		leader := w.brokers[1]
		w.assign(1, 1, 2)
		w.catchUp(3, 1)
		answer := func(members int, result kmsg.AlterPartitionResponseTopicPartition) {
			call := <-leader.proposals
			expect(t, "members proposed", len(call.req.Topics[0].Partitions[0].NewEpochISR), members)
			call.answer <- &kmsg.AlterPartitionResponse{Topics: []kmsg.AlterPartitionResponseTopic{
				{TopidID: w.topic, Partitions: []kmsg.AlterPartitionResponseTopicPartition{result}},
			}}
			synctest.Wait()
		}
		close((<-leader.proposals).answer)
		synctest.Wait()
		write := leader.acksAll("a")
		w.catchUp(2, 1)
		expect(t, "after a timeout", write.String(), "waiting")
		answer(3, kmsg.AlterPartitionResponseTopicPartition{ErrorCode: kerr.InvalidUpdateVersion.Code})
		expect(t, "after a stale partition epoch", write.String(), "waiting")
		w.commit(metadata.ChangeBroker{ID: 3, Epoch: 3, Fenced: true})
		expect(t, "after the joining broker is fenced", write.String(), "waiting")
		answer(3, kmsg.AlterPartitionResponseTopicPartition{ErrorCode: kerr.IneligibleReplica.Code})
		answer(2, kmsg.AlterPartitionResponseTopicPartition{ISR: []int32{1, 2}, PartitionEpoch: 2})
		expect(t, "once no copy of the proposal can land", write.String(), "offset 0")
	})
}

func TestR7FetchFromASupersededBrokerIsRefused(t *testing.T) {
	inWorld(t, func(t *testing.T, w *world) {
		w.assign(1, 1, 2)
		write := w.brokers[1].acksAll("a")
		w.commit(metadata.RegisterBroker{Broker: metadata.Broker{ID: 2, Epoch: 9, Incarnation: metadata.NewUUID()}})
		req := w.consumerFetch(1)
		req.ReplicaState.ID, req.ReplicaState.Epoch = 2, 2
		expect(t, "fetch", codeName(only(<-w.brokers[1].poll(req)).ErrorCode), "NOT_LEADER_FOR_PARTITION")
		expect(t, "write", write.String(), "waiting")
	})
}

func TestR8NothingCommitsBelowMinISR(t *testing.T) {
	inWorld(t, func(t *testing.T, w *world) {
		leader := w.brokers[1]
		waiting := leader.acksAll("a")
		w.assign(1, 1)
		expect(t, "write under way", waiting.String(), "NOT_ENOUGH_REPLICAS_AFTER_APPEND")
		expect(t, "new write", leader.acksAll("b").String(), "NOT_ENOUGH_REPLICAS")
		expect(t, "acks=1", leader.acksOne("c").String(), "offset 1")
		expect(t, "what a consumer sees", values(t, only(<-leader.poll(w.consumerFetch(0))).RecordBatches), "")
		w.commit(metadata.SetTopicConfig{Topic: w.topic, Name: "min.insync.replicas", Value: new("1")})
		expect(t, "what a consumer sees", values(t, only(<-leader.poll(w.consumerFetch(0))).RecordBatches), "ac")
	})
}

func TestR11NewLeaderNeverShowsALowerEnd(t *testing.T) {
	inWorld(t, func(t *testing.T, w *world) {
		w.brokers[1].acksAll("a")
		w.catchUp(2, 1)
		w.catchUp(3, 1)
		w.assign(2, 2, 3)
		leader := w.brokers[2]
		list := func(timestamp int64) (int64, string) {
			found, err := leader.ListOffset(OffsetQuery{TopicPartition: orders0, Replica: -1, LeaderEpoch: -1, Timestamp: timestamp})
			return int64(found.Offset), codeName(wire.Code(err))
		}
		for timestamp, want := range map[int64]string{latestOffset: "OFFSET_NOT_AVAILABLE", 0: "OFFSET_NOT_AVAILABLE", earliestOffset: "NONE"} {
			_, code := list(timestamp)
			expect(t, "ListOffsets", code, want)
		}
		expect(t, "fetch above the high watermark", codeName(only(<-leader.poll(w.consumerFetch(1))).ErrorCode), "NONE")
		expect(t, "fetch past the end", codeName(only(<-leader.poll(w.consumerFetch(2))).ErrorCode), "OFFSET_OUT_OF_RANGE")
		w.catchUp(3, 2)
		latest, _ := list(latestOffset)
		expect(t, "latest", latest, 1)
	})
}

func TestR12WritesFailWithTheirEpoch(t *testing.T) {
	inWorld(t, func(t *testing.T, w *world) {
		write := w.brokers[1].acksAll("a")
		w.catchUp(2, 1)
		expect(t, "with one follower of two", write.String(), "waiting")
		w.assign(3, 1, 3)
		expect(t, "after the election", write.String(), "NOT_LEADER_FOR_PARTITION")
		expect(t, "a write to a follower", w.brokers[1].acksAll("b").String(), "NOT_LEADER_FOR_PARTITION")
	})
}

func TestWriteTimesOut(t *testing.T) {
	inWorld(t, func(t *testing.T, w *world) {
		start := time.Now()
		write := w.brokers[1].acksAll("a")
		<-write.done
		expect(t, "write", write.String(), "REQUEST_TIMED_OUT")
		expect(t, "wait", time.Since(start), time.Hour)
	})
}

func TestR13OnlyKnownRemovalsDelete(t *testing.T) {
	folders := func(t *testing.T, dir string) (withRecords []string) {
		synctest.Wait()
		segments, err := filepath.Glob(filepath.Join(dir, "*", "*.log"))
		if err != nil {
			t.Fatal(err)
		}
		for _, path := range segments {
			if info, err := os.Stat(path); err == nil && info.Size() > 0 {
				withRecords = append(withRecords, filepath.Base(filepath.Dir(path)))
			}
		}
		return withRecords
	}
	inWorld(t, func(t *testing.T, w *world) {
		beforeTheTopic, _, err := metadata.Empty().Apply([]metadata.Record{metadata.RegisterBroker{Broker: *w.img.Broker(3)}})
		w.check(err)
		w.brokers[1].acksOne("a")
		w.catchUp(2, 1)
		w.catchUp(3, 1)
		waiting := w.brokers[1].acksAll("b")
		asleep, forgotten := w.stop(2), w.stop(3)
		w.commit(metadata.DeleteTopic{ID: w.topic})
		expect(t, "write to the deleted topic", waiting.String(), "NOT_LEADER_FOR_PARTITION")
		w.createTopic(1, nil)
		expect(t, "the new topic on a broker that saw the deletion", w.brokers[1].holds(), "")
		expect(t, "the new topic on a broker that slept", w.start(2, asleep).holds(), "")
		expect(t, "old logs there", len(folders(t, asleep)), 0)

		w.img = beforeTheTopic
		w.start(3, forgotten)
		kept := folders(t, forgotten)
		expect(t, "logs kept of a topic that the metadata never had", len(kept), 1)
		expect(t, "is set aside", strings.HasSuffix(kept[0], "-stray"), true)
	})
}

func TestR30RetryWaitsForTheOriginal(t *testing.T) {
	inWorld(t, func(t *testing.T, w *world) {
		producer := batch.BuildOptions{ProducerID: 7}
		w.brokers[1].acksOne("a")
		w.brokers[1].send(orders0, true, producer, "b")
		retry := w.brokers[1].send(orders0, true, producer, "b")
		w.catchUp(2, 1)
		expect(t, "retry", retry.String(), "waiting")
		w.catchUp(3, 1)
		expect(t, "retry", retry.String(), "offset 1")

		w.assign(2, 2, 3)
		retry = w.brokers[2].send(orders0, true, producer, "b")
		w.catchUp(3, 2)
		expect(t, "retry at the next leader", retry.String(), "offset 1")
		expect(t, "log", w.brokers[2].holds(), "ab")
	})
}

func TestR47RegainedLeadershipTrustsNoOldPosition(t *testing.T) {
	inWorld(t, func(t *testing.T, w *world) {
		w.brokers[1].acksOne("a")
		w.catchUp(2, 1)
		w.assign(3, 1, 2, 3)
		w.catchUp(2, 3)
		w.assign(1, 1, 2, 3)
		w.catchUp(3, 1)
		expect(t, "follower that was cut in between", w.brokers[2].holds(), "")
		expect(t, "high watermark", w.brokers[1].highWatermark(), 0)
	})
}

func TestFollowerRestartsAtTheLeadersStart(t *testing.T) {
	inWorld(t, func(t *testing.T, w *world) {
		w.assign(1, 1, 2)
		for _, value := range []string{"a", "b", "c"} {
			w.brokers[1].acksOne(value)
		}
		w.catchUp(2, 1)
		w.check(w.brokers[1].partition().log.AdvanceStart(2))
		w.catchUp(2, 1)
		w.catchUp(3, 1)
		expect(t, "follower that had it all", w.brokers[2].holds(), "c")
		expect(t, "follower that had nothing", w.brokers[3].holds(), "c")
	})
}
