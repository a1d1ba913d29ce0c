package config

import (
	"cmp"
	"fmt"
	"math"
	"slices"
	"strconv"
	"strings"
	"time"

	"github.com/twmb/franz-go/pkg/kmsg"
)

// syntax says which texts a setting accepts.
type syntax struct {
	wireType   kmsg.ConfigType
	allowed    string                      // Completes "use ..." in an error.
	unit       time.Duration               // Of a duration; otherwise zero.
	mayBeEmpty bool                        // Whether the empty text is a value, rather than the lack of one.
	clean      func(string) (string, bool) // Gives the canonical spelling of a trimmed text.
	fault      func(string) error          // If set, finds what is wrong with a text that must not be shown.
}

// kind is a syntax and the Go value of its canonical texts.
type kind[T any] struct {
	syntax
	value func(string) T
}

func wholeNumber(wireType kmsg.ConfigType, least, most int64) syntax {
	allowed := fmt.Sprintf("a whole number from %d to %d", least, most)
	if most == math.MaxInt64 {
		allowed = fmt.Sprintf("a whole number from %d to 2^63-1", least)
	}
	return syntax{wireType: wireType, allowed: allowed, clean: func(text string) (string, bool) {
		n, err := strconv.ParseInt(text, 10, 64)
		return strconv.FormatInt(n, 10), err == nil && least <= n && n <= most
	}}
}

// number reads a text that wholeNumber has accepted.
func number(text string) int64 {
	n, _ := strconv.ParseInt(text, 10, 64)
	return n
}

func between(least, most int64) kind[int] {
	return kind[int]{wholeNumber(kmsg.ConfigTypeInt, least, most), func(text string) int { return int(number(text)) }}
}

func intFrom(least int64) kind[int] { return between(least, math.MaxInt32) }

func longFrom(least int64) kind[int64] {
	return kind[int64]{wholeNumber(kmsg.ConfigTypeLong, least, math.MaxInt64), number}
}

// gzipLevel has a gap: 0 would store batches uncompressed.
func gzipLevel() kind[int] {
	k := between(-1, 9)
	inRange := k.clean
	k.allowed = "a whole number from 1 to 9, or -1 for gzip's default"
	k.clean = func(text string) (string, bool) {
		text, ok := inRange(text)
		return text, ok && text != "0"
	}
	return k
}

func fraction(allowed string, isAllowed func(float64) bool) kind[float64] {
	clean := func(text string) (string, bool) {
		n, err := strconv.ParseFloat(text, 64)
		return javaDouble(n), err == nil && !math.IsInf(n, 0) && isAllowed(n)
	}
	return kind[float64]{syntax{wireType: kmsg.ConfigTypeDouble, allowed: allowed, clean: clean}, func(text string) float64 {
		n, _ := strconv.ParseFloat(text, 64)
		return n
	}}
}

// javaDouble spells n as Kafka reports it, so that tools which compare texts see no change: 1.0, 0.25, 1.0E-5.
func javaDouble(n float64) string {
	digits, suffix := strconv.FormatFloat(n, 'f', -1, 64), ""
	if size := math.Abs(n); size >= 1e7 || size < 1e-3 && size > 0 {
		var exponent string
		digits, exponent, _ = strings.Cut(strconv.FormatFloat(n, 'E', -1, 64), "E")
		suffix = fmt.Sprintf("E%d", number(exponent))
	}
	if !strings.Contains(digits, ".") {
		digits += ".0"
	}
	return digits + suffix
}

// duration counts in unit. What is too long for a time.Duration becomes the longest one.
func duration(s syntax, unit time.Duration) kind[time.Duration] {
	s.unit = unit
	return kind[time.Duration]{s, func(text string) time.Duration {
		n := number(text)
		if n > int64(math.MaxInt64/unit) {
			return math.MaxInt64
		}
		return time.Duration(n) * unit
	}}
}

func intMillisFrom(least int64) kind[time.Duration] {
	return duration(intFrom(least).syntax, time.Millisecond)
}

func millisFrom(least int64) kind[time.Duration] {
	return duration(longFrom(least).syntax, time.Millisecond)
}

func choice(wireType kmsg.ConfigType, choices ...string) syntax {
	last := len(choices) - 1
	allowed := choices[last] + ", the only choice that Kontiki supports"
	if last > 0 {
		allowed = strings.Join(choices[:last], ", ") + " or " + choices[last]
	}
	return syntax{wireType: wireType, allowed: allowed, clean: func(text string) (string, bool) {
		i := slices.IndexFunc(choices, func(c string) bool { return strings.EqualFold(c, text) })
		if i < 0 {
			return "", false
		}
		return choices[i], true
	}}
}

func verbatim(text string) string { return text }

func oneOf(choices ...string) kind[string] {
	return kind[string]{choice(kmsg.ConfigTypeString, choices...), verbatim}
}

func boolean() kind[bool] {
	return kind[bool]{choice(kmsg.ConfigTypeBoolean, "true", "false"), func(text string) bool { return text == "true" }}
}

func anyText(allowed string) kind[string] {
	accept := func(text string) (string, bool) { return text, true }
	return kind[string]{syntax{wireType: kmsg.ConfigTypeString, allowed: allowed, clean: accept}, verbatim}
}

// list holds comma-separated items. Spaces around them and empty items are dropped.
func list(allowed string) kind[[]string] {
	join := func(text string) (string, bool) { return strings.Join(splitList(text), ","), true }
	return kind[[]string]{syntax{wireType: kmsg.ConfigTypeList, allowed: allowed, clean: join}, splitList}
}

// listOf is a list of one or more of the choices.
func listOf(choices ...string) kind[[]string] {
	item := choice(kmsg.ConfigTypeList, choices...)
	whole := item
	if len(choices) > 1 {
		whole.allowed += ", or several with commas"
	}
	whole.clean = func(text string) (string, bool) {
		var items []string
		for _, given := range splitList(text) {
			cleaned, ok := item.clean(given)
			if !ok {
				return "", false
			}
			if !slices.Contains(items, cleaned) {
				items = append(items, cleaned)
			}
		}
		return strings.Join(items, ","), len(items) > 0
	}
	return kind[[]string]{whole, splitList}
}

// orEmpty lets k be given no value at all, which meaning explains.
func (k kind[T]) orEmpty(meaning string) kind[T] {
	clean := k.clean
	k.mayBeEmpty, k.allowed = true, k.allowed+", or nothing "+meaning
	k.clean = func(text string) (string, bool) {
		if text == "" {
			return "", true
		}
		return clean(text)
	}
	return k
}

// alias lets the items of k also be given under other names.
func (k kind[T]) alias(names map[string]string) kind[T] {
	clean := k.clean
	k.clean = func(text string) (string, bool) {
		items := splitList(text)
		for i, item := range items {
			items[i] = cmp.Or(names[item], item)
		}
		return clean(strings.Join(items, ","))
	}
	return k
}

func splitList(text string) []string {
	var items []string
	for item := range strings.SplitSeq(text, ",") {
		if item = strings.TrimSpace(item); item != "" {
			items = append(items, item)
		}
	}
	return items
}
