package batch

import (
	"bytes"
	"fmt"
	"math/rand/v2"
	"runtime"
	"slices"
	"testing"

	"github.com/twmb/franz-go/pkg/kgo"
	"github.com/twmb/franz-go/pkg/kmsg"
	"pgregory.net/rapid"
)

func storedAs(codec Codec, level int) Rules {
	rules := lenient()
	rules.Recompress, rules.Compression = true, Compression{codec, level}
	return rules
}

// plain is b without compression, by way of another library's decoders.
func plain(t rapid.TB, b Batch) Batch {
	t.Helper()
	if err := b.CheckCRC(); err != nil {
		t.Fatal(err)
	}
	records, err := kgo.DefaultDecompressor().Decompress(b[HeaderBytes:], kgo.CompressionCodecType(b.Codec()))
	if err != nil {
		t.Fatal(err)
	}
	return edit(b, func(h *kmsg.RecordBatch) { h.Attributes, h.Records = h.Attributes&^codecMask, records })
}

func TestRecompressionChangesOnlyTheCodec(t *testing.T) {
	levels := map[Codec][]int{None: {0}, Snappy: {0}, Gzip: {-1, 1, 9}, LZ4: {1, 9, 17}, Zstd: {-131072, 0, 3, 7}}
	rapid.Check(t, func(t *rapid.T) {
		records := make([]Record, rapid.IntRange(1, 5).Draw(t, "records"))
		for i := range records {
			records[i] = Record{
				Timestamp: nowMillis - rapid.Int64Range(0, 1000).Draw(t, "age"),
				Key:       rapid.SampledFrom([][]byte{nil, {}, []byte("key")}).Draw(t, "key"),
				Value:     bytes.Repeat([]byte{byte(i), 'v'}, rapid.SampledFrom([]int{0, 9, 40_000}).Draw(t, "size")),
				Headers:   slices.Repeat([]Header{{Key: []byte("h")}}, rapid.IntRange(0, 2).Draw(t, "headers")),
			}
		}
		from, to := rapid.SampledFrom(codecs).Draw(t, "from"), rapid.SampledFrom(codecs).Draw(t, "to")
		sent := Build(BuildOptions{Codec: from, ProducerID: 7, ProducerEpoch: 2, BaseSequence: 40, Transactional: rapid.Bool().Draw(t, "txn")}, records...)
		rules, asSent := storedAs(to, rapid.SampledFrom(levels[to]).Draw(t, "level")), lenient()
		rules.LogAppendTime = rapid.Bool().Draw(t, "append time")
		asSent.LogAppendTime = rules.LogAppendTime

		want, err := Validate(slices.Clone(sent), asSent)
		must(err)
		got, err := Validate(sent, rules)
		if err != nil || got.Codec() != to || !bytes.Equal(plain(t, got), plain(t, want)) {
			t.Fatalf("the %v batch is not the same as %v: %v", from, to, err)
		}
		if inPlace := &got[0] == &sent[0]; inPlace != (from == to) {
			t.Fatalf("kept in place: %v", inPlace)
		}
		if _, err := Validate(got, lenient()); err != nil && !rules.LogAppendTime {
			t.Fatalf("the result is no valid batch: %v", err)
		}
	})
}

func TestHigherLevelsCompressBetter(t *testing.T) {
	random := rand.New(rand.NewPCG(1, 2))
	var text []byte
	for range 10_000 {
		text = fmt.Appendf(text, "user%d=%s,", random.IntN(300), []string{"paid", "sent", "lost"}[random.IntN(3)])
	}
	size := func(codec Codec, level int) int {
		b, err := Validate(Build(BuildOptions{}, Record{Timestamp: nowMillis, Value: text}), storedAs(codec, level))
		must(err)
		return len(b)
	}
	for codec, levels := range map[Codec][2]int{Gzip: {1, 9}, LZ4: {9, 17}, Zstd: {1, 22}} {
		if low, high := size(codec, levels[0]), size(codec, levels[1]); high >= low {
			t.Errorf("%v at the levels %v gives %d and %d bytes", codec, levels, low, high)
		}
	}
}

func TestRecompressedBatchMustFitAndStopsGrowingThere(t *testing.T) {
	const expanded = 32 << 20
	sent := Build(BuildOptions{Codec: Gzip}, Record{Timestamp: nowMillis, Value: make([]byte, expanded)})
	rules := storedAs(None, 0)
	rules.MaxBytes, rules.MaxExpandedBytes = 1<<20, 2*expanded
	var before, after runtime.MemStats
	runtime.ReadMemStats(&before)
	_, err := Validate(sent, rules)
	runtime.ReadMemStats(&after)
	_ = wantFault(t, err, TooLarge, "max.message.bytes is 1048576")
	if spent := after.TotalAlloc - before.TotalAlloc; spent > expanded/2 {
		t.Errorf("refusing it took %d bytes", spent)
	}

	rules = storedAs(Zstd, 0)
	rules.MaxExpandedBytes = 1000
	_, err = Validate(Build(BuildOptions{}, Record{Timestamp: nowMillis, Value: make([]byte, 1000)}), rules)
	_ = wantFault(t, err, TooLarge, "stored as zstd is 1000")
}

func TestRecompressionRenumbers(t *testing.T) {
	twice := appendRecord(appendRecord(nil, kmsg.Record{Value: []byte("a")}), kmsg.Record{Value: []byte("b")})
	b, err := Validate(pack(Gzip, 2, twice), storedAs(LZ4, 0))
	must(err)
	var got string
	for r, err := range b.Records(1 << 20) {
		must(err)
		got += fmt.Sprintf("%d%s", r.Offset, r.Value)
	}
	if got != "0a1b" || b.Codec() != LZ4 {
		t.Errorf("got %s as %v", got, b.Codec())
	}
}
