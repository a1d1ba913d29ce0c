package quorum

import (
	"context"
	"errors"
	"fmt"
	"net"
	"sync"
	"sync/atomic"
	"time"

	"github.com/hashicorp/go-hclog"

	"github.com/kontiki-log/kontiki/internal/api"
	"github.com/kontiki-log/kontiki/internal/config"
	"github.com/kontiki-log/kontiki/internal/datadir"
	"github.com/kontiki-log/kontiki/internal/feature"
	"github.com/kontiki-log/kontiki/internal/logging"
	"github.com/kontiki-log/kontiki/internal/metrics"
	"github.com/kontiki-log/kontiki/internal/vfs/watchdog"
	"github.com/kontiki-log/kontiki/quorum/internal/consensus"
	"github.com/kontiki-log/kontiki/quorum/internal/event"
	"github.com/kontiki-log/kontiki/quorum/internal/machine"
)

// drainLimit is how long a stopping leader waits for a majority to take its last entries.
const drainLimit = 500 * time.Millisecond

// Options configure a Controller.
type Options struct {
	// Config is the node's file, read for the controller's role.
	Config *config.Config
	// Logger may be nil for no log.
	Logger hclog.Logger
}

// Controller is a running voter, or an observer that can be made one.
type Controller struct {
	cfg     *config.Config
	log     *logging.Tree
	dirs    *datadir.Set
	server  *api.Server
	machine *machine.Machine
	node    *consensus.Node
	raft    leadership // The node's.
	levels  feature.Voter
	logins  logins

	watchdog *watchdog.Watchdog

	// Both are nil without an HTTP listener.
	http     *metrics.Endpoint
	onCommit func(took time.Duration)

	// decisionLog outlives the reigns that write to it, so that its level does.
	decisionLog hclog.Logger

	// reign is nil unless this is the active controller.
	reign        atomic.Pointer[reign]
	reignChanged event.Signal

	// ctx ends when the controller must stop: with a fatal error as its cause, or
	// with a shutdownRequest.
	ctx  context.Context
	stop context.CancelCauseFunc
	// shutdown passes the request on, once another Controller runs in this one's place.
	shutdown    chan shutdownRequest
	becomeReady func()
	ready       chan struct{}
	done        chan struct{}
	err         error // Set before done closes.
}

// shutdownRequest carries the deadline for the handover.
type shutdownRequest struct{ ctx context.Context }

func (shutdownRequest) Error() string { return "shutting down" }

// Start opens the controller's storage and port. It does not wait for the other
// voters, which may start in any order.
func Start(o Options) (*Controller, error) {
	c := newController(o)
	var err error
	if c.levels.Supported, err = feature.Supported(c.cfg); err != nil {
		return nil, err
	}
	if c.dirs, err = datadir.Open(c.cfg, config.RoleController); err != nil {
		return nil, err
	}
	if err := c.open(); err != nil {
		c.http.Close()
		return nil, errors.Join(err, c.dirs.Close())
	}
	c.logins.hasCaughtUp = c.enforceRights()
	c.enforceQuotas()
	c.server.Serve(append(c.routes(), c.voterRoutes()...)...)
	c.http.Watch(c.readiness, c.server.Collect, c.collect)
	go c.supervise()
	return c, nil
}

func newController(o Options) *Controller {
	c := &Controller{cfg: o.Config, ready: make(chan struct{}), done: make(chan struct{}), shutdown: make(chan shutdownRequest, 1)}
	c.becomeReady = sync.OnceFunc(func() { close(c.ready) })
	if o.Logger == nil {
		o.Logger = hclog.NewNullLogger()
	}
	c.log = logging.Adopt(o.Logger)
	c.decisionLog = c.log.Named("decisions")
	c.ctx, c.stop = context.WithCancelCause(context.Background())
	c.machine = machine.New(c.stop)
	c.watchdog = watchdog.New(config.DiskTimeout.Get(c.cfg))
	return c
}

// open binds the port before it opens the log, so that a port in use changes no byte.
func (c *Controller) open() (err error) {
	if c.levels.Chosen, err = datadir.ReadChosenLevels(c.dirs.Dirs[0].Path); err != nil {
		return err
	}
	if err := checkStaging(c.dirs); err != nil {
		return err
	}
	if err := c.adoptBackupUsers(); err != nil {
		return err
	}
	if err := c.prepareLogins(); err != nil {
		return err
	}
	if err := c.listenForHTTP(); err != nil {
		return err
	}
	c.server, err = api.Listen(c.cfg, c.log.Named("network"), api.Options{
		ClusterID:   c.dirs.ClusterID,
		Features:    func() api.Features { return c.levels.Supported.Advertise(c.machine.Image()) },
		Metrics:     c.http,
		Credentials: c.credential,
		Divert:      func(conn net.Conn) { c.node.Receive(conn) },
	})
	if err != nil {
		return err
	}
	if c.node, err = c.startRaft(); err != nil {
		c.server.Close()
		return err
	}
	c.raft = c.node.Raft
	return nil
}

