package console

import (
	"html/template"
	"strings"
	"testing"
	"unicode"

	"golang.org/x/net/html"
	"pgregory.net/rapid"
)

// rendered returns the text of markup, and fails if it has any element but the console's own.
func rendered(t rapid.TB, markup template.HTML) string {
	var text strings.Builder
	for tokens := html.NewTokenizer(strings.NewReader(string(markup))); tokens.Next() != html.ErrorToken; {
		switch token := tokens.Token(); {
		case token.Type == html.TextToken:
			text.WriteString(token.Data)
		case token.Data != "span" && token.Data != "bdi" && token.Data != "code", len(token.Attr) > 1:
			t.Errorf("%q has the tag %v", markup, token)
		}
	}
	return text.String()
}

func TestPayloads(t *testing.T) {
	deep := strings.Repeat("[", 30) + strings.Repeat("]", 30)
	for _, test := range []struct{ data, kind, block string }{
		{` {"n":18446744073709551615,"n":1.10e0,"s":"<b>\u00e9\":"}` + "\r\n", kindJSON, "{\n  \"n\": 18446744073709551615,\n  \"n\": 1.10e0,\n  \"s\": \"<b>\\u00e9\\\":\"\n}"},
		{"[\"\u202eabc\"]", kindJSON, "[\n  \"\\u202eabc\"\n]"},
		{`{"cut":`, kindText, `{"cut":`},
		{deep, kindText, deep},
		{"12", kindText, "12"},
		{"a line\r\n\twith \x1b[1m and \u200b", kindText, "a line\\r\n\twith \\x1b[1m and \\u200b"},
		{"a" + strings.Repeat("é", 40), kindText, "a" + strings.Repeat("é", 31)},
		{"\x00\x01<>", kindBinary, "00000000  00 01 3c 3e                                       |..<>|\n"},
		{"\xff", kindBinary, "00000000  ff                                                |.|\n"},
	} {
		p := newPayload([]byte(test.data), 64)
		if got := rendered(t, p.Block()); p.Kind != test.kind || got != test.block {
			t.Errorf("%q is %s, shown as %q; want %s, %q", test.data, p.Kind, got, test.kind, test.block)
		}
	}
	null, empty, word := newPayload(nil, 9).Line(), newPayload([]byte{}, 9).Line(), newPayload([]byte("null"), 9).Line()
	if null == empty || null == word {
		t.Errorf("null is %q, empty %q and the word %q", null, empty, word)
	}
}

func checkShown(t rapid.TB, data []byte, limit int) {
	p := newPayload(data, limit)
	for _, markup := range []template.HTML{p.Preview(), p.Line(), p.Block(), inline(string(data)), prose(string(data))} {
		if text := rendered(t, markup); strings.ContainsFunc(text, func(r rune) bool { return !unicode.IsGraphic(r) && r != '\n' && r != '\t' }) {
			t.Errorf("%q is shown as %q", data, text)
		}
	}
	if got := rendered(t, inline(string(data))); got != plain(string(data)) {
		t.Errorf("%q is shown as %q", data, got)
	}
	squeezed := func(text string) string { return strings.Join(strings.Fields(text), "") }
	if p.Kind == kindJSON && squeezed(rendered(t, p.Block())) != squeezed(plain(strings.NewReplacer("\n", "", "\r", "", "\t", "").Replace(string(data)))) {
		t.Errorf("%q became %q", data, p.Block())
	}
}

func TestAnyPayloadStaysText(t *testing.T) {
	pieces := rapid.SampledFrom([]string{"{", "}", "[", "]", `"`, `"a":`, ",", "1e3", `\`, "<i>", "&lt;", "`", "\u202e", "\xff", "\x00", "é", "\n"})
	rapid.Check(t, func(t *rapid.T) {
		checkShown(t, []byte(strings.Join(rapid.SliceOf(pieces).Draw(t, "pieces"), "")), rapid.IntRange(1, 64).Draw(t, "limit"))
	})
}

func FuzzPayload(f *testing.F) {
	f.Add([]byte(`{"a":[1,"</span>\\",null]}`), uint8(100))
	f.Add([]byte("é`\u2066\x7f"), uint8(0))
	f.Fuzz(func(t *testing.T, data []byte, limit uint8) { checkShown(t, data, int(limit)+1) })
}
