package batch

import (
	"encoding/binary"
	"errors"
	"hash/crc32"
	"math"
)

// Positions of the header's fields.
const (
	atBaseOffset      = 0
	atLength          = 8
	atLeaderEpoch     = 12
	atMagic           = 16
	atCRC             = 17
	atAttributes      = 21
	atLastOffsetDelta = 23
	atBaseTimestamp   = 27
	atMaxTimestamp    = 35
	atProducerID      = 43
	atProducerEpoch   = 51
	atBaseSequence    = 53
	atRecordCount     = 57

	// HeaderBytes is the size of a batch without its records.
	HeaderBytes = 61
)

// Bits of the attributes' low byte.
const (
	codecMask         = 0x07
	logAppendTimeFlag = 0x08
	transactionalFlag = 0x10
	controlFlag       = 0x20
)

const magic = 2

// NoTimestamp marks a record whose producer gave it no time.
const NoTimestamp = -1

// ErrShort says that the data ends before its first batch does.
var ErrShort = errors.New("incomplete record batch")

// Batch is one encoded record batch. The methods that read a header field need
// only the first HeaderBytes.
type Batch []byte

// Next cuts the first batch from data, without checking its CRC. It returns
// ErrShort if data ends first, and an error that is ErrCorrupt for an impossible
// length or another magic. After an error, rest is data.
func Next(data []byte) (b Batch, rest []byte, err error) {
	b = data
	switch {
	case len(b) >= atLeaderEpoch && b.Size() < HeaderBytes:
		return nil, data, errorf(Corrupt, "the batch claims %d bytes, but its header alone takes %d", b.Size(), HeaderBytes)
	case len(b) <= atMagic:
		return nil, data, ErrShort
	case b.Magic() != magic:
		return nil, data, errorf(Corrupt, "the batch has magic %d, not %d", b.Magic(), magic)
	case b.Size() > len(b):
		return nil, data, ErrShort
	}
	size := b.Size()
	return b[:size:size], data[size:], nil
}

func (b Batch) int32At(i int) int32 { return int32(binary.BigEndian.Uint32(b[i:])) }
func (b Batch) int64At(i int) int64 { return int64(binary.BigEndian.Uint64(b[i:])) }
func (b Batch) flags() byte         { return b[atAttributes+1] }

// BaseOffset is the offset that the records' deltas count from.
func (b Batch) BaseOffset() int64 { return b.int64At(atBaseOffset) }

// LastOffset is the last offset that the batch covers, even if compaction removed its record.
func (b Batch) LastOffset() int64 { return b.BaseOffset() + int64(b.int32At(atLastOffsetDelta)) }

// NextOffset is the first offset after the batch.
func (b Batch) NextOffset() int64 { return b.LastOffset() + 1 }

// Size is the length of the whole batch, as its header states it.
func (b Batch) Size() int { return atLeaderEpoch + int(b.int32At(atLength)) }

// LeaderEpoch is the epoch of the leader that appended the batch.
func (b Batch) LeaderEpoch() int32 { return b.int32At(atLeaderEpoch) }

// Magic is the version of the format.
func (b Batch) Magic() int8 { return int8(b[atMagic]) }

// ProducerID is negative unless the producer is idempotent.
func (b Batch) ProducerID() int64 { return b.int64At(atProducerID) }

// ProducerEpoch is the epoch of ProducerID.
func (b Batch) ProducerEpoch() int16 { return int16(binary.BigEndian.Uint16(b[atProducerEpoch:])) }

// BaseSequence is the first record's sequence number, or -1 if there is none.
func (b Batch) BaseSequence() int32 { return b.int32At(atBaseSequence) }

// LastSequence is the last record's sequence number, or -1 if there is none.
// Sequences wrap from 2^31-1 to 0.
func (b Batch) LastSequence() int32 {
	if b.BaseSequence() < 0 {
		return -1
	}
	return (b.BaseSequence() + b.int32At(atLastOffsetDelta)) & math.MaxInt32
}

// RecordCount is the number of records in the batch.
func (b Batch) RecordCount() int32 { return b.int32At(atRecordCount) }

// baseTimestamp is the time, in Unix milliseconds, that the records' deltas count from.
func (b Batch) baseTimestamp() int64 { return b.int64At(atBaseTimestamp) }

// MaxTimestamp is the latest time of any record, in Unix milliseconds.
func (b Batch) MaxTimestamp() int64 { return b.int64At(atMaxTimestamp) }

// Codec is how the records are compressed.
func (b Batch) Codec() Codec { return Codec(b.flags() & codecMask) }

// IsLogAppendTime reports whether MaxTimestamp stands for the time of every record.
func (b Batch) IsLogAppendTime() bool { return b.flags()&logAppendTimeFlag != 0 }

// IsTransactional reports whether the batch belongs to a transaction.
func (b Batch) IsTransactional() bool { return b.flags()&transactionalFlag != 0 }

// IsControl reports whether the batch holds a marker, which consumers do not see.
func (b Batch) IsControl() bool { return b.flags()&controlFlag != 0 }

// Assign gives the batch its place in a log. The CRC does not cover these fields.
func (b Batch) Assign(baseOffset int64, leaderEpoch int32) {
	binary.BigEndian.PutUint64(b[atBaseOffset:], uint64(baseOffset))
	binary.BigEndian.PutUint32(b[atLeaderEpoch:], uint32(leaderEpoch))
}

// CheckCRC returns an error that is ErrCorrupt unless b, a whole batch, matches its checksum.
func (b Batch) CheckCRC() error {
	if stored, computed := binary.BigEndian.Uint32(b[atCRC:]), b.checksum(); stored != computed {
		return errorf(Corrupt, "the batch states CRC %08x, but its bytes give %08x", stored, computed)
	}
	return nil
}

func (b Batch) checksum() uint32 {
	return crc32.Checksum(b[atAttributes:], crc32.MakeTable(crc32.Castagnoli))
}

// seal fills in the length and the checksum.
func (b Batch) seal() {
	binary.BigEndian.PutUint32(b[atLength:], uint32(len(b)-atLeaderEpoch))
	binary.BigEndian.PutUint32(b[atCRC:], b.checksum())
}

// stamp sets the maximum timestamp and its type, and reseals b if that changed it.
// It drops a producer's delete horizon, or compaction would remove the batch's
// tombstones before a reader or a lagging replica could see them.
func (b Batch) stamp(maxTimestamp int64, logAppendTime bool) {
	if b.MaxTimestamp() == maxTimestamp && b.IsLogAppendTime() == logAppendTime && b.flags()&deleteHorizonFlag == 0 {
		return
	}
	binary.BigEndian.PutUint64(b[atMaxTimestamp:], uint64(maxTimestamp))
	b[atAttributes+1] &^= logAppendTimeFlag | deleteHorizonFlag
	if logAppendTime {
		b[atAttributes+1] |= logAppendTimeFlag
	}
	b.seal()
}
