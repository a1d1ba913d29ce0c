package quorum

import (
	"context"
	"fmt"

	"github.com/kontiki-log/kontiki/metadata"
	"github.com/kontiki-log/kontiki/quorum/internal/decide"
)

// fence acts on a lost session, unless the broker has been heard since.
func (r *reign) fence(b *metadata.Broker, reason string) {
	outcome, err := r.pipeline.Propose(r.pipeline.Context(), fmt.Sprintf("fencing of broker %d: %s", b.ID, reason),
		func(img *metadata.Image) []metadata.Record {
			if r.sessions.Live(b) {
				return nil
			}
			return decide.Fence(img, r.cfg, b.ID, b.Epoch)
		})
	if err != nil {
		r.logFailure("cannot fence a broker", err)
	} else if outcome.Wrote {
		r.log.Warn("fenced a broker: "+reason, "broker", b.ID, "epoch", b.Epoch)
	}
}

// A portProbe reports whether connecting to an address is refused.
type portProbe func(ctx context.Context, address string) bool

// everyPort reports whether every port of b refuses. One alone may just be an
// address that is meant for clients and does not lead to b from here.
func (refused portProbe) everyPort(ctx context.Context, b *metadata.Broker) bool {
	for _, e := range b.Endpoints {
		if !refused(ctx, e.Address()) {
			return false
		}
	}
	return len(b.Endpoints) > 0
}
