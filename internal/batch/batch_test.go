package batch

import (
	"bytes"
	"encoding/binary"
	"errors"
	"hash/crc32"
	"math"
	"slices"
	"testing"

	"github.com/twmb/franz-go/pkg/kmsg"
)

// encode and appendRecord write batches without this package's help.
func encode(h kmsg.RecordBatch) Batch {
	h.Length = int32(49 + len(h.Records))
	b := h.AppendTo(nil)
	binary.BigEndian.PutUint32(b[17:], crc32.Checksum(b[21:], crc32.MakeTable(crc32.Castagnoli)))
	return b
}

func appendRecord(dst []byte, r kmsg.Record) []byte {
	r.Length = int32(len(r.AppendTo(nil)) - 1)
	return r.AppendTo(dst)
}

// wrap makes a batch around a payload that is already compressed.
func wrap(codec Codec, count int32, payload []byte) Batch {
	return encode(kmsg.RecordBatch{
		Magic: 2, Attributes: int16(codec), LastOffsetDelta: count - 1, NumRecords: count,
		FirstTimestamp: nowMillis, ProducerID: -1, ProducerEpoch: -1, FirstSequence: -1, Records: payload,
	})
}

func pack(codec Codec, count int32, records []byte) Batch {
	return wrap(codec, count, codec.appendCompressed(nil, records))
}

func timed(codec Codec, timestamps ...int64) Batch {
	var records []Record
	for _, timestamp := range timestamps {
		records = append(records, Record{Timestamp: timestamp, Value: []byte("v")})
	}
	return Build(BuildOptions{Codec: codec}, records...)
}

func TestHeaderFields(t *testing.T) {
	whole := encode(kmsg.RecordBatch{
		Magic: 2, Attributes: 0x3b, LastOffsetDelta: 4, FirstTimestamp: 11, MaxTimestamp: 12,
		ProducerID: 13, ProducerEpoch: 14, FirstSequence: 15, NumRecords: 3, Records: make([]byte, 9),
	})
	if whole.Assign(1<<40, 8); whole.CheckCRC() != nil {
		t.Error("Assign broke the CRC")
	}
	b := whole[:HeaderBytes:HeaderBytes]
	got := []int64{
		b.BaseOffset(), b.LastOffset(), b.NextOffset(), int64(b.Size()), int64(b.LeaderEpoch()), int64(b.Magic()), int64(b.Codec()),
		b.baseTimestamp(), b.MaxTimestamp(), b.ProducerID(), int64(b.ProducerEpoch()), int64(b.BaseSequence()), int64(b.LastSequence()), int64(b.RecordCount()),
	}
	if want := []int64{1 << 40, 1<<40 + 4, 1<<40 + 5, 70, 8, 2, 3, 11, 12, 13, 14, 15, 19, 3}; !slices.Equal(got, want) {
		t.Errorf("fields %v, want %v", got, want)
	}
	plain := timed(None, 1)
	if !b.IsControl() || !b.IsTransactional() || !b.IsLogAppendTime() || plain.IsControl() || plain.IsTransactional() || plain.IsLogAppendTime() {
		t.Error("wrong flags")
	}
}

func TestR31SequenceWrapsWithinABatch(t *testing.T) {
	for base, want := range map[int32]int32{-1: -1, math.MaxInt32 - 2: math.MaxInt32, math.MaxInt32 - 1: 0, math.MaxInt32: 1} {
		if got := encode(kmsg.RecordBatch{FirstSequence: base, LastOffsetDelta: 2}).LastSequence(); got != want {
			t.Errorf("three records from %d end at %d, want %d", base, got, want)
		}
	}
}

func TestNext(t *testing.T) {
	first := timed(None, 1, 2)
	if b, rest, err := Next(slices.Concat(first, Batch("more"))); err != nil || !bytes.Equal(b, first) || string(rest) != "more" {
		t.Errorf("batch %x, rest %q, error %v", b, rest, err)
	}
	for n := range first {
		if _, rest, err := Next(first[:n]); !errors.Is(err, ErrShort) || len(rest) != n {
			t.Errorf("the first %d bytes: %v", n, err)
		}
	}
	for name, data := range map[string]Batch{
		"zeros": make(Batch, 100), "negative length": poke(first, atLength, 0xff), "short length": poke(first, atLength+3, 48), "old magic": poke(first, atMagic, 1),
	} {
		if _, _, err := Next(data); !errors.Is(err, ErrCorrupt) {
			t.Errorf("%s: %v", name, err)
		}
	}
}

func poke(b Batch, at int, value byte) Batch {
	b = slices.Clone(b)
	b[at] = value
	return b
}

func TestCRCCoversEveryByteFromItselfOn(t *testing.T) {
	b := timed(None, 1, 2)
	for at := atCRC; at < len(b); at++ {
		if err := poke(b, at, b[at]^1).CheckCRC(); !errors.Is(err, ErrCorrupt) {
			t.Errorf("byte %d changed: %v", at, err)
		}
	}
}

func TestFirstAtOrAfter(t *testing.T) {
	for _, codec := range codecs {
		b := timed(codec, 2, 6, 4, 8)
		b.Assign(100, 0)
		for _, c := range []struct{ timestamp, from, wantOffset, wantTime int64 }{{0, 0, 100, 2}, {3, 0, 101, 6}, {3, 102, 102, 4}, {8, 0, 103, 8}, {9, 0, 0, 0}} {
			r, found, err := b.FirstAtOrAfter(c.timestamp, c.from, 1<<20)
			if err != nil || found != (c.wantOffset != 0) || r.Offset != c.wantOffset || r.Timestamp != c.wantTime {
				t.Errorf("%v, %+v: %+v, %v, %v", codec, c, r, found, err)
			}
		}
		if _, found, err := pack(codec, 1, []byte{9}).FirstAtOrAfter(0, 0, 1<<20); found || err == nil {
			t.Errorf("%v: a malformed record gave %v, %v", codec, found, err)
		}
	}
}
