package ctl

import (
	"bytes"
	"encoding/base64"
	"encoding/json"
	"strings"
	"testing"
	"unicode/utf8"

	"github.com/google/go-cmp/cmp"
	"github.com/twmb/franz-go/pkg/kgo"
	"pgregory.net/rapid"
)

func TestPrintable(t *testing.T) {
	for text, want := range map[string]string{
		`plain "é" 世界 \`:       `plain "é" 世界 \`,
		"\x1b[2J\r\n\t\x7f":    `\x1b[2J\r\n\t\x7f`,
		"\u009b\u202e\xff\xc3": `\u009b\u202e\xff\xc3`,
	} {
		if got := printable(text); got != want {
			t.Errorf("printable(%q) = %q, want %q", text, got, want)
		}
	}
}

// awkwardBytes draws nil, any bytes, or text that is rich in control characters.
func awkwardBytes() *rapid.Generator[[]byte] {
	return rapid.OneOf(
		rapid.Just[[]byte](nil),
		rapid.SliceOf(rapid.Byte()),
		rapid.Map(rapid.StringOf(rapid.SampledFrom([]rune("a\"\\\n\x1b\x7f\u009b\u202e\u2028\ufffd😀"))), func(s string) []byte { return []byte(s) }),
	)
}

func TestNothingThatSteersATerminalIsPrinted(t *testing.T) {
	rapid.Check(t, func(t *rapid.T) {
		if got := printable(string(awkwardBytes().Draw(t, "text"))); !utf8.ValidString(got) || strings.ContainsFunc(got, steersTerminal) {
			t.Fatalf("printed %q", got)
		}
	})
}

func TestJSONKeepsEveryValue(t *testing.T) {
	rapid.Check(t, func(t *rapid.T) {
		want := awkwardBytes().Draw(t, "value")
		var out bytes.Buffer
		if err := writeJSON(&out, newJSONRecord(&kgo.Record{Value: want})); err != nil {
			t.Fatal(err)
		}
		if strings.ContainsFunc(strings.TrimSuffix(out.String(), "\n"), steersTerminal) {
			t.Fatalf("printed %q", out.String())
		}
		var record jsonRecord
		err := json.Unmarshal(out.Bytes(), &record)
		var got []byte
		switch {
		case record.ValueEncoding == "base64":
			got, err = base64.StdEncoding.DecodeString(*record.Value)
		case record.Value != nil:
			got = []byte(*record.Value)
		}
		if diff := cmp.Diff(want, got); err != nil || diff != "" {
			t.Fatalf("%s: %v\n%s", out.String(), err, diff)
		}
	})
}
