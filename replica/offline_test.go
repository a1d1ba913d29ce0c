package replica

import (
	"os"
	"testing"
	"testing/synctest"
	"time"

	"github.com/twmb/franz-go/pkg/kerr"

	"github.com/kontiki-log/kontiki/internal/wire"
	"github.com/kontiki-log/kontiki/metadata"
)

func (w *world) takeOffline(id, leader metadata.BrokerID, members ...metadata.BrokerID) {
	w.t.Helper()
	state := *w.img.Partition(metadata.PartitionID{Topic: w.topic})
	if state.Leader != leader {
		state.LeaderEpoch++
	}
	state.Leader, state.ISR, state.Offline, state.Epoch = leader, members, []metadata.BrokerID{id}, state.Epoch+1
	w.commit(metadata.SetOfflineDirs{ID: id, Epoch: w.img.Broker(id).Epoch, Paths: []string{"/disk"}}, metadata.SetPartition{Topic: w.topic, State: state})
}

func TestR20AnOfflineFollowerIsNotProposedOnTheStrengthOfItsLastFetch(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		w := newWorld(t, 1, nil)
		w.brokers[1].acksOne("a")
		w.catchUp(2, 1)
		w.catchUp(3, 1)
		w.takeOffline(3, 1, 1, 2)
		synctest.Wait()
		select {
		case call := <-w.brokers[1].proposals:
			t.Errorf("the leader proposed %+v", call.req.Topics)
		default:
		}
	})
}

func TestR20AReplicaStaysOfflineWhateverIsPublished(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		w := newWorld(t, 1, nil)
		b := w.brokers[1]
		t.Cleanup(func() {
			delete(w.brokers, 1)
			b.Close()
			if b.store.Close(1) == nil {
				t.Error("the shutdown was clean")
			}
		})
		w.check(os.Rename(b.dir, b.dir+".detached"))
		time.Sleep(10 * time.Second)
		if !b.FailureUnreported() {
			t.Error("the failure counts as reported before the replicas have heard of it")
		}
		b.DirFailed()
		if report := b.settledReport(); report == nil || len(report.Topics) != 1 {
			t.Fatalf("the report is %+v", report)
		}
		w.takeOffline(1, 2, 2, 3)
		b.Publish(w.img, metadata.Delta{Reset: true})
		if _, err := b.find(orders0); wire.Code(err) != kerr.KafkaStorageError.Code || b.FailureUnreported() {
			t.Errorf("looking for the replica gave %v, and the report is %+v", err, b.settledReport())
		}
	})
}
