package batch

import (
	"encoding/binary"

	"github.com/twmb/franz-go/pkg/kbin"
	"github.com/twmb/franz-go/pkg/kmsg"
)

// BuildOptions describes a batch. The zero value is uncompressed, from no producer.
type BuildOptions struct {
	Codec Codec
	// The producer's fields are written if any of them is not zero, or if
	// Idempotent or Transactional is set. Otherwise each is -1.
	ProducerID    int64
	ProducerEpoch int16
	BaseSequence  int32
	Idempotent    bool
	Transactional bool
	Control       bool
	// KeepOffsets takes each record's Offset, which must increase, where
	// otherwise the records are numbered from 0.
	KeepOffsets bool
}

// Build encodes records as one batch, with no leader epoch.
func Build(o BuildOptions, records ...Record) Batch {
	w := builder{options: o}
	for _, r := range records {
		w.add(r)
	}
	return w.finish()
}

// Placeholder is a batch without records that covers one offset, as compaction leaves it.
func Placeholder(offset int64, leaderEpoch int32) Batch {
	b := new(Sifter).Empty(Build(BuildOptions{}, Record{Timestamp: NoTimestamp}))
	b.Assign(offset, leaderEpoch)
	return b
}

// builder encodes each record as it is added, so the record's slices may be reused.
type builder struct {
	options                     BuildOptions
	records, scratch            []byte
	count                       int32
	baseOffset, lastOffset      int64
	baseTimestamp, maxTimestamp int64
}

func (w *builder) add(r Record) {
	if !w.options.KeepOffsets {
		r.Offset = int64(w.count)
	}
	if w.count == 0 {
		w.baseOffset, w.baseTimestamp, w.maxTimestamp = r.Offset, r.Timestamp, NoTimestamp
	}
	w.count++
	w.lastOffset, w.maxTimestamp = r.Offset, max(w.maxTimestamp, r.Timestamp)

	body := w.scratch[:0]
	body = append(body, 0) // No attributes.
	body = binary.AppendVarint(body, r.Timestamp-w.baseTimestamp)
	body = binary.AppendVarint(body, r.Offset-w.baseOffset)
	body = kbin.AppendVarintBytes(body, r.Key)
	body = kbin.AppendVarintBytes(body, r.Value)
	body = binary.AppendVarint(body, int64(len(r.Headers)))
	for _, h := range r.Headers {
		body = append(binary.AppendVarint(body, int64(len(h.Key))), h.Key...)
		body = kbin.AppendVarintBytes(body, h.Value)
	}
	w.records, w.scratch = kbin.AppendVarintBytes(w.records, body), body
}

func (w *builder) finish() Batch {
	o := w.options
	if o.ProducerID == 0 && o.ProducerEpoch == 0 && o.BaseSequence == 0 && !o.Idempotent && !o.Transactional {
		o.ProducerID, o.ProducerEpoch, o.BaseSequence = -1, -1, -1
	}
	if w.count == 0 {
		w.baseTimestamp, w.maxTimestamp = NoTimestamp, NoTimestamp
	}
	header := kmsg.RecordBatch{
		FirstOffset:          w.baseOffset,
		PartitionLeaderEpoch: -1,
		Magic:                magic,
		Attributes:           int16(o.Codec),
		LastOffsetDelta:      int32(w.lastOffset - w.baseOffset),
		FirstTimestamp:       w.baseTimestamp,
		MaxTimestamp:         w.maxTimestamp,
		ProducerID:           o.ProducerID,
		ProducerEpoch:        o.ProducerEpoch,
		FirstSequence:        o.BaseSequence,
		NumRecords:           w.count,
	}
	if o.Transactional {
		header.Attributes |= transactionalFlag
	}
	if o.Control {
		header.Attributes |= controlFlag
	}
	b := Batch(o.Codec.appendCompressed(header.AppendTo(make([]byte, 0, HeaderBytes)), w.records))
	b.seal()
	return b
}
