package replica

import (
	"testing"
	"time"

	"github.com/kontiki-log/kontiki/internal/batch"
	"github.com/kontiki-log/kontiki/internal/wire"
	"github.com/kontiki-log/kontiki/metadata"
)

// plant appends a batch for each letter, from an offset on, as if copied from a compacted log.
func (w *world) plant(id metadata.BrokerID, epoch metadata.LeaderEpoch, offset int64, letters string) {
	w.t.Helper()
	for i, letter := range letters {
		b := batch.Build(batch.BuildOptions{}, batch.Record{Value: []byte(string(letter))})
		b.Assign(offset+int64(i), int32(epoch))
		w.check(w.brokers[id].partition().log.AppendReplicated(b, epoch, time.Now()))
	}
}

func TestAReplicaMadeAfterACompactionStillRepairs(t *testing.T) {
	inWorld(t, func(t *testing.T, w *world) {
		w.assign(metadata.NoBroker, 1, 2, 3)
		w.plant(1, 0, 0, "a")
		w.plant(1, 1, 1, "bcde")
		w.plant(2, 0, 0, "a")
		w.plant(2, 1, 3, "de")
		w.flip(1, 2, inValue, 0)
		w.flip(1, 3, inValue, 0)
		w.donate(2, 3)
		w.scrub(1)
		expect(t, "damage", w.brokers[1].damage(), "")
		expect(t, "records", w.brokers[1].holds(), "abde")
	})
}

func TestAGapInAnotherHistoryRepairsNothing(t *testing.T) {
	inWorld(t, func(t *testing.T, w *world) {
		w.assign(metadata.NoBroker, 1, 2, 3)
		w.plant(1, 0, 0, "ab")
		w.plant(1, 2, 2, "cde")
		w.plant(2, 0, 0, "a")
		w.plant(2, 1, 4, "x")
		w.flip(1, 1, inValue, 0)
		w.flip(1, 2, inValue, 0)
		w.donate(2)
		w.scrub(1)
		expect(t, "damage", w.brokers[1].damage(), "orders-0 offsets 1 to 1 lost=false silent=[2 3];orders-0 offsets 2 to 2 lost=false silent=[];")
	})
}

func TestAReplicaThatEndsAmongAbandonedOffsetsCatchesUp(t *testing.T) {
	inWorld(t, func(t *testing.T, w *world) {
		leader := w.brokers[1]
		leader.write("ab")
		w.level(1, 2, 3)
		w.assign(1, 1)
		leader.write("cde")
		for offset := 1; offset <= 3; offset++ {
			w.flip(1, offset, inValue, 0)
		}
		w.scrub(1)
		_, err := leader.AbandonDamage(wire.Abandonment{Topic: "orders", Apply: true, Force: true})
		w.check(err)
		w.check(w.copyUntilStuck(2, 1))
		expect(t, "the leader", leader.holds(), "ae")
		expect(t, "the replica that was away", w.brokers[2].holds(), "abe")
	})
}
