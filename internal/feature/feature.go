// Package feature holds the rules of feature levels (KIP-584) that brokers,
// controllers and kctl share: what a node supports, and whether it can run in
// a cluster. metadata.SupportedFeatures is the list of features. A level is in
// force once it is in the image, and a feature that the image lacks is at 0.
package feature

import (
	"fmt"
	"maps"
	"slices"
	"strings"

	"github.com/kontiki-log/kontiki/internal/api"
	"github.com/kontiki-log/kontiki/internal/config"
	"github.com/kontiki-log/kontiki/metadata"
)

// The features that the code asks about.
const (
	// Group is 1 where the consumer protocol of KIP-848 is served.
	Group = "group.version"
	// Transaction is 1 where the state of transactions is stored with tagged fields, and 2
	// where clients are offered the protocol of KIP-890 too.
	Transaction = "transaction.version"
	// KafkaMetadata is the Kafka release that tools take the cluster for.
	KafkaMetadata = "metadata.version"
)

// Reversible reports whether a feature's level may be lowered. The others
// leave entries in the metadata log that a lower level could not replay.
func Reversible(name string) bool {
	return name != KafkaMetadata && name != "kraft.version" && name != "kontiki.metadata.version"
}

// Support is the levels at which a node can run. For a feature that it does not know, that is 0 alone.
type Support map[string]metadata.VersionRange

// Supported is what this release supports under the caps of a node's file.
func Supported(cfg *config.Config) (Support, error) {
	s, caps := Support(metadata.SupportedFeatures()), config.FeatureMaxLevels.Get(cfg)
	for _, name := range slices.Sorted(maps.Keys(caps)) {
		levels, known := s[name]
		if !known {
			return nil, fmt.Errorf("%s: %w", config.FeatureMaxLevels.Name, s.unknown(name))
		}
		if caps[name] < levels.Min {
			return nil, fmt.Errorf("%s caps %s at %d, and this release needs at least %d", config.FeatureMaxLevels.Name, name, caps[name], levels.Min)
		}
		levels.Max = min(levels.Max, caps[name])
		s[name] = levels
	}
	return s, nil
}

func (s Support) unknown(name string) error {
	return fmt.Errorf("there is no feature %.100q; the features are %s", name, strings.Join(slices.Sorted(maps.Keys(s)), ", "))
}

// Check says why a node cannot run in a cluster that has these levels in force, and what to do.
func (s Support) Check(inForce map[string]int16) error {
	for _, name := range slices.Sorted(slices.Values(slices.AppendSeq(slices.Collect(maps.Keys(s)), maps.Keys(inForce)))) {
		level, levels := inForce[name], s[name]
		if levels.Contains(level) {
			continue
		}
		remedy := "run a newer release on this node"
		switch {
		case level < levels.Min:
			remedy = "run the earlier release on this node until `kctl feature upgrade` has raised the level"
		case metadata.SupportedFeatures()[name].Contains(level):
			remedy = "raise or remove the cap in this node's " + config.FeatureMaxLevels.Name
		}
		if level > levels.Max && Reversible(name) {
			remedy += ", or lower the level with `kctl feature downgrade`"
		}
		return fmt.Errorf("the cluster has %s at level %d, and this node supports %s: %s", name, level, Describe(levels), remedy)
	}
	return nil
}

// CheckChoice refuses levels for a new cluster at which this node could not run.
func (s Support) CheckChoice(chosen map[string]int16) error {
	for _, name := range slices.Sorted(maps.Keys(chosen)) {
		levels, known := s[name]
		if !known {
			return s.unknown(name)
		}
		if !levels.Contains(chosen[name]) {
			return fmt.Errorf("%s cannot start at level %d: this node supports %s", name, chosen[name], Describe(levels))
		}
	}
	return nil
}

// Describe gives "only 1" or "0 to 1".
func Describe(levels metadata.VersionRange) string {
	if levels.Min == levels.Max {
		return fmt.Sprintf("only %d", levels.Min)
	}
	return fmt.Sprintf("%d to %d", levels.Min, levels.Max)
}

// Voter is what one controller tells the others.
type Voter struct {
	Supported Support `cbor:"1,keyasint,omitempty"`
	// Chosen is the levels that its storage was formatted with.
	Chosen map[string]int16 `cbor:"2,keyasint,omitempty"`
	// InForce is set by the active controller alone: any other may be replaying the past.
	InForce map[string]int16 `cbor:"3,keyasint,omitempty"`
}

// Initial gives the levels of a new cluster: the highest that its first
// controller and the other voters support, unless one was formatted with a lower.
// A voter that is too old for the first controller is left to find that out.
func Initial(first Voter, others ...Voter) map[string]int16 {
	initial := map[string]int16{}
	for name, levels := range first.Supported {
		level := levels.Max
		for _, v := range append([]Voter{first}, others...) {
			level = min(level, v.Supported[name].Max)
			if chosen, ok := v.Chosen[name]; ok {
				level = min(level, chosen)
			}
		}
		initial[name] = max(level, levels.Min)
	}
	return initial
}

// Advertise is what ApiVersions reports of the levels that a node supports and img has in force.
func (s Support) Advertise(img *metadata.Image) api.Features {
	features := api.Features{Supported: map[string][2]int16{}, Finalized: img.Features(), Epoch: img.FeaturesEpoch()}
	for name, levels := range s {
		features.Supported[name] = [2]int16{levels.Min, levels.Max}
	}
	return features
}
