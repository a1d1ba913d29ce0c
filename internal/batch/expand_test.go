package batch

import (
	"bytes"
	"encoding/binary"
	"fmt"
	"runtime"
	"slices"
	"testing"
	"testing/synctest"

	"github.com/klauspost/compress/s2"
	"github.com/klauspost/compress/zstd"
	"github.com/pierrec/lz4/v4"
	"github.com/twmb/franz-go/pkg/kgo"
)

func allocatedBy(f func()) uint64 {
	var before, after runtime.MemStats
	runtime.ReadMemStats(&before)
	f()
	runtime.ReadMemStats(&after)
	return after.TotalAlloc - before.TotalAlloc
}

func zeroRecords(count, size int) []byte {
	return Build(BuildOptions{}, slices.Repeat([]Record{{Value: make([]byte, size)}}, count)...)[HeaderBytes:]
}

func TestExpandedLimitIsExact(t *testing.T) {
	records, rules := zeroRecords(3, 50_000), lenient()
	for _, codec := range codecs[1:] {
		b := pack(codec, 3, records)
		rules.MaxExpandedBytes = len(records)
		if _, err := Validate(b, rules); err != nil {
			t.Errorf("%v at the limit: %v", codec, err)
		}
		rules.MaxExpandedBytes--
		_, err := Validate(b, rules)
		_ = wantFault(t, err, TooLarge, fmt.Sprint("the limit is ", len(records)-1))
		_, err = readAll(b, rules.MaxExpandedBytes)
		_ = wantFault(t, err, TooLarge, fmt.Sprint(len(records), " bytes"))
	}
}

func TestExpandingDoesNotHoldTheRecords(t *testing.T) {
	const size = 32 << 20
	records, rules := zeroRecords(2, size/2), lenient()
	for _, codec := range codecs[1:] {
		b := pack(codec, 2, records)
		for _, limit := range []int{size - 1, 2 * size} {
			var err error
			rules.MaxExpandedBytes = limit
			if n := allocatedBy(func() { _, err = Validate(b, rules) }); n > size/8 || (err == nil) != (limit > size) {
				t.Errorf("%v, limit %d: allocated %d bytes; %v", codec, limit, n, err)
			}
		}
	}
}

// zstdFrame stores data under a header that asks for a window of 2^windowLog bytes.
func zstdFrame(windowLog byte, data []byte) []byte {
	const lastRawBlock = 1
	frame := []byte{0x28, 0xb5, 0x2f, 0xfd, 0, (windowLog - 10) << 3}
	return append(binary.LittleEndian.AppendUint32(frame, uint32(len(data)<<3|lastRawBlock))[:len(frame)+3], data...)
}

func lz4Frame(data []byte, options ...lz4.Option) []byte {
	var out bytes.Buffer
	w := lz4.NewWriter(&out)
	must(w.Apply(options...))
	_, err := w.Write(data)
	must(err)
	must(w.Close())
	return out.Bytes()
}

func TestClaimsCostNoMemory(t *testing.T) {
	record := zeroRecords(1, 10)
	for _, f := range []fault{
		{"snappy size", wrap(Snappy, 1, binary.AppendUvarint(nil, 100<<20)), InvalidRecord, "cannot expand to the 104857600"},
		{"xerial block", wrap(Snappy, 1, []byte(xerialMagic+"\x00\x00\x00\x01\x00\x00\x00\x01\xff\xff\xff\xff")), InvalidRecord, "unexpected EOF"},
		{"zstd size", wrap(Zstd, 1, []byte("\x28\xb5\x2f\xfd\xa0\x00\x00\x00\x40\x01\x00\x00")), TooLarge, "1073741824 bytes; the limit is 134217728"},
		{"zstd window", wrap(Zstd, 1, zstdFrame(30, record)), TooLarge, "window of 1073741824"},
		{"zstd window of a later frame", wrap(Zstd, 1, append(zstdFrame(10, record[:5]), zstdFrame(27, record[5:])...)), InvalidRecord, "not valid zstd"},
		{"record length", pack(Gzip, 1, binary.AppendVarint(nil, 100<<20)), InvalidRecord, "cut short"},
	} {
		t.Run(f.name, func(t *testing.T) {
			var validateErr, readErr error
			if n := allocatedBy(func() {
				_, validateErr = Validate(f.batch, lenient())
				_, readErr = readAll(f.batch, 128<<20)
			}); n > 8<<20 {
				t.Errorf("allocated %d bytes", n)
			}
			_ = wantFault(t, validateErr, f.kind, f.text)
			_ = wantFault(t, readErr, f.kind, f.text)
		})
	}
}

func TestRecordsBoundsDecodedHeaders(t *testing.T) {
	_, err := readAll(Build(BuildOptions{}, Record{Headers: make([]Header, 200_000)}), 1<<20)
	_ = wantFault(t, err, TooLarge, "200000 headers")
}

