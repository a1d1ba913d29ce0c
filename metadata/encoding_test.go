package metadata

import (
	"bytes"
	"encoding/binary"
	"errors"
	"io"
	"slices"
	"testing"

	"github.com/google/go-cmp/cmp"
)

func exampleImage() *Image {
	img, _, err := Empty().ApplyEntry(4, everyKind())
	return must(img, err)
}

func TestEntryGoldenBytes(t *testing.T) {
	want := everyKind()
	got, err := DecodeEntry(golden(t, "entry.hex", want.Encode()))
	if diff := cmp.Diff(want, got); err != nil || diff != "" {
		t.Errorf("decoded with error %v and difference:\n%s", err, diff)
	}
	for k := range kinds {
		if !slices.ContainsFunc(got.Records, func(r Record) bool { return r.kind() == k }) {
			t.Errorf("kind %d has no golden bytes", k)
		}
	}
}

func TestDecodeEntryDropsNothing(t *testing.T) {
	type fields = map[int]any
	entry := func(v fields) []byte { return append([]byte{entryVersion}, encode(v)...) }
	record := func(k kind, body fields) []byte { return entry(fields{5: []any{[]any{k, body}}}) }
	for text, data := range map[string][]byte{
		"is empty":               nil,
		"version 2":              {2, 0xa0},
		"kind 99 is unknown":     record(99, fields{}),
		"kind 0 is unknown":      entry(fields{5: []any{nil}}),
		"entry: cbor: found unk": entry(fields{6: 0}),
		"DeleteTopic: cbor: fou": record(kindDeleteTopic, fields{1: uuid(1), 2: true}),
		"SetPartition: flags":    entry(fields{5: []any{[]any{kindSetPartition, []byte{knownFlags + 1}}}}),
		"extraneous":             append(everyKind().Encode(), 0),
		"unexpected EOF":         everyKind().Encode()[:100],
	} {
		_, err := DecodeEntry(data)
		wantError(t, err, text)
	}
}

// The CBOR library's defaults would refuse both of these.
func TestDecodeEntryReadsAllThatEncodeWrites(t *testing.T) {
	want := Entry{Cause: "\xff", Records: slices.Repeat([]Record{ReserveProducerIDs{}}, 1<<17+1)}
	got, err := DecodeEntry(want.Encode())
	if err != nil || got.Cause != want.Cause || len(got.Records) != len(want.Records) {
		t.Errorf("got cause %q and %d records, with error %v", got.Cause, len(got.Records), err)
	}
}

func TestSnapshotGoldenBytes(t *testing.T) {
	want := exampleImage()
	got, err := ReadSnapshot(bytes.NewReader(golden(t, "snapshot.hex", snapshotOf(t, want))))
	if err != nil {
		t.Fatal(err)
	}
	if diff := diffImages(want, got); diff != "" {
		t.Error(diff)
	}
	if offset, err := SnapshotOffset(bytes.NewReader(snapshotOf(t, want))); err != nil || offset != want.Offset() {
		t.Errorf("its header gives offset %d and error %v, want %d", offset, err, want.Offset())
	}
}

func TestDamagedSnapshotIsRefused(t *testing.T) {
	good := snapshotOf(t, exampleImage())
	refused := func(what string, at int, data []byte) {
		if _, err := ReadSnapshot(bytes.NewReader(data)); err == nil {
			t.Errorf("accepted a snapshot with %s at %d", what, at)
		}
	}
	for i := range good {
		flipped := slices.Clone(good)
		flipped[i] ^= 0x40
		refused("a flipped bit", i, flipped)
		refused("its end", i, good[:i])
	}
	refused("an extra byte", len(good), append(slices.Clone(good), 0))

	img, _ := apply(t, Empty(), topicWith(uuid(1), "t", 2*recordsPerBlock)...)
	long := snapshotOf(t, img)
	var starts []int
	for at := len(snapshotMagic) + 1; at < len(long); at += 8 + int(binary.BigEndian.Uint32(long[at:])) {
		starts = append(starts, at)
	}
	for i, at := range starts[:len(starts)-1] {
		refused("a missing block", at, slices.Concat(long[:at], long[starts[i+1]:]))
	}
}

func TestWriteSnapshotReportsAFailedWrite(t *testing.T) {
	large, _ := apply(t, Empty(), topicWith(uuid(1), "t", 2*recordsPerBlock)...)
	r, w := io.Pipe()
	r.Close()
	for _, img := range []*Image{Empty(), large} {
		if err := img.WriteSnapshot(w); !errors.Is(err, io.ErrClosedPipe) {
			t.Errorf("got %v", err)
		}
	}
}

func FuzzEntry(f *testing.F) {
	f.Add(everyKind().Encode())
	f.Fuzz(func(t *testing.T, data []byte) {
		entry, err := DecodeEntry(data)
		if err != nil {
			return
		}
		if img, _, err := Empty().ApplyEntry(1, entry); err == nil {
			checkSnapshotLosesNothing(t, img)
		}
	})
}

func FuzzSnapshot(f *testing.F) {
	f.Add(snapshotOf(f, exampleImage()))
	f.Fuzz(func(t *testing.T, data []byte) {
		if img, err := ReadSnapshot(bytes.NewReader(data)); err == nil {
			checkSnapshotLosesNothing(t, img)
		}
	})
}
