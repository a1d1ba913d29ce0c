package console

import (
	"time"

	"github.com/kontiki-log/kontiki/internal/batch"
)

// limits say how much of a record is kept.
type limits struct{ valueBytes, keyBytes, headers, headerBytes int }

var (
	inAList = limits{valueBytes: 8 << 10, keyBytes: 1 << 10, headers: 16, headerBytes: 256}
	alone   = limits{valueBytes: 512 << 10, keyBytes: 64 << 10, headers: 256, headerBytes: 2 << 10}
)

// record is one that a page shows, or else a transaction's marker.
type record struct {
	Partition int32
	Offset    int64
	// Time is zero if the producer gave none.
	Time          time.Time
	Key, Value    payload
	Headers       []header
	MoreHeaders   int
	Codec         string
	Transactional bool
	// Marker is "committed" or "aborted" for one.
	Marker string
}

type header struct{ Key, Value payload }

func newRecord(partition int32, b batch.Batch, from batch.Record, keep limits) *record {
	r := &record{Partition: partition, Offset: from.Offset, Codec: b.Codec().String(), Transactional: b.IsTransactional()}
	if from.Timestamp != batch.NoTimestamp {
		r.Time = time.UnixMilli(from.Timestamp)
	}
	if marker, ok := b.Marker(); ok {
		if r.Marker = "aborted"; marker.Commit {
			r.Marker = "committed"
		}
		return r
	}
	r.Key, r.Value = newPayload(from.Key, keep.keyBytes), newPayload(from.Value, keep.valueBytes)
	for _, h := range from.Headers[:min(len(from.Headers), keep.headers)] {
		r.Headers = append(r.Headers, header{newPayload(h.Key, keep.headerBytes), newPayload(h.Value, keep.headerBytes)})
	}
	r.MoreHeaders = len(from.Headers) - len(r.Headers)
	return r
}

// IsCut reports whether any part is left out.
func (r *record) IsCut() bool {
	cut := r.Key.IsCut() || r.Value.IsCut() || r.MoreHeaders > 0
	for _, h := range r.Headers {
		cut = cut || h.Key.IsCut() || h.Value.IsCut()
	}
	return cut
}
