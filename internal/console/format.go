package console

import (
	"fmt"
	"math"
	"strconv"
	"strings"
	"time"

	"github.com/kontiki-log/kontiki/internal/vfs"
)

const (
	absent      = "–"
	unknownText = "unknown"
)

// In seconds.
const (
	minute = 60
	hour   = 60 * minute
	day    = 24 * hour
)

// number writes a count exactly, with its thousands apart.
func number[N int | int64](n N) string {
	digits := strconv.FormatInt(int64(n), 10)
	for at := len(digits) - 3; at > 0 && digits[at-1] != '-'; at -= 3 {
		digits = digits[:at] + "," + digits[at:]
	}
	return digits
}

// count gives "1 topic" or "2,000 topics".
func count(n int, thing string) string {
	if n == 1 {
		return "1 " + thing
	}
	return number(n) + " " + thing + "s"
}

// compact writes a measure to three digits, as in 12.3k.
func compact(v float64) string {
	if math.IsNaN(v) {
		return unknownText
	}
	prefix := ""
	for _, larger := range []string{"k", "M", "G", "T", "P", "E"} {
		if v < 999.5 {
			break
		}
		v, prefix = v/1000, larger
	}
	return strconv.FormatFloat(math.Round(100*v)/100, 'g', 3, 64) + prefix
}

// size writes a measure of bytes.
func size(bytes float64) string {
	if math.IsNaN(bytes) {
		return unknownText
	}
	return strings.Replace(vfs.Bytes(math.Round(bytes)).String(), ".0 ", " ", 1)
}

// span writes seconds in their two largest units.
func span(seconds float64) string {
	if math.IsNaN(seconds) {
		return unknownText
	}
	if seconds < 10 {
		return fmt.Sprintf("%g s", math.Round(10*max(seconds, 0))/10)
	}
	units := []struct {
		name string
		size int64
	}{{"d", day}, {"h", hour}, {"min", minute}, {"s", 1}}
	whole := int64(math.Round(seconds))
	for whole < units[0].size {
		units = units[1:]
	}
	text := fmt.Sprintf("%d %s", whole/units[0].size, units[0].name)
	if rest := whole % units[0].size; len(units) > 1 && rest >= units[1].size {
		text += fmt.Sprintf(" %d %s", rest/units[1].size, units[1].name)
	}
	return text
}

func ago(t time.Time) string { return span(math.Round(time.Since(t).Seconds())) + " ago" }

func instant(t time.Time) string { return t.UTC().Format("2006-01-02 15:04:05.000") }

func idList(ids []int32) string {
	if len(ids) == 0 {
		return absent
	}
	return strings.ReplaceAll(strings.Trim(fmt.Sprint(ids), "[]"), " ", ", ")
}

// offsetText is without separators, so that it can be pasted into a command.
func offsetText(offset *int64) string {
	if offset == nil {
		return absent
	}
	return strconv.FormatInt(*offset, 10)
}

// percent is 0 of nothing.
func percent[N int | int64](part, whole N) float64 {
	if whole <= 0 {
		return 0
	}
	return round(100 * float64(part) / float64(whole))
}
