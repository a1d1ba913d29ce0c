package batch

import (
	"bytes"
	"math"
	"slices"
	"testing"
	"time"

	"github.com/google/go-cmp/cmp"
	"github.com/twmb/franz-go/pkg/kgo"
	"github.com/twmb/franz-go/pkg/kmsg"
	"pgregory.net/rapid"
)

const nowMillis = 1_700_000_000_000

var codecs = []Codec{None, Gzip, Snappy, LZ4, Zstd}

func lenient() Rules {
	return Rules{
		MaxBytes: 64 << 20, MaxExpandedBytes: 128 << 20, Now: time.UnixMilli(nowMillis), AllowZstd: true,
		TimestampBeforeMax: math.MaxInt64, TimestampAfterMax: math.MaxInt64,
	}
}

// readAll copies b's records.
func readAll(b Batch, limit int) ([]Record, error) {
	var all []Record
	for r, err := range b.Records(limit) {
		if err != nil {
			return all, err
		}
		own := Record{Offset: r.Offset, Timestamp: r.Timestamp, Key: bytes.Clone(r.Key), Value: bytes.Clone(r.Value)}
		for _, h := range r.Headers {
			own.Headers = append(own.Headers, Header{bytes.Clone(h.Key), bytes.Clone(h.Value)})
		}
		all = append(all, own)
	}
	return all, nil
}

func drawRecords(t *rapid.T, sizes ...int) []Record {
	field := func(name string) []byte {
		size := rapid.SampledFrom(sizes).Draw(t, name)
		if size < 0 {
			return nil
		}
		return bytes.Repeat([]byte{rapid.Byte().Draw(t, "fill")}, size)
	}
	records := make([]Record, rapid.IntRange(1, 8).Draw(t, "count"))
	for i := range records {
		r := &records[i]
		r.Offset, r.Key, r.Value = int64(i), field("key"), field("value")
		r.Timestamp = rapid.OneOf(rapid.Int64Range(nowMillis, nowMillis+999), rapid.Int64Min(-1)).Draw(t, "time")
		for range rapid.IntRange(0, 2).Draw(t, "headers") {
			r.Headers = append(r.Headers, Header{append([]byte{}, field("name")...), field("text")})
		}
	}
	return records
}

func sameRecords(want, got []Record) string {
	return cmp.Diff(want, got, cmp.Comparer(func(a, b []byte) bool { return bytes.Equal(a, b) && (a == nil) == (b == nil) }))
}

func TestBuiltBatchesValidateUnchangedAndReadBack(t *testing.T) {
	rapid.Check(t, func(t *rapid.T) {
		records := drawRecords(t, -1, 0, 1, 63, 64, 9000, windowBytes-9, windowBytes+1)
		b := Build(BuildOptions{Codec: rapid.SampledFrom(codecs).Draw(t, "codec")}, records...)
		valid, err := Validate(slices.Clone(b), lenient())
		if err != nil || !bytes.Equal(valid, b) {
			t.Fatalf("Validate changed or refused the batch: %v", err)
		}
		got, err := readAll(b, 1<<30)
		if diff := sameRecords(records, got); err != nil || diff != "" {
			t.Fatalf("Records: %v\n%s", err, diff)
		}
	})
}

func TestBuildAgreesWithKmsg(t *testing.T) {
	b := Build(BuildOptions{ProducerID: 5, ProducerEpoch: 6, BaseSequence: 7, Transactional: true, KeepOffsets: true},
		Record{Offset: 10, Timestamp: 30},
		Record{Offset: 14, Timestamp: 20, Key: []byte("k"), Value: []byte{}, Headers: []Header{{Key: []byte("h")}}})
	records := appendRecord(nil, kmsg.Record{})
	records = appendRecord(records, kmsg.Record{OffsetDelta: 4, TimestampDelta64: -10, Key: []byte("k"), Value: []byte{}, Headers: []kmsg.Header{{Key: "h"}}})
	want := encode(kmsg.RecordBatch{
		FirstOffset: 10, PartitionLeaderEpoch: -1, Magic: 2, Attributes: 0x10, LastOffsetDelta: 4, FirstTimestamp: 30, MaxTimestamp: 30,
		ProducerID: 5, ProducerEpoch: 6, FirstSequence: 7, NumRecords: 2, Records: records,
	})
	if !bytes.Equal(b, want) {
		t.Errorf("built\n%x, want\n%x", b, want)
	}
}

func TestBuildNamesAProducerOnlyIfAsked(t *testing.T) {
	for options, want := range map[BuildOptions]int64{{}: -1, {Idempotent: true}: 0, {Transactional: true}: 0, {BaseSequence: 3}: 0} {
		if got := Build(options, Record{}).ProducerID(); got != want {
			t.Errorf("%+v: producer %d, want %d", options, got, want)
		}
	}
}

func TestFranzGoReadsEveryCodec(t *testing.T) {
	record := Record{Value: bytes.Repeat([]byte("raft "), 30_000)}
	want := Build(BuildOptions{}, record)[HeaderBytes:]
	for _, codec := range codecs[1:] {
		b := Build(BuildOptions{Codec: codec}, record)
		got, err := kgo.DefaultDecompressor().Decompress(b[HeaderBytes:], kgo.CompressionCodecType(codec))
		if err != nil || !bytes.Equal(got, want) || len(b) > len(want)/10 {
			t.Errorf("%v: %d bytes expand to %d, want %d: %v", codec, len(b), len(got), len(want), err)
		}
	}
}
