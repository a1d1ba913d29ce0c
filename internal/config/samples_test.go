package config

import (
	"os"
	"path/filepath"
	"regexp"
	"slices"
	"strconv"
	"strings"
	"testing"
)

func TestSampleFilesMakeOneClusterWithoutAWarning(t *testing.T) {
	paths, err := filepath.Glob("../../deploy/config/*.properties")
	if err != nil || len(paths) != 6 {
		t.Fatalf("found %q (%v), want three controllers and three brokers", paths, err)
	}
	suggestion := regexp.MustCompile(`(?m)^#([a-z.]+=.*)$`)
	var voters []Voter
	var addresses []string
	for _, path := range paths {
		role, id, _ := strings.Cut(strings.TrimSuffix(filepath.Base(path), ".properties"), "-")
		text, err := os.ReadFile(path)
		if err != nil {
			t.Fatal(err)
		}
		var suggested []string
		for _, match := range suggestion.FindAllSubmatch(text, -1) {
			suggested = append(suggested, string(match[1]))
		}
		var c *Config
		for _, overrides := range [][]string{suggested, nil} {
			if c, err = Load(path, overrides, Role(role)); err != nil {
				t.Fatal(err)
			}
			if len(c.Warnings) > 0 {
				t.Errorf("%s with %q warns: %q", path, overrides, c.Warnings)
			}
		}
		if voters == nil {
			voters = c.Voters
		}
		host := c.Listeners[0].AdvertisedHost
		if strconv.Itoa(int(c.NodeID)) != id || !slices.Equal(c.Voters, voters) || slices.Contains(addresses, host) {
			t.Errorf("%s is node %d on %s with the voters %v, after nodes on %q with %v", path, c.NodeID, host, c.Voters, addresses, voters)
		}
		addresses = append(addresses, host)
	}
}
