package group

import (
	"slices"
	"sync/atomic"
	"time"

	"github.com/hashicorp/go-hclog"
	"github.com/twmb/franz-go/pkg/kerr"
	"github.com/twmb/franz-go/pkg/kmsg"
	"golang.org/x/time/rate"

	"github.com/kontiki-log/kontiki/internal/config"
	"github.com/kontiki-log/kontiki/internal/coordinator"
	"github.com/kontiki-log/kontiki/internal/group/internal/member"
	"github.com/kontiki-log/kontiki/internal/wire"
	"github.com/kontiki-log/kontiki/metadata"
)

// Topic is where groups are stored.
const Topic = member.Topic

// Options is what a Service needs.
type Options struct {
	Config *config.Config
	// Lead returns a partition that this broker leads. committed is to be called
	// whenever its high watermark moves.
	Lead func(id metadata.PartitionID, committed func()) (coordinator.Log, bool)
	// Enlist has a transaction's coordinator add a partition to it, or only verify that it
	// has. It calls done once, with no lock held.
	Enlist func(t Transaction, partition metadata.PartitionID, add bool, done func(error))
	Logger hclog.Logger
}

// Service answers the requests of the groups that this broker coordinates. Its
// methods never wait for others: they return once a request has taken effect, and keep none of
// its []byte fields. Each calls Reply once, then or later.
type Service struct {
	runtime  *coordinator.Runtime[*machine]
	image    atomic.Pointer[metadata.Image]
	enlist   func(Transaction, metadata.PartitionID, bool, func(error))
	log      hclog.Logger
	refusals rate.Sometimes
}

// Caller takes a request's answer, on any goroutine.
type Caller = interface{ Reply(kmsg.Response) }

// Client is the connection that a member speaks through.
type Client = member.Client

// New returns a Service that coordinates nothing until it is given an image.
func New(o Options) *Service {
	s := &Service{enlist: o.Enlist, log: o.Logger, refusals: rate.Sometimes{First: 10, Interval: 10 * time.Second}}
	s.image.Store(metadata.Empty())
	s.runtime = coordinator.New(coordinator.Options[*machine]{
		Topic: Topic, Config: o.Config, New: newMachine, Lead: o.Lead,
		CommitTimeout: config.OffsetsCommitTimeout.Get(o.Config), Logger: o.Logger,
	})
	return s
}

// Publish must come after that of the replicas.
func (s *Service) Publish(img *metadata.Image, d metadata.Delta) {
	s.runtime.Publish(img, d)
	s.image.Store(img)
}

// Close fails the requests that wait. No Publish may follow.
func (s *Service) Close() { s.runtime.Close() }

// do runs f as a step with the group of that ID, which the machine may not hold.
// If it returns an error, f has not run.
func (s *Service) do(id string, f func(*machine, *coordinator.Step, *group)) error {
	if len(id) > member.MaxTextBytes {
		return wire.Errorf(kerr.InvalidGroupID, "the group ID has %d bytes; the limit is %d", len(id), member.MaxTextBytes)
	}
	return s.runtime.Do(id, func(m *machine, step *coordinator.Step) { f(m, step, m.open(id)) })
}

// doNamed is do for the requests that Kafka does not allow the empty ID.
func (s *Service) doNamed(id string, f func(*machine, *coordinator.Step, *group)) error {
	if id == "" {
		return wire.Errorf(kerr.InvalidGroupID, "the group ID is empty")
	}
	return s.do(id, f)
}

// explained has the refusals that someone must act on, unlike those of an ordinary rebalance.
var explained = []int16{
	kerr.InvalidRequest.Code, kerr.InvalidSessionTimeout.Code, kerr.InconsistentGroupProtocol.Code, kerr.GroupMaxSizeReached.Code,
	kerr.MessageTooLarge.Code, kerr.InvalidCommitOffsetSize.Code, kerr.CoordinatorLoadInProgress.Code, kerr.InvalidGroupID.Code,
}

// explain logs why a request was refused, where the reply has room only for a code.
func (s *Service) explain(request kmsg.Key, group string, err error) {
	if _, bare := err.(*kerr.Error); bare || !slices.Contains(explained, wire.Code(err)) { //nolint:errorlint // Only a bare code lacks a reason.
		return
	}
	s.refusals.Do(func() {
		s.log.Warn("refused a group's request", "api", request.Name(), "group", hclog.Quote(group[:min(len(group), 200)]), "reason", err)
	})
}

func notFound(id string) error { return wire.Errorf(kerr.GroupIDNotFound, "Group %s not found.", id) }
