package txn

import (
	"context"
	"fmt"
	"slices"
	"sync/atomic"
	"testing"
	"testing/synctest"
	"time"

	"github.com/twmb/franz-go/pkg/kerr"
	"github.com/twmb/franz-go/pkg/kmsg"
)

// stall leaves unanswered every request to broker 2 with a marker for the partition, and counts them.
func (r *rig) stall(on partition) *atomic.Int32 {
	stalled := new(atomic.Int32)
	r.network = func(ctx context.Context, broker int, req kmsg.Request) (kmsg.Response, error) {
		if broker == 2 && slices.ContainsFunc(req.(*kmsg.WriteTxnMarkersRequest).Markers, func(m marker) bool { return flatten(m.Topics).has(on) }) {
			stalled.Add(1)
			<-ctx.Done()
			return nil, ctx.Err()
		}
		return r.writeMarkers(ctx, broker, req)
	}
	return stalled
}

func TestStalledPartitionDoesNotHoldUpTheMarkersOfOthers(t *testing.T) {
	withRig(t, nil, func(t *testing.T, r *rig) {
		stalled := r.stall(partition{"t", 1})
		for round := range maxFlights {
			for i := range laneWidth + 1 {
				r.commitOn(fmt.Sprint("held-", round, "-", i), partition{"t", 1})
			}
			r.commitOn("free", partition{"u", 1})
			time.Sleep(stallAfter)
			synctest.Wait()
			r.wantState("free", "CompleteCommit")
		}
		if got := stalled.Load(); got != maxFlights/2 {
			t.Errorf("%d requests wait for one partition, want %d", got, maxFlights/2)
		}
	})
}

func TestMarkersLeaveASilentBrokerThatNoLongerLeads(t *testing.T) {
	withRig(t, nil, func(t *testing.T, r *rig) {
		stalled := r.stall(partition{"t", 1})
		r.commitOn("both", partition{"t", 1}, partition{"u", 1})
		for i := range 2 * laneWidth {
			r.commitOn(fmt.Sprint(i), partition{"t", 1})
		}
		r.lead(partition{"t", 1}, 3)
		for i := range 2 * laneWidth {
			r.wantState(fmt.Sprint(i), "CompleteCommit")
		}
		r.wantState("both", "PrepareCommit")
		if got := stalled.Load(); got != laneWidth {
			t.Errorf("the silent broker got %d requests, want %d", got, laneWidth)
		}
	})
}

func TestFirstWriteDoesNotWaitForASilentCoordinatorThatHasMoved(t *testing.T) {
	withRig(t, nil, func(t *testing.T, r *rig) {
		r.network = func(ctx context.Context, _ int, _ kmsg.Request) (kmsg.Response, error) {
			<-ctx.Done()
			return nil, ctx.Err()
		}
		r.elect(2)
		var waiting []<-chan result
		for i := range 2 * laneWidth {
			waiting = append(waiting, r.start(call{verb: "enlist", name: fmt.Sprint(i), partitions: partitionSet{{"t", 0}}}))
		}
		r.elect(3)
		for i, results := range waiting {
			if len(results) != 1 || (<-results).codes[0] != kerr.CoordinatorNotAvailable.Code {
				t.Errorf("write %d was not told to try again", i)
			}
		}
	})
}