func TestWhatOtherClientsCannotReadIsRefused(t *testing.T) {
	records := zeroRecords(1, 100_000)
	frame := lz4Frame(records)
	cases := []fault{
		{name: "S2", batch: wrap(Snappy, 1, s2.Encode(nil, records)), text: "not valid snappy"},
		{name: "legacy LZ4", batch: wrap(LZ4, 1, lz4Frame(records, lz4.LegacyOption(true))), text: "frame format"},
		{name: "linked LZ4", batch: wrap(LZ4, 1, poke(frame, 4, frame[4]&^lz4Independent)), text: "linked"},
		{name: "two LZ4 frames", batch: wrap(LZ4, 1, append(lz4Frame(records[:9]), lz4Frame(records[9:])...)), text: "follow the frame"},
	}
	for _, codec := range codecs[1:] {
		whole := codec.appendCompressed(nil, records)
		cases = append(cases,
			fault{name: codec.String() + " cut", batch: wrap(codec, 1, whole[:len(whole)-1]), text: "not valid"},
			fault{name: codec.String() + " not compressed", batch: wrap(codec, 1, records), text: "not valid"},
			fault{name: codec.String() + " empty", batch: wrap(codec, 1, nil)})
	}
	for _, f := range cases {
		t.Run(f.name, func(t *testing.T) {
			_, err := Validate(f.batch, lenient())
			_ = wantFault(t, err, InvalidRecord, f.text)
			if _, err := Validate(timed(f.batch.Codec(), 1), lenient()); err != nil {
				t.Errorf("the next batch: %v", err)
			}
		})
	}
}

func TestEveryClientsFramingIsKept(t *testing.T) {
	records := zeroRecords(3, 40_000)
	oneShot, err := zstd.NewWriter(nil, zstd.WithSingleSegment(true))
	must(err)
	batches := map[string]Batch{
		"LZ4 with sizes and checksums": wrap(LZ4, 3, lz4Frame(records, lz4.BlockChecksumOption(true), lz4.SizeOption(uint64(len(records))))),
		"zstd in one segment":          wrap(Zstd, 3, oneShot.EncodeAll(records, nil)),
		"zstd with a large window":     wrap(Zstd, 3, zstdFrame(24, records)),
		"two gzip members":             wrap(Gzip, 3, Gzip.appendCompressed(Gzip.appendCompressed(nil, records[:9]), records[9:])),
	}
	for _, codec := range []kgo.CompressionCodec{kgo.GzipCompression(), kgo.SnappyCompression(), kgo.Lz4Compression(), kgo.ZstdCompression()} {
		compressor, err := kgo.DefaultCompressor(codec)
		must(err)
		payload, kind := compressor.Compress(new(bytes.Buffer), records)
		batches["franz-go "+Codec(kind).String()] = wrap(Codec(kind), 3, payload)
	}
	for name, sent := range batches {
		if b, err := Validate(slices.Clone(sent), lenient()); err != nil || !bytes.Equal(b[HeaderBytes:], sent[HeaderBytes:]) {
			t.Errorf("%s: changed or refused: %v", name, err)
		}
	}
}

func TestExpandingWaitsForItsTurn(t *testing.T) {
	defer func(ordinary, large chan struct{}) { ordinaryTurns, largeTurn = ordinary, large }(ordinaryTurns, largeTurn)
	record := zeroRecords(1, 10)
	// Not zstd for both: its decoder has a channel, so a pooled one must not be made in a bubble.
	ordinary, large := pack(Gzip, 1, record), wrap(Zstd, 1, zstdFrame(24, record))
	validate := func(b Batch) error { _, err := Validate(slices.Clone(b), lenient()); return err }
	search := func(b Batch) error { _, _, err := b.FirstAtOrAfter(0, 0, 128<<20); return err }
	for name, c := range map[string]struct {
		turns       *chan struct{}
		use         func(Batch) error
		waits, goes Batch
	}{
		"ordinary": {&ordinaryTurns, validate, ordinary, large},
		"large":    {&largeTurn, validate, large, ordinary},
		"search":   {&ordinaryTurns, search, ordinary, timed(None, 1)},
	} {
		synctest.Test(t, func(t *testing.T) {
			ordinaryTurns, largeTurn = make(chan struct{}, 1), make(chan struct{}, 1)
			*c.turns <- struct{}{}
			must(c.use(c.goes))
			done := make(chan error, 1)
			go func() { done <- c.use(c.waits) }()
			if synctest.Wait(); len(done) != 0 {
				t.Errorf("%s: went ahead without a turn", name)
			}
			<-*c.turns
			if err := <-done; err != nil || len(ordinaryTurns)+len(largeTurn) != 0 {
				t.Errorf("%s: failed, or kept a turn: %v", name, err)
			}
		})
	}
}
