package replica

import (
	"testing"
	"testing/synctest"
	"time"

	"github.com/twmb/franz-go/pkg/kmsg"

	"github.com/kontiki-log/kontiki/internal/pause"
	"github.com/kontiki-log/kontiki/metadata"
	"github.com/kontiki-log/kontiki/replica/internal/isr"
)

func TestR8DroppedFollowersCountAsEligibleBeforeTheImageSaysSo(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		w, leader := doubtingWorld(t, "2")
		write := leader.acksOne("b")
		call := <-leader.proposals
		call.answer <- &kmsg.AlterPartitionResponse{Topics: []kmsg.AlterPartitionResponseTopic{
			{TopidID: w.topic, Partitions: []kmsg.AlterPartitionResponseTopicPartition{{ISR: []int32{1}, PartitionEpoch: 1}}},
		}}
		synctest.Wait()
		expect(t, "members proposed", len(call.req.Topics[0].Partitions[0].NewEpochISR), 1)
		expect(t, "a write that a dropped follower would cut", write.String(), "waiting")
		w.wantEndShown("once the followers are dropped", false)

		leader.Publish(w.img, metadata.Delta{Reset: true})
		w.wantEndShown("after an image from before that", false)

		w.assign(1, 1)
		time.Sleep(leader.trust)
		w.wantEndShown("after an image in which no other is eligible", true)
		w.wantNothingBeyond("after an image in which no other is eligible", true)
	})
}

func TestR6ProposalOfARemovedReplicaDoesNotDisplaceItsSuccessors(t *testing.T) {
	inWorld(t, func(t *testing.T, w *world) {
		present := w.brokers[1].partition()
		removed := &partition{log: present.log}
		for range 100 { // The order of a map varies.
			q := proposer{queued: pause.NewSignal()}
			q.enqueue(removed, &isr.Proposal{})
			q.enqueue(present, &isr.Proposal{})
			expect(t, "the present replica's is sent", q.take()[present.log.ID().Partition].partition == present, true)
		}
	})
}
