package txn

import (
	"context"
	"fmt"
	"slices"
	"sync"
	"time"

	"github.com/twmb/franz-go/pkg/kmsg"

	"github.com/kontiki-log/kontiki/metadata"
)

const (
	// laneWidth is how many requests may be in flight to a broker, each on a connection of
	// its own. Nothing waits to be batched until they are all taken.
	laneWidth = 8
	// A batch stops growing at batchBytes, well below what a broker takes in one request.
	batchBytes  = 256 << 10
	peerTimeout = 35 * time.Second
)

// A crew is the Service's goroutines.
type crew struct {
	mu      sync.Mutex
	closed  bool
	members sync.WaitGroup
}

// start reports false, and does not run f, once the Service has closed.
func (c *crew) start(f func()) bool {
	c.mu.Lock()
	defer c.mu.Unlock()
	if !c.closed {
		c.members.Go(f)
	}
	return !c.closed
}

func (c *crew) close() {
	c.mu.Lock()
	c.closed = true
	c.mu.Unlock()
	c.members.Wait()
}

// A parcel is one transactional ID's part of a request. A request has one of each ID
// at most, since its reply could not tell two apart.
type parcel interface {
	transactionalID() string
	bytes() int
}

// lanes batch one kind of request, with a lane for each broker, so that none waits for another.
type lanes[P parcel] struct {
	options Options
	crew    *crew
	// carry sends a batch and acts on the result.
	carry func(context.Context, Peer, []P)

	mu       sync.Mutex
	byBroker map[metadata.BrokerID]*lane[P] // nil once closed
}

// A lane lasts while its broker is unfenced in one registration.
type lane[P parcel] struct {
	epoch   metadata.BrokerEpoch
	address string // empty for this broker
	ctx     context.Context
	cancel  context.CancelFunc
	queue   []P
	idle    []Peer
	busy    int
}

func newLanes[P parcel](o Options, c *crew, carry func(context.Context, Peer, []P)) *lanes[P] {
	return &lanes[P]{options: o, crew: c, carry: carry, byBroker: map[metadata.BrokerID]*lane[P]{}}
}

// publish opens a lane to each broker that can be reached, and cuts off the others.
func (ls *lanes[P]) publish(img *metadata.Image) {
	ls.mu.Lock()
	defer ls.mu.Unlock()
	for id, l := range ls.byBroker {
		if b := img.Broker(id); b == nil || b.Fenced || b.Epoch != l.epoch {
			l.cut()
			delete(ls.byBroker, id)
		}
	}
	for b := range img.Brokers() {
		if b.Fenced || ls.byBroker[b.ID] != nil {
			continue
		}
		l := &lane[P]{epoch: b.Epoch}
		if b.ID != metadata.BrokerID(ls.options.Config.NodeID) {
			endpoint, listens := b.Endpoint(ls.options.Config.InterBrokerListener)
			if !listens {
				continue
			}
			l.address = endpoint.Address()
		}
		l.ctx, l.cancel = context.WithCancel(context.Background())
		ls.byBroker[b.ID] = l
	}
}

// cut makes the requests in flight fail, and then those that are queued.
func (l *lane[P]) cut() {
	l.cancel()
	for _, peer := range l.idle {
		peer.Close()
	}
	l.idle = nil
}

func (ls *lanes[P]) close() {
	ls.mu.Lock()
	defer ls.mu.Unlock()
	for _, l := range ls.byBroker {
		l.cut()
	}
	ls.byBroker = nil
}

// post returns an error if it has not taken the parcel.
func (ls *lanes[P]) post(to metadata.BrokerID, p P) error {
	ls.mu.Lock()
	defer ls.mu.Unlock()
	l := ls.byBroker[to]
	if l == nil {
		return fmt.Errorf("broker %d is down, or has no listener %s", to, ls.options.Config.InterBrokerListener)
	}
	if l.queue = append(l.queue, p); l.busy < laneWidth {
		l.busy++
		peer := ls.takePeer(l)
		ls.crew.start(func() { ls.work(l, peer) }) // The crew closes after the lanes.
	}
	return nil
}

// takePeer takes the last used, so that a quiet lane needs one connection.
func (ls *lanes[P]) takePeer(l *lane[P]) Peer {
	if last := len(l.idle) - 1; last >= 0 {
		peer := l.idle[last]
		l.idle = l.idle[:last]
		return peer
	}
	if l.address == "" {
		return self(ls.options.WriteMarkers)
	}
	return ls.options.Peer(l.address)
}

func (ls *lanes[P]) work(l *lane[P], peer Peer) {
	for batch := ls.take(l, peer); batch != nil; batch = ls.take(l, peer) {
		ctx, cancel := context.WithTimeout(l.ctx, peerTimeout)
		ls.carry(ctx, peer, batch)
		cancel()
	}
}

// take returns the next batch. If there is none it takes the peer back.
func (ls *lanes[P]) take(l *lane[P], peer Peer) (batch []P) {
	ls.mu.Lock()
	defer ls.mu.Unlock()
	if len(l.queue) == 0 {
		if l.busy--; l.ctx.Err() == nil {
			l.idle = append(l.idle, peer)
		} else {
			peer.Close()
		}
		return nil
	}
	taken, bytes := map[string]bool{}, 0
	l.queue = slices.DeleteFunc(l.queue, func(p P) bool {
		if bytes >= batchBytes || taken[p.transactionalID()] {
			return false
		}
		batch, bytes, taken[p.transactionalID()] = append(batch, p), bytes+p.bytes(), true
		return true
	})
	return batch
}

// self is the Peer through which a coordinator writes markers on its own broker.
type self func(*kmsg.WriteTxnMarkersRequest, func(*kmsg.WriteTxnMarkersResponse))

func (write self) Do(ctx context.Context, req kmsg.Request) (kmsg.Response, error) {
	if err := ctx.Err(); err != nil {
		return nil, err
	}
	req.SetVersion(req.MaxVersion())
	done := make(chan kmsg.Response, 1)
	write(req.(*kmsg.WriteTxnMarkersRequest), func(resp *kmsg.WriteTxnMarkersResponse) { done <- resp })
	select {
	case resp := <-done:
		return resp, nil
	case <-ctx.Done():
		return nil, ctx.Err()
	}
}

func (self) Close() {}
