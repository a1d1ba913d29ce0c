// Package pipeline puts the active controller's decisions in order.
//
// Each decision sees the committed image plus all that is in flight, so none
// waits for the one before it to commit. Each entry names its parent, so one that
// lands on any other state is skipped. The first failure therefore fails all that
// is in flight and ends the Pipeline; the next one starts from a barrier.
//
// Decisions run one at a time, under the only lock. A Pipeline owns the goroutine
// that waits for raft's answers, and must be closed while raft still runs: after
// that, a future may never resolve.
package pipeline

import (
	"context"
	"errors"
	"fmt"
	"sync"
	"time"

	"github.com/hashicorp/raft"
	"github.com/twmb/franz-go/pkg/kerr"

	"github.com/kontiki-log/kontiki/internal/wire"
	"github.com/kontiki-log/kontiki/metadata"
	"github.com/kontiki-log/kontiki/quorum/internal/machine"
)

var errDeposed = errors.New("its term has ended")

// Raft is what a Pipeline uses of a *raft.Raft.
type Raft interface {
	State() raft.RaftState
	CurrentTerm() uint64
	Barrier(timeout time.Duration) raft.Future
	Apply(entry []byte, timeout time.Duration) raft.ApplyFuture
}

// Decision turns the newest image into records, or none.
type Decision func(img *metadata.Image) []metadata.Record

// Outcome says where a decision ended up.
type Outcome struct {
	// Offset is that of a committed image that holds all that the decision saw and did.
	Offset int64
	// Wrote says whether it had records.
	Wrote bool
}

// Pipeline serves one term of leadership, or less.
type Pipeline struct {
	// OnCommit, if set before the first decision, hears how long each took to commit.
	OnCommit func(took time.Duration)

	raft    Raft
	confirm func() error
	machine *machine.Machine
	term    uint64
	ctx     context.Context
	cancel  context.CancelCauseFunc
	// slots bounds what is in flight: at the bound, decisions wait.
	slots    chan struct{}
	inFlight chan *proposal
	resolver sync.WaitGroup

	mu   sync.Mutex
	last *proposal // Nil if nothing is in flight.
}

type proposal struct {
	future raft.ApplyFuture
	image  *metadata.Image
	began  time.Time
	done   chan struct{}
	err    error
}

// Open waits until m holds all that earlier leaders have committed. confirm asks a
// majority of the voters whether r still leads.
func Open(r Raft, confirm func() error, m *machine.Machine, maxInFlight int) (*Pipeline, error) {
	p := &Pipeline{
		raft: r, confirm: confirm, machine: m, term: r.CurrentTerm(),
		slots: make(chan struct{}, maxInFlight), inFlight: make(chan *proposal, maxInFlight),
	}
	barrier := r.Barrier(0)
	if err := barrier.Error(); err != nil {
		return nil, err
	}
	m.Advance(int64(barrier.(raft.IndexFuture).Index()) + 1)
	p.ctx, p.cancel = context.WithCancelCause(context.Background())
	p.resolver.Go(p.resolve)
	return p, nil
}

// Term is raft's term.
func (p *Pipeline) Term() uint64 { return p.term }

// Context ends when the Pipeline takes no more decisions.
func (p *Pipeline) Context() context.Context { return p.ctx }

// Err is NOT_CONTROLLER once this node knows that the Pipeline is over.
func (p *Pipeline) Err() error {
	if p.raft.State() != raft.Leader || p.raft.CurrentTerm() != p.term {
		p.cancel(errDeposed)
	}
	if p.ctx.Err() != nil {
		return notController(context.Cause(p.ctx))
	}
	return nil
}

// Confirm asks a majority whether this node still leads, as an answer that
// writes nothing must: another leader may have moved on without its knowledge.
func (p *Pipeline) Confirm() error {
	if err := p.confirm(); err != nil {
		p.cancel(err)
	}
	return p.Err()
}

