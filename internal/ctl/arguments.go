package ctl

import (
	"errors"
	"fmt"
	"math"
	"regexp"
	"slices"
	"strconv"
	"strings"

	"github.com/dustin/go-humanize"
	"github.com/spf13/cobra"

	"github.com/kontiki-log/kontiki/internal/config"
	"github.com/kontiki-log/kontiki/metadata"
)

// assignment is an argument of the form NAME=VALUE.
type assignment struct{ name, value string }

func parseAssignments(what string, texts []string) ([]assignment, error) {
	parsed := make([]assignment, len(texts))
	for i, text := range texts {
		name, value, found := strings.Cut(text, "=")
		if name = strings.TrimSpace(name); !found || name == "" {
			return nil, fmt.Errorf("%s %q: want NAME=VALUE", what, config.NameOnly(text))
		}
		parsed[i] = assignment{name, value}
	}
	return parsed, nil
}

// choose returns the choice that a flag's value names in any letter case.
func choose(flag, value string, choices []string) (string, error) {
	i := slices.IndexFunc(choices, func(choice string) bool { return strings.EqualFold(choice, strings.TrimSpace(value)) })
	if i < 0 {
		return "", fmt.Errorf("--%s %q: want %s", flag, value, alternatives(choices))
	}
	return choices[i], nil
}

// chooseEach replaces each value with its choice.
func chooseEach(flag string, values, choices []string) (err error) {
	for i := 0; i < len(values) && err == nil; i++ {
		values[i], err = choose(flag, values[i], choices)
	}
	return err
}

func parseNodeID(text string) (int32, error) {
	id, err := strconv.ParseUint(strings.TrimSpace(text), 10, 31)
	if err != nil {
		return 0, fmt.Errorf("node ID %q: want a node.id, as `kctl node list` shows them", text)
	}
	return int32(id), nil
}

func parseBrokerIDs(args []string) (ids []metadata.BrokerID, err error) {
	for _, arg := range args {
		for text := range strings.SplitSeq(arg, ",") { // As kctl prints lists.
			id, err := parseNodeID(text)
			if err != nil {
				return nil, err
			}
			ids = append(ids, metadata.BrokerID(id))
		}
	}
	slices.Sort(ids)
	return slices.Compact(ids), nil
}

// byteRate is a throttle in bytes a second, or 0 for none. It is a pflag.Value.
type byteRate int64

func (r *byteRate) Type() string   { return "bytes" }
func (r *byteRate) String() string { return strconv.FormatInt(int64(*r), 10) }

// plainRate leaves out commas, which some mean as a decimal point, and the b that some mean as bits.
var plainRate = regexp.MustCompile(`^\d+(\.\d+)? ?([kKMGT]i?B|B)?$`)

func (r *byteRate) Set(text string) error {
	text = strings.TrimSuffix(strings.TrimSpace(text), "/s")
	n, err := humanize.ParseBytes(text)
	if err != nil || !plainRate.MatchString(text) || n < 1 || n > math.MaxInt64 {
		return errors.New("want a number of bytes from 1, as in 50000000, 50MB or 48MiB")
	}
	*r = byteRate(n)
	return nil
}

func throttleFlag(cmd *cobra.Command, rate *int64) {
	cmd.Flags().Var((*byteRate)(rate), "throttle", "limit what each broker sends and copies for these moves to `BYTES` a second, as in 50MB")
}
