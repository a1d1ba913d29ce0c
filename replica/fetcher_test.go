package replica

import (
	"testing"
	"testing/synctest"

	"github.com/kontiki-log/kontiki/metadata"
)

func TestOnlyANewLeadershipEndsTheBackOffFromADeadLeader(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		const partitions = 8
		w := newWorld(t, partitions, nil)
		dialsAfterElecting := func(leader metadata.BrokerID, index int32) int32 {
			before := w.dials.Load()
			state := *w.img.Partition(metadata.PartitionID{Topic: w.topic, Index: index})
			state.Leader, state.LeaderEpoch, state.Epoch = leader, state.LeaderEpoch+1, state.Epoch+1
			w.commit(metadata.SetPartition{Topic: w.topic, Index: index, State: state})
			synctest.Wait()
			return w.dials.Load() - before
		}
		synctest.Wait()
		for index := range int32(partitions - 1) {
			expect(t, "dials when it loses a partition", dialsAfterElecting(metadata.NoBroker, index), 0)
		}
		expect(t, "both followers dial when it gains one", dialsAfterElecting(1, 0) >= 2, true)
	})
}
