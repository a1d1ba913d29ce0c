package ctl

import (
	"encoding/json"
	"fmt"
	"io/fs"
	"os"
	"path/filepath"
	"regexp"
	"strings"
	"testing"
	"time"

	"golang.org/x/sys/unix"

	"github.com/kontiki-log/kontiki/internal/batch"
	"github.com/kontiki-log/kontiki/internal/config"
	"github.com/kontiki-log/kontiki/logstore"
)

func mustVerify(t *testing.T, err error) {
	t.Helper()
	if err != nil {
		t.Fatal(err)
	}
}

// stoppedDirectory holds orders-0, with three batches of 69 bytes.
func stoppedDirectory(t *testing.T) (dir, segment string) {
	dir = t.TempDir()
	mustVerify(t, os.WriteFile(filepath.Join(dir, "meta.properties"), nil, 0o644))
	store, err := logstore.Open(logstore.Options{Dirs: []string{dir}})
	mustVerify(t, err)
	id := logstore.ID{Name: "orders"}
	id.Partition.Topic[0] = 1
	log, err := store.Create(id, config.DefaultTopic())
	mustVerify(t, err)
	for range 3 {
		_, err := log.Append(batch.Build(batch.BuildOptions{}, batch.Record{Timestamp: 1, Value: []byte("v")}), 0, 0, time.Now())
		mustVerify(t, err)
	}
	mustVerify(t, store.Close(1))
	return dir, filepath.Join(dir, "orders-0", firstSegment)
}

func expectVerify(t *testing.T, wantStatus int, pattern string, args ...string) string {
	t.Helper()
	var out, complaints strings.Builder
	status := Main(t.Context(), append([]string{"log", "verify"}, args...), nil, &out, &complaints)
	if all := out.String() + complaints.String(); status != wantStatus || !regexp.MustCompile("(?ms)"+pattern).MatchString(all) {
		t.Fatalf("want status %d and %q, got status %d:\n%s", wantStatus, pattern, status, all)
	}
	return out.String()
}

func changeFile(t *testing.T, path string, change func([]byte) []byte) {
	data, err := os.ReadFile(path)
	mustVerify(t, err)
	mustVerify(t, os.WriteFile(path, change(data), 0o644))
}

func fingerprint(t *testing.T, dir string) (text string) {
	mustVerify(t, filepath.Walk(dir, func(path string, info fs.FileInfo, err error) error {
		data, _ := os.ReadFile(path)
		text += fmt.Sprintln(path, info.ModTime(), string(data))
		return err
	}))
	return text
}

func TestR21VerifyNamesRotAndChangesNothing(t *testing.T) {
	dir, segment := stoppedDirectory(t)
	expectVerify(t, 0, `\AChecked 1 log, 1 segment and 207 B: no fault\.$`, dir)
	changeFile(t, segment, func(data []byte) []byte { data[69+15] ^= 1; return data })
	before := fingerprint(t, dir)
	for _, path := range []string{dir, filepath.Dir(segment), segment} {
		expectVerify(t, 1, `^rot +\S+0\.log +69 +1 +1 +offset 1 has leader epoch 1, but was written in epoch 0$.*^kctl: records are damaged or missing in 1 place$`, path)
	}
	var report verifyReport
	mustVerify(t, json.Unmarshal([]byte(expectVerify(t, 1, `"kind":"rot"`, "--json", dir)), &report))
	if f := report.Faults[0]; f.File != segment || f.Position != 69 || *f.FirstOffset != 1 || *f.LastOffset != 1 || report.Batches != 2 {
		t.Errorf("got %+v", report)
	}
	if fingerprint(t, dir) != before {
		t.Error("the directory has changed")
	}
}

func TestR21VerifyTellsATornTailFromLoss(t *testing.T) {
	dir, segment := stoppedDirectory(t)
	changeFile(t, segment, func(data []byte) []byte { return append(data, data[:65]...) })
	expectVerify(t, 0, `^torn +\S+ +207 +3 +- `, dir)
	changeFile(t, segment, func(data []byte) []byte { return data[:100] })
	expectVerify(t, 1, `^missing +\S+ +69 +1 `, dir)
	mustVerify(t, os.RemoveAll(filepath.Dir(segment)))
	expectVerify(t, 1, `^missing +\S+orders-0 +0 +0 +2 +the folder is missing$`, dir)
}

func TestVerifyRefusesADirectoryInUseAndWhatIsNone(t *testing.T) {
	dir, segment := stoppedDirectory(t)
	expectVerify(t, 1, "is not a segment", filepath.Join(dir, "meta.properties"))
	expectVerify(t, 1, "neither a log directory nor", t.TempDir())
	expectVerify(t, 1, "no such file", filepath.Join(dir, "absent"))
	held, err := os.Open(dir)
	mustVerify(t, err)
	defer held.Close()
	mustVerify(t, unix.Flock(int(held.Fd()), unix.LOCK_EX))
	for _, path := range []string{dir, filepath.Dir(segment), segment} {
		expectVerify(t, 1, `\Akctl: .* is in use by a running node`, path)
	}
}

func TestVerifyPrintsAHostileFolderNameAsText(t *testing.T) {
	dir, segment := stoppedDirectory(t)
	mustVerify(t, os.CopyFS(filepath.Join(dir, "x\x1b[2J\nrot\t-0"), os.DirFS(filepath.Dir(segment))))
	expectVerify(t, 0, `^ignored +\S+x\\x1b\[2J\\nrot\\t-0 `, dir)
}
