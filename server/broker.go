package server

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"math"
	"net"
	"sync"
	"sync/atomic"
	"time"

	"github.com/hashicorp/go-hclog"
	"golang.org/x/time/rate"

	"github.com/kontiki-log/kontiki/internal/accessapi"
	"github.com/kontiki-log/kontiki/internal/api"
	"github.com/kontiki-log/kontiki/internal/config"
	"github.com/kontiki-log/kontiki/internal/datadir"
	"github.com/kontiki-log/kontiki/internal/feature"
	"github.com/kontiki-log/kontiki/internal/group"
	"github.com/kontiki-log/kontiki/internal/logging"
	"github.com/kontiki-log/kontiki/internal/metrics"
	"github.com/kontiki-log/kontiki/internal/objects"
	"github.com/kontiki-log/kontiki/internal/observer"
	"github.com/kontiki-log/kontiki/internal/peer"
	"github.com/kontiki-log/kontiki/internal/tier"
	"github.com/kontiki-log/kontiki/internal/txn"
	"github.com/kontiki-log/kontiki/internal/vfs"
	"github.com/kontiki-log/kontiki/internal/vfs/watchdog"
	"github.com/kontiki-log/kontiki/logstore"
	"github.com/kontiki-log/kontiki/metadata"
	"github.com/kontiki-log/kontiki/replica"
)

// Options is what a broker needs. Only Config and Logger are required.
type Options struct {
	// Config is the broker's settings, parsed for config.RoleBroker.
	Config *config.Config
	// Logger gets all that the broker logs.
	Logger hclog.Logger
	// FS holds the logs. The default is the operating system's.
	FS vfs.FS
	// Connect opens connections to other nodes. The default is TCP. TLS and SASL run over it.
	Connect func(ctx context.Context, network, address string) (net.Conn, error)
	// Remote holds the older segments of tiered topics. The default is the store that kontiki.remote.url names.
	Remote objects.Store
}

// Broker is a running broker.
type Broker struct {
	id     metadata.BrokerID
	config *config.Config
	log    *logging.Tree
	// dialer is for other brokers.
	dialer        peer.Dialer
	toControllers *peer.Security
	logins        accessapi.Logins
	// features is the levels at which this broker can run.
	features feature.Support

	dirs            *datadir.Set
	network         *api.Server
	http            *metrics.Endpoint
	store           *logstore.Store
	recovery        logstore.Progress
	controller      *peer.Quorum
	voters          *voterTracker
	replicas        *replica.Manager
	startedReplicas atomic.Pointer[replica.Manager] // for callbacks of the store, which starts first
	remote          objects.Store                   // nil without tiered storage
	tiers           *tier.Service
	groups          *group.Service
	transactions    *txn.Service
	member          *membership
	producerIDs     chan int64
	creating        topicCreations
	pauses          pauses
	silence         observer.Silence
	watchdog        *watchdog.Watchdog
	failedDirs      chan dirFailure

	offsets, transactionState *stateTopic

	// image is what clients are told. The replicas have already acted on it.
	image atomic.Pointer[metadata.Image]

	// wanted ends when Shutdown is called. It outlasts ctx while the broker rejoins a restored cluster.
	wanted  context.Context
	dismiss context.CancelFunc

	ctx     context.Context
	stop    context.CancelCauseFunc
	workers sync.WaitGroup
	ready   chan struct{}
	done    chan struct{}
	err     error
}

// Start recovers the broker's logs and binds its ports. It joins the cluster in
// the background, whenever the quorum can be reached.
func Start(o Options) (*Broker, error) { return start(o, datadir.Open, nil) }

type dirsOpener func(*config.Config, config.Role) (*datadir.Set, error)

