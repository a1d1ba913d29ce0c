package ctl

import (
	"bytes"
	"encoding/json"
	"fmt"
	"io"
	"os"
	"strconv"
	"strings"
	"text/tabwriter"
	"time"
	"unicode"
	"unicode/utf8"

	"github.com/spf13/cobra"
	"golang.org/x/sys/unix"

	"github.com/kontiki-log/kontiki/internal/vfs"
)

func jsonFlag(cmd *cobra.Command, asJSON *bool) {
	cmd.Flags().BoolVar(asJSON, "json", false, "print JSON, for scripts")
}

// steersTerminal reports whether r can move a cursor or reorder a line.
func steersTerminal(r rune) bool {
	return unicode.IsControl(r) || unicode.Is(unicode.Bidi_Control, r)
}

// printable spells out control characters and invalid UTF-8 as Go escapes.
func printable(text string) string {
	var out strings.Builder
	for len(text) > 0 {
		r, size := utf8.DecodeRuneInString(text)
		if steersTerminal(r) || (r == utf8.RuneError && size == 1) {
			out.WriteString(strings.Trim(strconv.Quote(text[:size]), `"`))
		} else {
			out.WriteString(text[:size])
		}
		text = text[size:]
	}
	return out.String()
}

// writeJSON writes v on one line.
func writeJSON(w io.Writer, v any) error {
	var encoded bytes.Buffer
	encoder := json.NewEncoder(&encoded)
	encoder.SetEscapeHTML(false)
	if err := encoder.Encode(v); err != nil {
		return err
	}
	// JSON lets DEL, the C1 controls and the bidirectional marks stand raw.
	line := make([]byte, 0, encoded.Len())
	for _, r := range encoded.String() {
		if r > '~' && steersTerminal(r) {
			line = fmt.Appendf(line, `\u%04x`, r)
		} else {
			line = utf8.AppendRune(line, r)
		}
	}
	_, err := w.Write(line)
	return err
}

// writeEach writes one JSON list, or else the descriptions with an empty line between them.
func writeEach[T interface{ write(io.Writer) error }](w io.Writer, described []T, asJSON bool) error {
	if asJSON {
		return writeJSON(w, described)
	}
	for i, d := range described {
		if i > 0 {
			fmt.Fprintln(w)
		}
		if err := d.write(w); err != nil {
			return err
		}
	}
	return nil
}

// table is rows of cells, the first being the heading if there is one.
type table [][]any

func (t table) write(w io.Writer) error {
	aligned := tabwriter.NewWriter(w, 0, 0, 2, ' ', 0)
	for _, row := range t {
		cells := make([]string, len(row))
		for i, cell := range row {
			cells[i] = printable(fmt.Sprint(cell))
		}
		if _, err := fmt.Fprintln(aligned, strings.Join(cells, "\t")); err != nil {
			return err
		}
	}
	return aligned.Flush()
}

// absent fills a cell that has no value, so that every row has as many words.
const absent = "-"

func orAbsent[T any](v *T) any {
	if v == nil {
		return absent
	}
	return *v
}

func idList(ids []int32) string {
	if len(ids) == 0 {
		return absent
	}
	texts := make([]string, len(ids))
	for i, id := range ids {
		texts[i] = strconv.Itoa(int(id))
	}
	return strings.Join(texts, ",")
}

// count gives "1 record" or "2 records".
func count[N ~int | ~int16 | ~int32 | ~int64](n N, thing string) string {
	if n == 1 {
		return "1 " + thing
	}
	return fmt.Sprintf("%d %ss", n, thing)
}

// alternatives gives "a, b or c".
func alternatives(words []string) string {
	last := len(words) - 1
	if last == 0 {
		return words[0]
	}
	return strings.Join(words[:last], ", ") + " or " + words[last]
}

func formatTime(t time.Time) string { return t.UTC().Format("2006-01-02T15:04:05.000Z") }

func isTerminal(stream any) bool {
	file, ok := stream.(*os.File)
	if !ok {
		return false
	}
	_, err := unix.IoctlGetTermios(int(file.Fd()), unix.TCGETS)
	return err == nil
}

// say writes one line that may hold the cluster's text.
func say(w io.Writer, format string, args ...any) {
	fmt.Fprintln(w, printable(fmt.Sprintf(format, args...)))
}

func formatMillis[N int32 | int64](millis *N) string {
	if millis == nil {
		return absent
	}
	d := time.Duration(*millis) * time.Millisecond
	if d >= time.Second {
		d = d.Round(time.Second)
	}
	return d.String()
}

// unknown fills a cell whose value exists but could not be learnt.
const unknown = "unknown"

// warn writes a remark on something that does not stop the command.
func warn(w io.Writer, format string, args ...any) { say(w, "kctl: warning: "+format, args...) }

// sizeOrAbsent is a number of bytes in a table.
func sizeOrAbsent(bytes *int64) any {
	if bytes == nil {
		return absent
	}
	return vfs.Bytes(*bytes)
}

// writeOutcome writes what a command did: a sentence, or v as JSON.
func writeOutcome(cmd *cobra.Command, asJSON bool, v any, format string, args ...any) error {
	if asJSON {
		return writeJSON(cmd.OutOrStdout(), v)
	}
	return table{{fmt.Sprintf(format, args...)}}.write(cmd.OutOrStdout())
}
