package logging

import (
	"strings"
	"testing"

	"github.com/hashicorp/go-hclog"
)

func TestPartsFollowRootUntilTheyHaveALevel(t *testing.T) {
	var out strings.Builder
	tree := New(hclog.LoggerOptions{Name: "node", Level: hclog.Info, Output: &out, DisableTime: true})
	// Derived before any change, as the loggers of long-lived objects are.
	loggers := []hclog.Logger{tree.With("k", 0), tree.Named("a").With("k", 1), Adopt(tree).Named("b").Named("c")}
	for _, step := range []struct {
		change map[string]hclog.Level
		want   string
	}{
		{nil, ""},
		{map[string]hclog.Level{"a": hclog.Debug}, "[DEBUG] node.a: m: k=1\n"},
		{map[string]hclog.Level{Root: hclog.Error}, "[DEBUG] node.a: m: k=1\n"},
		{map[string]hclog.Level{Root: hclog.Debug, "a": hclog.Off}, "[DEBUG] node: m: k=0\n[DEBUG] node.b.c: m\n"},
		{map[string]hclog.Level{"a": hclog.NoLevel, "b": hclog.Warn}, "[DEBUG] node: m: k=0\n[DEBUG] node.a: m: k=1\n"},
	} {
		out.Reset()
		tree.Change(step.change)
		for _, log := range loggers {
			log.Debug("m")
		}
		if out.String() != step.want {
			t.Errorf("after %v: got %q, want %q", step.change, out.String(), step.want)
		}
	}
	if !tree.Named("late").IsDebug() {
		t.Error("a new part does not start at the root's level")
	}
}

func TestAdoptedLoggerIsChangedInPlace(t *testing.T) {
	log := hclog.New(&hclog.LoggerOptions{Level: hclog.Info})
	tree := Adopt(log)
	part := tree.Named("a")
	tree.Change(map[string]hclog.Level{Root: hclog.Debug})
	if !log.IsDebug() || !part.IsDebug() {
		t.Errorf("the levels are %v", tree.Levels())
	}
}
