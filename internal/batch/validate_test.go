package batch

import (
	"bytes"
	"errors"
	"math"
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/twmb/franz-go/pkg/kmsg"
	"pgregory.net/rapid"
)

func wantFault(t *testing.T, err error, kind Kind, text string) *Error {
	t.Helper()
	e, ok := errors.AsType[*Error](err)
	if !ok || e.Kind != kind || !strings.Contains(e.Message, text) {
		t.Fatalf("got %#v, want kind %d with %q", err, kind, text)
	}
	return e
}

// edit changes b's header and gives it a valid CRC again.
func edit(b Batch, change func(*kmsg.RecordBatch)) Batch {
	var h kmsg.RecordBatch
	must(h.ReadFrom(b))
	change(&h)
	return encode(h)
}

type fault struct {
	name  string
	batch Batch
	kind  Kind
	text  string
}

func faults(codec Codec) []fault {
	good := timed(codec, 1, 2)
	one := func(record string) Batch { return pack(codec, 1, []byte(record)) }
	return []fault{
		{"nothing", nil, InvalidRecord, "0 bytes hold none"},
		{"part of a header", good[:14], InvalidRecord, "hold none"},
		{"zeros", make(Batch, 80), Corrupt, "claims 12 bytes"},
		{"negative length", poke(good, atLength, 0x80), Corrupt, "claims -"},
		{"length within the header", poke(good, atLength+3, 30)[:42], Corrupt, "claims 42 bytes"},
		{"cut short", good[:len(good)-1], InvalidRecord, "were sent"},
		{"old magic", poke(good, atMagic, 1), InvalidRecord, "magic 1"},
		{"future magic", poke(good, atMagic, 3), Corrupt, "magic 3"},
		{"two batches", slices.Concat(good, good), InvalidRecord, "exactly one"},
		{"a batch and a part", slices.Concat(good, good[:20]), InvalidRecord, "20 bytes follow"},
		{"base offset", poke(good, 7, 5), InvalidRecord, "base offset 5"},
		{"CRC", poke(good, len(good)-1, 0x55), Corrupt, "CRC"},
		{"no records", pack(codec, 0, nil), InvalidRecord, "counts 0"},
		{"count against last delta", edit(good, func(h *kmsg.RecordBatch) { h.LastOffsetDelta = 5 }), InvalidRecord, "delta is 5"},
		{"fewer than counted", wrap(codec, math.MaxInt32, good[HeaderBytes:]), InvalidRecord, "record 2 of the batch is missing"},
		{"more than counted", wrap(codec, 1, good[HeaderBytes:]), InvalidRecord, "more bytes follow"},
		{"control", edit(good, func(h *kmsg.RecordBatch) { h.Attributes |= controlFlag }), InvalidRecord, "control"},
		{"transaction without a producer", edit(good, func(h *kmsg.RecordBatch) { h.Attributes |= transactionalFlag }), InvalidRecord, "needs a producer ID"},
		{"producer without a sequence", edit(good, func(h *kmsg.RecordBatch) { h.ProducerID = 0 }), InvalidRecord, "sequence number -1"},
		{"unknown codec", wrap(5, 2, good[HeaderBytes:]), UnsupportedCodec, "codec 5"},
		{"claims append time", edit(timed(codec, -1), func(h *kmsg.RecordBatch) { h.Attributes |= logAppendTimeFlag }), InvalidTimestamp, "LogAppendTime"},
		{"negative record length", one("\x01\x00\x00\x00\x01\x01\x00"), InvalidRecord, "length of -1"},
		{"record shorter than its fields", one("\x0a\x00\x00\x00\x01\x01\x00"), InvalidRecord, "5 bytes, but its fields take 6"},
		{"record longer than its fields", one("\x0e\x00\x00\x00\x01\x01\x00\x00"), InvalidRecord, "7 bytes, but its fields take 6"},
		{"key overruns", one("\x0c\x00\x00\x00\x7e\x01\x00"), InvalidRecord, "key of 63 bytes"},
		{"value overruns", one("\x0c\x00\x00\x00\x01\x7e\x00"), InvalidRecord, "value of 63 bytes"},
		{"negative header count", one("\x0c\x00\x00\x00\x01\x01\x01"), InvalidRecord, "-1 headers"},
		{"missing headers", one("\x14\x00\x00\x00\x01\x01\xfe\xff\xff\xff\x0f"), InvalidRecord, "cut short"},
		{"null header key", one("\x10\x00\x00\x00\x01\x01\x02\x01\x01"), InvalidRecord, "null header key"},
		{"endless number", one("\x80\x80\x80\x80\x80\x80\x00"), InvalidRecord, "too long"},
		{"33-bit number", one("\xfe\xff\xff\xff\x1f"), InvalidRecord, "32 bits"},
	}
}

func TestEachFaultGetsItsKind(t *testing.T) {
	for _, codec := range codecs {
		for _, f := range faults(codec) {
			t.Run(codec.String()+"/"+f.name, func(t *testing.T) {
				_, err := Validate(f.batch, lenient())
				_ = wantFault(t, err, f.kind, f.text)
			})
		}
	}
}

