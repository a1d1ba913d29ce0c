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
	// A request that has taken stallAfter waits for some partition's replicas, maybe for
	// long. It gives up its place to those for other partitions, up to maxFlights in all.
	stallAfter = 250 * time.Millisecond
	maxFlights = 64
	// A batch stops growing at batchBytes, well below what a broker takes in one request.
	batchBytes  = 256 << 10
	peerTimeout = 35 * time.Second
)

// A parcel is one transactional ID's part of a request. A request has one of each ID
// at most, since its reply could not tell two apart.
type parcel interface {
	transactionalID() string
	bytes() int
	// awaits is the partitions whose leader it is for, and whose replicas its answer waits for.
	awaits() partitionSet
}

// hasLeft reports whether a broker no longer leads anything that a parcel is for.
func hasLeft(p parcel, broker metadata.BrokerID, img *metadata.Image) bool {
	return !slices.ContainsFunc(p.awaits(), func(p partition) bool {
		state := p.in(img)
		return state != nil && state.Leader == broker
	})
}

// lanes batch one kind of request, with a lane for each broker, so that none waits for another.
type lanes[P parcel] struct {
	options Options
	crew    *crew
	// carry sends a batch and acts on the result.
	carry func(context.Context, Peer, []P)

	mu       sync.Mutex
	image    *metadata.Image                // never older than one by which a parcel was addressed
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
	flights []*flight[P]
	// recheck is set while the queue waits for flights that may turn out to have stalled.
	recheck *time.Timer
}

// A flight is a request that has not been answered.
type flight[P parcel] struct {
	batch  []P
	since  time.Time
	ctx    context.Context
	cancel context.CancelFunc
}

func newLanes[P parcel](o Options, c *crew, carry func(context.Context, Peer, []P)) *lanes[P] {
	return &lanes[P]{options: o, crew: c, carry: carry, byBroker: map[metadata.BrokerID]*lane[P]{}}
}

// publish opens a lane to each broker that can be reached, and cuts off the others.
func (ls *lanes[P]) publish(img *metadata.Image) {
	ls.mu.Lock()
	defer ls.mu.Unlock()
	ls.image = img
	for id, l := range ls.byBroker {
		if b := img.Broker(id); b == nil || b.Fenced || b.Epoch != l.epoch {
			l.cut()
			delete(ls.byBroker, id)
		} else {
			ls.recall(l, func(p P) bool { return hasLeft(p, id, img) })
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

// recall fails what is of no more use at a broker, which may never say so. A flight
// that is still of some use goes on, as a marker sent twice can outlast its transaction.
func (ls *lanes[P]) recall(l *lane[P], useless func(P) bool) {
	var queued []P
	l.queue = slices.DeleteFunc(l.queue, func(p P) bool {
		if useless(p) {
			queued = append(queued, p)
		}
		return useless(p)
	})
	if queued != nil {
		ctx, cancel := context.WithCancel(l.ctx)
		cancel()
		ls.crew.start(func() { ls.carry(ctx, self(nil), queued) })
	}
	for _, f := range l.flights {
		if !slices.ContainsFunc(f.batch, func(p P) bool { return !useless(p) }) {
			f.cancel()
		}
	}
}

// cut makes the requests in flight fail, and then those that are queued.
func (l *lane[P]) cut() {
	l.cancel()
	if l.recheck != nil {
		l.recheck.Stop()
	}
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
	if hasLeft(p, to, ls.image) {
		return fmt.Errorf("broker %d has just ceased to lead", to)
	}
	l.queue = append(l.queue, p)
	ls.dispatch(l)
	return nil
}

// dispatch starts as many flights as a lane that has not been cut has room for.
func (ls *lanes[P]) dispatch(l *lane[P]) {
	for f := l.board(); f != nil; f = l.board() {
		peer := ls.takePeer(l)
		ls.crew.start(func() { ls.work(l, peer, f) }) // The crew closes after the lanes.
	}
	if len(l.queue) > 0 && l.recheck == nil {
		l.recheck = time.AfterFunc(stallAfter, func() {
			ls.mu.Lock()
			defer ls.mu.Unlock()
			if l.recheck = nil; l.ctx.Err() == nil {
				ls.dispatch(l)
			}
		})
	}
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

func (ls *lanes[P]) work(l *lane[P], peer Peer, f *flight[P]) {
	for ; f != nil; f = ls.land(l, peer, f) {
		ls.carry(f.ctx, peer, slices.Clone(f.batch))
		f.cancel()
	}
}

// land ends a flight and returns the next. If there is none it takes the peer back.
func (ls *lanes[P]) land(l *lane[P], peer Peer, f *flight[P]) *flight[P] {
	ls.mu.Lock()
	defer ls.mu.Unlock()
	l.flights = slices.DeleteFunc(l.flights, func(other *flight[P]) bool { return other == f })
	next := l.board()
	switch {
	case next != nil:
	case l.ctx.Err() == nil && len(l.idle) < laneWidth:
		l.idle = append(l.idle, peer)
	default:
		peer.Close()
	}
	return next
}

// board takes the next flight from the queue, if there is room. Parcels for a partition
// that may be the cause of a stall fly apart from the rest, and leave room for them.
func (l *lane[P]) board() *flight[P] {
	if len(l.queue) == 0 {
		return nil
	}
	now := time.Now()
	moving, suspects := l.stalls(now)
	if moving >= laneWidth || len(l.flights) >= maxFlights {
		return nil
	}
	isSuspect := func(p P) bool { return suspects != nil && slices.ContainsFunc(p.awaits(), suspects.has) }
	onlySuspects := isSuspect(l.queue[0]) && len(l.flights) < maxFlights/2
	f, taken, bytes := &flight[P]{since: now}, map[string]bool{}, 0
	l.queue = slices.DeleteFunc(l.queue, func(p P) bool {
		if bytes >= batchBytes || taken[p.transactionalID()] || isSuspect(p) != onlySuspects {
			return false
		}
		f.batch, bytes, taken[p.transactionalID()] = append(f.batch, p), bytes+p.bytes(), true
		return true
	})
	if f.batch == nil {
		return nil
	}
	f.ctx, f.cancel = context.WithTimeout(l.ctx, peerTimeout)
	l.flights = append(l.flights, f)
	return f
}

// stalls counts the flights that have not stalled, and lists what the others wait for.
func (l *lane[P]) stalls(now time.Time) (moving int, suspects partitionSet) {
	for _, f := range l.flights {
		if now.Sub(f.since) < stallAfter {
			moving++
			continue
		}
		for _, p := range f.batch {
			suspects = append(suspects, p.awaits()...)
		}
	}
	return moving, setOf(suspects)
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
