package shadowfs

import (
	"bytes"
	"fmt"
	"io/fs"
	"maps"
	"math/rand/v2"
	"os"
	"path/filepath"
	"strings"
	"testing"

	"github.com/kontiki-log/kontiki/internal/vfs"
)

type fixture struct {
	*testing.T
	Disk
	fs *FS
}

// newFixture starts with one synced file, "old".
func newFixture(t *testing.T) *fixture {
	dir := t.TempDir()
	f := &fixture{T: t, Disk: Disk{Root: filepath.Join(dir, "root"), Shadow: filepath.Join(dir, "shadow")}}
	f.must(os.Mkdir(f.Root, 0o755))
	f.must(os.WriteFile(f.at("old"), []byte("abc"), 0o644))
	f.restart()
	return f
}

func (f *fixture) must(err error) {
	f.Helper()
	if err != nil {
		f.Fatal(err)
	}
}

func (f *fixture) at(name string) string { return filepath.Join(f.Root, name) }

// restart stands for a kill -9: only the files carry anything over.
func (f *fixture) restart() {
	var err error
	f.fs, err = f.Open()
	f.must(err)
}

func (f *fixture) with(name string, use func(vfs.File) error) {
	f.Helper()
	file, err := f.fs.OpenFile(f.at(name), os.O_WRONLY|os.O_CREATE)
	f.must(err)
	defer file.Close()
	f.must(use(file))
}

// do runs a script such as "write old 3 de; sync old".
func (f *fixture) do(script string) {
	f.Helper()
	for line := range strings.SplitSeq(script, ";") {
		var offset int64
		words := append(strings.Fields(line), "", "")
		_, _ = fmt.Sscan(words[2], &offset) // Not every command has one.
		name := words[1]
		map[string]func(){
			"write": func() {
				f.with(name, func(file vfs.File) error { _, err := file.WriteAt([]byte(words[3]), offset); return err })
			},
			"truncate": func() { f.with(name, func(file vfs.File) error { return file.Truncate(offset) }) },
			"replace":  func() { f.must(vfs.WriteFile(f.fs, f.at(name), []byte(words[2]))) },
			"atomic":   func() { f.must(vfs.WriteAtomic(f.fs, f.at(name), []byte(words[2]))) },
			"sync":     func() { f.must(vfs.Sync(f.fs, f.at(name))) },
			"syncfs":   func() { f.with("old", vfs.File.SyncFS) },
			"mkdir":    func() { f.must(f.fs.Mkdir(f.at(name))) },
			"rename":   func() { f.must(f.fs.Rename(f.at(name), f.at(words[2]))) },
			"remove":   func() { f.must(f.fs.RemoveAll(f.at(name))) },
			"restart":  f.restart,
		}[words[0]]()
	}
}

func (f *fixture) afterPowerLoss(rng *rand.Rand) map[string]string {
	f.Helper()
	_, err := f.LosePower(rng)
	f.must(err)
	files := map[string]string{}
	f.must(filepath.WalkDir(f.Root, func(path string, entry fs.DirEntry, err error) error {
		if err != nil || entry.IsDir() {
			return err
		}
		data, err := os.ReadFile(path)
		files[strings.TrimPrefix(path, f.Root+"/")] = string(data)
		return err
	}))
	return files
}

func TestOnlyWhatWasSyncedSurvives(t *testing.T) {
	type files = map[string]string
	const folder = "mkdir d; write d/f 0 x; sync d/f; sync d; sync ."
	for script, want := range map[string]files{
		"write old 3 de": {"old": "abc"},
		"write old 3 de; sync old; write old 5 f":               {"old": "abcde"},
		"write old 3 de; restart":                               {"old": "abc"},
		"write old 3 de; restart; sync old":                     {"old": "abcde"},
		"truncate old 1; write old 1 x":                         {"old": "abc"},
		"sync old; truncate old 1; write old 1 x; sync old":     {"old": "ax"},
		"sync old; replace old x; sync old":                     {"old": "x"},
		"write new 0 x; sync new":                               {"old": "abc"},
		"write new 0 x; sync .":                                 {"old": "abc", "new": ""},
		"write new 0 x; sync new; rename new old; restart":      {"old": "abc"},
		"atomic old x; atomic old y":                            {"old": "y"},
		"remove old; restart; write new 0 x; sync new":          {"old": "abc"},
		"remove old; sync .":                                    {},
		"mkdir d; write d/f 0 x; syncfs":                        {"old": "abc", "d/f": "x"},
		folder + "; rename d e; remove e; restart":              {"old": "abc", "d/f": "x"},
		folder + "; remove d; sync .; restart; mkdir e; sync .": {"old": "abc"},
	} {
		f := newFixture(t)
		f.do(script)
		if got := f.afterPowerLoss(nil); !maps.Equal(got, want) {
			t.Errorf("%s: got %v, want %v", script, got, want)
		}
	}
}

func TestAnUnsyncedTailIsKeptTornOrLost(t *testing.T) {
	seen := map[string]bool{}
	for seed := range uint64(30) {
		f := newFixture(t)
		f.do("write old 3 defgh")
		got := f.afterPowerLoss(rand.New(rand.NewPCG(seed, 0)))["old"]
		kept := bytes.TrimRight([]byte(got), "\x00")
		if len(kept) < 3 || string(kept) != "abcdefgh"[:min(len(kept), 8)] {
			t.Fatalf("seed %d left %q", seed, got)
		}
		seen[fmt.Sprint(len(kept) > 3, len(kept) == 8)] = true
	}
	if len(seen) != 3 {
		t.Errorf("saw only %v", seen)
	}
}

func TestRotOutlastsAPowerLoss(t *testing.T) {
	f := newFixture(t)
	f.do("write old 3 de")
	file, err := os.OpenFile(f.at("old"), os.O_WRONLY, 0)
	f.must(err)
	defer file.Close()
	f.must(f.Rot(file, 1, 'B'))
	f.must(f.Rot(file, 4, 'E'))
	if got := f.afterPowerLoss(nil)["old"]; got != "aBc" {
		t.Errorf("got %q", got)
	}
}

func TestTheGraveyardIsBounded(t *testing.T) {
	f := newFixture(t)
	for i := range burialsPerSweep + 2 {
		f.do(fmt.Sprint("atomic old ", i))
	}
	if graves, err := os.ReadDir(f.path(gravesDir)); err != nil || len(graves) > 3 {
		t.Errorf("%d graves: %v", len(graves), err)
	}
	if got, want := f.afterPowerLoss(nil)["old"], fmt.Sprint(burialsPerSweep+1); got != want {
		t.Errorf("got %q, want %q", got, want)
	}
}
