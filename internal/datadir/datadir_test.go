package datadir

import (
	"errors"
	"io/fs"
	"os"
	"path/filepath"
	"strings"
	"sync"
	"syscall"
	"testing"

	"github.com/google/go-cmp/cmp"

	"github.com/kontiki-log/kontiki/internal/config"
	"github.com/kontiki-log/kontiki/internal/vfs"
)

const (
	broker     = config.RoleBroker
	controller = config.RoleController
	cluster    = "the-cluster"
)

// node is the part of a Config that this package reads, with the directories a and b under root.
func node(root string, id int32, roles ...config.Role) *config.Config {
	dirs := []string{filepath.Join(root, "a"), filepath.Join(root, "b")}
	return &config.Config{Voters: []config.Voter{{ID: 1}}, NodeID: id, Roles: roles, LogDirs: dirs, MetadataLogDir: dirs[0]}
}

func must(t *testing.T, err error) {
	t.Helper()
	if err != nil {
		t.Fatal(err)
	}
}

func mustFormat(t *testing.T, cfg *config.Config, clusterID string) []Dir {
	t.Helper()
	dirs, err := Format(cfg, clusterID, true)
	must(t, err)
	return dirs
}

func mustOpen(t *testing.T, cfg *config.Config, role config.Role) *Set {
	t.Helper()
	set, err := Open(cfg, role)
	must(t, err)
	t.Cleanup(func() { must(t, set.Close()) })
	return set
}

func put(t *testing.T, root, path, text string) {
	t.Helper()
	must(t, os.MkdirAll(filepath.Dir(filepath.Join(root, path)), 0o755))
	must(t, os.WriteFile(filepath.Join(root, path), []byte(text), 0o644))
}

// contents maps every path under root to its bytes.
func contents(t *testing.T, root string) map[string]string {
	t.Helper()
	found := map[string]string{}
	must(t, fs.WalkDir(os.DirFS(root), ".", func(path string, entry fs.DirEntry, err error) error {
		var data []byte
		if err == nil && entry.Type().IsRegular() {
			data, err = os.ReadFile(filepath.Join(root, path))
		}
		found[path] = string(data)
		return err
	}))
	return found
}

func wantLine(t *testing.T, what string, err error, want string) {
	t.Helper()
	if err == nil || !strings.Contains(err.Error(), want) || strings.Contains(err.Error(), "\n") {
		t.Errorf("%s: got error %v, want one line with %q", what, err, want)
	}
}

func TestBothRolesShareOneFile(t *testing.T) {
	root := t.TempDir()
	cfg := node(filepath.Join(root, "new", "parents"), 1, broker, controller)
	formatted := mustFormat(t, cfg, cluster)
	before := contents(t, root)
	brokers, controllers := mustOpen(t, cfg, broker), mustOpen(t, cfg, controller)
	if diff := cmp.Diff(formatted, append(brokers.Dirs, controllers.Dirs...)); diff != "" || len(formatted) != 3 || brokers.ClusterID != cluster {
		t.Errorf("cluster %q, %d directories\n%s", brokers.ClusterID, len(formatted), diff)
	}
	if _, ok := before["new/parents/a/__cluster_metadata/"+BootstrapMarker]; !ok {
		t.Errorf("no marker in %q", before)
	}
	for _, role := range cfg.Roles {
		_, err := Open(cfg, role)
		wantLine(t, "second Open", err, "is in use by another process")
	}
	for i, s := range Inspect(cfg) {
		if s.Problem != nil || *s.Identity != (Identity{cluster, 1, formatted[i].ID}) {
			t.Errorf("beside a running node, Inspect gives %+v", s)
		}
	}
	must(t, brokers.Close())
	mustOpen(t, cfg, broker)
	if diff := cmp.Diff(before, contents(t, root)); diff != "" {
		t.Errorf("bytes changed:\n%s", diff)
	}
}