func TestSizeLimitAndZstdVersion(t *testing.T) {
	b, rules := timed(None, 1), lenient()
	rules.MaxBytes, rules.AllowZstd = len(b), false
	if _, err := Validate(b, rules); err != nil {
		t.Errorf("at the limit: %v", err)
	}
	rules.MaxBytes--
	_, err := Validate(b, rules)
	_ = wantFault(t, err, TooLarge, "69 bytes; max.message.bytes is 68")
	_, err = Validate(timed(Zstd, 1), rules)
	_ = wantFault(t, err, UnsupportedCodec, "version 7")
}

func TestBrokerComputesMaxTimestamp(t *testing.T) {
	for _, codec := range codecs {
		for _, claim := range []int64{-1, 15, 99} {
			for _, flag := range []int16{0, logAppendTimeFlag} {
				if claim == -1 && flag != 0 {
					continue // One of the faults.
				}
				sent := edit(timed(codec, 10, 20, 15), func(h *kmsg.RecordBatch) { h.MaxTimestamp, h.Attributes = claim, h.Attributes|flag })
				if b, err := Validate(sent, lenient()); err != nil || !bytes.Equal(b, timed(codec, 10, 20, 15)) || &b[0] != &sent[0] {
					t.Errorf("%v, claim %d, flag %d: not corrected in place: %v", codec, claim, flag, err)
				}
			}
		}
	}
}

func TestR26AProducerCannotSetTheDeleteHorizon(t *testing.T) {
	for _, codec := range codecs {
		sent := edit(timed(codec, 10, 20), func(h *kmsg.RecordBatch) { h.Attributes |= deleteHorizonFlag })
		if b, err := Validate(sent, lenient()); err != nil || !bytes.Equal(b, timed(codec, 10, 20)) {
			t.Errorf("%v: the flag was not cleared: %v", codec, err)
		}
	}
}

func TestR29TimestampLimits(t *testing.T) {
	rules := lenient()
	rules.TimestampBeforeMax, rules.TimestampAfterMax = time.Second, time.Hour
	const earliest, latest = nowMillis - 1000, nowMillis + 3_600_000
	for _, codec := range codecs {
		if b, err := Validate(timed(codec, earliest, NoTimestamp, latest), rules); err != nil || b.MaxTimestamp() != latest {
			t.Errorf("%v at the limits: %v", codec, err)
		}
		if b, err := Validate(timed(codec, NoTimestamp), rules); err != nil || b.MaxTimestamp() != NoTimestamp {
			t.Errorf("%v without a time: %v", codec, err)
		}
		_, err := Validate(timed(codec, nowMillis, earliest-1, nowMillis, latest+1), rules)
		want := []RecordError{
			{1, "timestamp 1699999998999 is before 1699999999000, the limit set by message.timestamp.before.max.ms"},
			{3, "timestamp 1700003600001 is after 1700003600000, the limit set by message.timestamp.after.max.ms"},
		}
		if got := wantFault(t, err, InvalidTimestamp, "2 of the batch's 4").Records; !slices.Equal(got, want) {
			t.Errorf("%v: %v", codec, got)
		}
	}
	_, err := Validate(timed(Gzip, make([]int64, 5000)...), rules)
	if got := wantFault(t, err, InvalidTimestamp, "5000 of").Records; len(got) != maxRecordErrors {
		t.Errorf("%d records are named", len(got))
	}
}

func TestLogAppendTime(t *testing.T) {
	rules := lenient()
	rules.LogAppendTime, rules.TimestampAfterMax = true, 0
	for _, codec := range codecs {
		b, err := Validate(timed(codec, 5, math.MaxInt64), rules)
		if err != nil || b.CheckCRC() != nil || !b.IsLogAppendTime() {
			t.Fatalf("%v: %v", codec, err)
		}
		if got, err := readAll(b, 1<<20); err != nil || got[0].Timestamp != nowMillis || got[1].Timestamp != nowMillis {
			t.Errorf("%v: %+v, %v", codec, got, err)
		}
		_, err = Validate(b, rules)
		_ = wantFault(t, err, InvalidTimestamp, "LogAppendTime")
	}
}

func misnumbered(codec Codec, deltas ...int32) Batch {
	var records []byte
	for i, delta := range deltas {
		records = appendRecord(records, kmsg.Record{OffsetDelta: delta, TimestampDelta64: int64(i), Value: []byte("v")})
	}
	return edit(pack(codec, int32(len(deltas)), records), func(h *kmsg.RecordBatch) { h.ProducerID, h.ProducerEpoch, h.FirstSequence = 0, 0, 0 })
}

