package decide

import (
	"slices"

	"github.com/twmb/franz-go/pkg/kerr"

	"github.com/kontiki-log/kontiki/internal/config"
	"github.com/kontiki-log/kontiki/internal/wire"
	"github.com/kontiki-log/kontiki/metadata"
)

// TakeOffline does to the replicas on a broker's failed directories what a crash does
// to all of them, and keeps them from leading until the broker registers again.
// A report only ever adds, so one that comes late or twice does no harm.
func TakeOffline(img *metadata.Image, cfg *config.Config, report wire.OfflineReport) (d Order) {
	id, epoch := metadata.BrokerID(report.BrokerID), metadata.BrokerEpoch(report.BrokerEpoch)
	if d.Err = CheckBroker(img, id, epoch); d.Err != nil {
		return d
	}
	known := img.Broker(id).OfflineDirs
	dirs := slices.Compact(slices.Sorted(slices.Values(slices.Concat(known, report.Dirs))))
	if len(dirs) == 0 || len(dirs) > maxDirectories {
		d.Err = wire.Errorf(kerr.InvalidRequest, "broker %d reports %d offline log directories; want 1 to %d", id, len(dirs), maxDirectories)
		return d
	}
	if len(dirs) > len(known) {
		d.Records = append(d.Records, metadata.SetOfflineDirs{ID: id, Epoch: epoch, Paths: dirs})
	}
	cfg = inForce(img, cfg)
	done := map[metadata.PartitionID]bool{}
	for _, topic := range report.Topics {
		for _, index := range topic.Partitions {
			partition := metadata.PartitionID{Topic: topic.TopicID, Index: index}
			p := img.Partition(partition)
			if p == nil || done[partition] || !slices.Contains(p.Replicas, id) || p.IsOffline(id) {
				continue
			}
			done[partition] = true
			c := changeByID(img, partition)
			c.Offline = append(slices.Clip(c.Offline), id)
			c.setISR(without(p.ISR, id))
			c.distrust(id, logsMayBeShort)
			c.elect(cfg)
			d.Records = append(d.Records, c.record())
		}
	}
	return d
}