// Abandon ends the Pipeline on the failure of an entry that went past it, and returns
// what that entry's sender should be told.
func (p *Pipeline) Abandon(err error) error {
	p.cancel(err)
	if errors.Is(err, raft.ErrNotLeader) {
		return notController(err)
	}
	return undecided(err)
}

// Answer is Propose for a decision that somebody is told about. Without records,
// it also confirms that the image was the newest anywhere.
func (p *Pipeline) Answer(ctx context.Context, cause string, decide Decision) (Outcome, error) {
	outcome, err := p.Propose(ctx, cause, decide)
	if err == nil && !outcome.Wrote {
		err = p.Confirm()
	}
	return outcome, err
}

// Propose runs decide, and waits until its records and the image that it saw have
// committed. NOT_CONTROLLER means that they never will, and REQUEST_TIMED_OUT that
// they may.
func (p *Pipeline) Propose(ctx context.Context, cause string, decide Decision) (Outcome, error) {
	select {
	case p.slots <- struct{}{}:
	case <-ctx.Done():
		return Outcome{}, undecided(ctx.Err())
	}
	awaited, wrote, err := p.submit(cause, decide)
	if !wrote {
		<-p.slots
	}
	if err != nil {
		return Outcome{}, err
	}
	if awaited == nil {
		return Outcome{Offset: p.machine.Image().Offset()}, nil
	}
	select {
	case <-awaited.done:
	case <-ctx.Done():
		return Outcome{}, undecided(ctx.Err())
	}
	switch {
	case awaited.err == nil:
		return Outcome{Offset: int64(awaited.future.Index()) + 1, Wrote: wrote}, nil
	case !wrote || errors.Is(awaited.err, machine.ErrSkipped) || errors.Is(awaited.err, raft.ErrNotLeader):
		return Outcome{}, notController(awaited.err)
	default:
		return Outcome{}, undecided(awaited.err)
	}
}

// submit returns the newest proposal, which is the decision's own if it wrote.
func (p *Pipeline) submit(cause string, decide Decision) (newest *proposal, wrote bool, err error) {
	p.mu.Lock()
	defer p.mu.Unlock()
	if err := p.Err(); err != nil {
		return nil, false, err
	}
	img := p.machine.Image()
	if p.last != nil {
		img = p.last.image
	}
	records := decide(img)
	if len(records) == 0 {
		return p.last, false, nil
	}
	entry := metadata.Entry{ID: metadata.NewUUID(), Parent: img.LastEntry(), Time: time.Now(), Cause: cause, Records: records}
	// Records that do not apply would stop every node, so they must not get into the log.
	next, _, err := img.ApplyEntry(img.Offset(), entry)
	if err != nil {
		return nil, false, fmt.Errorf("the decision on %s does not apply: %w", cause, err)
	}
	p.last = &proposal{future: p.raft.Apply(entry.Encode(), 0), image: next, began: entry.Time, done: make(chan struct{})}
	p.inFlight <- p.last
	return p.last, true, nil
}

func (p *Pipeline) resolve() {
	for proposal := range p.inFlight {
		if proposal.err = proposal.future.Error(); proposal.err == nil {
			proposal.err, _ = proposal.future.Response().(error)
		}
		if proposal.err != nil {
			p.cancel(proposal.err)
		} else if p.OnCommit != nil {
			p.OnCommit(time.Since(proposal.began))
		}
		close(proposal.done)
		<-p.slots
		p.mu.Lock()
		if p.last == proposal {
			p.last = nil
		}
		p.mu.Unlock()
	}
}

// Close refuses new decisions, and waits until those in flight commit or fail.
func (p *Pipeline) Close() {
	p.mu.Lock()
	p.cancel(errDeposed)
	close(p.inFlight)
	p.mu.Unlock()
	p.resolver.Wait()
}

func undecided(cause error) error {
	return wire.Errorf(kerr.RequestTimedOut, "the change has not committed (%v), and may yet take effect", cause)
}

func notController(cause error) error {
	return wire.Errorf(kerr.NotController, "this controller is no longer active: %v", cause)
}
