package quorum

import (
	"context"
	"fmt"
	"slices"
	"time"

	"github.com/kontiki-log/kontiki/internal/api"
	"github.com/kontiki-log/kontiki/internal/wire"
	"github.com/kontiki-log/kontiki/metadata"
	"github.com/kontiki-log/kontiki/quorum/internal/decide"
)

const (
	// maxLinkReportBytes has room for several thousand brokers.
	maxLinkReportBytes = 128 << 10

	// A report is believed for reportLife of its sender's timeouts, and repeated well within that.
	reportLife = 2
	// A deposed broker gets no leadership back for probation timeouts, so that a link that comes and goes costs less.
	probation = 6
)

func (r *reign) reportLinks(call *api.Call, report wire.LinkReport) (struct{}, error) {
	img, timeout := r.machine.Image(), time.Duration(report.TimeoutMillis)*time.Millisecond
	if err := decide.CheckBroker(img, metadata.BrokerID(report.From.ID), metadata.BrokerEpoch(report.From.Epoch)); err != nil {
		return struct{}{}, err
	}
	r.links.hear(report, reportLife*timeout)
	for leader := range img.Brokers() {
		// One that is silent here too is for its session to judge, whose timeout may be long on purpose.
		named := wire.Registration{ID: int32(leader.ID), Epoch: int64(leader.Epoch)}
		if slices.Contains(report.Unreachable, named) && r.sessions.HeardWithin(leader, timeout/2) {
			if err := r.depose(call.Context(), leader, timeout); err != nil {
				return struct{}{}, err
			}
		}
	}
	return struct{}{}, nil
}

func (r *reign) depose(ctx context.Context, leader *metadata.Broker, timeout time.Duration) error {
	known, moved := r.links.current(), 0
	cut := known.CutFrom(r.machine.Image(), leader.ID)
	outcome, err := r.pipeline.Propose(ctx, fmt.Sprintf("isolation of broker %d: brokers %v cannot reach it", leader.ID, cut),
		func(img *metadata.Image) []metadata.Record {
			records := decide.Depose(img, known, leader.ID)
			if moved = len(records); moved > 0 {
				r.links.putOnProbation(leader, probation*timeout)
			}
			return records
		})
	if outcome.Wrote {
		r.log.Warn("took partitions from a broker that its followers cannot reach", "broker", leader.ID, "followers", cut, "partitions", moved)
	}
	return err
}

// rebalance returns leadership to the preferred replicas that can use it.
func (r *reign) rebalance(img *metadata.Image) []metadata.Record {
	unreachable := r.links.current().Unreachable(img)
	return decide.Rebalance(img, func(p *metadata.Partition) bool {
		return unreachable(p) || r.links.onProbation(img.Broker(p.Replicas[0]))
	})
}