func TestMisnumberedRecordsAreNeverStored(t *testing.T) {
	want, err := Validate(misnumbered(None, 0, 1, 2), lenient())
	must(err)
	for _, deltas := range [][]int32{{0, 0, 0}, {2, 1, 0}, {0, 1, 1 << 30}, {-1, 1, 2}} {
		if got, err := Validate(misnumbered(None, deltas...), lenient()); err != nil || !bytes.Equal(got[atMagic:], want[atMagic:]) {
			t.Errorf("deltas %v: %x, %v", deltas, got, err)
		}
		for _, codec := range codecs[1:] {
			_, err := Validate(misnumbered(codec, deltas...), lenient())
			_ = wantFault(t, err, InvalidRecord, "do not count up")
		}
	}
	b, rules := misnumbered(None, make([]int32, 100)...), lenient()
	rules.MaxBytes = len(b)
	_, err = Validate(b, rules)
	_ = wantFault(t, err, TooLarge, "max.message.bytes")
}

// checkAgreement holds the hot path, the streaming reader and Records to one
// verdict on any bytes, and what they accept to kmsg's reading of it.
func checkAgreement(t rapid.TB, count int32, records []byte) {
	want, wantErr := readAll(pack(None, count, records), 1<<30)
	maxTimestamp, inOrder := int64(NoTimestamp), true
	for i := range want {
		inOrder = inOrder && want[i].Offset == int64(i)
		want[i].Offset, maxTimestamp = int64(i), max(maxTimestamp, want[i].Timestamp)
	}
	for codec, valid := range map[Codec]bool{None: wantErr == nil, Snappy: wantErr == nil && inOrder} {
		b, err := Validate(pack(codec, count, records), lenient())
		if (err == nil) != valid {
			t.Fatalf("%v: Validate says %v, and Records %v", codec, err, wantErr)
		}
		if err != nil {
			continue
		}
		got, err := readAll(b, 1<<30)
		if diff := sameRecords(want, got); err != nil || diff != "" || b.MaxTimestamp() != maxTimestamp || b.CheckCRC() != nil {
			t.Fatalf("%v: max timestamp %d, want %d; %v\n%s", codec, b.MaxTimestamp(), maxTimestamp, err, diff)
		}
	}
	if first := new(kmsg.Record); wantErr == nil && (first.ReadFrom(records) != nil || !bytes.Equal(first.Value, want[0].Value)) {
		t.Fatalf("kmsg reads the first record as %+v, and we as %+v", first, want[0])
	}
}

func TestReadersAgreeOnDamagedRecords(t *testing.T) {
	rapid.Check(t, func(t *rapid.T) {
		b := Build(BuildOptions{}, drawRecords(t, -1, 0, 1, 2)...)
		for range 20 {
			at := rapid.IntRange(HeaderBytes, len(b)-1).Draw(t, "at")
			checkAgreement(t, b.RecordCount(), poke(b, at, rapid.Byte().Draw(t, "byte"))[HeaderBytes:])
		}
	})
}

func FuzzRecords(f *testing.F) {
	f.Add(uint8(1), []byte(timed(None, 1, 2)[HeaderBytes:]))
	f.Add(uint8(0), []byte(Build(BuildOptions{}, Record{Headers: make([]Header, 2)})[HeaderBytes:]))
	f.Fuzz(func(t *testing.T, more uint8, records []byte) { checkAgreement(t, int32(more)+1, records) })
}

func FuzzValidate(f *testing.F) {
	for _, codec := range codecs {
		f.Add([]byte(timed(codec, 1, 2)))
	}
	f.Fuzz(func(t *testing.T, data []byte) {
		b, rules := Batch(slices.Clone(data)), lenient()
		if rules.MaxExpandedBytes = 1 << 20; len(b) >= HeaderBytes {
			b.seal() // Or hardly any input would pass the CRC.
		}
		b, err := Validate(b, rules)
		if _, ok := errors.AsType[*Error](err); ok {
			return
		}
		if got, readErr := readAll(b, 1<<30); err != nil || readErr != nil || len(got) != int(b.RecordCount()) {
			t.Fatalf("Validate says %v; %d records were read, then %v", err, len(got), readErr)
		}
	})
}

func typicalBatch(codec Codec) Batch {
	records := make([]Record, 150)
	for i := range records {
		records[i] = Record{Timestamp: nowMillis + int64(i/10), Value: bytes.Repeat([]byte{byte(i), 'a', 'b', 'c'}, 25)}
	}
	records[7].Headers = []Header{{Key: []byte("trace")}}
	records[9].Timestamp = NoTimestamp // Too far from the base for the hot path.
	return Build(BuildOptions{Codec: codec}, records...)
}

func TestValidatingPlainRecordsDoesNotAllocate(t *testing.T) {
	b, rules := typicalBatch(None), lenient()
	if n := testing.AllocsPerRun(10, func() { _, err := Validate(b, rules); must(err) }); n != 0 {
		t.Errorf("%v allocations", n)
	}
}

func BenchmarkValidate(b *testing.B) {
	for _, codec := range codecs {
		b.Run(codec.String(), func(b *testing.B) {
			data, rules := typicalBatch(codec), lenient()
			b.SetBytes(int64(len(typicalBatch(None))))
			b.ReportAllocs()
			for b.Loop() {
				_, err := Validate(data, rules)
				must(err)
			}
		})
	}
}
