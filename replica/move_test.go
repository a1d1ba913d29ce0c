package replica

import (
	"os"
	"slices"
	"strings"
	"testing"
	"testing/synctest"
	"time"

	"github.com/twmb/franz-go/pkg/kerr"
	"github.com/twmb/franz-go/pkg/kmsg"

	"github.com/kontiki-log/kontiki/metadata"
)

// replicasBecome is the record that gives partition 0 other replicas, in a new epoch if it loses any.
func (w *world) replicasBecome(replicas []metadata.BrokerID, isr ...metadata.BrokerID) metadata.Record {
	state := *w.img.Partition(metadata.PartitionID{Topic: w.topic})
	if slices.ContainsFunc(state.Replicas, func(id metadata.BrokerID) bool { return !slices.Contains(replicas, id) }) {
		state.LeaderEpoch++
		state.RemovalEpoch = state.LeaderEpoch
	}
	state.Replicas, state.ISR, state.Leader, state.Epoch = replicas, isr, isr[0], state.Epoch+1
	return metadata.SetPartition{Topic: w.topic, State: state}
}

// logsIn says which of the topic's folders a directory has, apart from those that are being deleted.
func (w *world) logsIn(dir string) (found string) {
	entries, err := os.ReadDir(dir)
	w.check(err)
	for _, entry := range entries {
		if name := entry.Name(); strings.HasSuffix(name, "-stray") {
			found += "set aside"
		} else if name == "orders-0" {
			found += "in use"
		}
	}
	return found
}

func (w *world) writeEverywhere(value string) {
	w.brokers[1].acksOne(value)
	w.catchUp(2, 1)
	w.catchUp(3, 1)
}

func TestR13R15LogsComeAndGoWithTheirReplicas(t *testing.T) {
	inWorld(t, func(t *testing.T, w *world) {
		w.writeEverywhere("a")
		w.commit(w.replicasBecome([]metadata.BrokerID{1, 2}, 1, 2))
		expect(t, "logs of a broker that saw the move", w.logsIn(w.brokers[3].dir), "")
		w.commit(w.replicasBecome([]metadata.BrokerID{1, 2, 3}, 1, 2))
		expect(t, "the replica once it is added again", w.brokers[3].holds(), "")
		w.catchUp(3, 1)
		expect(t, "and has caught up", w.brokers[3].holds(), "a")

		asleep := w.stop(3)
		w.commit(w.replicasBecome([]metadata.BrokerID{1, 2}, 1, 2))
		expect(t, "logs of a broker that slept through the move", w.logsIn(w.start(3, asleep).dir), "")
	})
}

func TestR13LogThatIsNewerThanTheLastRemovalIsSetAside(t *testing.T) {
	inWorld(t, func(t *testing.T, w *world) {
		w.commit(w.replicasBecome([]metadata.BrokerID{1, 2}, 1, 2))
		older := w.img
		w.commit(w.replicasBecome([]metadata.BrokerID{1, 2, 3}, 1, 2, 3))
		w.writeEverywhere("a")
		dir := w.stop(3)
		w.img = older
		expect(t, "logs", w.logsIn(w.start(3, dir).dir), "set aside")
	})
}

func TestR15ReplicaRemovedAndAddedBetweenTwoImages(t *testing.T) {
	inWorld(t, func(t *testing.T, w *world) {
		w.writeEverywhere("a")
		late, lateEpoch := w.brokers[1], w.brokers[3].partition().epoch
		delete(w.brokers, 1)
		w.commit(w.replicasBecome([]metadata.BrokerID{1, 2}, 1, 2))
		w.commit(w.replicasBecome([]metadata.BrokerID{1, 2, 3}, 1, 2))
		changed := metadata.Delta{Partitions: []metadata.PartitionID{{Topic: w.topic}}}
		w.brokers[1] = late
		late.Publish(w.img, changed)
		synctest.Wait()
		expect(t, "a new epoch", late.partition().epoch > lateEpoch, true)
		select {
		case <-late.proposals:
			t.Fatal("the leader proposed a follower for a log that is gone")
		default:
		}

		// The follower's turn to miss both. It keeps its log, and follows on from it.
		w.catchUp(3, 1)
		w.assign(1, 1, 2, 3)
		close((<-late.proposals).answer)
		late = w.brokers[3]
		delete(w.brokers, 3)
		w.commit(w.replicasBecome([]metadata.BrokerID{1, 2}, 1, 2))
		w.brokers[1].acksOne("b")
		w.commit(w.replicasBecome([]metadata.BrokerID{1, 2, 3}, 1, 2))
		w.brokers[3] = late
		expect(t, "its fetch before it has the image", codeName(w.ask(3, 1).reply.ErrorCode), "FENCED_LEADER_EPOCH")
		late.Publish(w.img, changed)
		w.catchUp(3, 1)
		expect(t, "its log", late.holds(), "ab")
	})
}

func TestR6R15LeaderWaitsForTheImageOnceItsProposalHasEndedAMove(t *testing.T) {
	for name, answer := range map[string]kmsg.AlterPartitionResponseTopicPartition{
		"new leader": {ErrorCode: kerr.NewLeaderElected.Code},
		"new epoch":  {LeaderID: 1, LeaderEpoch: 1, ISR: []int32{1, 3}, PartitionEpoch: 2},
	} {
		t.Run(name, func(t *testing.T) {
			inWorld(t, func(t *testing.T, w *world) {
				leader := w.brokers[1]
				w.assign(1, 1, 2)
				w.catchUp(3, 1)
				(<-leader.proposals).answer <- &kmsg.AlterPartitionResponse{Topics: []kmsg.AlterPartitionResponseTopic{
					{TopidID: w.topic, Partitions: []kmsg.AlterPartitionResponseTopicPartition{answer}},
				}}
				synctest.Wait()
				first := leader.acksAll("a")
				w.catchUp(2, 1)
				expect(t, "a write that the new replica lacks", first.String(), "waiting")
				w.catchUp(3, 1)
				expect(t, "once it has it", first.String(), "offset 0")
				second := leader.acksAll("b")
				w.catchUp(3, 1)
				expect(t, "a write that the old replica lacks", second.String(), "waiting")
				select {
				case <-leader.proposals:
					t.Fatal("it proposed again")
				case <-time.After(time.Second):
				}
				w.commit(w.replicasBecome([]metadata.BrokerID{3, 2}, 3, 2))
				expect(t, "that write under the new image", second.String(), "NOT_LEADER_FOR_PARTITION")
			})
		})
	}
}
