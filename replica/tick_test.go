package replica

import (
	"testing"
	"testing/synctest"
	"time"

	"github.com/kontiki-log/kontiki/metadata"
)

func TestATickPassesOverAnIdleLeaderUntilSomethingHappens(t *testing.T) {
	inWorld(t, func(t *testing.T, w *world) {
		leader := w.brokers[1]
		restlessAfter := func(d time.Duration) int {
			time.Sleep(d)
			synctest.Wait()
			return len(leader.restlessLeaders())
		}
		w.catchUp(2, 1)
		expect(t, "while a follower has yet to fetch", restlessAfter(leader.maxLag/2), 1)
		w.catchUp(3, 1)
		expect(t, "once both have", restlessAfter(leader.maxLag/2), 0)

		tenure, _ := leader.Tenure(metadata.PartitionID{Topic: w.topic}, nil)
		tenure.Guard(7, 0)
		expect(t, "with an opening", restlessAfter(leader.maxLag), 1)
		expect(t, "once that has lapsed", restlessAfter(openingLifetime), 0)

		leader.acksOne("a")
		w.catchUp(2, 1)
		call := <-leader.proposals
		defer close(call.answer)
		proposed := call.req.Topics[0].Partitions[0].NewEpochISR
		expect(t, "members without the follower that lags", len(proposed), 2)
	})
}
