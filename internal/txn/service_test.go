package txn

import (
	"context"
	"fmt"
	"io"
	"slices"
	"strings"
	"sync"
	"sync/atomic"
	"testing"
	"testing/synctest"

	"github.com/twmb/franz-go/pkg/kerr"
	"github.com/twmb/franz-go/pkg/kmsg"

	"github.com/kontiki-log/kontiki/internal/coordinator"
	"github.com/kontiki-log/kontiki/metadata"
)

func (r *rig) commitOn(name string, partitions ...partition) producer {
	p := r.must("init", name, nobody)
	r.must("enlist", name, p, partitions...)
	return r.must("commit", name, p)
}

func (r *rig) wantState(name, want string) {
	r.t.Helper()
	if got := r.stateOf(name); got != want {
		r.t.Errorf("%s is in state %s, want %s", name, got, want)
	}
}

func TestR35SilentBrokerDelaysOnlyItsOwnMarkers(t *testing.T) {
	withRig(t, nil, func(_ *testing.T, r *rig) {
		r.network = func(ctx context.Context, broker int, req kmsg.Request) (kmsg.Response, error) {
			if broker == 2 {
				<-ctx.Done()
				return nil, ctx.Err()
			}
			return r.writeMarkers(ctx, broker, req)
		}
		for i := range 2 * laneWidth {
			r.commitOn(fmt.Sprint("held-", i), partition{"t", 1}, partition{"t", 2})
		}
		r.commitOn("free", partition{"t", 0}, partition{"t", 2})
		r.wantState("free", "CompleteCommit")
		r.wantState("held-0", "PrepareCommit")

		// No time passes: the news alone ends the requests in flight and those queued.
		r.lead(partition{"t", 1}, 3)
		r.apply(metadata.ChangeBroker{ID: 2, Epoch: 2, Fenced: true})
		for i := range 2 * laneWidth {
			r.wantState(fmt.Sprint("held-", i), "CompleteCommit")
		}
	})
}

func TestMarkersAreBatchedOnceTheLaneIsFull(t *testing.T) {
	withRig(t, nil, func(t *testing.T, r *rig) {
		release, sizes := make(chan struct{}), make(chan int, 100)
		r.network = func(ctx context.Context, broker int, req kmsg.Request) (kmsg.Response, error) {
			sizes <- len(req.(*kmsg.WriteTxnMarkersRequest).Markers)
			<-release
			return r.writeMarkers(ctx, broker, req)
		}
		for i := range laneWidth + 20 {
			r.commitOn(fmt.Sprint(i), partition{"t", 1}, partition{"u", 1})
		}
		close(release)
		synctest.Wait()
		close(sizes)
		var got []int
		for size := range sizes {
			got = append(got, size)
		}
		if want := append(slices.Repeat([]int{1}, laneWidth), 20); !slices.Equal(got, want) {
			t.Errorf("the requests had %v markers, want %v", got, want)
		}
	})
}

func TestR35MarkerThatAReplyLeavesOutIsNotConfirmed(t *testing.T) {
	withRig(t, nil, func(_ *testing.T, r *rig) {
		r.network = func(context.Context, int, kmsg.Request) (kmsg.Response, error) {
			return &kmsg.WriteTxnMarkersResponse{}, nil
		}
		r.commitOn("x", partition{"t", 1})
		r.wantState("x", "PrepareCommit")
	})
}

// The coordinator that answers is the rig's own, reached as if it were broker 2.
func TestR33EnlistAsksTheCoordinatorsBroker(t *testing.T) {
	withRig(t, nil, func(t *testing.T, r *rig) {
		p := r.must("init", "x", nobody)
		var broken atomic.Bool
		asker := New(Options{Config: r.config, Logger: r.Service.log, Peer: func(string) Peer { return fakePeer{r, 2} }})
		defer asker.Close()
		r.network = func(_ context.Context, _ int, req kmsg.Request) (kmsg.Response, error) {
			if broken.Load() {
				return nil, io.EOF
			}
			req.SetVersion(addBetweenBrokers)
			replies := make(chan kmsg.Response, 1)
			r.AddPartitions(callerFunc(func(resp kmsg.Response) { replies <- resp }), req.(*kmsg.AddPartitionsToTxnRequest))
			return <-replies, nil
		}
		ask := func(leader metadata.BrokerID, add bool, want string, indexes ...int32) {
			t.Helper()
			r.epoch++
			img, _, err := r.img.Apply([]metadata.Record{metadata.SetPartition{Topic: r.img.Topic(Topic).ID, State: r.ledBy(leader)}})
			if err != nil {
				t.Fatal(err)
			}
			asker.Publish(img, metadata.Delta{Reset: true})
			var ids []metadata.PartitionID
			for _, index := range indexes {
				ids = append(ids, metadata.PartitionID{Topic: img.Topic("t").ID, Index: index})
			}
			results := make(chan []error, 1)
			asker.Enlist("x", p.id, p.epoch, ids, add, func(errs []error) { results <- errs })
			got := result{producer: nobody}
			for _, err := range <-results {
				got.codes = append(got.codes, codeFor(err, true))
			}
			if got.String() != want {
				t.Errorf("partitions %v: got %v, want %s", indexes, got, want)
			}
		}
		ask(2, true, "ok ok ok", 2, 0, 2)
		ask(2, false, "ok TRANSACTION_ABORTABLE ok", 2, 1, 0)
		ask(metadata.NoBroker, true, "COORDINATOR_NOT_AVAILABLE", 1)
		broken.Store(true)
		ask(2, true, "COORDINATOR_NOT_AVAILABLE", 1)
	})
}

