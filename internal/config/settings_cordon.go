package config

import (
	"fmt"
	"path/filepath"
	"slices"
	"strings"
)

// EveryDirectory is the value of CordonedLogDirs that cordons a whole broker.
const EveryDirectory = "*"

// CordonedLogDirs keeps new replicas off directories (KIP-1066).
var CordonedLogDirs = declare(brokers, "cordoned.log.dirs", "", cordonList(),
	"The log directories that get no new replica. With all of them cordoned, the controller assigns none to the broker. It has no cluster default.").live().emptyByDefault()

func cordonList() kind[[]string] {
	k := list("entries of log.dirs with commas, or * alone for all")
	k.clean = func(text string) (string, bool) {
		items := splitList(text)
		return strings.Join(items, ","), len(items) == 1 || !slices.Contains(items, EveryDirectory)
	}
	return k.orEmpty("for none")
}

// IsCordoned reports whether dir, one of LogDirs, is to get no new replica.
func (c *Config) IsCordoned(dir string) bool {
	return slices.ContainsFunc(CordonedLogDirs.Get(c), func(item string) bool { return item == EveryDirectory || namesDirectory(item, dir) })
}

func namesDirectory(item, dir string) bool {
	path, err := filepath.Abs(item)
	return err == nil && path == dir
}

// CheckCordon holds the cordoned directories against log.dirs.
func (c *Config) CheckCordon() error {
	for _, item := range CordonedLogDirs.Get(c) {
		if item != EveryDirectory && !slices.ContainsFunc(c.LogDirs, func(dir string) bool { return namesDirectory(item, dir) }) {
			return fmt.Errorf("%s names %s, which is not in log.dirs (%s): use its entries, or * for all",
				CordonedLogDirs.Name, quote(item), strings.Join(c.LogDirs, ","))
		}
	}
	return nil
}
