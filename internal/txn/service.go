package txn

import (
	"context"
	"errors"
	"math"
	"sync/atomic"
	"time"

	"github.com/hashicorp/go-hclog"
	"github.com/twmb/franz-go/pkg/kerr"
	"github.com/twmb/franz-go/pkg/kmsg"
	"golang.org/x/time/rate"

	"github.com/kontiki-log/kontiki/internal/config"
	"github.com/kontiki-log/kontiki/internal/coordinator"
	"github.com/kontiki-log/kontiki/internal/metrics"
	"github.com/kontiki-log/kontiki/internal/wire"
	"github.com/kontiki-log/kontiki/metadata"
)

// Topic is where the state of transactions is stored.
const Topic = "__transaction_state"

const (
	// maxIDBytes is what a record's key can hold.
	maxIDBytes = math.MaxInt16
	// A client's request is parked for clientPatience at most, and then waits commitTimeout
	// for the replicas. Together they are below the ten seconds of the least patient client.
	clientPatience = time.Second
	commitTimeout  = 8 * time.Second
)

// Options is what a Service needs.
type Options struct {
	Config *config.Config
	// Lead returns a partition that this broker leads. committed is to be called
	// whenever its high watermark moves.
	Lead func(id metadata.PartitionID, committed func()) (coordinator.Log, bool)
	// NewProducerID returns an ID that the controller has granted, if one is at hand.
	NewProducerID func() (int64, bool)
	// WriteMarkers serves WriteTxnMarkers for this broker's own partitions.
	WriteMarkers func(*kmsg.WriteTxnMarkersRequest, func(*kmsg.WriteTxnMarkersResponse))
	// Peer returns a client of another broker, without connecting.
	Peer   func(address string) Peer
	Logger hclog.Logger
}

// Peer sends requests to one broker, as peer.Client does.
type Peer interface {
	Do(context.Context, kmsg.Request) (kmsg.Response, error)
	Close()
}

// Caller takes a request's answer, on any goroutine.
type Caller = interface{ Reply(kmsg.Response) }

// Service answers the requests of the transactional IDs that this broker coordinates.
// The methods that take a Caller never wait, and call Reply once, then or later.
type Service struct {
	config  *config.Config
	log     hclog.Logger
	runtime *coordinator.Runtime[*machine]
	around  surroundings
	crew    *crew
	courier *courier
	askers  *lanes[*enlistment]

	verifying atomic.Bool
	outcomes  [len(outcomeNames)]atomic.Int64
	refusals  rate.Sometimes
	timeouts  rate.Sometimes
}

// New returns a Service that coordinates nothing until it is given an image.
func New(o Options) *Service {
	s := &Service{
		config: o.Config, log: o.Logger, crew: new(crew),
		refusals: rate.Sometimes{First: 10, Interval: 10 * time.Second},
		timeouts: rate.Sometimes{First: 100, Interval: time.Second},
	}
	s.verifying.Store(true)
	s.courier = newCourier(o, s.crew, s.complete)
	s.askers = newLanes(o, s.crew, ask)
	s.around = surroundings{newProducerID: o.NewProducerID, deliver: s.courier.deliver, ended: s.ended}
	s.runtime = coordinator.New(coordinator.Options[*machine]{
		Topic: Topic, Config: o.Config, New: func() *machine { return newMachine(&s.around) }, Lead: o.Lead,
		CommitTimeout: commitTimeout, Logger: o.Logger,
	})
	return s
}

// Publish must come after that of the replicas and the groups.
func (s *Service) Publish(img *metadata.Image, d metadata.Delta) {
	if d.Reset || d.NodeConfigs {
		settings := s.config.WithDynamic(img.ClusterConfig(), img.BrokerConfig(metadata.BrokerID(s.config.NodeID)))
		s.verifying.Store(config.TransactionVerification.Get(settings))
	}
	s.askers.publish(img)
	// The courier takes a topic that its image lacks for deleted, so it is never behind a machine.
	s.courier.publish(img)
	s.runtime.Publish(img, d)
	s.courier.wake()
}

// Close fails the requests that wait. No Publish may follow.
func (s *Service) Close() {
	s.runtime.Close()
	s.courier.close()
	s.askers.close()
	s.crew.close()
}

func checkID(name string) error {
	if name == "" || len(name) > maxIDBytes {
		return wire.Errorf(kerr.InvalidRequest, "the transactional ID has %d bytes; it needs from 1 to %d", len(name), maxIDBytes)
	}
	return nil
}

func (s *Service) serve(name string, r *request) {
	err := checkID(name)
	if err == nil {
		err = s.runtime.Do(name, func(m *machine, step *coordinator.Step) { m.serve(step, name, r) })
	}
	if err != nil {
		r.answer(nobody, err)
	}
}

func (s *Service) complete(job *ending) {
	// If the machine is gone, the next sends the markers again.
	_ = s.runtime.Do(job.name, func(m *machine, step *coordinator.Step) { m.complete(step, job) })
}

func (s *Service) ended(name string, how outcome) {
	if s.outcomes[how].Add(1); how == timedOut {
		s.timeouts.Do(func() {
			s.log.Info("aborting a transaction that has outlasted its timeout", "transactional_id", quoted(name))
		})
	}
}

func quoted(name string) hclog.Quote { return hclog.Quote(name[:min(len(name), 200)]) }

// explain logs why a request was refused, if someone must act on that. Replies have room only for a code.
func (s *Service) explain(request kmsg.Key, name string, err error) {
	if errors.Is(err, kerr.InvalidRequest) || errors.Is(err, kerr.InvalidTransactionTimeout) || errors.Is(err, errNoProducerID) {
		s.refusals.Do(func() {
			s.log.Warn("refused a transaction's request", "api", request.Name(), "transactional_id", quoted(name), "reason", err)
		})
	}
}

// Collect adds the metrics of transactions to a scrape.
func (s *Service) Collect(scrape *metrics.Scrape) {
	for how, name := range outcomeNames {
		scrape.Add(metrics.TransactionsEnded, float64(s.outcomes[how].Load()), name)
	}
	scrape.Add(metrics.MarkerRetries, float64(s.courier.retries.Load()))
	var inState [completeAbort + 1]int
	err := s.runtime.DoAll(func(m *machine, _ *coordinator.Step) {
		for state, n := range m.inState {
			inState[state] += n
		}
	})
	if err != nil {
		scrape.Omit(metrics.TransactionalIDs)
		return
	}
	for state, n := range inState {
		scrape.Add(metrics.TransactionalIDs, float64(n), kmsg.TransactionState(state).String())
	}
}
