package console

import (
	"html"
	"html/template"
	"strconv"
	"strings"
	"unicode"
	"unicode/utf8"
)

// spell passes text on in pieces. What would be invisible, or would reorder its neighbours, is spelt as Go escapes it.
// The characters in kept are left as they are.
func spell(text, kept string, emit func(piece string, spelt bool)) {
	start := 0
	for at := 0; at < len(text); {
		r, size := utf8.DecodeRuneInString(text[at:])
		if !unicode.IsGraphic(r) && !strings.ContainsRune(kept, r) || r == utf8.RuneError && size == 1 {
			emit(text[start:at], false)
			emit(strings.Trim(strconv.QuoteToASCII(text[at:at+size]), `"`), true)
			start = at + size
		}
		at += size
	}
	emit(text[start:], false)
}

// plain is text for a place that takes no markup, such as a title.
func plain(text string) string {
	var out strings.Builder
	spell(text, "", func(piece string, _ bool) { out.WriteString(piece) })
	return out.String()
}

// writeEscaped marks what is spelt, so that it differs from a backslash that was really there.
func writeEscaped(out *strings.Builder, text, kept string) {
	spell(text, kept, func(piece string, spelt bool) {
		if spelt {
			out.WriteString(`<span class="spelt">` + html.EscapeString(piece) + `</span>`)
		} else {
			out.WriteString(html.EscapeString(piece))
		}
	})
}

// inline is a name or another line of text, whose direction does not affect its surroundings.
func inline(text string) template.HTML {
	var out strings.Builder
	writeEscaped(&out, text, "")
	return template.HTML("<bdi>" + out.String() + "</bdi>")
}

// prose is a message of the cluster's or of kctl's, which put commands in backquotes.
func prose(text string) template.HTML {
	var out strings.Builder
	parts := strings.Split(strings.ReplaceAll(text, "\n", "; "), "`")
	for i, part := range parts {
		switch {
		case i%2 == 0:
			writeEscaped(&out, part, "")
		case i == len(parts)-1:
			writeEscaped(&out, "`"+part, "")
		default:
			out.WriteString("<code>")
			writeEscaped(&out, part, "")
			out.WriteString("</code>")
		}
	}
	return template.HTML(out.String())
}
