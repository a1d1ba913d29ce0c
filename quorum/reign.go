package quorum

import (
	"context"
	"fmt"
	"slices"
	"sync"
	"sync/atomic"
	"time"

	"github.com/hashicorp/go-hclog"
	"github.com/hashicorp/raft"
	"github.com/twmb/franz-go/pkg/kerr"
	"golang.org/x/time/rate"

	"github.com/kontiki-log/kontiki/internal/config"
	"github.com/kontiki-log/kontiki/internal/feature"
	"github.com/kontiki-log/kontiki/internal/peer"
	"github.com/kontiki-log/kontiki/internal/wire"
	"github.com/kontiki-log/kontiki/metadata"
	"github.com/kontiki-log/kontiki/quorum/internal/audience"
	"github.com/kontiki-log/kontiki/quorum/internal/consensus"
	"github.com/kontiki-log/kontiki/quorum/internal/decide"
	"github.com/kontiki-log/kontiki/quorum/internal/elector"
	"github.com/kontiki-log/kontiki/quorum/internal/machine"
	"github.com/kontiki-log/kontiki/quorum/internal/pipeline"
	"github.com/kontiki-log/kontiki/quorum/internal/sessions"
)

const (
	// takeoverWait is how long a request waits for a new leader to catch up.
	takeoverWait = 250 * time.Millisecond
	// takeoverRetry paces attempts while raft leads but takes no entries.
	takeoverRetry = 10 * time.Millisecond

	refusalLogInterval = time.Second
)

// reign is all that the active controller holds in memory.
type reign struct {
	cfg       *config.Config
	log       hclog.Logger
	clusterID string
	began     time.Time
	node      *consensus.Node
	machine   *machine.Machine
	levels    feature.Voter

	pipeline  *pipeline.Pipeline
	sessions  *sessions.Table
	elector   *elector.Elector
	audience  audience.Audience
	handovers handovers
	restoring restoring
	links     links
	// censusMu is held from a census of the voters to the commit of the decision on it, be that about
	// a stop lease or the voters themselves. Otherwise a lease could be granted or ended on the word
	// of an incarnation that an earlier one replaced.
	censusMu sync.Mutex
	// runnerHeard is when the roll's runner last spoke, or else when the reign began.
	runnerHeard atomic.Pointer[time.Time]

	// refusals paces the log, since a refused broker keeps asking.
	refusals rate.Sometimes
	tasks    sync.WaitGroup
}

// leadership is what reigns use of a *raft.Raft.
type leadership interface {
	pipeline.Raft
	LeaderCh() <-chan bool
	LastIndex() uint64
}

// lead is the active controller whenever raft leads. confirm asks a majority
// whether it still does, and begin starts a reign's work.
func (c *Controller) lead(confirm func() error, begin func(*reign, context.Context) error) {
	for c.ctx.Err() == nil {
		var retry <-chan time.Time
		if c.raft.State() == raft.Leader {
			c.runReign(confirm, begin)
			retry = time.After(takeoverRetry)
		}
		select {
		case <-c.raft.LeaderCh():
		case <-retry:
		case <-c.ctx.Done():
		}
	}
}

// runReign runs one reign from start to end.
func (c *Controller) runReign(confirm func() error, begin func(*reign, context.Context) error) {
	p, err := pipeline.Open(c.raft, confirm, c.machine, consensus.MaxInFlight)
	if err != nil {
		c.log.Debug("cannot take over", "error", err)
		return
	}
	r := &reign{cfg: c.cfg, log: c.decisionLog, clusterID: c.dirs.ClusterID, node: c.node, machine: c.machine, pipeline: p}
	r.restoring = restoring{dirs: c.dirs, inventories: inventories{}}
	r.refusals.Interval, r.levels = refusalLogInterval, c.levels
	r.began, p.OnCommit = time.Now(), c.onCommit
	defer r.tasks.Wait()
	defer p.Close()
	if err := begin(r, c.ctx); err != nil {
		if p.Err() == nil {
			c.stop(fmt.Errorf("cannot take over: %w", err))
		}
		return
	}
	c.reign.Store(r)
	c.reignChanged.Notify()
	c.log.Info("this is the active controller", "epoch", p.Term())
	for c.ctx.Err() == nil && p.Err() == nil {
		select {
		case <-c.raft.LeaderCh():
		case <-p.Context().Done():
		case <-c.ctx.Done():
		}
	}
	c.reign.Store(nil)
	if c.ctx.Err() == nil {
		c.log.Warn(p.Err().Error(), "epoch", p.Term())
	}
}

func (r *reign) begin(ctx context.Context) error {
	levels, err := r.initialLevels(ctx)
	if err != nil {
		return err
	}
	if err := r.takeOver(ctx, levels, r.mirrorVoters, peer.Refused); err != nil {
		return err
	}
	r.tasks.Go(r.tendMembers)
	return nil
}

// takeOver is the part of a beginning that asks nothing of the other voters.
func (r *reign) takeOver(ctx context.Context, levels map[string]int16, voters pipeline.Decision, refused portProbe) error {
	backup := r.backupToGuard()
	_, err := r.pipeline.Propose(ctx, fmt.Sprintf("takeover by controller %d", r.cfg.NodeID), func(img *metadata.Image) []metadata.Record {
		return slices.Concat(decide.Bootstrap(img, r.cfg, r.clusterID, levels), decide.ShareFile(img, r.cfg),
			decide.BeginGeneration(img, r.restoring.dirs.Generation().Number),
			decide.FirstUsers(img, r.restoring.dirs.Users().Credentials()), decide.GuardRestore(backup),
			voters(img), decide.ElectLeaderless(img, r.cfg))
	})
	if err != nil {
		return err
	}
	timeout := config.BrokerSessionTimeout.Get(r.cfg)
	r.sessions = sessions.New(r.pipeline.Context(), r.machine.Image(), sessions.Options{
		Timeout: timeout, Refused: refused.everyPort, Lost: r.fence,
		SilenceChanged: r.machine.Changed.Notify, // The brokers' long polls wait on it.
	})
	r.elector = elector.New(r.pipeline, r.machine, timeout, r.log)
	r.tasks.Go(r.sessions.Run)
	r.tasks.Go(r.elector.Recover)
	r.hearRunner()
	r.tasks.Go(r.tendLeases)
	r.tasks.Go(r.tendMoves)
	if config.AutoLeaderRebalanceEnable.Get(r.cfg) {
		r.tasks.Go(func() { r.elector.Rebalance(config.LeaderImbalanceCheckInterval.Get(r.cfg), r.rebalance) })
	}
	return nil
}

// logFailure reports an error of the reign's own work, unless the reign is over.
func (r *reign) logFailure(what string, err error) {
	if r.pipeline.Err() == nil {
		r.log.Error(what, "error", err)
	}
}

// active returns the present reign, or NOT_CONTROLLER. A leader that is catching
// up holds the request a moment, which beats the sender's back-off.
func (c *Controller) active() (*reign, error) {
	r := c.reign.Load()
	if r == nil && c.raft.State() == raft.Leader {
		ctx, cancel := context.WithTimeout(c.ctx, takeoverWait)
		defer cancel()
		c.reignChanged.Await(ctx, func() bool { r = c.reign.Load(); return r != nil })
	}
	if r == nil {
		return nil, wire.Errorf(kerr.NotController, "node %d is not the active controller", c.cfg.NodeID)
	}
	return r, r.pipeline.Err()
}
