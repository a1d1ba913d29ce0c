package ctl

import (
	"fmt"
	"os"
	"path/filepath"
	"strings"
	"testing"
	"time"

	"github.com/kontiki-log/kontiki/internal/datadir"
	"github.com/kontiki-log/kontiki/internal/restore"
	"github.com/kontiki-log/kontiki/metadata"
)

func TestRestoreTakesOnlyASoundBackupIntoAnUnusedDirectory(t *testing.T) {
	t.Parallel()
	dir, now := t.TempDir(), time.Now()
	file, backup := filepath.Join(dir, "controller.properties"), filepath.Join(dir, "backup")
	img, _, err := metadata.Empty().Apply([]metadata.Record{metadata.SetClusterID{ID: "first"}})
	if err == nil {
		err = restore.Backup{Taken: now, Image: img}.WriteFile(backup)
	}
	if err == nil {
		err = os.WriteFile(file, []byte("process.roles=controller\nnode.id=101\ncontroller.quorum.voters=101@127.0.0.1:9093\n"+
			"controller.listener.names=CONTROLLER\nlisteners=CONTROLLER://127.0.0.1:9093\n"), 0o644)
	}
	if err != nil {
		t.Fatal(err)
	}
	run := func(line string, status int, want string) {
		t.Helper()
		var output strings.Builder
		if got := Main(t.Context(), strings.Fields(line), strings.NewReader(""), &output, &output); got != status || !strings.Contains(output.String(), want) {
			t.Fatalf("kctl %s: want status %d and %q, got %d and:\n%s", line, status, want, got, output.String())
		}
	}
	on := func(name string) string { return " -c " + file + " --override log.dirs=" + filepath.Join(dir, name) }
	into := func(name string, seconds int64) string {
		return fmt.Sprintf("metadata restore %s%s --generation %d", backup, on(name), now.Unix()+seconds)
	}
	own := filepath.Join(dir, "own", "__cluster_metadata")

	run("metadata restore --json "+backup, 0, `"clusterId":"first"`)
	run("metadata restore "+file, 1, "not a Kontiki metadata backup")
	run("metadata restore "+dir, 1, "not a regular file")
	run("metadata restore --yes "+backup, 1, "--config is missing")
	run("metadata restore --yes "+backup+on("own"), 1, "--generation is missing")
	run(into("own", -5), 1, "from before the backup")
	run(into("own", 3*24*3600), 1, "more than a day")
	run(into("own", 0), 1, "the backup's cluster ID, first")
	run("storage format -t second"+on("other"), 0, "Formatted")
	run(into("other", 0)+" --yes", 1, `is formatted for "second"`)
	run("storage format -t first"+on("own"), 0, "Formatted")
	run(into("own", 0), 0, "Nothing was changed")
	run("metadata restore "+filepath.Join(own, restore.StagedFile), 1, "no such file")
	run(into("own", 1)+" --yes", 0, "is ready for generation")
	run(into("own", 1)+" --yes", 0, "is ready for generation")
	run(into("own", 0)+" --yes", 1, "which is later than")
	if text, err := os.ReadFile(filepath.Join(own, "generation.properties")); string(text) != fmt.Sprintf("version=1\ngeneration=%d\nfirst.leader.epoch=0\n", now.Unix()+1) {
		t.Errorf("the generation is stored as %q, %v", text, err)
	}
	if err := os.Remove(filepath.Join(own, datadir.BootstrapMarker)); err != nil {
		t.Fatal(err)
	}
	run(into("own", 2)+" --yes", 1, "has already run")
	run("metadata recover --yes", 1, "--broker is missing")
	run("metadata confirm --yes", 1, "either topics or --all")
}