func TestOnlySoManyRequestsWaitForOneTransaction(t *testing.T) {
	withRig(t, nil, func(t *testing.T, r *rig) {
		r.onMarker = func(int, marker, partition) int16 { return kerr.NotEnoughReplicas.Code }
		p := r.commitOn("x", partition{"t", 0})
		var mu sync.Mutex
		var answers []string
		for range maxParked + 1 {
			r.send(call{verb: "offsets", name: "x", from: p, version: 4}, func(res result) {
				mu.Lock()
				defer mu.Unlock()
				answers = append(answers, res.String())
			})
		}
		synctest.Wait()
		mu.Lock()
		defer mu.Unlock()
		if !slices.Equal(answers, []string{"CONCURRENT_TRANSACTIONS"}) {
			t.Errorf("got %v, want one refusal", answers)
		}
	})
}

func TestWhatOneIDStoresIsLimited(t *testing.T) {
	withRig(t, nil, func(t *testing.T, r *rig) {
		refused := func(c call) {
			t.Helper()
			before := len(r.log.Batches())
			if res := <-r.start(c); res.codes[0] != kerr.InvalidRequest.Code || len(r.log.Batches()) != before {
				t.Errorf("%s: got code %d and %d new batches", c.verb, res.codes[0], len(r.log.Batches())-before)
			}
		}
		name := strings.Repeat("x", maxIDBytes)
		p := r.must("init", name, nobody)
		refused(call{verb: "init", name: name + "x", timeout: 1})
		refused(call{verb: "commit", name: "", from: p})

		var records []metadata.Record
		var many partitionSet
		for i := range maxValueBytes / 240 {
			id, topic := metadata.UUID{0: 0xbb, 14: byte(i >> 8), 15: byte(i)}, fmt.Sprintf("%0240d", i)
			records = append(records, metadata.CreateTopic{ID: id, Name: topic}, metadata.SetPartition{Topic: id, State: r.ledBy(1)})
			many = append(many, partition{topic, 0})
		}
		r.apply(records...)
		r.must("add", name, p, many[:2000]...)
		refused(call{verb: "add", name: name, from: p, partitions: many[2000:]})
		r.must("commit", name, p)
		r.elect(1)
		r.wantState(name, "CompleteCommit")
	})
}

func TestOutcomesAndStatesAreCounted(t *testing.T) {
	withRig(t, nil, func(t *testing.T, r *rig) {
		s := newScript(r)
		for _, event := range []string{
			"a init", "a enlist t-0", "a commit", "a commit epoch=0", "a abort", "a enlist t-0", "b init", "b enlist t-0", "wait 1m",
			"c init id=y", "wait 167h", "c bump id=y", "d init id=z", "d enlist t-0 id=z", "elect 1", "d commit id=z", "wait 1h",
		} {
			s.run(event)
		}
		for how, want := range [...]int64{committed: 2, aborted: 1, timedOut: 1, fenced: 1} {
			if got := r.outcomes[how].Load(); got != want {
				t.Errorf("%d transactions count as %s, want %d", got, outcomeNames[how], want)
			}
		}
		var got [completeAbort + 1]int
		err := r.runtime.DoAll(func(m *machine, _ *coordinator.Step) { got = m.inState })
		if want := [...]int{empty: 1, completeCommit: 1, completeAbort: 0}; err != nil || got != want {
			t.Errorf("the IDs in each state number %v (%v), want %v", got, err, want)
		}
	})
}
