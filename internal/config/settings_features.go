package config

import (
	"fmt"
	"maps"
	"math"
	"slices"
	"strconv"
	"strings"

	"github.com/twmb/franz-go/pkg/kmsg"
)

// FeatureMaxLevels makes a node support no more than an earlier release would.
var FeatureMaxLevels = declare(both, "kontiki.feature.max.levels", "", featureLevels(),
	"The highest level of each feature that this node says it supports. The cluster cannot be raised past it.")

func featureLevels() kind[map[string]int16] {
	return kind[map[string]int16]{syntax{
		wireType: kmsg.ConfigTypeList, mayBeEmpty: true,
		allowed: "FEATURE=LEVEL with commas between, such as group.version=0, or nothing for no cap",
		clean: func(text string) (string, bool) {
			levels, err := ParseLevels(text)
			return FormatLevels(levels), err == nil
		},
	}, func(text string) map[string]int16 {
		levels, _ := ParseLevels(text) // A Config holds only texts that parse.
		return levels
	}}
}

// ParseLevels reads feature levels of the form name=level, with commas between.
func ParseLevels(text string) (map[string]int16, error) {
	levels := map[string]int16{}
	for _, item := range splitList(text) {
		name, digits, _ := strings.Cut(item, "=")
		name = strings.ToLower(strings.TrimSpace(name))
		level, err := strconv.ParseUint(strings.TrimSpace(digits), 10, 15)
		if name == "" || err != nil {
			return nil, fmt.Errorf("%s: want FEATURE=LEVEL with a level from 0 to %d, as in group.version=1", quote(item), math.MaxInt16)
		}
		if _, repeated := levels[name]; repeated {
			return nil, fmt.Errorf("feature %s is given twice", quote(name))
		}
		levels[name] = int16(level)
	}
	return levels, nil
}

// FormatLevels writes what ParseLevels reads.
func FormatLevels(levels map[string]int16) string {
	var items []string
	for _, name := range slices.Sorted(maps.Keys(levels)) {
		items = append(items, fmt.Sprintf("%s=%d", name, levels[name]))
	}
	return strings.Join(items, ",")
}
