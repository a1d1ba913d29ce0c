package docs

import (
	"fmt"
	"io/fs"
	"regexp"
	"slices"
	"strings"
	"testing"
)

func TestSourcePathsExist(t *testing.T) { wantNoFaults(t, realManual(t).missingPaths()) }

func TestMissingPathsAreFound(t *testing.T) {
	m := fakeManual(t, map[string]string{
		"server/apis.go": "",
		"a.md": "`server/apis.go` `server/*.go` `server/` `/etc/server/x` `snapshots/1` `server/gone.go` `cmd/*`\n" +
			"```sh\ngo test ./server/... ./test/gone -run X\n```\n",
	})
	wantFaults(t, m.missingPaths(), "a.md: server/gone.go does not exist", "a.md: cmd/* does not exist", "a.md: test/gone does not exist")
}

func TestTheTourNamesRealFunctions(t *testing.T) {
	m := realManual(t)
	wantNoFaults(t, m.missingFunctions(m.page("docs/tour.md")))
}

func TestMissingFunctionsAreFound(t *testing.T) {
	m := fakeManual(t, map[string]string{
		"a.go":     "func plain() {}\nfunc (b *B[T]) Method() { moved() }\nfunc generic[T any]() {}\n",
		"tour.md":  "| file | functions |\n|---|---|\n| `a.go` | `plain`, `Method`, `generic`, `moved` |\n",
		"empty.md": "",
	})
	wantFaults(t, m.missingFunctions(m.page("tour.md")), "tour.md: a.go has no function moved")
	wantFaults(t, m.missingFunctions(m.page("empty.md")), "found no table of functions")
}

// sourcePath matches a path from the root. Its first parts are spelt out, and not read from
// the tree, so that the paths in a directory that has gone are still checked.
var sourcePath = regexp.MustCompile(
	`(?:^|[\s=])(?:\./)?((?:\.ci|bench|cmd|deploy|docs|internal|kontikitest|logstore|metadata|quorum|replica|server|test)/[\w./*-]*)`)

func (m manual) missingPaths() (faults []string) {
	for _, p := range m.pages {
		for _, code := range slices.Concat(p.spans, p.blocks) {
			for _, match := range sourcePath.FindAllStringSubmatch(code, -1) {
				if found, _ := fs.Glob(m.tree, strings.TrimRight(match[1], "./")); len(found) == 0 {
					faults = append(faults, fmt.Sprintf("%s: %s does not exist", p.path, match[1]))
				}
			}
		}
	}
	return faults
}

// missingFunctions checks the rows that have a Go file, and then functions of that file.
func (m manual) missingFunctions(p page) (faults []string) {
	rows := slices.DeleteFunc(slices.Clone(p.rows), func(row []string) bool { return !strings.HasSuffix(row[0], ".go") })
	if len(rows) == 0 {
		return []string{"found no table of functions"}
	}
	for _, row := range rows {
		source, _ := fs.ReadFile(m.tree, row[0]) // A file that is missing has no functions.
		for name := range strings.SplitSeq(row[1], ", ") {
			if !regexp.MustCompile(`(?m)^func (\([^)]*\) )?` + regexp.QuoteMeta(name) + `[(\[]`).Match(source) {
				faults = append(faults, fmt.Sprintf("%s: %s has no function %s", p.path, row[0], name))
			}
		}
	}
	return faults
}
