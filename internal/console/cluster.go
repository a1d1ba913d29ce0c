package console

import (
	"context"
	"errors"
	"time"

	"github.com/kontiki-log/kontiki/internal/health"
	"github.com/kontiki-log/kontiki/internal/history"
	"github.com/kontiki-log/kontiki/internal/wire"
)

// Cluster is what the console needs of a cluster. Each call has a time limit of its own, and any may run at once,
// except that Groups does not overlap itself.
type Cluster interface {
	Health(ctx context.Context) (Health, error)
	Nodes(ctx context.Context) (Nodes, error)
	Moves(ctx context.Context) (Moves, error)
	// Changes returns the controller's last decisions, oldest first.
	Changes(ctx context.Context, limit int) ([]history.Event, error)
	Layout(ctx context.Context) (Layout, error)
	Traffic(ctx context.Context) (Traffic, error)
	// Stored gives the bytes of each topic's replicas, on the brokers that answer.
	Stored(ctx context.Context) (map[string]int64, error)
	Groups(ctx context.Context) (Groups, error)

	Settings(ctx context.Context, topic string) ([]Setting, error)
	// Offsets looks up a time in Unix milliseconds, Earliest or Latest, in those partitions that t lists. The result
	// lacks those whose leaders do not answer, and is negative where every record is earlier.
	Offsets(ctx context.Context, t Topic, timestamp int64) (map[int32]int64, error)
	// Fetch returns batches from the one that holds offset. The first is whole, whatever its size.
	Fetch(ctx context.Context, t Topic, p Partition, offset int64, maxBytes int32) ([]byte, error)
	// Moment reads a time or an age as a user writes it.
	Moment(text string) (time.Time, error)
}

// The timestamps that ask for the ends of a log.
const (
	Latest   = -1
	Earliest = -2
)

// What the errors of a Cluster wrap, where the console treats them differently.
var (
	ErrDenied      = errors.New("denied")
	ErrUnreachable = errors.New("no node answers")
)

// Health is the survey and the verdict of `kctl cluster health`.
type Health struct {
	health.Facts
	ClusterID string
	Findings  []health.Finding
	// VoterLag counts the entries of the leader's log that each voter lacks.
	VoterLag map[int32]int64
}

// Nodes is `kctl node list`, with `kctl node check-stop` for each node that is not down.
type Nodes struct {
	wire.Nodes
	Stops map[int32]wire.StopCheck
}

// Moves is the partitions that are changing brokers.
type Moves struct {
	// Plan is nil unless a drain or a rebalance is running.
	Plan    *Plan
	Running []Move
}

// Plan is a running drain or rebalance.
type Plan struct {
	Name, Operator, Progress string
	Since                    time.Time
	Done, Total              int
}

// Move is a change of one partition's replicas.
type Move struct {
	Topic     string
	Partition int32
	From, To  []int32
}

// Layout is where every partition is, and how far it has got.
type Layout struct {
	// Live has every registered broker.
	Live map[int32]bool
	// Topics are in order of name, each with all its partitions in order.
	Topics []Topic
}

// Traffic has the counts of each broker that is not fenced, or nil for one that did not answer.
type Traffic map[int32]*health.Traffic

// Topic is a topic with some or all of its partitions.
type Topic struct {
	Name, ID   string
	Partitions []Partition
}

// NoLeader is the Leader of a partition that is offline.
const NoLeader = -1

// Partition is one partition's replicas, and its end.
type Partition struct {
	Index, Leader int32
	Replicas, ISR []int32
	// End is the high watermark that the leader gave at ReadAt, which is zero if it gave none.
	End    int64
	ReadAt time.Time
}

// Setting is one of a topic's settings. Value is nil if it is hidden or not set.
type Setting struct {
	Name, Source string
	Value        *string
	IsDefault    bool
}

// Groups is `kctl group describe`, in order of name.
type Groups struct {
	List []Group
	// Incomplete says why groups may be missing, and Undated why unread records could not be looked at.
	Incomplete, Undated error
	// BytesRead is what it cost to look at them.
	BytesRead int
}

// Group is a consumer group.
type Group struct {
	Name, Type, State, Protocol string
	Coordinator                 int32
	Members                     []Member
	Partitions                  []Position
}

// Member is a member of a group. Assignment is in words.
type Member struct{ ID, Instance, Client, Host, Assignment string }

// Position is where a group is in one partition. A nil field is not known, or has never been committed.
type Position struct {
	Topic               string
	Partition           int32
	Committed, End, Lag *int64
	Member              string
	// Age is that of the first unread record, if there is a lag.
	Age *time.Duration
}
