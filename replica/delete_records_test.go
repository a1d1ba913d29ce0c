package replica

import (
	"context"
	"fmt"
	"os"
	"path/filepath"
	"testing"
	"testing/synctest"
	"time"

	"github.com/twmb/franz-go/pkg/kmsg"

	"github.com/kontiki-log/kontiki/internal/batch"
	"github.com/kontiki-log/kontiki/internal/wire"
	"github.com/kontiki-log/kontiki/logstore"
	"github.com/kontiki-log/kontiki/metadata"
)

// deleting is a deletion that may be waiting.
type deleting struct {
	deletions []Deletion
	done      chan struct{}
}

func (b *testBroker) deleteBefore(offset logstore.Offset) *deleting {
	d := &deleting{[]Deletion{{TopicPartition: orders0, Before: offset}}, make(chan struct{})}
	go func() {
		defer close(d.done)
		ctx, cancel := context.WithTimeout(b.t.Context(), 5*time.Second)
		defer cancel()
		b.DeleteRecords(ctx, d.deletions)
	}()
	synctest.Wait()
	return d
}

func (d *deleting) String() string {
	synctest.Wait()
	select {
	case <-d.done:
		return fmt.Sprint(codeName(wire.Code(d.deletions[0].Err)), " ", d.deletions[0].LowWatermark)
	default:
		return "waiting"
	}
}

// commitBatch has broker 1 commit one batch, with a record for each letter.
func (w *world) commitBatch(letters string, followers ...metadata.BrokerID) {
	var records []batch.Record
	for _, letter := range []byte(letters) {
		records = append(records, batch.Record{Timestamp: time.Now().UnixMilli(), Value: []byte{letter}})
	}
	writes := []Write{{TopicPartition: orders0, Records: batch.Build(batch.BuildOptions{}, records...)}}
	w.brokers[1].Produce(writes, ProduceOptions{Timeout: time.Hour, Appended: func() {}, Done: func() {}})
	for _, id := range followers {
		w.catchUp(id, 1)
	}
}

func (b *testBroker) start() int { return int(b.partition().log.Start()) }

// crash restarts a broker from what it has written so far.
func (w *world) crash(id metadata.BrokerID) *testBroker {
	left := filepath.Join(w.t.TempDir(), "crashed")
	synctest.Wait()
	w.check(os.CopyFS(left, os.DirFS(w.brokers[id].dir)))
	w.stop(id)
	return w.start(id, left)
}

func (w *world) followerFetch(follower metadata.BrokerID, session, epoch int32, offsets ...int64) *kmsg.FetchRequest {
	req := inSession(w.consumerFetch(offsets...), session, epoch)
	req.ReplicaState.ID, req.ReplicaState.Epoch = int32(follower), int64(follower)
	return req
}

func TestR14DeletedRecordsStayDeleted(t *testing.T) {
	inWorld(t, func(t *testing.T, w *world) {
		w.commitBatch("abc", 2, 3)
		deletion := w.brokers[1].deleteBefore(2)
		w.catchUp(2, 1)
		expect(t, "with one follower of two", deletion.String(), "waiting")
		w.catchUp(3, 1)
		expect(t, "with both", deletion.String(), "NONE 2")
		for id := metadata.BrokerID(1); id <= 3; id++ {
			expect(t, "start, within a batch, after a crash", w.crash(id).start(), 2)
		}
		w.assign(3, 2, 3)
		expect(t, "fetch from the next leader", summary(t, w.brokers[3].poll(w.consumerFetch(1))), "0:OFFSET_OUT_OF_RANGE")
	})
}

func TestR14StartNeverPassesTheHighWatermark(t *testing.T) {
	inWorld(t, func(t *testing.T, w *world) {
		leader := w.brokers[1]
		w.commitBatch("ab", 2, 3)
		w.commitBatch("c")
		expect(t, "past the high watermark", leader.deleteBefore(3).String(), "OFFSET_OUT_OF_RANGE -1")
		expect(t, "negative", leader.deleteBefore(-2).String(), "OFFSET_OUT_OF_RANGE -1")
		deletion := leader.deleteBefore(-1)
		w.catchUp(2, 1)
		w.catchUp(3, 1)
		expect(t, "up to the high watermark", deletion.String(), "NONE 2")
		expect(t, "what is gone already", leader.deleteBefore(1).String(), "NONE 2")
		expect(t, "at a follower", w.brokers[2].deleteBefore(1).String(), "NOT_LEADER_FOR_PARTITION -1")

		w.assign(2, 2, 3)
		expect(t, "at a leader that lacks the latest high watermark", w.brokers[2].deleteBefore(-1).String(), "LEADER_NOT_AVAILABLE -1")
	})
}

func TestR14DeletionWaitsForWhoeverIsLiveOrElectable(t *testing.T) {
	inWorld(t, func(t *testing.T, w *world) {
		leader := w.brokers[1]
		w.assign(1, 1, 2)
		w.commitBatch("abc", 2)
		deletion := leader.deleteBefore(1)
		w.catchUp(2, 1)
		expect(t, "with a live replica outside the ISR", deletion.String(), "waiting")
		w.commit(metadata.ChangeBroker{ID: 3, Epoch: 3, Fenced: true})
		expect(t, "once that is fenced", deletion.String(), "NONE 1")

		state := *w.img.Partition(metadata.PartitionID{Topic: w.topic})
		state.ISR, state.ELR, state.Epoch = []metadata.BrokerID{1}, []metadata.BrokerID{2}, state.Epoch+1
		w.commit(metadata.ChangeBroker{ID: 2, Epoch: 2, Fenced: true}, metadata.SetPartition{Topic: w.topic, State: state})
		deletion, began := leader.deleteBefore(2), time.Now()
		<-deletion.done
		expect(t, "with a fenced replica that may be elected", deletion.String(), "REQUEST_TIMED_OUT 1")
		expect(t, "wait", time.Since(began), 5*time.Second)

		deletion = leader.deleteBefore(3)
		w.commit(metadata.DeleteTopic{ID: w.topic})
		expect(t, "after the leader has resigned", deletion.String(), "NOT_LEADER_FOR_PARTITION -1")
	})
}

