package quorum

import (
	"context"
	"slices"
	"time"

	"github.com/twmb/franz-go/pkg/kerr"

	"github.com/kontiki-log/kontiki/internal/api"
	"github.com/kontiki-log/kontiki/internal/wire"
	"github.com/kontiki-log/kontiki/metadata"
)

const maxFetchWait = 30 * time.Second

func (r *reign) fetchMetadata(call *api.Call, at wire.MetadataPosition) (wire.MetadataEntries, error) {
	end := r.machine.Image().Offset()
	if err := r.checkPosition(at, end); err != nil {
		return wire.MetadataEntries{}, err
	}
	if err := r.audience.Fetched(metadata.BrokerID(at.BrokerID), at.DirectoryID, at.Offset, end); err != nil {
		return wire.MetadataEntries{}, err
	}
	ctx, cancel := context.WithTimeout(call.Context(), min(time.Duration(at.MaxWaitMillis)*time.Millisecond, maxFetchWait))
	defer cancel()
	defer context.AfterFunc(r.pipeline.Context(), cancel)()
	var silent []int32
	if !r.machine.Changed.Await(ctx, func() bool {
		// This is read before the entries, so that a broker leaves it no sooner than its fencing arrives.
		silent = r.sessions.Silent()
		return r.machine.Image().Offset() > at.Offset || !slices.Equal(silent, at.Silent)
	}) {
		return wire.MetadataEntries{NextOffset: at.Offset, Silent: silent}, r.pipeline.Err()
	}
	reply := r.machine.Read(at.Offset)
	reply.Silent = silent
	return reply, nil
}

func (r *reign) checkPosition(at wire.MetadataPosition, end int64) error {
	if err := r.checkCluster(at.ClusterID); err != nil {
		return err
	}
	if at.Offset >= 0 && at.Offset <= end {
		return nil
	}
	// The broker exits on this refusal, and it may have heard from a newer leader.
	if err := r.pipeline.Confirm(); err != nil {
		return err
	}
	return wire.Errorf(kerr.OffsetOutOfRange, "broker %d is at offset %d and the metadata log ends at %d: "+
		"the controllers have lost their data or were formatted again", at.BrokerID, at.Offset, end)
}

func (r *reign) fetchSnapshot(_ *api.Call, at wire.SnapshotPosition) (wire.SnapshotChunk, error) {
	if err := r.checkCluster(at.ClusterID); err != nil {
		return wire.SnapshotChunk{}, err
	}
	return r.machine.ReadSnapshot(at.ID, at.Position)
}

func (r *reign) checkCluster(id string) error {
	if id == r.clusterID {
		return nil
	}
	return wire.Errorf(kerr.InconsistentClusterID, "the broker's storage belongs to cluster %.64q and the controllers' to %q: "+
		"correct controller.quorum.voters or .bootstrap.servers, or format an empty directory with the controllers' ID", id, r.clusterID)
}
