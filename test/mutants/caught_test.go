//go:build long

package mutants

import (
	"flag"
	"fmt"
	"os"
	"os/exec"
	"path/filepath"
	"regexp"
	"strings"
	"testing"
)

var seeds = flag.Int("seeds", 10_000, "how many seeds the simulation gets for each mutant; it stops at the first that fails")

// What is printed by a check that ran and failed, as opposed to a package that did not compile.
var (
	failedTest = regexp.MustCompile(`(?m)^\s*--- FAIL: \S+|^panic: .*`)
	failedSeed = regexp.MustCompile(`seed \d+ failed .*`)
)

func TestCaughtByTheRulesTests(t *testing.T) {
	for _, m := range mutants {
		t.Run(m.name(), func(t *testing.T) {
			wantFailure(t, m, failedTest, "go", "test", "-trimpath", "-vet=off", "-failfast", "-timeout=3m", fmt.Sprintf(`-run=^Test(R\d+)*R%d\D`, m.rule), "./"+m.tested)
		})
	}
}

func TestCaughtByTheSimulation(t *testing.T) {
	for _, m := range mutants {
		if m.simulated {
			t.Run(m.name(), func(t *testing.T) { wantFailure(t, m, failedSeed, "make", "sim", fmt.Sprint("SEEDS=", *seeds)) })
		}
	}
}

func (m mutant) name() string { return fmt.Sprintf("R%d %s", m.rule, m.what) }

// wantFailure runs a command in a copy of the module that has the mutant's edit.
func wantFailure(t *testing.T, m mutant, failure *regexp.Regexp, command ...string) {
	dir := t.TempDir()
	entries, err := os.ReadDir(root)
	if err != nil {
		t.Fatal(err)
	}
	for _, entry := range entries {
		switch name := entry.Name(); {
		case strings.HasPrefix(name, ".") || name == "bin" || name == "dist":
		case entry.IsDir():
			err = os.CopyFS(filepath.Join(dir, name), os.DirFS(filepath.Join(root, name)))
		default:
			err = os.WriteFile(filepath.Join(dir, name), []byte(read(t, name)), 0o644)
		}
		if err != nil {
			t.Fatal(err)
		}
	}
	if err := os.WriteFile(filepath.Join(dir, m.file), []byte(strings.Replace(read(t, m.file), m.old, m.new, 1)), 0o644); err != nil {
		t.Fatal(err)
	}
	cmd := exec.CommandContext(t.Context(), command[0], command[1:]...)
	cmd.Dir = dir
	output, err := cmd.CombinedOutput()
	found := failure.Find(output)
	if err == nil || found == nil {
		t.Fatalf("it went unnoticed (%v):\n%s", err, output)
	}
	t.Logf("%s", found)
}