func TestRefusalsChangeNothing(t *testing.T) {
	formatOnly := func(t *testing.T, root, dir string, id int32, clusterID string) {
		cfg := node(root, id, broker)
		cfg.LogDirs = []string{filepath.Join(root, dir)}
		mustFormat(t, cfg, clusterID)
	}
	for _, test := range []struct {
		want    string
		role    config.Role
		prepare func(t *testing.T, root string) // For a broker, a is formatted first.
	}{
		{"belongs to node 2, but node.id is 1", broker, func(t *testing.T, root string) { formatOnly(t, root, "b", 2, cluster) }},
		{`belongs to cluster "other"`, broker, func(t *testing.T, root string) { formatOnly(t, root, "b", 1, "other") }},
		{"are the same directory", broker, func(t *testing.T, root string) { must(t, os.Symlink("a", root+"/b")) }},
		{"one is a copy of the other", broker, func(t *testing.T, root string) { must(t, os.CopyFS(root+"/b", os.DirFS(root+"/a"))) }},
		{`holds data ("orders-0") but no meta.properties`, broker, func(t *testing.T, root string) { put(t, root, "b/orders-0/00000000000000000000.log", "x") }},
		{"belongs to Apache Kafka", broker, func(t *testing.T, root string) { put(t, root, "a/__cluster_metadata-0/quorum-state", "x") }},
		{"it has no version", broker, func(t *testing.T, root string) { put(t, root, "b/meta.properties", "") }},
		{"it is not a properties file", broker, func(t *testing.T, root string) { put(t, root, "b/meta.properties", "\x00\x00") }},
		{`its version is "2"`, broker, func(t *testing.T, root string) { put(t, root, "b/meta.properties", "version=2") }},
		{`holds data ("raft.db")`, controller, func(t *testing.T, root string) { put(t, root, "a/__cluster_metadata/raft.db", "x") }},
		{"belongs to node 7, but node.id is 1", controller, func(t *testing.T, root string) { formatOnly(t, root, "a", 7, cluster) }},
		{"belongs to node 101", broker, func(t *testing.T, root string) {
			mustFormat(t, &config.Config{Voters: []config.Voter{{ID: 1}}, NodeID: 101, Roles: []config.Role{controller}, MetadataLogDir: root + "/b"}, cluster)
		}},
	} {
		root := t.TempDir()
		if test.role == broker {
			formatOnly(t, root, "a", 1, cluster)
		}
		test.prepare(t, root)
		before, cfg := contents(t, root), node(root, 1, test.role)
		_, err := Open(cfg, test.role)
		wantLine(t, "Open", err, test.want)
		cfg.LogDirs = append([]string{root + "/fresh"}, cfg.LogDirs...)
		_, err = Format(cfg, cluster, true)
		wantLine(t, "Format", err, test.want)
		if diff := cmp.Diff(before, contents(t, root)); diff != "" {
			t.Errorf("%s: bytes changed:\n%s", test.want, diff)
		}
	}
}

func TestAddingADirectory(t *testing.T) {
	root := t.TempDir()
	cfg := node(root, 1, broker, controller)
	mustFormat(t, cfg, cluster)
	must(t, os.Remove(filepath.Join(root, "a", controllerSubdir, BootstrapMarker)))
	before := contents(t, root)
	cfg.LogDirs = append(cfg.LogDirs, root+"/c")

	set, err := Open(cfg, broker)
	must(t, err)
	must(t, set.Close())
	wantLine(t, "Open", set.Unusable[root+"/c"], "/c is not formatted: check that its disk is mounted; if the disk is new, run `kctl storage format --config FILE --cluster-id ID --ignore-formatted`")
	_, err = Format(cfg, cluster, false)
	wantLine(t, "Format", err, "add --ignore-formatted")
	_, err = Format(cfg, "other", true)
	wantLine(t, "Format", err, `already formatted for cluster "the-cluster", not "other"`)
	if diff := cmp.Diff(before, contents(t, root)); diff != "" {
		t.Errorf("bytes changed:\n%s", diff)
	}

	if added := mustFormat(t, cfg, cluster); len(added) != 1 || added[0].Path != root+"/c" {
		t.Errorf("formatted %v", added)
	}
	after := contents(t, root)
	delete(after, "c")
	delete(after, "c/meta.properties")
	if diff := cmp.Diff(before, after); diff != "" {
		t.Errorf("the old directories changed:\n%s", diff)
	}
	mustOpen(t, cfg, broker)
}

