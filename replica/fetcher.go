package replica

import (
	"context"
	"errors"
	"fmt"
	"sync"
	"sync/atomic"
	"time"

	"github.com/twmb/franz-go/pkg/kmsg"

	"github.com/kontiki-log/kontiki/internal/config"
	"github.com/kontiki-log/kontiki/internal/pause"
	"github.com/kontiki-log/kontiki/internal/peer"
	"github.com/kontiki-log/kontiki/internal/reactor"
	"github.com/kontiki-log/kontiki/internal/wire"
	"github.com/kontiki-log/kontiki/metadata"
)

// Most failures are a leader that has yet to learn of its election, so retries
// start quickly, and slow down to replica.fetch.backoff.ms.
const firstBackoff = 2 * time.Millisecond

type fetcherID struct {
	source metadata.BrokerID
	lane   int
}

// A fetcher copies partitions from one leader over one connection.
type fetcher struct {
	m          *Manager
	id         fetcherID
	work       pause.Signal // there are orders
	redial     pause.Signal // the leader may be back, so a back-off is to end
	maxBackoff time.Duration
	timeout    time.Duration
	// unanswered is since when, by Manager.clock, it has asked in vain, or 0.
	unanswered atomic.Int64

	mu         sync.Mutex
	orders     map[*partition]order
	polling    int32 // the session whose long poll is under way, or 0
	source     *metadata.Broker
	conn       *peer.Conn
	cancelDial context.CancelFunc
	sideClient *peer.Client // for requests to the leader beside the fetches on conn

	// The goroutine's own. Between a reply and the next request it may be on one of the
	// reactor's processors, which it must leave before it waits or works through many partitions.
	guest   *reactor.Guest
	session fetcherSession
}

// An order starts or stops the copying of one partition.
type order struct {
	epoch metadata.LeaderEpoch // NoLeaderEpoch to stop
	retry bool
}

// fetcherFor needs Manager.mu.
func (m *Manager) fetcherFor(source metadata.BrokerID, partition metadata.PartitionID) *fetcher {
	lanes := config.NumReplicaFetchers.Get(m.config)
	id := fetcherID{source, (int(partition.Topic[0]) + int(partition.Index)) % lanes}
	f := m.fetchers[id]
	if f == nil {
		f = &fetcher{
			m: m, id: id, work: pause.NewSignal(), redial: pause.NewSignal(),
			maxBackoff: config.ReplicaFetchBackoff.Get(m.config),
			timeout:    config.ReplicaSocketTimeout.Get(m.config),
			source:     m.image.Load().Broker(source),
		}
		f.session.init(f)
		m.fetchers[id] = f
		m.workers.Go(func() { m.network.Host(f.run) })
	}
	return f
}

func (f *fetcher) follow(p *partition, epoch metadata.LeaderEpoch) { f.give(p, order{epoch: epoch}) }
func (f *fetcher) unfollow(p *partition)                           { f.give(p, order{epoch: metadata.NoLeaderEpoch}) }

// askAgain has the next request name a partition, which may have been resting.
func (f *fetcher) askAgain(p *partition, epoch metadata.LeaderEpoch) {
	f.give(p, order{epoch: epoch, retry: true})
}

func (f *fetcher) give(p *partition, o order) {
	f.mu.Lock()
	defer f.mu.Unlock()
	if _, newer := f.orders[p]; newer && o.retry {
		return
	}
	if f.orders == nil {
		f.orders = map[*partition]order{}
	}
	f.orders[p] = o
	f.work.Raise()
	if o.epoch != metadata.NoLeaderEpoch && !o.retry {
		f.redial.Raise()
	}
	// Writes to the partition would otherwise wait out the poll that lacks it.
	if o.epoch != metadata.NoLeaderEpoch && f.polling != 0 && f.m.ctx.Err() == nil {
		session, client := f.polling, f.sideClient
		f.polling = 0
		f.m.workers.Go(func() { f.wake(client, session) })
	}
}

func (f *fetcher) wake(client *peer.Client, session int32) {
	ctx, cancel := context.WithTimeout(f.m.ctx, config.ReplicaFetchWaitMax.Get(f.m.config))
	defer cancel()
	if _, err := peer.Ask(ctx, client, wire.WakeFetch, wire.FetchSession{ID: session}); err != nil {
		f.m.log.Debug("cannot wake a fetch, which will end by itself", "leader", f.id.source, "error", err)
	}
}

// sourceIs drops a connection to an earlier process of the leader, whose machine
// may never have said goodbye.
func (f *fetcher) sourceIs(source *metadata.Broker) {
	f.mu.Lock()
	defer f.mu.Unlock()
	old := f.source
	f.source = source
	if source != nil && (old == nil || old.Epoch != source.Epoch) {
		f.disconnectLocked()
		f.redial.Raise()
	}
}

func (f *fetcher) disconnect() {
	f.mu.Lock()
	defer f.mu.Unlock()
	f.disconnectLocked()
}

