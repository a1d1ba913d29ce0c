//go:build long

package fuzz

import (
	"io/fs"
	"os"
	"os/exec"
	"path/filepath"
	"regexp"
	"strings"
	"testing"
)

var (
	fuzzTarget = regexp.MustCompile(`(?m)^func (Fuzz\w+)\(`)
	progress   = regexp.MustCompile(`fuzz: elapsed: (\w+, execs: \d+)`)
	// Go's fuzzer sometimes reports the end of its own -fuzztime as a failure, with no input to blame.
	timeIsUp = regexp.MustCompile(`--- FAIL: \w+ \(.*\)\n\s+context deadline exceeded\nFAIL\n`)
)

// TestTargets runs every fuzz target of the module for -duration, each on one core. `go test -fuzz` takes only one.
func TestTargets(t *testing.T) {
	const root = "../.."
	err := fs.WalkDir(os.DirFS(root), ".", func(path string, _ fs.DirEntry, err error) error {
		if err != nil || !strings.HasSuffix(path, "_test.go") {
			return err
		}
		source, err := os.ReadFile(filepath.Join(root, path))
		for _, match := range fuzzTarget.FindAllStringSubmatch(string(source), -1) {
			dir, name := filepath.Dir(path), match[1]
			t.Run(dir+"."+name, func(t *testing.T) {
				t.Parallel()
				runTarget(t, filepath.Join(root, dir), name)
			})
		}
		return err
	})
	if err != nil {
		t.Fatal(err)
	}
}

func runTarget(t *testing.T, dir, name string) {
	// Shrinking every input that reaches new code would take most of the time.
	cmd := exec.CommandContext(t.Context(), "go", "test", "-run=^$", "-fuzz=^"+name+"$", "-fuzztime="+duration.String(), "-fuzzminimizetime=20x", "-parallel=1")
	cmd.Dir = dir
	output, err := cmd.CombinedOutput()
	if err != nil && !timeIsUp.Match(output) {
		t.Fatalf("%v\n%s", err, output)
	}
	reports := progress.FindAllSubmatch(output, -1)
	if len(reports) == 0 {
		t.Fatalf("replaying the inputs of earlier runs took all of %v: raise FUZZTIME", *duration)
	}
	t.Logf("%s", reports[len(reports)-1][1])
}
