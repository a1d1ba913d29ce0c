package console

import (
	"bytes"
	"encoding/hex"
	"encoding/json"
	"fmt"
	"html"
	"html/template"
	"regexp"
	"strings"
	"unicode/utf8"
)

const (
	previewBytes, previewHexBytes = 200, 24
	// deepestJSON bounds indentation, which grows with the square of the depth.
	deepestJSON = 24
)

// payload is a key, a value or a part of a header, cut to a limit.
type payload struct {
	// Kind is one of the constants below.
	Kind string
	Size int64
	data []byte
}

const (
	kindNull   = "null"
	kindEmpty  = "empty"
	kindJSON   = "JSON"
	kindText   = "text"
	kindBinary = "binary"
)

// newPayload copies what it keeps.
func newPayload(data []byte, limit int) payload {
	p := payload{Size: int64(len(data)), data: bytes.Clone(data[:min(len(data), limit)])}
	switch text := cutText(data, limit); {
	case data == nil:
		p.Kind = kindNull
	case len(data) == 0:
		p.Kind = kindEmpty
	case !isText(text):
		p.Kind = kindBinary
	case len(data) <= limit && isShallowJSON(data):
		p.Kind = kindJSON
	default:
		p.Kind, p.data = kindText, p.data[:len(text)]
	}
	return p
}

// cutText does not cut through a character.
func cutText(data []byte, limit int) []byte {
	if len(data) <= limit {
		return data
	}
	for back := 1; back < utf8.UTFMax && limit > 0 && !utf8.RuneStart(data[limit]); back++ {
		limit--
	}
	return data[:limit]
}

// isText allows a few control characters, as in a coloured log line. Avro and Protobuf are often valid UTF-8, but have more.
func isText(data []byte) bool {
	controls := 0
	for _, b := range data {
		if b < ' ' && b != '\n' && b != '\r' && b != '\t' {
			controls++
		}
	}
	return utf8.Valid(data) && bytes.IndexByte(data, 0) < 0 && controls <= len(data)/8
}

// jsonToken matches, in valid JSON, a string with the colon that makes it a key, or another literal.
var jsonToken = regexp.MustCompile(`"(?:[^"\\]|\\.)*":?|[\w.+-]+`)

func isShallowJSON(data []byte) bool {
	if start := bytes.TrimSpace(data); len(start) == 0 || start[0] != '{' && start[0] != '[' || !json.Valid(data) {
		return false
	}
	depth := 0
	for i, quoted := 0, false; i < len(data) && depth <= deepestJSON; i++ {
		switch b := data[i]; {
		case b == '\\':
			i++
		case b == '"':
			quoted = !quoted
		case quoted:
		case b == '{' || b == '[':
			depth++
		case b == '}' || b == ']':
			depth--
		}
	}
	return depth == 0
}

// Exists is false of null and empty.
func (p payload) Exists() bool { return p.Size > 0 }

// Shown is how many of the bytes are kept.
func (p payload) Shown() int64 { return int64(len(p.data)) }

// IsCut reports whether some are not.
func (p payload) IsCut() bool { return p.Shown() < p.Size }

// Preview is the beginning, on one line.
func (p payload) Preview() template.HTML { return p.line(previewBytes, previewHexBytes) }

// Line is all that is kept, on one line.
func (p payload) Line() template.HTML { return p.line(len(p.data), len(p.data)) }

func (p payload) line(textBytes, hexBytes int) template.HTML {
	var shown []byte
	var line template.HTML
	switch p.Kind {
	case kindNull, kindEmpty:
		return template.HTML(`<span class="nothing">` + p.Kind + `</span>`)
	case kindBinary:
		shown = p.data[:min(len(p.data), hexBytes)]
		line = template.HTML(fmt.Sprintf(`<span class="hex">% x</span>`, shown))
	default:
		shown = cutText(p.data, textBytes)
		line = inline(string(shown))
	}
	if int64(len(shown)) < p.Size {
		line += `<span class="nothing">…</span>`
	}
	return line
}

// Block is all that is kept, for a <pre>. JSON is only indented, never decoded, so its digits and repeated keys stay.
func (p payload) Block() template.HTML {
	var out strings.Builder
	var indented bytes.Buffer
	switch {
	case p.Kind == kindBinary:
		out.WriteString(html.EscapeString(hex.Dump(p.data)))
	case p.Kind == kindJSON && json.Indent(&indented, bytes.TrimSpace(p.data), "", "  ") == nil:
		highlight(&out, indented.String())
	default:
		writeEscaped(&out, string(p.data), "\n\t")
	}
	return template.HTML(out.String())
}

func highlight(out *strings.Builder, text string) {
	done := 0
	for _, at := range jsonToken.FindAllStringIndex(text, -1) {
		token, class := text[at[0]:at[1]], "literal"
		switch {
		case strings.HasSuffix(token, ":"):
			class = "key"
		case token[0] == '"':
			class = "string"
		}
		writeEscaped(out, text[done:at[0]], "\n")
		out.WriteString(`<span class="` + class + `">`)
		writeEscaped(out, token, "")
		out.WriteString("</span>")
		done = at[1]
	}
	writeEscaped(out, text[done:], "\n")
}
