package decide

import (
	"maps"
	"slices"
	"strconv"

	"github.com/kontiki-log/kontiki/internal/config"
	"github.com/kontiki-log/kontiki/metadata"
)

// Bootstrap returns the first records of a new cluster, or nil if img has them.
// The first controller's min.insync.replicas becomes the cluster's default, so
// that no two nodes can disagree on it (KIP-966).
func Bootstrap(img *metadata.Image, cfg *config.Config, clusterID string, levels map[string]int16) []metadata.Record {
	if img.ClusterID() != "" {
		return nil
	}
	records := []metadata.Record{metadata.SetClusterID{ID: clusterID}}
	for _, name := range slices.Sorted(maps.Keys(levels)) {
		if level := levels[name]; level > 0 {
			records = append(records, metadata.SetFeature{Name: name, Level: level})
		}
	}
	return append(records, metadata.SetNodeConfig{
		Broker: metadata.NoBroker,
		Name:   config.MinInsyncReplicas.Name,
		Value:  new(strconv.Itoa(config.MinInsyncReplicas.Get(cfg))),
	})
}
