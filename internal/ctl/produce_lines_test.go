package ctl

import (
	"io"
	"slices"
	"strings"
	"testing"

	"github.com/twmb/franz-go/pkg/kgo"
	"pgregory.net/rapid"
)

func TestLinesAreTheSameWhateverTheirEndings(t *testing.T) {
	rapid.Check(t, func(t *rapid.T) {
		want := append(rapid.SliceOf(rapid.StringMatching(`[a-c \té]*`)).Draw(t, "lines"), "last")
		ending := rapid.SampledFrom([]string{"\n", "\r\n"}).Draw(t, "ending")
		input := rapid.SampledFrom([]string{"", byteOrderMark}).Draw(t, "start") + strings.Join(want, ending) +
			rapid.SampledFrom([]string{"", ending}).Draw(t, "finish")
		var got []string
		err := lineFormat{maxBytes: 1 << 20}.scan(strings.NewReader(input), func(_ int, r *kgo.Record) bool {
			if r.Value == nil {
				t.Error("an empty line became a tombstone")
			}
			got = append(got, string(r.Value))
			return true
		})
		if err != nil || !slices.Equal(got, want) {
			t.Fatalf("read %q as %q, %v", input, got, err)
		}
	})
}

// endless is a line that never ends.
type endless struct{ bytesRead int }

func (e *endless) Read(p []byte) (int, error) {
	clear(p)
	e.bytesRead += len(p)
	return len(p), nil
}

func TestALongLineIsRefusedAtTheLimit(t *testing.T) {
	const limit = 100_000
	var rest endless
	emitted := 0
	err := lineFormat{maxBytes: limit}.scan(io.MultiReader(strings.NewReader("short\n"), &rest), func(int, *kgo.Record) bool {
		emitted++
		return true
	})
	if err == nil || !strings.Contains(err.Error(), "line 2 does not fit a batch of 100000 bytes") {
		t.Errorf("got %v", err)
	}
	if emitted != 1 || rest.bytesRead > limit {
		t.Errorf("emitted %d records and read %d bytes of the long line", emitted, rest.bytesRead)
	}
}
