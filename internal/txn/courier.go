package txn

import (
	"cmp"
	"context"
	"errors"
	"maps"
	"slices"
	"sync"
	"sync/atomic"
	"time"

	"github.com/hashicorp/go-hclog"
	"github.com/twmb/franz-go/pkg/kerr"
	"github.com/twmb/franz-go/pkg/kmsg"
	"golang.org/x/time/rate"

	"github.com/kontiki-log/kontiki/internal/coordinator"
	"github.com/kontiki-log/kontiki/internal/wire"
	"github.com/kontiki-log/kontiki/metadata"
)

const (
	// New metadata ends a pause at once. The pause is for causes that this broker cannot
	// see pass, such as a leader whose metadata is behind.
	firstPause   = 2 * time.Millisecond
	longestPause = time.Second
	// complainAfter is the number of failures, some ten seconds' worth, that is no mere change of leader.
	complainAfter = 18
)

var errNotAnswered = errors.New("the reply leaves the partition out")

// A courier takes markers to the leaders of their partitions, until each is confirmed,
// its partition is deleted, or its machine is gone.
type courier struct {
	log      hclog.Logger
	crew     *crew
	lanes    *lanes[*markers]
	complete func(*ending)

	image      atomic.Pointer[metadata.Image]
	retries    atomic.Int64
	complaints rate.Sometimes

	mu     sync.Mutex
	paused map[*markers]*time.Timer // nil once closed
}

// markers is those of one transaction that travel together. It never changes.
type markers struct {
	*ending
	partitions partitionSet
	routedBy   *metadata.Image
	failures   int
}

func (m *markers) transactionalID() string { return m.name }
func (m *markers) awaits() partitionSet    { return m.partitions }
func (m *markers) bytes() int              { return 2*coordinator.RecordOverhead + m.partitions.storedBytes() }

func newCourier(o Options, crew *crew, complete func(*ending)) *courier {
	c := &courier{log: o.Logger, crew: crew, complete: complete, paused: map[*markers]*time.Timer{}, complaints: rate.Sometimes{Interval: 10 * time.Second}}
	c.image.Store(metadata.Empty())
	c.lanes = newLanes(o, crew, c.carry)
	return c
}

func (c *courier) publish(img *metadata.Image) {
	c.lanes.publish(img)
	c.image.Store(img)
}

// wake ends every pause. One that begins later sees the new image by itself.
func (c *courier) wake() {
	c.mu.Lock()
	defer c.mu.Unlock()
	for _, timer := range c.paused {
		timer.Reset(0)
	}
}

func (c *courier) close() {
	c.lanes.close()
	c.mu.Lock()
	defer c.mu.Unlock()
	for _, timer := range c.paused {
		timer.Stop()
	}
	c.paused = nil
}

func (c *courier) deliver(job *ending) { c.route(job, job.remaining(), 0) }

// route never waits, and never calls the runtime on the caller's goroutine.
func (c *courier) route(job *ending, partitions partitionSet, failures int) {
	if job.abandoned.Load() {
		return
	}
	img := c.image.Load()
	byLeader := map[metadata.BrokerID]partitionSet{}
	var deleted partitionSet
	for _, p := range partitions {
		if state := p.in(img); state != nil {
			byLeader[state.Leader] = append(byLeader[state.Leader], p)
		} else {
			deleted = append(deleted, p)
		}
	}
	if (len(deleted) > 0 || len(partitions) == 0) && job.marked(deleted) {
		c.crew.start(func() { c.complete(job) })
	}
	for _, leader := range slices.Sorted(maps.Keys(byLeader)) {
		m := &markers{ending: job, partitions: byLeader[leader], routedBy: img, failures: failures}
		if leader == metadata.NoBroker {
			c.retry(m, kerr.LeaderNotAvailable)
		} else if err := c.lanes.post(leader, m); err != nil {
			c.retry(m, err)
		}
	}
}

func (c *courier) retry(m *markers, cause error) {
	c.retries.Add(int64(len(m.partitions)))
	if m.failures >= complainAfter {
		c.complaints.Do(func() {
			c.log.Warn("cannot write a transaction's marker; will keep trying", "transactional_id", quoted(m.name),
				"topic", m.partitions[0].topic, "partition", m.partitions[0].index, "error", cause)
		})
	}
	c.mu.Lock()
	defer c.mu.Unlock()
	if c.paused == nil {
		return
	}
	pause := min(firstPause<<min(m.failures, complainAfter), longestPause)
	if c.image.Load() != m.routedBy {
		pause = 0
	}
	c.paused[m] = time.AfterFunc(pause, func() {
		c.mu.Lock()
		_, due := c.paused[m]
		delete(c.paused, m)
		c.mu.Unlock()
		if due {
			c.route(m.ending, m.partitions, m.failures+1)
		}
	})
}

// producerPartition is how a reply names a marker.
type producerPartition struct {
	producerID int64
	partition
}

func (c *courier) carry(ctx context.Context, to Peer, batch []*markers) {
	if batch = slices.DeleteFunc(batch, func(m *markers) bool { return m.abandoned.Load() }); len(batch) == 0 {
		return
	}
	req := &kmsg.WriteTxnMarkersRequest{Markers: make([]kmsg.WriteTxnMarkersRequestMarker, len(batch))}
	for i, m := range batch {
		req.Markers[i] = kmsg.WriteTxnMarkersRequestMarker{
			ProducerID: m.id, ProducerEpoch: m.epoch, Committed: m.commit, CoordinatorEpoch: m.coordinatorEpoch,
			TransactionVersion: int8(m.version), Topics: byTopic[kmsg.WriteTxnMarkersRequestMarkerTopic](m.partitions),
		}
	}
	resp, err := to.Do(ctx, req)
	if err != nil {
		for _, m := range batch {
			c.retry(m, err)
		}
		return
	}
	codes := map[producerPartition]int16{}
	for _, marker := range resp.(*kmsg.WriteTxnMarkersResponse).Markers {
		for _, t := range marker.Topics {
			for _, p := range t.Partitions {
				codes[producerPartition{marker.ProducerID, partition{t.Topic, p.Partition}}] = p.ErrorCode
			}
		}
	}
	for _, m := range batch {
		c.settle(m, codes)
	}
}

// settle tries again after any refusal but one. Even TRANSACTION_COORDINATOR_FENCED is
// no reason to give up: if it is true, this broker is about to resign.
func (c *courier) settle(m *markers, codes map[producerPartition]int16) {
	var done, failed partitionSet
	var cause error
	for _, p := range m.partitions {
		switch code, answered := codes[producerPartition{m.id, p}]; {
		case !answered:
			failed, cause = append(failed, p), cmp.Or(cause, errNotAnswered)
		case code == 0, code == kerr.InvalidProducerEpoch.Code:
			// A partition that has seen a later epoch will never take this marker, and a later one ends what is open there.
			done = append(done, p)
		default:
			failed, cause = append(failed, p), cmp.Or(cause, wire.ErrorFor(code, nil))
		}
	}
	if len(failed) > 0 {
		c.retry(&markers{ending: m.ending, partitions: failed, routedBy: m.routedBy, failures: m.failures}, cause)
	}
	if len(done) > 0 && m.marked(done) {
		c.complete(m.ending)
	}
}
