//go:build sim

package sim

import (
	"container/heap"
	"context"
	"fmt"
	"io"
	"math/rand/v2"
	"sync"
	"testing/synctest"
	"time"

	"github.com/kontiki-log/kontiki/metadata"
)

const (
	// stormLength is how long faults go on.
	stormLength = 4 * time.Second
	// patience is how long a cluster without faults may take to get anywhere.
	patience = 2 * time.Minute
)

// A workload is some clients and what must hold of their results.
type workload interface {
	// settings adds to every broker's file.
	settings(file map[string]string)
	// start spawns the clients, once the brokers are up.
	start()
	// done reports whether all of them have made progress since the faults stopped, and have finished.
	done() bool
	// verify runs last, when the replicas are alike and the ledgers complete.
	verify()
}

// workloads make a world's workloads. One that is to sit a world out returns nil. A reckless world has only the first.
var workloads = []func(*world) workload{newStreams, newCoordinated}

// A world is one run.
type world struct {
	rand *rand.Rand
	plan plan
	// calm is false while faults are being made.
	calm bool
	// image is the metadata that has committed.
	image *metadata.Image

	network
	consensus
	brokers   []*broker
	workloads []workload
	ledgers   map[metadata.PartitionID]*ledger
	// owing is the broker that has lost data which the cluster has yet to make up for, or nil.
	owing *broker
	// inspecting spares the checks' own reads, which may write an index, the faults of the disk.
	inspecting bool

	began   time.Time
	agenda  agenda
	planned uint64
	wake    chan struct{}
	ctx     context.Context
	tasks   sync.WaitGroup

	trace io.Writer // nil unless one is kept
	outcome
}

// outcome is what is left of a world.
type outcome struct {
	failure string
	// digest sums up every message and when it arrived.
	digest uint32
	counts map[string]int
}

// simulate must be called in a bubble.
func simulate(seed uint64, trace io.Writer) outcome {
	w := &world{
		rand: rand.New(rand.NewPCG(seed, 7)), calm: true, image: metadata.Empty(), ledgers: map[metadata.PartitionID]*ledger{},
		began: time.Now(), wake: make(chan struct{}, 1), trace: trace, outcome: outcome{counts: map[string]int{}},
	}
	ctx, end := context.WithCancel(context.Background())
	w.ctx = ctx
	w.drawPlan()
	for i, newWorkload := range workloads {
		if i > 0 && w.plan.reckless {
			break
		}
		if load := newWorkload(w); load != nil {
			w.workloads = append(w.workloads, load)
		}
	}
	w.startControllers()
	w.startBrokers()
	w.live()
	end()
	for _, h := range w.hosts {
		if h.process != nil {
			w.kill(h.process, false)
		}
	}
	w.tasks.Wait()
	return w.outcome
}

func (w *world) live() {
	if !w.await("the brokers are not all unfenced", w.allActive) {
		return
	}
	for _, load := range w.workloads {
		load.start()
	}
	w.calm = false
	w.after(w.upTo(w.plan.faultEvery), w.disturb)
	w.after(stormLength, w.becalm)
	if !w.await("the faults have not stopped", func() bool { return w.calm }) {
		return
	}
	for _, load := range w.workloads {
		if !w.await(fmt.Sprintf("the clients of %T have not finished", load), load.done) {
			return
		}
	}
	if !w.await("the replicas are not all in sync and alike", w.converged) {
		return
	}
	w.checkWholeLogs()
	for _, load := range w.workloads {
		load.verify()
	}
}

// await runs the world until reached holds, and reports whether all is well.
func (w *world) await(otherwise string, reached func() bool) bool {
	deadline := time.Now().Add(patience)
	timer := time.NewTimer(patience)
	defer timer.Stop()
	for w.failure == "" && !reached() {
		now, next := time.Now(), deadline
		if len(w.agenda) > 0 && w.agenda[0].at.Before(next) {
			next = w.agenda[0].at
		}
		switch {
		case !now.Before(deadline):
			w.fail("after %v %s\n%s", patience, otherwise, w.describe())
		case next.After(now):
			timer.Reset(next.Sub(now))
			select {
			case <-timer.C:
			case <-w.wake:
			}
		default:
			heap.Pop(&w.agenda).(event).do()
			synctest.Wait()
			w.check()
			select {
			case <-w.wake:
			default:
			}
		}
	}
	return w.failure == ""
}

// after makes a step of do, which must not block.
func (w *world) after(d time.Duration, do func()) {
	w.planned++
	heap.Push(&w.agenda, event{time.Now().Add(d), w.planned, do})
	if w.agenda[0].number == w.planned {
		raise(w.wake)
	}
}

func raise(signal chan struct{}) {
	select {
	case signal <- struct{}{}:
	default:
	}
}

// sleep returns false once the world is over.
func (w *world) sleep(d time.Duration) bool {
	select {
	case <-time.After(d):
	case <-w.ctx.Done():
	}
	return w.ctx.Err() == nil
}

func (w *world) chance(percent int) bool { return w.rand.IntN(100) < percent }

// mishap is a chance in a thousand, and none in the calm.
func (w *world) mishap(perMille int) bool { return !w.calm && w.rand.IntN(1000) < perMille }

func (w *world) upTo(limit time.Duration) time.Duration {
	return 1 + time.Duration(w.rand.Int64N(int64(limit)))
}

// awhile favours short times, in which races are, without leaving out those that outlast timeouts.
func (w *world) awhile(limit time.Duration) time.Duration {
	return w.upTo(limit >> oneOf(w, 0, 0, 2, 5, 8))
}

func oneOf[T any](w *world, choices ...T) T { return choices[w.rand.IntN(len(choices))] }

func (w *world) note(format string, args ...any) {
	if w.trace != nil && w.ctx.Err() == nil {
		fmt.Fprintf(w.trace, "%10.6f %s\n", time.Since(w.began).Seconds(), fmt.Sprintf(format, args...))
	}
}

// fail ends the run after this step. Only the first failure is kept.
func (w *world) fail(format string, args ...any) {
	if w.failure == "" && w.ctx.Err() == nil {
		w.failure = fmt.Sprintf("at %.6f s: %s", time.Since(w.began).Seconds(), fmt.Sprintf(format, args...))
		w.note("FAILED %s", w.failure)
		raise(w.wake)
	}
}

// count notes that something happened which a run is meant to bring about. See expected.
func (w *world) count(kind string) { w.counts[kind]++ }

type event struct {
	at     time.Time
	number uint64
	do     func()
}

// agenda is a heap.Interface.
type agenda []event

func (a agenda) Len() int      { return len(a) }
func (a agenda) Swap(i, j int) { a[i], a[j] = a[j], a[i] }
func (a *agenda) Push(e any)   { *a = append(*a, e.(event)) }

func (a agenda) Less(i, j int) bool {
	return a[i].at.Before(a[j].at) || a[i].at.Equal(a[j].at) && a[i].number < a[j].number
}

func (a *agenda) Pop() any {
	last := (*a)[len(*a)-1]
	*a = (*a)[:len(*a)-1]
	return last
}
