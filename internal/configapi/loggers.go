package configapi

import (
	"maps"
	"slices"
	"strings"

	"github.com/hashicorp/go-hclog"
	"github.com/twmb/franz-go/pkg/kerr"
	"github.com/twmb/franz-go/pkg/kmsg"

	"github.com/kontiki-log/kontiki/internal/config"
	"github.com/kontiki-log/kontiki/internal/logging"
	"github.com/kontiki-log/kontiki/internal/wire"
)

// levelNames are Kafka's. FATAL logs nothing: what stops a node goes to standard error.
var levelNames = [...]string{
	hclog.Trace: "TRACE", hclog.Debug: "DEBUG", hclog.Info: "INFO", hclog.Warn: "WARN", hclog.Error: "ERROR", hclog.Off: "FATAL",
}

func describeLoggers(log *logging.Tree) (entries []config.Entry) {
	levels := log.Levels()
	for _, name := range slices.Sorted(maps.Keys(levels)) {
		entries = append(entries, config.Entry{
			Name: name, Value: new(levelNames[levels[name]]), Source: kmsg.ConfigSourceDynamicBrokerLoggerConfig,
			Doc: "The least severe messages that this logger writes.",
		})
	}
	return entries
}

// levelsOf returns what edits ask of a node's loggers, for Tree.Change.
func levelsOf(log *logging.Tree, edits []config.Edit) (map[string]hclog.Level, error) {
	known, asked := log.Levels(), map[string]hclog.Level{}
	for _, e := range edits {
		deletes := e.Op == kmsg.IncrementalAlterConfigOpDelete
		_, exists := known[e.Name]
		level := slices.Index(levelNames[:], strings.ToUpper(strings.TrimSpace(e.Value)))
		switch {
		case !deletes && e.Op != kmsg.IncrementalAlterConfigOpSet:
			return nil, wire.Errorf(kerr.InvalidRequest, "cannot %v with a log level, which is not a list: use SET", e.Op)
		case !exists:
			return nil, wire.Errorf(kerr.InvalidConfig, "logger %.200q does not exist: this node has %s",
				e.Name, strings.Join(slices.Sorted(maps.Keys(known)), ", "))
		case deletes && e.Name == logging.Root:
			return nil, wire.Errorf(kerr.InvalidRequest, "the level of the root logger cannot be removed: set another")
		case deletes:
			asked[e.Name] = hclog.NoLevel
		case level < int(hclog.Trace):
			return nil, wire.Errorf(kerr.InvalidConfig, "invalid level %.200q for logger %s: use one of %s",
				e.Value, e.Name, strings.Join(levelNames[hclog.Trace:], ", "))
		default:
			asked[e.Name] = hclog.Level(level)
		}
	}
	return asked, nil
}
