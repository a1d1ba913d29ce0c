package txn

import (
	"encoding/binary"
	"fmt"
	"math"

	"github.com/twmb/franz-go/pkg/kmsg"
)

const (
	empty          = kmsg.TransactionStateEmpty
	ongoing        = kmsg.TransactionStateOngoing
	prepareCommit  = kmsg.TransactionStatePrepareCommit
	prepareAbort   = kmsg.TransactionStatePrepareAbort
	completeCommit = kmsg.TransactionStateCompleteCommit
	completeAbort  = kmsg.TransactionStateCompleteAbort
)

const (
	// none is a producer ID, an epoch or a time that is absent.
	none = -1
	// lastUsableEpoch leaves one more, with which to end or fence its transaction.
	lastUsableEpoch = math.MaxInt16 - 1
	// bumping is the transaction version in which every commit or abort raises the epoch (KIP-890).
	bumping = 2

	keyType       = 0
	taggedVersion = 1
	// lastEpochTag is Kontiki's own, and far from Kafka's, which skips the tags that it does not know.
	lastEpochTag = 10000
)

type producer struct {
	id    int64
	epoch int16
}

var nobody = producer{none, none}

// A record is what is stored of a transactional ID.
type record struct {
	producer
	// previousID is the producer ID before the last change, and nextID the one that
	// takes over when the transaction completes, because the epochs have run out.
	previousID, nextID int64
	// lastEpoch is the one from which a repeated request to bump may still come.
	lastEpoch     int16
	version       int16 // of the transaction protocol
	state         kmsg.TransactionState
	timeoutMillis int32
	partitions    partitionSet
	// In milliseconds since 1970.
	started, updated int64
}

func (r *record) isEnding() bool { return r.state == prepareCommit || r.state == prepareAbort }

// commits is the outcome of a transaction that is ending or has ended.
func (r *record) commits() bool { return r.state == prepareCommit || r.state == completeCommit }

// successor is who may begin the next transaction.
func (r *record) successor() producer {
	if r.nextID != none {
		return producer{r.nextID, 0}
	}
	return r.producer
}

func encodeKey(id string) []byte {
	return (&kmsg.TxnMetadataKey{Version: keyType, TransactionalID: id}).AppendTo(make([]byte, 0, 4+len(id)))
}

// encode uses tagged fields if the level of transaction.version asks for them, or if a
// client that has not yet seen the level fall depends on them.
func (r *record) encode(level int16) []byte {
	value := kmsg.TxnMetadataValue{
		ProducerID: r.id, ProducerEpoch: r.epoch, PreviousProducerID: r.previousID, NextProducerID: r.nextID, NextProducerEpoch: none,
		TimeoutMillis: r.timeoutMillis, State: r.state, Topics: byTopic[kmsg.TxnMetadataValueTopic](r.partitions),
		LastUpdateTimestamp: r.updated, StartTimestamp: r.started, ClientTransactionVersion: r.version,
	}
	if value.Topics == nil && r.state != empty {
		value.Topics = []kmsg.TxnMetadataValueTopic{}
	}
	if level >= taggedVersion || r.version >= bumping && r.state != empty {
		value.Version = taggedVersion
	}
	if r.lastEpoch != none {
		value.UnknownTags.Set(lastEpochTag, binary.BigEndian.AppendUint16(nil, uint16(r.lastEpoch)))
	}
	return value.AppendTo(make([]byte, 0, 128))
}

func decodeValue(data []byte) (record, error) {
	if len(data) >= 2 {
		if version := binary.BigEndian.Uint16(data); version > taggedVersion {
			return record{}, fmt.Errorf("its value has version %d, and this release reads up to %d", version, taggedVersion)
		}
	}
	var value kmsg.TxnMetadataValue
	if err := value.ReadFrom(data); err != nil {
		return record{}, err
	}
	if value.State < empty || value.State > completeAbort {
		return record{}, fmt.Errorf("its state is %d, and those that are stored run from %d to %d", value.State, empty, completeAbort)
	}
	r := record{
		producer: producer{value.ProducerID, value.ProducerEpoch}, previousID: value.PreviousProducerID, nextID: value.NextProducerID,
		lastEpoch: none, version: value.ClientTransactionVersion, state: value.State, timeoutMillis: value.TimeoutMillis,
		partitions: flatten(value.Topics), started: value.StartTimestamp, updated: value.LastUpdateTimestamp,
	}
	value.UnknownTags.Each(func(tag uint32, field []byte) {
		if tag == lastEpochTag && len(field) == 2 {
			r.lastEpoch = int16(binary.BigEndian.Uint16(field))
		}
	})
	return r, nil
}
