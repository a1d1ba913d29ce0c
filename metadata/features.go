package metadata

import "fmt"

// formatFeature is the feature whose level says which kinds of record may be written.
const formatFeature = "kontiki.metadata.version"

// The levels of formatFeature that this build reads and writes.
const (
	firstFormatLevel  int16 = 1
	latestFormatLevel int16 = 1
)

// kafkaMetadataVersion is Kafka's 4.4-IV2. It governs nothing here, but Kafka's
// tools read it to learn what a cluster can do.
const kafkaMetadataVersion = 33

// VersionRange is an inclusive range of a feature's levels.
type VersionRange struct {
	Min int16 `cbor:"1,keyasint"`
	Max int16 `cbor:"2,keyasint"`
}

// Contains reports whether level is in the range.
func (r VersionRange) Contains(level int16) bool { return r.Min <= level && level <= r.Max }

// SupportedFeatures lists the feature levels at which this build works. Level
// 0 means that a feature is off. A feature with one level cannot be switched:
// without eligible leader replicas, an election could lose acknowledged records.
func SupportedFeatures() map[string]VersionRange {
	return map[string]VersionRange{
		"metadata.version":                 {kafkaMetadataVersion, kafkaMetadataVersion},
		"eligible.leader.replicas.version": {1, 1},
		"kraft.version":                    {1, 1},
		"group.version":                    {0, 1},
		"transaction.version":              {0, 2},
		formatFeature:                      {firstFormatLevel, latestFormatLevel},
	}
}

// SetFeature finalizes a feature's level. Level 0 turns it off.
type SetFeature struct {
	Name  string `cbor:"1,keyasint"`
	Level int16  `cbor:"2,keyasint"`
}

func (SetFeature) kind() kind { return kindSetFeature }

func (r SetFeature) applyTo(b *builder) error {
	if r.Name == formatFeature && r.Level > latestFormatLevel {
		return fmt.Errorf("%s is %d and this release supports up to %d: upgrade this node", r.Name, r.Level, latestFormatLevel)
	}
	b.features = withEntry(b.features, r.Name, r.Level, r.Level != 0)
	b.featuresEpoch++
	b.delta.Features = true
	return nil
}
