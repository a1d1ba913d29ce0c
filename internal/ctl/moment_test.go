package ctl

import (
	"strings"
	"testing"
	"time"

	"github.com/google/go-cmp/cmp"
	"pgregory.net/rapid"
)

func TestParseDatetime(t *testing.T) {
	want := time.Date(2026, 3, 1, 9, 0, 0, 0, time.UTC)
	for _, text := range []string{"2026-03-01T09:00:00Z", " 2026-03-01t09:00z ", "2026-03-01 10:00:00.000+01:00", "2026-03-01T03:30:00-0530", "2026-03-01T11:00+02"} {
		if got, err := parseDatetime(text); err != nil || !got.Equal(want) {
			t.Errorf("%q: got %v, %v", text, got, err)
		}
	}
	for text, want := range map[string]string{
		"2026-03-01": "ambiguous", "2026-03-01 09:00": "ambiguous", "2026-03-01T09:00:00.000": "ambiguous",
		"": "want", "01/03/2026": "want", "2026-03-01T09:00:00 CST": "want", "2026-02-30T09:00:00Z": "want", "1772355600": "want", "2026-03-01-09": "want",
	} {
		if _, err := parseDatetime(text); err == nil || !strings.Contains(err.Error(), want) {
			t.Errorf("%q: got %v, want %q", text, err, want)
		}
	}
}

func TestParseAge(t *testing.T) {
	for text, want := range map[string]time.Duration{
		"90m": 90 * time.Minute, "1h30m": 90 * time.Minute, "PT1H30M": 90 * time.Minute, "7d": 168 * time.Hour,
		"P7D": 168 * time.Hour, "1d12h": 36 * time.Hour, "P1DT0.5S": 24*time.Hour + time.Second/2, "0s": 0,
	} {
		if got, err := parseAge(" " + text + " "); err != nil || got != want {
			t.Errorf("%q: got %v, %v", text, got, err)
		}
	}
	// The M of P1M and of 1M may be a month.
	for _, text := range []string{"", "7", "-1h", "P", "PT", "P1M", "1M", "1w", "1.5d", "999999d", "1d-1h"} {
		if got, err := parseAge(text); err == nil {
			t.Errorf("%q: got %v", text, got)
		}
	}
}

func TestSelectionReadsWhatIsPrinted(t *testing.T) {
	partitions := rapid.OneOf(rapid.Just[[]int32](nil), rapid.SliceOfN(rapid.Int32Min(0), 1, 5))
	rapid.Check(t, func(t *rapid.T) {
		want := rapid.MapOfN(rapid.StringMatching(`[a-z._]{1,4}`), partitions, 1, 4).Draw(t, "selection")
		got, err := parseSelection(strings.Fields(partitionList(want)))
		if diff := cmp.Diff(selection(want), got); err != nil || diff != "" {
			t.Fatal(err, diff)
		}
	})
}

func TestSelectionsAddUp(t *testing.T) {
	got, err := parseSelection([]string{"a:1", "a: 2, 3", "b", "b:1", "c:1", "c"})
	if want := "a:1,2,3 b c"; err != nil || partitionList(got) != want {
		t.Errorf("got %v, %v; want %s", got, err, want)
	}
	for _, text := range []string{"", ":1", "a:", "a:1,", "a:-1", "a:2147483648"} {
		if got, err := parseSelection([]string{text}); err == nil {
			t.Errorf("%q: got %v", text, got)
		}
	}
}
