package test

import (
	"errors"
	"go/build"
	"io/fs"
	"maps"
	"path/filepath"
	"slices"
	"strings"
	"testing"
)

const modulePrefix = "github.com/kontiki-log/kontiki/"

// importOrder lists the parts of the module. A part is a directory with all that is beneath it, and
// it may import only the parts that come after it.
var importOrder = []string{
	"test",
	"bench",
	"internal/kafkapeer",
	"internal/seaweed",
	"internal/toolcache",
	"cmd",
	"internal/ctl",
	"internal/console",
	"kontikitest",
	"internal/devcluster",
	"internal/daemon",
	"server",
	"quorum",
	"internal/rights",
	"internal/balance",
	"internal/moveapi",
	"internal/health",
	"internal/restore",
	"internal/configapi",
	"internal/accessapi",
	"internal/observer",
	"internal/txn",
	"internal/group",
	"internal/coordinator",
	"replica",
	"internal/tier",
	"internal/tierapi",
	"logstore",
	"internal/datadir",
	"internal/history",
	"internal/feature",
	"internal/acl",
	"metadata",
	"internal/api",
	"internal/audit",
	"internal/peer",
	"internal/quota",
	"internal/sasl",
	"internal/certs",
	"internal/reactor",
	"internal/wire",
	"internal/batch",
	"internal/metrics",
	"internal/objects",
	"internal/config",
	"internal/logging",
	"internal/vfs",
	"internal/pause",
	"internal/transcript",
	"internal/plot",
}

// outOfReach lists what the order allows, but a part must not use even by way of another.
var outOfReach = map[string][]string{
	"internal/ctl": {"server"},
	"quorum":       {"replica", "logstore"},
	"logstore":     {"internal/api", "internal/peer", "internal/reactor"},
	"metadata":     {"internal/api", "internal/peer", "internal/reactor"},
}

// importGraph gives the module's packages that each of its packages imports, tests aside.
type importGraph map[string][]string

func TestImportsPointDown(t *testing.T) {
	graph := readImportGraph(t)
	if len(graph["bench"]) == 0 {
		t.Fatalf("found no imports of bench among %d packages", len(graph))
	}
	for _, fault := range graph.faults() {
		t.Error(fault)
	}
}

func TestImportFaultsAreFound(t *testing.T) {
	got := importGraph{
		"logstore":               {"replica"},
		"quorum/internal/decide": {"internal/observer"},
		"internal/observer":      {"logstore"},
		"serverless":             nil,
	}.faults()
	want := []string{
		"logstore imports replica, which is above it",
		"quorum/internal/decide must not depend on logstore",
		"quorum/internal/decide must not depend on replica",
		"serverless has no place in importOrder",
	}
	if !slices.Equal(got, want) {
		t.Errorf("faults:\n%q, want\n%q", got, want)
	}
}

// readImportGraph reads the files itself, since the test cache would not see what `go list` read.
func readImportGraph(t *testing.T) importGraph {
	t.Helper()
	const root = ".."
	graph := importGraph{}
	withAllTags := build.Default
	withAllTags.BuildTags = []string{"interop"}
	err := filepath.WalkDir(root, func(dir string, entry fs.DirEntry, err error) error {
		if err != nil || !entry.IsDir() || dir == root {
			return err
		}
		name := strings.TrimPrefix(dir, root+"/")
		if name == "bin" || name == "data" || entry.Name() == "testdata" || strings.HasPrefix(entry.Name(), ".") {
			return fs.SkipDir
		}
		pkg, err := withAllTags.ImportDir(dir, 0)
		if _, empty := errors.AsType[*build.NoGoError](err); empty {
			return nil
		}
		graph[name] = nil
		for _, path := range pkg.Imports {
			if ours, ok := strings.CutPrefix(path, modulePrefix); ok {
				graph[name] = append(graph[name], ours)
			}
		}
		return err
	})
	if err != nil {
		t.Fatal(err)
	}
	return graph
}

func (g importGraph) faults() []string {
	var faults []string
	for _, pkg := range slices.Sorted(maps.Keys(g)) {
		place := placeInOrder(pkg)
		if place < 0 {
			faults = append(faults, pkg+" has no place in importOrder")
			continue
		}
		for _, imported := range g[pkg] {
			if other := placeInOrder(imported); 0 <= other && other < place {
				faults = append(faults, pkg+" imports "+imported+", which is above it")
			}
		}
		for _, used := range g.dependencies(pkg) {
			if other := placeInOrder(used); other >= 0 && slices.Contains(outOfReach[importOrder[place]], importOrder[other]) {
				faults = append(faults, pkg+" must not depend on "+used)
			}
		}
	}
	return faults
}

func (g importGraph) dependencies(pkg string) []string {
	found := []string{pkg}
	for i := 0; i < len(found); i++ {
		for _, imported := range g[found[i]] {
			if !slices.Contains(found, imported) {
				found = append(found, imported)
			}
		}
	}
	return found[1:]
}

func placeInOrder(pkg string) int {
	return slices.IndexFunc(importOrder, func(part string) bool { return strings.HasPrefix(pkg+"/", part+"/") })
}
