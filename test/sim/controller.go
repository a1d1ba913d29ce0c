//go:build sim

package sim

import (
	"bytes"
	"context"
	"errors"
	"fmt"
	"io"
	"slices"
	"syscall"
	"time"

	"github.com/hashicorp/raft"

	"github.com/kontiki-log/kontiki/internal/config"
	"github.com/kontiki-log/kontiki/internal/datadir"
	"github.com/kontiki-log/kontiki/metadata"
	"github.com/kontiki-log/kontiki/quorum"
)

// consensus is a model of raft: one log, and a term in which one voter can add to it. A leader
// that has been deposed finds out late, and any first part of what it had in flight may still commit.
type consensus struct {
	voters []*voter
	term   uint64
	leader *voter // nil during an election
	// entries has the log, whose first index is 1. An entry of raft's own is nil.
	entries [][]byte
	// committed is how many of them the world's image holds.
	committed int
}

// A voter is one life of a controller, and its quorum.Model.
type voter struct {
	*process
	w          *world
	config     *config.Config
	controller quorum.Simulated
	applied    int

	term     uint64
	leads    bool // as far as it knows
	changed  chan bool
	inFlight []*future
}

// future is a raft.ApplyFuture.
type future struct {
	entry    []byte
	logged   bool // It is no mere question to the majority.
	done     chan struct{}
	index    uint64
	response any
	err      error
}

func (f *future) Error() error  { <-f.done; return f.err }
func (f *future) Index() uint64 { return f.index }
func (f *future) Response() any { return f.response }

func (w *world) startControllers() {
	for id := int32(firstController); id < firstController+w.plan.controllers; id++ {
		h := w.addHost(id, fmt.Sprint("c", id))
		cfg := w.configure(h, config.RoleController, map[string]string{"process.roles": "controller", "listeners": "CONTROLLER://" + h.address})
		w.voters = append(w.voters, w.startVoter(h, cfg))
	}
	w.elect()
}

func (w *world) startVoter(h *host, cfg *config.Config) *voter {
	v := &voter{process: &process{host: h, port: &port{listener: "CONTROLLER"}}, w: w, config: cfg, changed: make(chan bool, 1)}
	var err error
	v.controller, err = quorum.Simulate(quorum.Options{Config: cfg, Logger: w.logger(v.process)}, &datadir.Set{ClusterID: clusterID}, v.port, v)
	if err != nil {
		panic(err)
	}
	h.process = v.process
	v.bury = func() {
		v.stepDown()
		_ = v.controller.Shutdown(context.Background()) // The watch below reports it.
	}
	w.tasks.Go(func() {
		if <-v.controller.Done(); !v.dead {
			w.fail("%s stopped: %v", h.name, v.controller.Err())
		}
	})
	return v
}

// failOver deposes the leader, which may have crashed, and elects one after a while.
func (w *world) failOver() {
	old := w.leader
	if old == nil {
		return
	}
	w.leader = nil
	w.note("FAULT %s is deposed, with %d in flight", old.host.name, len(old.inFlight))
	survivors := w.rand.IntN(len(old.inFlight) + 1)
	for i, f := range old.inFlight {
		if f.entry != nil && i < survivors {
			w.count("proposal committed late")
			w.entries = append(w.entries, f.entry)
		} else if f.entry != nil {
			w.count("proposal lost")
		}
	}
	if term := old.term; w.chance(30) {
		w.kill(old.process, false)
		w.voters[slices.Index(w.voters, old)] = w.startVoter(old.host, old.config)
	} else {
		w.after(w.awhile(2*time.Second), func() {
			if old.term == term {
				old.stepDown()
			}
		})
	}
	w.after(w.awhile(2*time.Second), w.elect)
}

func (w *world) elect() {
	v := oneOf(w, w.voters...)
	v.stepDown()
	w.term++
	w.leader, v.term, v.leads = v, w.term, true
	w.note("%s leads in term %d", v.host.name, v.term)
	if v.applyAll(); w.mishap(300) {
		v.compact()
	}
	v.announce()
}

func (v *voter) stepDown() {
	for _, f := range v.inFlight {
		f.err = raft.ErrLeadershipLost
		close(f.done)
	}
	v.inFlight, v.leads = nil, false
	v.announce()
}

func (v *voter) announce() {
	select {
	case v.changed <- v.leads:
	default:
	}
}

