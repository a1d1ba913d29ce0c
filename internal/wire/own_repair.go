package wire

import (
	"fmt"

	"github.com/twmb/franz-go/pkg/kbin"
	"github.com/twmb/franz-go/pkg/kmsg"
)

// ReadVerified asks any replica for batches that it has just checked on its own disk.
// Damage that it finds instead is news to it as well, and it sets about its own repair.
var ReadVerified = Own[WantedBatches, VerifiedBatches]{Key: 10100, Name: "ReadVerified"}

// WantedBatches is the body of ReadVerified.
type WantedBatches struct {
	TopicID   [16]byte `cbor:"1,keyasint"`
	Partition int32    `cbor:"2,keyasint"`
	From      int64    `cbor:"3,keyasint"`
	To        int64    `cbor:"4,keyasint"`
	// MaxBytes does not apply to the first batch.
	MaxBytes int32 `cbor:"5,keyasint"`
	// Epoch is one that the asker's log has. The replica's must have it, and not have left it by the offset Anchor.
	// With OfLeader, the asker lacks From, and it is the epoch in which the replica must lead.
	Epoch    int32 `cbor:"6,keyasint"`
	Anchor   int64 `cbor:"7,keyasint,omitempty"`
	OfLeader bool  `cbor:"8,keyasint,omitempty"`
}

// VerifiedBatches is the reply to ReadVerified.
type VerifiedBatches struct {
	// Batches are all that the replica has from From on and below Covered. Compaction may have left none.
	Batches []byte `cbor:"1,keyasint,omitempty"`
	Covered int64  `cbor:"2,keyasint,omitempty"`
	// Lacks says that the replica has no good copy of From in that history, nor of any offset below Resumes.
	Lacks   bool  `cbor:"3,keyasint,omitempty"`
	Resumes int64 `cbor:"4,keyasint,omitempty"`
}

// ReportDamage tells the active controller all the partitions of which a broker's
// copy awaits repair. The broker repeats it for as long as there are any.
var ReportDamage = Own[DamageReport, struct{}]{Key: 10101, Name: "ReportDamage"}

// DamageReport is the body of ReportDamage.
type DamageReport struct {
	BrokerID    int32              `cbor:"1,keyasint"`
	BrokerEpoch int64              `cbor:"2,keyasint"`
	Partitions  []DamagedPartition `cbor:"3,keyasint"`
}

// DamagedPartition is one of a DamageReport.
type DamagedPartition struct {
	TopicID   [16]byte `cbor:"1,keyasint"`
	Partition int32    `cbor:"2,keyasint"`
	// Blocked says that the broker leads, in LeaderEpoch, and that nothing more can commit
	// because an in-sync follower needs what no replica has.
	Blocked     bool  `cbor:"3,keyasint,omitempty"`
	LeaderEpoch int32 `cbor:"4,keyasint,omitempty"`
}

// AbandonDamage has a leader give up the damaged records that no replica can supply, and lists them.
var AbandonDamage = Own[Abandonment, []DamagedRange]{Key: 10102, Name: "AbandonDamage"}

// Abandonment is the body of AbandonDamage.
type Abandonment struct {
	Topic     string `cbor:"1,keyasint"`
	Partition int32  `cbor:"2,keyasint"`
	// Apply is false to have the list only.
	Apply bool `cbor:"3,keyasint,omitempty"`
	// Force goes ahead although some replicas do not answer.
	Force bool `cbor:"4,keyasint,omitempty"`
}

// DamagedRange is the offsets from From and below To, which one replica cannot read.
type DamagedRange struct {
	Topic     string `cbor:"1,keyasint"`
	Partition int32  `cbor:"2,keyasint"`
	From      int64  `cbor:"3,keyasint"`
	To        int64  `cbor:"4,keyasint"`
	// Unavailable says that no replica that answered has them. Silent are those that did not.
	Unavailable bool    `cbor:"5,keyasint,omitempty"`
	Silent      []int32 `cbor:"6,keyasint,omitempty"`
}

// Lost reports whether every other replica has answered, and lacks the offsets too.
func (r DamagedRange) Lost() bool { return r.Unavailable && len(r.Silent) == 0 }

func (r DamagedRange) String() string {
	return fmt.Sprintf("%s-%d offsets %d to %d", r.Topic, r.Partition, r.From, r.To-1)
}

// epochsTag is far above Kafka's own tags. Only followers are sent it.
const epochsTag = 10000

// SetFetchEpochs tells a follower in which leader epochs the records of a reply were written.
func SetFetchEpochs(p *kmsg.FetchResponseTopicPartition, epochs []EpochStart) {
	var value []byte
	for _, e := range epochs {
		value = kbin.AppendInt64(kbin.AppendInt32(value, e.Epoch), e.Offset)
	}
	p.UnknownTags.Set(epochsTag, value)
}

// FetchEpochs returns what SetFetchEpochs was given, if anything.
func FetchEpochs(p *kmsg.FetchResponseTopicPartition) (epochs []EpochStart) {
	p.UnknownTags.Each(func(tag uint32, value []byte) {
		for r := (kbin.Reader{Src: value}); tag == epochsTag && len(r.Src) >= 4+8; {
			epochs = append(epochs, EpochStart{Epoch: r.Int32(), Offset: r.Int64()})
		}
	})
	return epochs
}
