package consensus

import (
	"context"
	"errors"
	"fmt"
	"net"
	"sync"
	"sync/atomic"
	"time"

	"github.com/hashicorp/go-hclog"
	"github.com/hashicorp/raft"

	"github.com/kontiki-log/kontiki/internal/datadir"
	"github.com/kontiki-log/kontiki/internal/feature"
	"github.com/kontiki-log/kontiki/internal/pause"
	"github.com/kontiki-log/kontiki/internal/vfs/watchdog"
	"github.com/kontiki-log/kontiki/metadata"
	"github.com/kontiki-log/kontiki/quorum/internal/event"
	"github.com/kontiki-log/kontiki/quorum/internal/store"
	"github.com/kontiki-log/kontiki/quorum/internal/transport"
)

// NoLeader is the node ID of nobody.
const NoLeader = transport.NoLeader

// MaxInFlight is how many uncommitted entries a leader may have.
const MaxInFlight = 64

const (
	// Raft cannot install a snapshot on a voter whose uncommitted tail reaches from
	// before the leader's log to past that snapshot. So the log that a snapshot
	// leaves is longer than any such tail.
	trailingEntries = 2 * MaxInFlight
	// commitNotice is how late an idle follower hears of a commit. Only the leader's
	// image is served, so this is set for a quiet network.
	commitNotice = time.Second
	// never stands in for raft's snapshot timer: the owner counts entries and bytes.
	never = 100_000 * time.Hour
)

// Options describe one voter.
type Options struct {
	ClusterID string
	NodeID    int32
	Path      string
	Directory metadata.UUID
	Lineage   transport.Lineage
	// Address is where others reach this node.
	Address string
	// Dial is transport.Options.Dial.
	Dial func(ctx context.Context, address string) (net.Conn, error)
	// Static is controller.quorum.voters, and Seeds are where to look for the quorum.
	Static map[int32]string
	Seeds  []string
	// Founders is datadir.ReadFounders.
	Founders func() ([]datadir.Founder, error)
	// Silence is the least that a follower waits for its leader, and a leader for
	// a majority. Election is the least that a candidate waits for votes.
	Silence, Election time.Duration
	Machine           raft.FSM
	Logger            hclog.Logger
	// Levels, if set, gives what this voter tells the others of feature levels.
	Levels func() feature.Voter
	// Fail takes errors after which the voter must stop. It must not block.
	Fail func(error)
	// Watchdog, if set, times the calls to the disk.
	Watchdog *watchdog.Watchdog
}

// Node is a running voter or observer.
type Node struct {
	// Raft is for proposals and snapshots; the Node starts and stops it.
	Raft *raft.Raft
	// Changed fires when the leader changes or the membership changes, or a controller shows up.
	Changed event.Signal

	options     Options
	self        Member
	incarnation metadata.UUID
	store       *store.Store
	transport   *transport.Transport
	// built closes once Raft is set. Raft's goroutines start before that.
	built     chan struct{}
	suspicion pause.Signal
	replied   event.Signal
	// vacancy is the last time that this voter found its leader gone, or nil.
	vacancy atomic.Pointer[vacancy]
	leading atomic.Bool
	leaving atomic.Bool
	cancel  context.CancelFunc
	watcher sync.WaitGroup

	mu        sync.Mutex
	identity  store.Identity
	met       map[raft.ServerID]acquaintance
	followers map[raft.ServerID]Progress
}

// Start opens the voter's storage and joins the quorum.
func Start(o Options) (*Node, error) {
	n := &Node{
		options:     o,
		incarnation: metadata.NewUUID(),
		built:       make(chan struct{}),
		suspicion:   pause.NewSignal(),
		met:         map[raft.ServerID]acquaintance{},
		followers:   map[raft.ServerID]Progress{},
	}
	if err := n.openStore(); err != nil {
		return nil, err
	}
	n.met[n.self.Name] = acquaintance{Member: n.self}
	n.transport = transport.New(transport.Options{
		ClusterID: o.ClusterID, Self: n.self, Dial: o.Dial,
		Owner: owner{n}, Lineage: o.Lineage, Logger: o.Logger, RaftLogger: n.raftLogger(),
	})
	if err := n.startRaft(); err != nil {
		return nil, errors.Join(err, n.transport.Close(), n.store.Close())
	}
	ctx, cancel := context.WithCancel(context.Background())
	n.cancel = cancel
	n.watcher.Go(func() { n.watchForVacancy(ctx) })
	n.watcher.Go(func() { n.seekQuorum(ctx) })
	return n, nil
}