func TestADirectoryThatCannotBeUsedIsLeftOutUnlessItIsTheLast(t *testing.T) {
	root := t.TempDir()
	cfg := node(root, 1, broker)
	mustFormat(t, cfg, cluster)
	must(t, os.RemoveAll(root+"/b"))
	put(t, root, "b", "x")
	set, err := Open(cfg, broker)
	must(t, err)
	must(t, set.Close())
	wantLine(t, "Open", set.Unusable[root+"/b"], "not a directory")
	if len(set.Dirs) != 1 || set.Dirs[0].Path != root+"/a" {
		t.Errorf("opened %v", set.Dirs)
	}
	_, err = Format(cfg, cluster, true)
	wantLine(t, "Format", err, "not a directory")

	cfg.LogDirs = cfg.LogDirs[1:]
	_, err = Open(cfg, broker)
	wantLine(t, "Open", err, "not a directory")
}

func TestStrangersAreLeftAlone(t *testing.T) {
	root := t.TempDir()
	strangers := []string{"a/lost+found/#12", "a/backup-2024/notes.txt", "a/README-1", "a/.snapshot/x.log"}
	for _, path := range strangers {
		put(t, root, path, "mine")
	}
	must(t, os.Mkdir(root+"/b", 0o755))
	must(t, os.Mkdir(root+"/b/lost+found", 0))
	cfg := node(root, 1, broker, controller)
	mustFormat(t, cfg, cluster)
	mustOpen(t, cfg, broker)
	for _, path := range strangers {
		if text, _ := os.ReadFile(filepath.Join(root, path)); string(text) != "mine" {
			t.Errorf("%s now holds %q", path, text)
		}
	}
}

func TestLinkToADirectoryThatFormatMakes(t *testing.T) {
	root := t.TempDir()
	must(t, os.Symlink("a", root+"/b"))
	_, err := Format(node(root, 1, broker), cluster, false)
	wantLine(t, "Format", err, "are the same directory")
	if _, formatted := contents(t, root)["a/meta.properties"]; formatted {
		t.Error("it was formatted all the same")
	}
}

func TestRacingFormatsHaveOneWinner(t *testing.T) {
	cfg := node(t.TempDir(), 1, broker)
	var group sync.WaitGroup
	winners := make(chan string, 8)
	for _, id := range strings.Split("abcdefgh", "") {
		group.Go(func() {
			if _, err := Format(cfg, id, false); err == nil {
				winners <- id
			}
		})
	}
	group.Wait()
	if got := mustOpen(t, cfg, broker).ClusterID; len(winners) != 1 || got != <-winners {
		t.Errorf("the directories belong to %q, which is not the only winner", got)
	}
}

// failingFS fails the nth file that is opened, and all after it.
type failingFS struct {
	vfs.FS
	n int
}

func (f *failingFS) OpenFile(path string, flag int) (vfs.File, error) {
	if f.n--; f.n < 0 {
		return nil, syscall.ENOSPC
	}
	return f.FS.OpenFile(path, flag)
}

func TestInterruptedFormatCanBeRepeated(t *testing.T) {
	for n := 0; ; n++ {
		root := t.TempDir()
		cfg := node(root, 1, broker, controller)
		_, err := format(&failingFS{vfs.OS, n}, cfg, cluster, false, Founding{})
		if err == nil && n > 0 {
			return
		} else if !errors.Is(err, syscall.ENOSPC) {
			t.Fatalf("step %d: got %v", n, err)
		}
		mustFormat(t, cfg, cluster)
		mustOpen(t, cfg, broker)
		_, err = os.Stat(filepath.Join(mustOpen(t, cfg, controller).Dirs[0].Path, BootstrapMarker))
		must(t, err)
	}
}