func (f *fetcher) disconnectLocked() {
	if f.cancelDial != nil {
		f.cancelDial()
	}
	if f.conn != nil {
		f.conn.Close()
		f.sideClient.Close()
	}
	f.conn, f.sideClient, f.cancelDial, f.polling = nil, nil, nil, 0
}

func (f *fetcher) run(guest *reactor.Guest) {
	f.guest = guest
	defer context.AfterFunc(f.m.ctx, f.disconnect)()
	defer f.disconnect()
	var backoff time.Duration
	for f.m.ctx.Err() == nil {
		f.obeyOrders()
		f.session.pace()
		if f.session.isIdle() {
			f.unanswered.Store(0)
			guest.Leave()
			f.m.await(f.work)
			continue
		}
		f.unanswered.CompareAndSwap(0, int64(f.m.clock()))
		err := f.fetchOnce()
		if err == nil {
			backoff = 0
			continue
		}
		guest.Leave()
		f.disconnect()
		f.session.loseSession()
		if next := f.slower(backoff); next != backoff {
			if backoff = next; backoff == f.maxBackoff && f.m.ctx.Err() == nil {
				f.m.log.Warn("cannot fetch from a leader; will keep trying", "leader", f.id.source, "error", err)
			}
		}
		f.m.pause(backoff, f.redial)
	}
}

func (f *fetcher) slower(backoff time.Duration) time.Duration {
	return min(max(2*backoff, firstBackoff), f.maxBackoff)
}

// obeyOrders also goes on with earlier ones, whose partitions are still joining.
func (f *fetcher) obeyOrders() {
	if orders := f.takeOrders(); orders != nil || len(f.session.joining) > 0 {
		f.guest.Leave()
		f.session.obey(orders)
	}
}

func (f *fetcher) takeOrders() map[*partition]order {
	f.mu.Lock()
	defer f.mu.Unlock()
	orders := f.orders
	f.orders = nil
	return orders
}

func (f *fetcher) fetchOnce() error {
	conn, err := f.connect()
	if err != nil {
		return err
	}
	req := f.session.request()
	f.mu.Lock()
	if len(f.orders) > 0 || req.SessionEpoch == openSession {
		// Nothing could end this poll early, so it must not wait.
		req.MaxWaitMillis = 0
	} else if f.conn == conn {
		f.polling = req.SessionID
	}
	f.mu.Unlock()

	var resp kmsg.FetchResponse
	err = conn.DoInto(time.Now().Add(f.timeout), req, &resp)
	f.mu.Lock()
	f.polling = 0
	f.mu.Unlock()
	if err != nil {
		return err
	}
	f.unanswered.Store(0)
	if !onlyAppends(&resp) {
		f.guest.Leave()
	}
	return f.session.apply(&resp)
}

// onlyAppends holds for a reply that cuts no log, which would take syncs.
func onlyAppends(resp *kmsg.FetchResponse) bool {
	for i := range resp.Topics {
		for j := range resp.Topics[i].Partitions {
			if p := &resp.Topics[i].Partitions[j]; p.ErrorCode != 0 || p.DivergingEpoch.EndOffset >= 0 {
				return false
			}
		}
	}
	return true
}

func (f *fetcher) connect() (*peer.Conn, error) {
	f.mu.Lock()
	if conn := f.conn; conn != nil {
		f.mu.Unlock()
		return conn, nil
	}
	ctx, cancel := context.WithTimeout(f.m.ctx, f.timeout)
	defer cancel()
	source := f.source
	f.cancelDial = cancel
	f.mu.Unlock()

	f.guest.Leave()
	f.session.loseSession()
	if source == nil {
		return nil, errors.New("it is not registered")
	}
	address, err := f.m.addressOf(source)
	if err != nil {
		return nil, err
	}
	dialer := f.m.dialer
	dialer.Guest = f.guest
	conn, err := dialer.Dial(ctx, address)
	if err != nil {
		return nil, err
	}

	f.mu.Lock()
	defer f.mu.Unlock()
	f.conn, f.sideClient = conn, f.m.dialer.Client(address)
	return conn, ctx.Err()
}

// errLeaderSilent ends a reply's handling, so that its other partitions do not each wait for the leader in turn.
var errLeaderSilent = errors.New("the leader does not answer")

func (f *fetcher) askForBatches(wanted wire.WantedBatches) (wire.VerifiedBatches, error) {
	return askLeader(f, wire.ReadVerified, wanted)
}

// askLeader leaves the fetcher's own connection alone, whose buffer holds the reply in hand.
func askLeader[Q, A any](f *fetcher, own wire.Own[Q, A], question Q) (answer A, err error) {
	f.guest.Leave()
	f.mu.Lock()
	client := f.sideClient
	f.mu.Unlock()
	if client == nil {
		return answer, errLeaderSilent
	}
	ctx, cancel := context.WithTimeout(f.m.ctx, f.timeout)
	defer cancel()
	answer, err = peer.Ask(ctx, client, own, question)
	if err != nil && !isRefusal(err) {
		err = fmt.Errorf("%w: %w", errLeaderSilent, err)
	}
	return answer, err
}
