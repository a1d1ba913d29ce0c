package decide

import (
	"github.com/twmb/franz-go/pkg/kerr"

	"github.com/kontiki-log/kontiki/internal/tierapi"
	"github.com/kontiki-log/kontiki/internal/wire"
	"github.com/kontiki-log/kontiki/metadata"
)

// CommitRemote takes a catalog or a deletion from a partition's present leader alone.
// So a new leader finds in its image all that its predecessors will ever commit.
func CommitRemote(img *metadata.Image, c tierapi.Commit) (d Order) {
	id, leader := metadata.PartitionID{Topic: c.Topic, Index: c.Index}, metadata.BrokerID(c.Leader.ID)
	if err := CheckBroker(img, leader, metadata.BrokerEpoch(c.Leader.Epoch)); err != nil {
		return Order{Err: err}
	}
	switch p := img.Partition(id); {
	case p == nil:
		return Order{Err: wire.Errorf(kerr.UnknownTopicOrPartition, "topic %v has no partition %d", c.Topic, c.Index)}
	case p.Leader != leader || p.LeaderEpoch != c.LeaderEpoch:
		return Order{Err: wire.Errorf(kerr.FencedLeaderEpoch, "broker %d leads in epoch %d, not broker %d in epoch %d", p.Leader, p.LeaderEpoch, leader, c.LeaderEpoch)}
	}
	old := img.Remote(id)
	next := old
	if c.Next != nil && (c.Next.Version != old.Version || c.Next.Catalog != old.Catalog) {
		if c.Base != old.Version || c.Next.Version <= old.Version {
			return Order{Err: wire.Errorf(kerr.InvalidUpdateVersion, "the catalog is at version %d, so %d cannot follow %d", old.Version, c.Next.Version, c.Base)}
		}
		next = *c.Next
	}
	if start := max(old.Start, c.Start); start > next.Start {
		next.Start, next.FirstEpoch = start, metadata.NoLeaderEpoch
	}
	if next != old {
		d.Records = []metadata.Record{metadata.SetRemote{Topic: c.Topic, Index: c.Index, Remote: next}}
	}
	return d
}
