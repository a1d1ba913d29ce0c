package docs

import (
	"io/fs"
	"regexp"
	"slices"
	"strings"
	"testing"
)

const protocolPage = "docs/formats/protocol.md"

func TestOwnRequestsAreListed(t *testing.T) { wantNoFaults(t, realManual(t).unlistedRequests(t)) }

func TestUnlistedRequestsAreFound(t *testing.T) {
	m := fakeManual(t, map[string]string{
		"internal/a/a.go": `var A = wire.Own[Q, []A]{Key: 10000, Name: "Listed"}
			var B = Own[struct{}, A]{Key: keyB, Name: "New"}
			var C = Own[Q, A]{Key: 10003, Name: "Renumbered"}`,
		protocolPage: "| key | request |\n|---|---|\n| 10000 | Listed |\n| 10002 | Renumbered |\n| 10004 | Gone |\n",
	})
	wantFaults(t, m.unlistedRequests(t),
		protocolPage+" lacks New", protocolPage+" has the wrong key for Renumbered", protocolPage+" lists Gone, which is not declared")
}

var (
	ownRequest = regexp.MustCompile(`Own\[.*\]\{Key: (\w+), Name: "(\w+)"\}`)
	ownKey     = regexp.MustCompile(`^1\d{4}$`)
)

// unlistedRequests compares the page with the declarations, since ApiVersions leaves these requests out.
// A key that is a named constant is not compared.
func (m manual) unlistedRequests(t *testing.T) (faults []string) {
	listed := slices.DeleteFunc(slices.Clone(m.page(protocolPage).rows), func(row []string) bool { return !ownKey.MatchString(row[0]) })
	files, _ := fs.Glob(m.tree, "internal/*/*.go")
	for _, file := range slices.DeleteFunc(files, func(name string) bool { return strings.HasSuffix(name, "_test.go") }) {
		source, err := fs.ReadFile(m.tree, file)
		if err != nil {
			t.Fatal(err)
		}
		for _, match := range ownRequest.FindAllStringSubmatch(string(source), -1) {
			key, name := match[1], match[2]
			i := slices.IndexFunc(listed, func(row []string) bool { return row[1] == name })
			if i < 0 {
				faults = append(faults, protocolPage+" lacks "+name)
				continue
			}
			if ownKey.MatchString(key) && listed[i][0] != key {
				faults = append(faults, protocolPage+" has the wrong key for "+name)
			}
			listed = slices.Delete(listed, i, i+1)
		}
	}
	for _, row := range listed {
		faults = append(faults, protocolPage+" lists "+row[1]+", which is not declared")
	}
	return faults
}
