package crowd

import (
	"context"
	"fmt"
	"sync"
	"sync/atomic"
	"time"

	"github.com/hashicorp/go-hclog"
	"golang.org/x/sync/errgroup"

	"github.com/kontiki-log/kontiki/internal/observer"
	"github.com/kontiki-log/kontiki/internal/pause"
	"github.com/kontiki-log/kontiki/internal/peer"
	"github.com/kontiki-log/kontiki/metadata"
)

const (
	// The brokers' IDs follow the witness's, clear of the controllers'.
	witnessID    = 1000
	lookInterval = 2 * time.Millisecond
)

// Options describe a Crowd.
type Options struct {
	ClusterID   string
	Controllers []string
	// Host is where the brokers listen.
	Host    string
	Brokers int
}

// Crowd is the brokers and the witness.
type Crowd struct {
	Options
	Members []*Broker

	admin  *peer.Quorum
	image  atomic.Pointer[metadata.Image]
	topics int

	// life ends with Close, or with the first failure of a broker as its cause.
	life    context.Context
	end     context.CancelCauseFunc
	witness sync.WaitGroup
}

// New starts the witness, and none of the brokers.
func New(o Options) *Crowd {
	c := &Crowd{Options: o, admin: peer.Dialer{}.Quorum(o.Controllers)}
	c.admin.Hold = time.Minute // A request that was sent twice would be refused.
	c.life, c.end = context.WithCancelCause(context.Background())
	c.image.Store(metadata.Empty())
	for i := range o.Brokers {
		c.Members = append(c.Members, &Broker{
			ID: metadata.BrokerID(witnessID + 1 + i), crowd: c, directory: metadata.NewUUID(), stoppedEpoch: metadata.NoBrokerEpoch, stop: func() {},
		})
	}
	c.witness.Go(func() {
		c.follow(c.life, witnessID, metadata.NewUUID(), observer.NewLoader(func(*metadata.Image) bool { return true }, c))
	})
	return c
}

// Close stops everything.
func (c *Crowd) Close() {
	c.end(nil)
	for _, b := range c.Members {
		b.Crash()
	}
	c.witness.Wait()
	c.admin.Close()
}

// Publish implements metadata.Publisher, for the witness.
func (c *Crowd) Publish(img *metadata.Image, _ metadata.Delta) { c.image.Store(img) }

// Image is the witness's.
func (c *Crowd) Image() *metadata.Image { return c.image.Load() }

func (c *Crowd) follow(ctx context.Context, id metadata.BrokerID, directory metadata.UUID, loader observer.Sink) {
	quorum := peer.Dialer{}.Quorum(c.Controllers)
	defer quorum.Close()
	if err := observer.Run(ctx, observer.Options{
		Quorum: quorum, Loader: loader, ClusterID: c.ClusterID, BrokerID: id, DirectoryID: directory, Logger: hclog.NewNullLogger(),
	}); err != nil {
		c.end(fmt.Errorf("broker %d: %w", id, err))
	}
}

// StartAll starts every broker at once, and waits until all are unfenced.
func (c *Crowd) StartAll(ctx context.Context) error {
	group, ctx := errgroup.WithContext(ctx)
	for _, b := range c.Members {
		group.Go(func() error { return b.Start(ctx) })
	}
	return group.Wait()
}

// ReloadAll has every broker forget the metadata and fetch it again, all at once.
func (c *Crowd) ReloadAll(ctx context.Context) error {
	for _, b := range c.Members {
		b.forget()
	}
	return c.Await(ctx, "the brokers to load the metadata", func(*metadata.Image) bool { return true })
}

// Await waits until the witness has an image of which something holds, and every running broker has fetched as far.
func (c *Crowd) Await(ctx context.Context, awaited string, holds func(*metadata.Image) bool) error {
	var img *metadata.Image
	if err := c.await(ctx, awaited, func() bool { img = c.Image(); return holds(img) }); err != nil {
		return err
	}
	for _, b := range c.Members {
		if err := c.await(ctx, awaited, func() bool { return !b.running || b.position.next.Load() >= img.Offset() }); err != nil {
			return fmt.Errorf("broker %d: %w", b.ID, err)
		}
	}
	return nil
}

func (c *Crowd) await(ctx context.Context, awaited string, holds func() bool) error {
	for !holds() {
		if c.life.Err() != nil {
			return context.Cause(c.life)
		}
		if !pause.For(ctx, lookInterval, nil) {
			return fmt.Errorf("waiting for %s: %w", awaited, context.Cause(ctx))
		}
	}
	return nil
}
