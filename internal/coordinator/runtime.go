package coordinator

import (
	"math"
	"sync"
	"sync/atomic"
	"time"
	"unicode/utf16"

	"github.com/hashicorp/go-hclog"
	"github.com/twmb/franz-go/pkg/kerr"

	"github.com/kontiki-log/kontiki/internal/batch"
	"github.com/kontiki-log/kontiki/internal/config"
	"github.com/kontiki-log/kontiki/logstore"
	"github.com/kontiki-log/kontiki/metadata"
	"github.com/kontiki-log/kontiki/replica"
)

// concurrentLoads bounds the memory and the cores that a failover takes from clients.
const concurrentLoads = 2

// Log is a partition for one leader epoch, as replica.Tenure is.
type Log interface {
	Progress() (replica.Progress, error)
	Append(b batch.Batch, now time.Time) (logstore.Offset, error)
	Guard(producerID int64, epoch int16) (guard replica.Guard, open bool)
	AppendGuarded(b batch.Batch, guard replica.Guard, now time.Time) (logstore.Offset, error)
	AppendMarker(m batch.Marker, version int16, now time.Time) (logstore.Offset, error)
	Read(dst []byte, from logstore.Offset, maxBytes int) ([]byte, error)
}

// Options is what a Runtime needs.
type Options[M Machine] struct {
	Topic  string
	Config *config.Config
	// New returns an empty machine.
	New func() M
	// Lead returns a partition that this broker leads. committed is to be called
	// whenever its high watermark moves.
	Lead func(id metadata.PartitionID, committed func()) (Log, bool)
	// CommitTimeout is how long a reply waits for the replicas.
	CommitTimeout time.Duration
	Logger        hclog.Logger
}

// Runtime is a metadata.Publisher, which must come after the replicas.
type Runtime[M Machine] struct {
	Options[M]
	view    atomic.Pointer[view[M]]
	loading chan struct{}
	loaders sync.WaitGroup
}

// A view never changes, so that requests find their shard without a lock.
type view[M Machine] struct {
	image    *metadata.Image
	settings *config.Config
	shards   []*shard[M] // by partition; nil where another broker leads
}

// New returns a Runtime that coordinates nothing until it is given an image.
func New[M Machine](o Options[M]) *Runtime[M] {
	r := &Runtime[M]{Options: o, loading: make(chan struct{}, concurrentLoads)}
	r.view.Store(&view[M]{image: metadata.Empty(), settings: o.Config})
	return r
}

// PartitionFor is the partition that holds key. It is Kafka's choice, Java's hash of
// the string, so that tools look in the right place.
func PartitionFor(key string, partitions int32) int32 {
	var hash int32
	var units [2]uint16
	for _, r := range key {
		for _, unit := range utf16.AppendRune(units[:0], r) {
			hash = 31*hash + int32(unit)
		}
	}
	if hash == math.MinInt32 {
		return 0
	}
	return max(hash, -hash) % partitions
}

// Do runs f as a step of the machine that holds key. If it returns an error, which is
// NOT_COORDINATOR, COORDINATOR_LOAD_IN_PROGRESS or COORDINATOR_NOT_AVAILABLE, f has not run.
func (r *Runtime[M]) Do(key string, f func(M, *Step)) error {
	shards := r.view.Load().shards
	if len(shards) == 0 {
		return kerr.NotCoordinator
	}
	return doAt(shards, PartitionFor(key, int32(len(shards))), f)
}

// DoAt is Do for the machine of a partition.
func (r *Runtime[M]) DoAt(partition int32, f func(M, *Step)) error {
	return doAt(r.view.Load().shards, partition, f)
}

func doAt[M Machine](shards []*shard[M], partition int32, f func(M, *Step)) error {
	if partition < 0 || int(partition) >= len(shards) || shards[partition] == nil {
		return kerr.NotCoordinator
	}
	return shards[partition].do(f)
}

// DoAll runs f as a step of every machine in turn, and stops at one that cannot serve.
func (r *Runtime[M]) DoAll(f func(M, *Step)) error {
	for _, s := range r.view.Load().shards {
		if s == nil {
			continue
		}
		if err := s.do(f); err != nil && !isResigned(err) {
			return err
		}
	}
	return nil
}

// Publish starts a machine for each new leadership, and ends those that are over.
func (r *Runtime[M]) Publish(img *metadata.Image, d metadata.Delta) {
	old := r.view.Load()
	next := &view[M]{image: img, settings: old.settings}
	if d.Reset || d.NodeConfigs {
		next.settings = r.Config.WithDynamic(img.ClusterConfig(), img.BrokerConfig(metadata.BrokerID(r.Config.NodeID)))
	}
	topic := img.Topic(r.Topic)
	if topic != nil {
		next.shards = make([]*shard[M], topic.PartitionCount())
	}
	for index, s := range old.shards {
		switch {
		case s == nil:
		case topic != nil && s.id.Topic == topic.ID && topic.Partition(s.id.Index).LeaderEpoch == s.epoch:
			next.shards[index] = s
			s.publish(next, d)
		default:
			s.resign()
		}
	}
	var elected []*shard[M]
	for index, s := range next.shards {
		if state := topic.Partition(int32(index)); s == nil && state.Leader == metadata.BrokerID(r.Config.NodeID) {
			next.shards[index] = r.lead(metadata.PartitionID{Topic: topic.ID, Index: int32(index)}, state.LeaderEpoch, next)
			if next.shards[index] != nil {
				elected = append(elected, next.shards[index])
			}
		}
	}
	r.view.Store(next)
	// Only now, since work that a machine starts comes back to it through the view.
	for _, s := range elected {
		s.begin()
	}
}

// Close ends every machine. No Publish may follow.
func (r *Runtime[M]) Close() {
	for _, s := range r.view.Load().shards {
		if s != nil {
			s.resign()
		}
	}
	r.loaders.Wait()
}
