package replica

import (
	"testing"
	"time"

	"github.com/kontiki-log/kontiki/metadata"
)

func TestTimeSpentMakingLogsDoesNotCountAgainstFollowers(t *testing.T) {
	inWorld(t, func(t *testing.T, w *world) {
		w.catchUp(2, 1)
		w.catchUp(3, 1)
		leader, all := w.brokers[1], []metadata.BrokerID{1, 2, 3}
		id := metadata.PartitionID{Topic: w.topic, Index: 1}
		img, _, err := w.img.Apply([]metadata.Record{
			metadata.SetPartition{Topic: id.Topic, Index: id.Index, State: metadata.Partition{Replicas: all, ISR: all, Leader: 1}},
		})
		w.check(err)

		pass := leader.newPass(img)
		leader.mu.Lock()
		pass.partition(id)
		leader.mu.Unlock()
		time.Sleep(2 * leader.maxLag) // It stands for the making of many more.
		leader.mu.Lock()
		pass.hostOpened()
		leader.mu.Unlock()

		p, drops := leader.hostedAs(id), false
		p.locked(func(*wakeups) { drops = p.leader.Tick(time.Now()).Propose != nil })
		expect(t, "the first tick drops followers", drops, false)
	})
}