// start binds no listener if it is given a port.
func start(o Options, openDirs dirsOpener, port api.Port) (*Broker, error) {
	b := &Broker{
		id:     metadata.BrokerID(o.Config.NodeID),
		config: o.Config,
		log:    logging.Adopt(o.Logger),
		remote: o.Remote,
		dialer: peer.Dialer{ClientID: fmt.Sprintf("broker-%d", o.Config.NodeID), MaxReplyBytes: math.MaxInt32, Connect: o.Connect},

		producerIDs: make(chan int64, spareProducerIDs),
		creating:    topicCreations{pending: map[string]bool{}, failures: rate.Sometimes{Interval: 10 * time.Second}},
		failedDirs:  make(chan dirFailure, len(o.Config.LogDirs)),
		watchdog:    watchdog.New(config.DiskTimeout.Get(o.Config)),
		ready:       make(chan struct{}),
		done:        make(chan struct{}),
	}
	b.offsets, b.transactionState = offsetsTopic(o.Config), transactionTopic(o.Config)
	b.image.Store(metadata.Empty())
	b.ctx, b.stop = context.WithCancelCause(context.Background())
	b.wanted, b.dismiss = context.WithCancel(context.Background())
	if err := b.open(b.watchdog.FS(cmp.Or(o.FS, vfs.OS)), openDirs, port); err != nil {
		b.stop(err)
		b.http.Close()
		return nil, err
	}
	b.voters = newVoterTracker(b)
	b.controller = b.newQuorum(b.admitController)
	b.tiers = b.newTiers()
	b.replicas = replica.NewManager(replica.Options{
		Config: b.config, Store: b.store, Controller: b.controller, Dialer: b.dialer, Network: b.network.Reactor(),
		Tiers: b.tiers, Logger: b.log.Named("replication"),
	})
	b.startedReplicas.Store(b.replicas)
	b.groups = group.New(group.Options{Config: b.config, Lead: b.lead, Enlist: b.enlistOffsets, Logger: b.log.Named("groups")})
	b.transactions = b.newTransactions()
	b.member = newMembership(b)
	b.serveMetrics()
	b.run(b.pauses.watch)
	b.run(b.watchDirs)
	b.run(b.observe)
	b.run(b.member.run)
	go b.closeWhenStopped()
	return b, nil
}

// open takes the locks and the ports before the logs, so that a start that is
// going to fail changes no byte.
func (b *Broker) open(disk vfs.FS, openDirs dirsOpener, port api.Port) (err error) {
	if b.features, err = feature.Supported(b.config); err != nil {
		return err
	}
	if err := b.prepareLogins(); err != nil {
		return err
	}
	if err := b.openRemote(); err != nil {
		return err
	}
	if b.dirs, err = openDirs(b.config, config.RoleBroker); err != nil {
		return err
	}
	if err := b.listenForHTTP(); err != nil {
		return errors.Join(err, b.dirs.Close())
	}
	b.network, err = api.Listen(b.config, b.log.Named("network"), api.Options{
		ClusterID: b.dirs.ClusterID, Metrics: b.http, Port: port, Credentials: b.credential,
		Features: func() api.Features { return b.features.Advertise(b.image.Load()) },
	})
	if err != nil {
		return errors.Join(err, b.dirs.Close())
	}
	if err := b.openStore(disk); err != nil {
		b.network.Close()
		return errors.Join(err, b.dirs.Close())
	}
	return nil
}

// run starts a task whose failure stops the broker.
func (b *Broker) run(task func(context.Context) error) {
	b.workers.Go(func() {
		if err := task(b.ctx); err != nil {
			b.stop(err)
		}
	})
}

// Ready is closed once the broker is unfenced and serves clients.
func (b *Broker) Ready() <-chan struct{} { return b.ready }

func (b *Broker) isReady() bool {
	select {
	case <-b.ready:
		return true
	default:
		return false
	}
}

// Done is closed once the broker has stopped, by Shutdown or on a fatal error.
func (b *Broker) Done() <-chan struct{} { return b.done }

// Err is the fatal error, if any. It is valid once Done is closed.
func (b *Broker) Err() error { return b.err }