// applyAll returns the machine's response to the last entry.
func (v *voter) applyAll() (response any) {
	for w := v.w; v.applied < len(w.entries); {
		entry := w.entries[v.applied]
		if v.applied++; entry == nil {
			continue
		}
		response = v.controller.Machine().Apply(&raft.Log{Index: uint64(v.applied), Data: entry})
		if v.applied > w.committed {
			w.committed = v.applied
			w.adopt(v.controller.Image())
		}
	}
	return response
}

// compact reloads the machine from a snapshot, so that brokers that are behind need one too.
func (v *voter) compact() {
	var sink snapshotSink
	snapshot, err := v.controller.Machine().Snapshot()
	if err == nil {
		err = errors.Join(snapshot.Persist(&sink), v.controller.Machine().Restore(io.NopCloser(&sink)))
	}
	if err != nil {
		v.w.fail("%s cannot load its own snapshot: %v", v.host.name, err)
	}
	v.w.count("metadata snapshot")
}

type snapshotSink struct {
	bytes.Buffer
	raft.SnapshotSink
}

func (s *snapshotSink) Write(data []byte) (int, error) { return s.Buffer.Write(data) }

// submit has a majority answer in order, unless the voter is deposed first.
func (v *voter) submit(f *future) *future {
	w, term := v.w, v.term
	if f.done = make(chan struct{}); !v.leads {
		f.err = raft.ErrNotLeader
		close(f.done)
		return f
	}
	v.inFlight = append(v.inFlight, f)
	took := w.upTo(2 * w.plan.latency)
	if w.mishap(w.plan.delays) {
		took += w.awhile(2 * time.Second)
	}
	if f.entry != nil && w.mishap(w.plan.drops*2) {
		w.after(took/2, w.failOver)
	}
	w.after(took, func() {
		if w.leader != v || v.term != term {
			return
		}
		first := v.inFlight[0]
		if v.inFlight = v.inFlight[1:]; first.logged {
			w.entries = append(w.entries, first.entry)
			first.index, first.response = uint64(len(w.entries)), v.applyAll()
		}
		close(first.done)
	})
	return f
}

func (v *voter) Apply(entry []byte, _ time.Duration) raft.ApplyFuture {
	return v.submit(&future{entry: entry, logged: true})
}

func (v *voter) Barrier(time.Duration) raft.Future { return v.submit(&future{logged: true}) }
func (v *voter) Confirm() error                    { return v.submit(&future{}).Error() }
func (v *voter) CurrentTerm() uint64               { return v.term }
func (v *voter) LeaderCh() <-chan bool             { return v.changed }
func (v *voter) LastIndex() uint64                 { return uint64(v.applied) }

func (v *voter) State() raft.RaftState {
	if v.leads {
		return raft.Leader
	}
	return raft.Follower
}

func (v *voter) Refused(ctx context.Context, address string) bool {
	_, err := v.w.reach(ctx, v.process, address)
	return errors.Is(err, syscall.ECONNREFUSED)
}

// adopt takes the next committed image, and counts what it changes.
func (w *world) adopt(img *metadata.Image) {
	for topic := range img.Topics() {
		for index, p := range topic.Partitions() {
			old := w.image.Partition(metadata.PartitionID{Topic: topic.ID, Index: index})
			if old != p && w.trace != nil {
				w.note("COMMITTED %s-%d (%.4s): %s", topic.Name, index, topic.ID, spellPartition(p))
			}
			if old != nil && old.Epoch != p.Epoch {
				w.countChange(old, p)
			}
		}
	}
	w.image = img
}

func (w *world) countChange(old, p *metadata.Partition) {
	switch {
	case p.Leader == old.Leader && len(p.ISR) > len(old.ISR):
		w.count("ISR grown")
	case p.Leader == old.Leader && len(p.ISR) < len(old.ISR):
		w.count("ISR shrunk")
	case p.Leader == old.Leader:
	case p.Leader == metadata.NoBroker:
		w.count("partition offline")
	case slices.Contains(old.ISR, p.Leader):
		w.count("election from the ISR")
	case slices.Contains(old.ELR, p.Leader):
		w.count("election from the ELR")
	default:
		w.count("election of the most complete log")
	}
	if old.Moving() && !p.Moving() {
		w.count("move ended")
	}
}
