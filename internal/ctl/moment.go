package ctl

import (
	"context"
	"errors"
	"fmt"
	"regexp"
	"strconv"
	"strings"
	"time"

	"github.com/spf13/cobra"
)

// momentFlags are the two ways to name a time, under the names of kafka-consumer-groups.
type momentFlags struct{ datetime, ago string }

func (m *momentFlags) addFlags(cmd *cobra.Command) {
	cmd.Flags().StringVar(&m.datetime, "to-datetime", "", "to the first record at or after a `TIME` with its zone, as in 2026-03-01T09:00:00Z")
	cmd.Flags().StringVar(&m.ago, "by-duration", "", "to the first record of the last `DURATION`, as in 90m, 7d or PT1H")
}

// parse returns nil if neither flag was given.
func (m *momentFlags) parse(cmd *cobra.Command) (*time.Time, error) {
	switch {
	case cmd.Flags().Changed("to-datetime"):
		t, err := parseDatetime(m.datetime)
		return &t, err
	case cmd.Flags().Changed("by-duration"):
		ago, err := parseAge(m.ago)
		if err != nil {
			return nil, fmt.Errorf("--by-duration %q: %w", m.ago, err)
		}
		return new(time.Now().Add(-ago)), nil
	}
	return nil, nil
}

// parseDatetime refuses a time without a zone: some would mean UTC by it, and some their own clock.
func parseDatetime(text string) (time.Time, error) {
	clean := strings.ToUpper(strings.TrimSpace(text))
	for _, clock := range []string{"T15:04:05", " 15:04:05", "T15:04", " 15:04", ""} {
		layout := time.DateOnly + clock
		if t, err := time.Parse(layout, clean); err == nil {
			return time.Time{}, fmt.Errorf("--to-datetime %q is ambiguous without a time zone; write %s for UTC, or end it with an offset such as +01:00",
				text, t.Format(time.RFC3339Nano))
		}
		for _, zone := range []string{"Z07:00", "Z0700", "Z07"} {
			if t, err := time.Parse(layout+zone, clean); err == nil && clock != "" {
				return t, nil
			}
		}
	}
	return time.Time{}, fmt.Errorf("--to-datetime %q: want a date, a time and a zone, as in 2026-03-01T09:00:00Z or 2026-03-01T10:00:00+01:00", text)
}

// Go's durations with days in front, and those of ISO 8601 that have a fixed length.
var (
	plainAge = regexp.MustCompile(`^(?:(\d{1,5})[dD])?(\d[^M]*)?$`) // A capital M may mean months.
	isoAge   = regexp.MustCompile(`(?i)^p(?:(\d{1,5})d)?(?:t(\d.*))?$`)
)

func parseAge(text string) (time.Duration, error) {
	malformed := errors.New("want a length of time with its unit, as in 90m, 1h30m, 7d or PT1H")
	clean := strings.TrimSpace(text)
	parts := plainAge.FindStringSubmatch(clean)
	if parts == nil {
		parts = isoAge.FindStringSubmatch(clean)
	}
	if parts == nil || parts[1]+parts[2] == "" {
		return 0, malformed
	}
	days, _ := strconv.Atoi(parts[1]) // Digits, or nothing for 0.
	age, err := time.ParseDuration(fmt.Sprintf("%dh%s", 24*days, strings.ToLower(parts[2])))
	if err != nil {
		return 0, malformed
	}
	return age, nil
}

// offsetsAt gives, for each partition of located topics, the offset of the first
// record at or after t, or noOffset if every record is earlier.
func (a admin) offsetsAt(ctx context.Context, topics []*topicState, t time.Time, timeout time.Duration) (map[topicPartition]int64, error) {
	offsets := a.listOffsets(ctx, topics, max(t.UnixMilli(), 0)) // Negative timestamps ask for other things.
	return offsets, checkAnswered(topics, timeout, hasOffsetIn(offsets))
}
