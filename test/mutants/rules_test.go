package mutants

import (
	"io/fs"
	"os"
	"path/filepath"
	"regexp"
	"strings"
	"testing"
)

const root = "../.."

func TestEveryMutantStillApplies(t *testing.T) {
	for _, m := range mutants {
		if n := strings.Count(read(t, m.file), m.old); n != 1 {
			t.Errorf("R%d, %s: %s holds %q %d times, want once", m.rule, m.what, m.file, m.old, n)
		}
	}
}

var (
	ruleInTable = regexp.MustCompile(`(?m)^\| R(\d+) \|`)
	testOfRules = regexp.MustCompile(`(?m)^func Test((?:R\d+)+)`)
)

func TestEveryRuleHasATestAndEveryTestARule(t *testing.T) {
	listed, tested := map[string]bool{}, map[string]bool{}
	for _, match := range ruleInTable.FindAllStringSubmatch(read(t, "docs/rules.md"), -1) {
		listed[match[1]] = true
	}
	err := fs.WalkDir(os.DirFS(root), ".", func(path string, _ fs.DirEntry, err error) error {
		if err == nil && strings.HasSuffix(path, "_test.go") {
			for _, match := range testOfRules.FindAllStringSubmatch(read(t, path), -1) {
				for _, rule := range strings.Split(match[1], "R")[1:] {
					tested[rule] = true
				}
			}
		}
		return err
	})
	if err != nil {
		t.Fatal(err)
	}
	for rule := range listed {
		if !tested[rule] {
			t.Errorf("no test names R%s", rule)
		}
	}
	for rule := range tested {
		if !listed[rule] {
			t.Errorf("docs/rules.md lacks R%s", rule)
		}
	}
}

func read(t *testing.T, path string) string {
	t.Helper()
	text, err := os.ReadFile(filepath.Join(root, path))
	if err != nil {
		t.Fatal(err)
	}
	return string(text)
}
