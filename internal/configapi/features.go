package configapi

import (
	"github.com/kontiki-log/kontiki/internal/api"
	"github.com/kontiki-log/kontiki/internal/feature"
	"github.com/kontiki-log/kontiki/metadata"
)

// Features is what ApiVersions reports of the levels that a node supports and img has in force.
func Features(img *metadata.Image, supported feature.Support) api.Features {
	features := api.Features{Supported: map[string][2]int16{}, Finalized: img.Features(), Epoch: img.FeaturesEpoch()}
	for name, levels := range supported {
		features.Supported[name] = [2]int16{levels.Min, levels.Max}
	}
	return features
}
