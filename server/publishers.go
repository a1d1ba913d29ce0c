package server

import (
	"context"
	"time"

	"github.com/kontiki-log/kontiki/internal/config"
	"github.com/kontiki-log/kontiki/internal/observer"
	"github.com/kontiki-log/kontiki/metadata"
)

// observe follows the metadata log, and runs the publishers on each new image.
func (b *Broker) observe(ctx context.Context) error {
	quorum := b.newQuorum(b.admitController)
	defer quorum.Close()
	return observer.Run(ctx, observer.Options{
		Quorum:      quorum,
		OnFetched:   b.informed,
		Silence:     &b.silence,
		Loader:      observer.NewLoader(b.member.isIn, b.publishers()...),
		ClusterID:   b.dirs.ClusterID,
		BrokerID:    b.id,
		DirectoryID: b.dirs.Dirs[0].ID,
		Logger:      b.log.Named("metadata"),
	})
}

// informed says that the published image holds all that had been decided by asOf.
func (b *Broker) informed(asOf time.Time) {
	b.replicas.Informed(asOf)
	b.pauses.fetched(asOf)
}

// publishers lists what acts on an image, in order. The replicas take their roles
// before clients or the controller hear that this broker has seen it.
func (b *Broker) publishers() []metadata.Publisher {
	publishers := []metadata.Publisher{
		publisherFunc(b.cordonDirs),
		b.tiers,
		b.replicas,
		publisherFunc(b.configureStore),
		publisherFunc(b.limitConnections),
		b.groups,
		b.transactions,
		publisherFunc(func(img *metadata.Image, _ metadata.Delta) { b.image.Store(img) }),
		b.voters,
		b.offsets,
		b.transactionState,
		b.member,
		publisherFunc(b.serveOnceUnfenced),
	}
	for i, p := range publishers {
		publishers[i] = publisherFunc(func(img *metadata.Image, d metadata.Delta) {
			// A later process may have taken this one's ID. Its roles are not ours.
			if b.member.isIn(img) {
				p.Publish(img, d)
			} else {
				b.stop(b.member.superseded())
			}
		})
	}
	return publishers
}

type publisherFunc func(*metadata.Image, metadata.Delta)

func (f publisherFunc) Publish(img *metadata.Image, d metadata.Delta) { f(img, d) }

func (b *Broker) limitConnections(img *metadata.Image, d metadata.Delta) {
	if !b.isReady() || d.NodeConfigs {
		b.network.SetLimits(b.settings(img))
	}
}

func (b *Broker) serveOnceUnfenced(img *metadata.Image, _ metadata.Delta) {
	if b.isReady() || img.Broker(b.id).Fenced {
		return
	}
	b.warnOfMinISR(img)
	b.run(b.supplyProducerIDs)
	b.enforceRights()
	b.enforceQuotas()
	b.network.Serve(b.routes()...)
	close(b.ready)
	b.run(func(ctx context.Context) error {
		b.checkAdvertised(ctx, img.Broker(b.id).Endpoints)
		return nil
	})
}

// settings are this broker's file under the defaults and overrides in img.
func (b *Broker) settings(img *metadata.Image) *config.Config {
	return b.config.WithDynamic(img.ClusterConfig(), img.BrokerConfig(b.id))
}

func (b *Broker) warnOfMinISR(img *metadata.Image) {
	setting := config.MinInsyncReplicas
	own, cluster := setting.Get(b.config), setting.Get(b.settings(img))
	if setting.IsSet(b.config) && own != cluster {
		b.log.Warn("min.insync.replicas in this broker's file has no effect: the cluster's default applies, "+
			"which the first controller took from its own file", "file", own, "cluster", cluster)
	}
}