func TestR14ReturningFollowerDeletesBeforeItJoins(t *testing.T) {
	inWorld(t, func(t *testing.T, w *world) {
		leader := w.brokers[1]
		w.commitBatch("abc", 2, 3)
		w.commit(metadata.ChangeBroker{ID: 3, Epoch: 3, Fenced: true})
		w.assign(1, 1, 2)
		leader.deleteBefore(2)
		w.commit(metadata.ChangeBroker{ID: 3, Epoch: 3})
		w.ask(3, 1)
		synctest.Wait()
		select {
		case call := <-leader.proposals:
			close(call.answer)
			t.Fatal("a follower that still shows the deleted records was proposed")
		default:
		}
		w.catchUp(3, 1)
		call := <-leader.proposals
		defer close(call.answer)
		expect(t, "members proposed", len(call.req.Topics[0].Partitions[0].NewEpochISR), 3)
	})
}

func TestR14EmptyFollowerAdoptsAStartWithinABatch(t *testing.T) {
	inWorld(t, func(t *testing.T, w *world) {
		w.assign(1, 1, 2)
		w.commitBatch("ab", 2)
		w.commitBatch("cde", 2)
		deletion := w.brokers[1].deleteBefore(4)
		w.catchUp(2, 1)
		w.catchUp(3, 1)
		expect(t, "deletion", deletion.String(), "NONE 4")
		expect(t, "start after a crash", w.crash(3).start(), 4)
	})
}

func TestNewStartEndsAFollowersPollOnce(t *testing.T) {
	inWorld(t, func(t *testing.T, w *world) {
		leader := w.brokers[1]
		w.commitBatch("ab", 2, 3)
		id := (<-leader.poll(w.followerFetch(2, 0, openSession, 2))).SessionID
		replies := leader.poll(waiting(w.followerFetch(2, id, 1)))
		leader.deleteBefore(1)
		expect(t, "replies", len(replies), 1)
		expect(t, "start", only(<-replies).LogStartOffset, 1)
		expect(t, "next poll", summary(t, leader.poll(waiting(w.followerFetch(2, id, 2)))), "waiting")
	})
}

func TestStartInADivergingReplyIsToldAgain(t *testing.T) {
	inWorld(t, func(t *testing.T, w *world) {
		leader := w.brokers[1]
		w.commitBatch("ab", 2, 3)
		leader.deleteBefore(1)
		req := w.followerFetch(2, 0, openSession, 3)
		req.Topics[0].Partitions[0].LastFetchedEpoch = 0
		diverged := <-leader.poll(req)
		expect(t, "where the logs part", only(diverged).DivergingEpoch.EndOffset, 2)
		expect(t, "after the cut", summary(t, leader.poll(waiting(w.followerFetch(2, diverged.SessionID, 1, 2)))), "0:")
	})
}

func TestCleanupPolicyDecidesOnDeletion(t *testing.T) {
	inSoloWorld(t, func(t *testing.T, w *world, b *testBroker) {
		for policy, want := range map[string]string{"compact": "POLICY_VIOLATION -1", "compact,delete": "NONE 0", "": "NONE 0"} {
			w.commit(metadata.SetTopicConfig{Topic: w.topic, Name: "cleanup.policy", Value: &policy})
			expect(t, "cleanup.policy="+policy, b.deleteBefore(0).String(), want)
		}
		id := metadata.NewUUID()
		w.commit(metadata.CreateTopic{ID: id, Name: "__consumer_offsets"},
			metadata.SetPartition{Topic: id, State: metadata.Partition{Replicas: []metadata.BrokerID{1}, ISR: []metadata.BrokerID{1}, Leader: 1}})
		deletions := []Deletion{{TopicPartition: TopicPartition{Topic: "__consumer_offsets"}}}
		b.DeleteRecords(t.Context(), deletions)
		expect(t, "internal topic", codeName(wire.Code(deletions[0].Err)), "INVALID_TOPIC_EXCEPTION")
	})
}

func TestR14ADeletionWaitsForAReplicaThatWasLastEligible(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		w := newWorld(t, 1, nil)
		w.commitBatch("ab", 2, 3)
		state := metadata.Partition{Replicas: []metadata.BrokerID{1, 2}, ISR: []metadata.BrokerID{1}, LastKnownELR: []metadata.BrokerID{2}, Leader: 1, Epoch: 1}
		crashed := *w.img.Broker(2)
		crashed.Epoch, crashed.Fenced = w.img.NextBrokerEpoch(), true
		w.commit(metadata.RegisterBroker{Broker: crashed}, metadata.SetPartition{Topic: w.topic, State: state})
		expect(t, "the deletion", w.brokers[1].deleteBefore(1).String(), "waiting")
	})
}

func TestR14ALeaderCarriesOutADeletionThatItSleptThrough(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		w := newWorld(t, 1, nil)
		w.commitBatch("abc")
		w.deliver(w.ask(2, 1))
		w.commit(metadata.SetPartition{Topic: w.topic, State: metadata.Partition{
			Replicas: []metadata.BrokerID{1, 2, 3}, ISR: []metadata.BrokerID{2}, Leader: 2, LeaderEpoch: 1, Epoch: 1, LeastStart: 2,
		}})
		expect(t, "the new leader's start", w.brokers[2].partition().log.Start(), 2)
	})
}
