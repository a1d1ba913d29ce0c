// Package transcript runs tests that are files: events, each with its results written
// beside it. A test replays the events and compares the file with what comes out.
// With -update it rewrites the file instead.
package transcript

import (
	"flag"
	"os"
	"path/filepath"
	"strings"
	"testing"

	"github.com/google/go-cmp/cmp"
)

var update = flag.Bool("update", false, "rewrite the results in testdata")

// Each runs a subtest for every file that matches pattern. replay turns a file's text into what it should be.
func Each(t *testing.T, pattern string, replay func(t *testing.T, text string) string) {
	t.Helper()
	paths, err := filepath.Glob(pattern)
	if err != nil || len(paths) == 0 {
		t.Fatalf("no file matches %s: %v", pattern, err)
	}
	for _, path := range paths {
		t.Run(strings.TrimSuffix(filepath.Base(path), ".txt"), func(t *testing.T) {
			Compare(t, path, replay(t, read(t, path)))
		})
	}
}

// Compare fails the test unless the file holds got.
func Compare(t *testing.T, path, got string) {
	t.Helper()
	if *update {
		if err := os.WriteFile(path, []byte(got), 0o600); err != nil {
			t.Fatal(err)
		}
	} else if diff := cmp.Diff(read(t, path), got); diff != "" {
		t.Errorf("%s differs (-want +got); if that is intended, run with -update:\n%s", path, diff)
	}
}

func read(t *testing.T, path string) string {
	t.Helper()
	text, err := os.ReadFile(path)
	if err != nil {
		t.Fatal(err)
	}
	return string(text)
}

// Replay gives run each line of text that is an event, and indents the results below it, in
// place of those that were there. Blank lines and comments, which start with #, are kept.
func Replay(text string, run func(event string) (results []string)) string {
	var out strings.Builder
	for line := range strings.Lines(text) {
		if strings.HasPrefix(line, " ") {
			continue
		}
		out.WriteString(line)
		if line != "\n" && !strings.HasPrefix(line, "#") {
			for _, result := range run(line) {
				out.WriteString("    " + result + "\n")
			}
		}
	}
	return out.String()
}