func (n *Node) raftConfig() *raft.Config {
	c := raft.DefaultConfig()
	c.LocalID = n.self.Name
	c.ShutdownOnRemove = false
	c.Logger = n.raftLogger()
	c.HeartbeatTimeout = n.options.Silence
	c.LeaderLeaseTimeout = n.options.Silence
	c.ElectionTimeout = max(n.options.Election, n.options.Silence)
	c.CommitTimeout = commitNotice
	c.MaxAppendEntries = MaxInFlight
	c.BatchApplyCh = true
	c.TrailingLogs = trailingEntries
	c.SnapshotInterval = never
	c.NoLegacyTelemetry = true
	return c
}

func (n *Node) startRaft() error {
	cache, err := raft.NewLogCache(MaxInFlight, n.store)
	if err != nil {
		return err
	}
	n.Raft, err = raft.NewRaft(n.raftConfig(), n.options.Machine, cache, n.store, n.store.Snapshots, n.transport)
	if err != nil {
		return fmt.Errorf("cannot load the metadata log in %s: %w", n.options.Path, err)
	}
	n.Raft.RegisterObserver(raft.NewObserver(nil, false, func(o *raft.Observation) bool {
		switch data := o.Data.(type) {
		case raft.LeaderObservation:
			n.Changed.Notify()
		case raft.RaftState:
			n.noteRole(data == raft.Leader)
		}
		return false
	}))
	close(n.built)
	return nil
}

// noteRole runs on raft's own goroutine when its state changes.
func (n *Node) noteRole(leading bool) {
	if n.leading.Swap(leading) == leading {
		return
	}
	// A leader beats five to ten times in its own heartbeat timeout, which is most of
	// an idle cluster's CPU. Doubling the leader's alone halves that, and followers
	// notice silence as soon as before.
	timing := n.Raft.ReloadableConfig()
	timing.HeartbeatTimeout = n.options.Silence
	if leading {
		timing.HeartbeatTimeout *= 2
	}
	timing.ElectionTimeout = max(n.options.Election, timing.HeartbeatTimeout)
	if err := n.Raft.ReloadConfig(timing); err != nil {
		n.options.Fail(err)
	}
	// A leader that stalled past its lease may still have its followers.
	if !leading {
		n.suspect()
	}
}

// Receive takes over a connection from another voter.
func (n *Node) Receive(conn net.Conn) { n.transport.Receive(conn) }

// Leader is the voter that this one believes to lead, or NoLeader.
func (n *Node) Leader() int32 {
	_, name := n.Raft.LeaderWithID()
	leader := transport.NodeID(name)
	// Word from the leader outweighs an earlier finding that it is gone.
	if v := n.vacancy.Load(); v != nil && v.term == n.Raft.CurrentTerm() && n.Raft.LastContact().Before(v.found) {
		return NoLeader
	}
	return leader
}

// Disconnect ends all traffic with other voters, for one whose raft is stuck. Close must still follow.
func (n *Node) Disconnect() {
	n.cancel()
	_ = n.transport.Close() // Nobody is left to tell.
}

// Close stops the voter. Futures that raft has not resolved by then may never be.
func (n *Node) Close() error {
	n.cancel()
	stopped := n.Raft.Shutdown()
	// Raft waits for its RPCs, which wait for absent peers until the transport closes.
	err := errors.Join(n.transport.Close(), stopped.Error())
	n.watcher.Wait()
	return errors.Join(err, n.store.Close())
}

func (n *Node) raftLogger() hclog.Logger { return quietLogger{n.options.Logger.Named("raft")} }

// quietLogger turns the library's messages into debug output. It reports every
// election and each retry as a warning or an error; what an operator needs to
// know is logged by this package, once.
type quietLogger struct{ hclog.Logger }

func (l quietLogger) Info(msg string, args ...any)  { l.Debug(msg, args...) }
func (l quietLogger) Warn(msg string, args ...any)  { l.Debug(msg, args...) }
func (l quietLogger) Error(msg string, args ...any) { l.Debug(msg, args...) }
func (l quietLogger) With(args ...any) hclog.Logger { return quietLogger{l.Logger.With(args...)} }
