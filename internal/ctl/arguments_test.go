package ctl

import (
	"bytes"
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/twmb/franz-go/pkg/kgo"
)

// FuzzArguments requires that what a user types is refused in one line, or means the same once it is printed.
func FuzzArguments(f *testing.F) {
	for _, text := range []string{"orders:0, 1", "2026-03-01 09:00+01", "7d12h", "P1DT1H", "a=b=c", " 12 ", "1.5 MiB/s", "k\tv\r\nk\t\n"} {
		f.Add(text)
	}
	f.Fuzz(func(t *testing.T, text string) {
		accepted := func(err error) bool {
			if err != nil && strings.ContainsAny(err.Error(), "\r\n\x1b") {
				t.Errorf("the refusal is not one line of text: %q", err)
			}
			return err == nil
		}
		if s, err := parseSelection([]string{text}); accepted(err) {
			if again, err := parseSelection([]string{partitionList(s)}); err != nil || partitionList(again) != partitionList(s) {
				t.Errorf("%v came back as %v, %v", s, again, err)
			}
		}
		if moment, err := parseDatetime(text); accepted(err) {
			if again, err := parseDatetime(moment.Format(time.RFC3339Nano)); err == nil && !again.Equal(moment) {
				t.Errorf("%v came back as %v", moment, again)
			}
		}
		if age, err := parseAge(text); accepted(err) && age < 0 {
			t.Errorf("an age of %v", age)
		}
		if pairs, err := parseAssignments("--config", []string{text}); accepted(err) && !strings.HasSuffix(text, "="+pairs[0].value) {
			t.Errorf("the value became %q", pairs[0].value)
		}
		if rate := new(byteRate); accepted(rate.Set(text)) && *rate < 1 {
			t.Errorf("a rate of %d", *rate)
		}
		if ids, err := parseBrokerIDs([]string{text}); accepted(err) && ids[0] < 0 {
			t.Errorf("broker %d", ids[0])
		}
		accepted(lineFormat{keySeparator: []byte("\t"), maxBytes: 64}.scan(strings.NewReader(text), func(_ int, r *kgo.Record) bool {
			if line := slices.Concat(r.Key, []byte("\t"), r.Value); len(line) > 64 || !bytes.Contains([]byte(text), line) {
				t.Errorf("made up the line %q", line)
			}
			return true
		}))
		if assignment := decodeAssignment(consumerProtocolType, []byte(text)); len(assignment) > len(text) {
			t.Errorf("%d bytes hold %d topics", len(text), len(assignment))
		}
	})
}

func TestByteRate(t *testing.T) {
	for text, want := range map[string]byteRate{
		"1": 1, " 50000000 ": 50_000_000, "50MB": 50_000_000, "50 MB/s": 50_000_000, "1.5KiB": 1536, "2GiB": 2 << 30,
		"": 0, "0": 0, "-1": 0, "0.1": 0, "1,5MB": 0, "50Mb": 0, "50M": 0, "9000000TiB": 0, "fast": 0,
	} {
		var got byteRate
		if err := got.Set(text); got != want || (err != nil) != (want == 0) {
			t.Errorf("%q: got %d and %v, want %d", text, got, err, want)
		}
	}
}
