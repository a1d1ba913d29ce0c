package metadata

import (
	"fmt"
	"slices"
)

// Generation is one life of a cluster's metadata. The first has the number 0, and
// each restore from a backup begins another.
type Generation struct {
	// Number is the time of the restore, in seconds since 1970.
	Number int64 `cbor:"1,keyasint"`
	// Pending says that brokers are reporting their logs, and nothing is restored yet.
	Pending bool `cbor:"2,keyasint,omitempty"`
	// FirstEpoch is the leader epoch at which its partitions begin, so a batch of a
	// lower one is from before the restore.
	FirstEpoch LeaderEpoch `cbor:"3,keyasint,omitempty"`
}

// floor is where the generation's broker epochs, feature epochs and producer IDs
// start. It leaves each earlier generation a million for every second that it
// lasted, so nobody needs to know which of them it had handed out.
func (g Generation) floor() int64 { return g.Number << 20 }

// Generation is the present one, which is zero in a cluster that was never restored.
func (img *Image) Generation() Generation { return img.generation }

// Deletions lists the topics for which WasDeleted holds, oldest first.
func (img *Image) Deletions() []UUID { return slices.Clip(img.deleted) }

// SetGeneration begins or completes a generation, and raises broker epochs, feature epochs
// and producer IDs above all that earlier generations can have given out.
type SetGeneration struct {
	Generation Generation `cbor:"1,keyasint"`
	// Deleted hands on the deletions that the backup remembers.
	Deleted []UUID `cbor:"2,keyasint,omitempty"`
}

func (SetGeneration) kind() kind { return kindSetGeneration }

func (r SetGeneration) applyTo(b *builder) error {
	if r.Generation.Number < b.generation.Number {
		return fmt.Errorf("the generation goes back from %d to %d", b.generation.Number, r.Generation.Number)
	}
	floor := r.Generation.floor()
	b.generation, b.deleted = r.Generation, slices.Concat(r.Deleted, b.deleted)
	b.lastBrokerEpoch = max(b.lastBrokerEpoch, BrokerEpoch(floor))
	b.featuresEpoch, b.nextProducerID = max(b.featuresEpoch, floor), max(b.nextProducerID, floor)
	return nil
}

// SetUnconfirmed marks a restored topic as Unconfirmed, or confirms it.
type SetUnconfirmed struct {
	Topic       UUID `cbor:"1,keyasint"`
	Unconfirmed bool `cbor:"2,keyasint,omitempty"`
}

func (SetUnconfirmed) kind() kind { return kindSetUnconfirmed }

func (r SetUnconfirmed) applyTo(b *builder) error {
	t, err := b.edit(r.Topic)
	if err != nil {
		return err
	}
	t.Unconfirmed = r.Unconfirmed
	b.delta.TopicConfigs = append(b.delta.TopicConfigs, r.Topic)
	return nil
}

func (img *Image) generationRecords() []Record {
	if img.generation == (Generation{}) {
		return nil
	}
	return []Record{SetGeneration{Generation: img.generation}}
}

// SettingRecords rebuilds the settings of the cluster, its brokers and its groups, and the credentials, ACLs
// and quotas. With the topics and the features, they are all that a restore takes from a backup.
func (img *Image) SettingRecords() []Record {
	settings := slices.DeleteFunc(img.configRecords(), func(r Record) bool {
		set, ofNode := r.(SetNodeConfig)
		return ofNode && set.Broker == ControllerFile
	})
	return slices.AppendSeq(settings, img.accessRecords())
}