func (c *Controller) startRaft() (*consensus.Node, error) {
	voters := map[int32]string{}
	for _, voter := range c.cfg.Voters {
		voters[voter.ID] = voter.Address
	}
	return consensus.Start(consensus.Options{
		ClusterID: c.dirs.ClusterID,
		NodeID:    c.cfg.NodeID,
		Path:      c.dirs.Dirs[0].Path,
		Directory: c.dirs.Dirs[0].ID,
		Address:   c.cfg.ControllerAddress(),
		Static:    voters,
		Dial:      c.raftDialer().Stream,
		Seeds:     c.cfg.ControllerAddresses(),
		Founders:  func() ([]datadir.Founder, error) { return datadir.ReadFounders(c.cfg, c.dirs.Dirs[0].Path) },
		// Raft notices silence after one to three times this.
		Silence:  config.ControllerQuorumFetchTimeout.Get(c.cfg) / 2,
		Election: config.ControllerQuorumElectionTimeout.Get(c.cfg),
		Lineage:  lineage{c},
		Machine:  c.machine,
		Logger:   c.log,
		Levels:   c.tellLevels,
		Fail:     c.stop,
		Watchdog: c.watchdog,
	})
}

// run does the controller's work until it must stop, and returns why, or nil after a Shutdown.
func (c *Controller) run() error {
	var tasks sync.WaitGroup
	tasks.Go(func() { c.lead(c.node.Confirm, (*reign).begin) })
	tasks.Go(c.keepHouse)
	tasks.Go(c.autoJoin)
	tasks.Go(c.watchLevels)
	if c.node.Changed.Await(c.ctx, func() bool { return c.node.Leader() != consensus.NoLeader }) && c.checkLevels() {
		c.becomeReady()
	}
	<-c.ctx.Done()
	// Decisions in flight finish first, so that a handover fails none of them.
	impatience := time.AfterFunc(drainLimit, c.node.Resign)
	tasks.Wait()
	impatience.Stop()
	return c.close(context.Cause(c.ctx))
}

// close undoes open. If the cause is one that a fresh start cures, another Controller then runs in this one's place.
func (c *Controller) close(cause error) error {
	if request, ok := errors.AsType[shutdownRequest](cause); ok {
		c.node.Leave(request.ctx)
		cause = nil
	}
	c.node.Resign()
	c.server.Close()
	err := c.node.Close()
	impostor := errors.Is(cause, consensus.ErrNotFounder)
	rejoin := impostor || errors.Is(cause, errJoinedGeneration)
	if impostor && err == nil {
		err = consensus.Discard(c.dirs.Dirs[0].Path)
	}
	err = errors.Join(err, c.dirs.Close())
	c.http.Close()
	if err != nil && (cause == nil || rejoin) {
		cause = fmt.Errorf("cannot close the metadata log: %w", err)
	} else if rejoin {
		cause = c.startAgain(cause)
	}
	return cause
}

// Ready is closed once the controller has known a leader.
func (c *Controller) Ready() <-chan struct{} { return c.ready }

// Done is closed once the controller has stopped, by Shutdown or by itself.
func (c *Controller) Done() <-chan struct{} { return c.done }

// Err is nil until Done is closed, and then the error, if any, that stopped the
// controller.
func (c *Controller) Err() error {
	select {
	case <-c.done:
		return c.err
	default:
		return nil
	}
}

// Shutdown hands leadership to another voter, for as long as ctx allows, and then
// stops the controller regardless. It returns what Err does.
func (c *Controller) Shutdown(ctx context.Context) error {
	select {
	case c.shutdown <- shutdownRequest{ctx}:
	default:
	}
	c.stop(shutdownRequest{ctx})
	<-c.done
	return c.err
}

// startAgain runs another Controller in the place of this one, which has joined a generation, or
// found that it is no founder. Raft's name for a node is fixed at its start.
func (c *Controller) startAgain(reason error) error {
	if errors.Is(reason, errJoinedGeneration) {
		c.log.Info("starting again as a controller of a restored quorum", "generation", c.dirs.Generation().Number)
	} else {
		c.log.Warn("starting again as an observer, which cannot vote until `kctl quorum add` makes it a voter", "reason", reason)
	}
	next, err := Start(Options{Config: c.cfg, Logger: c.log})
	if err != nil {
		return err
	}
	for ready := next.Ready(); ; {
		select {
		case <-ready:
			ready = nil
			c.becomeReady()
		case request := <-c.shutdown:
			return next.Shutdown(request.ctx)
		case <-next.Done():
			return next.Err()
		}
	}
}
