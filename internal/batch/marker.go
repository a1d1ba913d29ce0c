package batch

import (
	"encoding/binary"
	"time"
)

// A control record's key is a version and a type. A marker's value is a version and the coordinator's epoch.
const (
	abortType, commitType = 0, 1

	markerKeyBytes, markerValueBytes = 4, 6
)

// Marker ends a producer's transaction in one partition (KIP-98).
type Marker struct {
	ProducerID       int64
	ProducerEpoch    int16
	Commit           bool
	CoordinatorEpoch int32
}

// Build encodes the marker as a control batch, with no leader epoch.
func (m Marker) Build(now time.Time) Batch {
	var key [markerKeyBytes]byte
	var value [markerValueBytes]byte
	if m.Commit {
		binary.BigEndian.PutUint16(key[2:], commitType)
	}
	binary.BigEndian.PutUint32(value[2:], uint32(m.CoordinatorEpoch))
	o := BuildOptions{ProducerID: m.ProducerID, ProducerEpoch: m.ProducerEpoch, BaseSequence: -1, Transactional: true, Control: true}
	return Build(o, Record{Timestamp: now.UnixMilli(), Key: key[:], Value: value[:]})
}

// Marker decodes the marker in b, a whole batch. There is none in a batch of data, in
// another kind of control batch, or in one that Kafka's compaction has emptied.
func (b Batch) Marker() (Marker, bool) {
	if !b.IsControl() {
		return Marker{}, false
	}
	for r, err := range b.Records(len(b)) {
		// Later versions may only add fields.
		if err != nil || len(r.Key) < markerKeyBytes || len(r.Value) < markerValueBytes {
			break
		}
		if kind := binary.BigEndian.Uint16(r.Key[2:]); kind == abortType || kind == commitType {
			return Marker{b.ProducerID(), b.ProducerEpoch(), kind == commitType, int32(binary.BigEndian.Uint32(r.Value[2:]))}, true
		}
	}
	return Marker{}, false
}
