package batch

import (
	"bytes"
	"fmt"
	"slices"
	"testing"

	"pgregory.net/rapid"
)

func describeRecords(t *rapid.T, b Batch) (lines []string) {
	if err := b.CheckCRC(); err != nil {
		t.Fatal(err)
	}
	for r, err := range b.Records(1 << 30) {
		if err != nil {
			t.Fatal(err)
		}
		lines = append(lines, fmt.Sprintf("%#v", []any{r.Offset, r.Timestamp, r.Key, r.Value, append([]Header{}, r.Headers...)}))
	}
	return lines
}

func drawSiftable(t *rapid.T) (Batch, []Record) {
	field := rapid.SampledFrom([][]byte{nil, {}, []byte("a"), bytes.Repeat([]byte("long"), 40)})
	records := make([]Record, rapid.IntRange(1, 8).Draw(t, "records"))
	for i := range records {
		records[i] = Record{
			Timestamp: rapid.SampledFrom([]int64{NoTimestamp, 0, 1000, 1 << 41}).Draw(t, "time"),
			Key:       field.Draw(t, "key"), Value: field.Draw(t, "value"), Headers: []Header{{[]byte("h"), field.Draw(t, "header")}},
		}
	}
	if rapid.IntRange(0, 9).Draw(t, "spans windows") == 5 {
		records[0].Value = make([]byte, windowBytes)
	}
	b := Build(BuildOptions{Codec: Codec(rapid.IntRange(0, int(Zstd)).Draw(t, "codec")), ProducerID: 7, ProducerEpoch: 2, BaseSequence: 9}, records...)
	b.Assign(100, 5)
	if rapid.Bool().Draw(t, "log append time") {
		b.stamp(5000, true)
	}
	return b, records
}

func TestSiftingKeepsTheChosenRecordsAndTheBatchsPlace(t *testing.T) {
	place := func(b Batch) string {
		return fmt.Sprint(b.BaseOffset(), b.LastOffset(), b.LeaderEpoch(), b.ProducerID(), b.ProducerEpoch(), b.LastSequence(), b.IsLogAppendTime())
	}
	var s Sifter
	rapid.Check(t, func(t *rapid.T) {
		b, records := drawSiftable(t)
		keep := rapid.SliceOfN(rapid.Bool(), len(records), len(records)).Draw(t, "keep")
		var want []string
		wantTombstones := false
		for i, line := range describeRecords(t, b) {
			if keep[i] {
				want, wantTombstones = append(want, line), wantTombstones || records[i].Value == nil
			}
		}
		got, changed, tombstones, err := s.Sift(b, 77, func(e Entry) bool {
			if r := records[e.Offset-100]; !bytes.Equal(e.Key, r.Key) || (e.Key == nil) != (r.Key == nil) {
				t.Fatalf("got key %#v, want %#v", e.Key, r.Key)
			}
			return keep[e.Offset-100]
		})
		if err != nil || changed == bytes.Equal(got, b) || changed != (tombstones || len(want) < len(records)) {
			t.Fatalf("changed is %v, with error %v", changed, err)
		}
		if lines := describeRecords(t, got); !slices.Equal(lines, want) || place(got) != place(b) || len(want) > 0 && got.Codec() != b.Codec() {
			t.Fatalf("got %v in %v %v, want %v in %v %v", lines, got.Codec(), place(got), want, b.Codec(), place(b))
		}
		if horizon, stamped := got.DeleteHorizon(); tombstones != wantTombstones || stamped != tombstones || stamped && horizon != 77 {
			t.Fatalf("tombstones %v, want %v; horizon %d, %v", tombstones, wantTombstones, horizon, stamped)
		}
		if _, changed, _, _ := s.Sift(slices.Clone(got), 88, func(Entry) bool { return true }); changed {
			t.Fatal("a second sifting moved the horizon")
		}
	})
}

// FuzzSift gives the sifter records that no validation has seen.
func FuzzSift(f *testing.F) {
	valid := Build(BuildOptions{}, Record{Key: []byte("k")}, Record{Key: []byte("l"), Value: []byte("v")})
	for end := HeaderBytes; end <= len(valid); end++ {
		f.Add([]byte(valid[HeaderBytes:end]))
	}
	f.Fuzz(func(t *testing.T, records []byte) {
		var s Sifter
		sifted, _, _, err := s.Sift(slices.Concat(valid[:HeaderBytes], records), 5, func(Entry) bool { return true })
		if err != nil {
			return
		}
		count := 0
		if err := s.Entries(sifted, func(Entry) bool { count++; return true }); err != nil || count != 2 {
			t.Fatalf("the result has %d records, and error %v", count, err)
		}
	})
}
