package datadir

import (
	"os"
	"path/filepath"
	"slices"
	"testing"

	"github.com/kontiki-log/kontiki/internal/config"
	"github.com/kontiki-log/kontiki/metadata"
)

const (
	firstDirectory  = "AQAAAAAAAAAAAAAAAAAAAA"
	secondDirectory = "AgAAAAAAAAAAAAAAAAAAAA"
	twoFounders     = "1@c1:9093:" + firstDirectory + ",2@[::1]:9093:" + secondDirectory
)

func TestFoundingIsKeptForTheFirstStart(t *testing.T) {
	founders, err := ParseFounders(twoFounders)
	must(t, err)
	for _, c := range []struct {
		id       string
		founding Founding
		marker   func(own metadata.UUID) string
	}{
		{"1", Founding{Standalone: true}, func(own metadata.UUID) string { return "1@c1:9093:" + own.String() }},
		{"1", Founding{Initial: founders}, func(own metadata.UUID) string {
			return "1@c1:9093:" + own.String() + ",2@[::1]:9093:" + secondDirectory
		}},
		{"3", Founding{Initial: founders}, func(metadata.UUID) string { return "none" }},
		{"1", Founding{Join: true}, func(metadata.UUID) string { return "none" }},
	} {
		cfg, err := config.Parse(map[string]string{
			"process.roles": "controller", "node.id": c.id, "controller.quorum.bootstrap.servers": "c1:9093", "log.dirs": t.TempDir(),
			"controller.listener.names": "CONTROLLER", "listeners": "CONTROLLER://:9093", "advertised.listeners": "CONTROLLER://c1:9093",
		}, config.RoleAny)
		must(t, err)
		dirs, err := FormatWith(cfg, cluster, false, c.founding)
		must(t, err)
		marker, err := os.ReadFile(filepath.Join(dirs[0].Path, BootstrapMarker))
		must(t, err)
		read, err := ReadFounders(cfg, dirs[0].Path)
		must(t, err)
		label, err := readIdentity(cfg.MetadataLogDir)
		must(t, err)
		if want := c.marker(dirs[0].ID); string(marker) != want || (len(read) == 0) != (want == "none") || label.DirectoryID != dirs[0].ID {
			t.Errorf("%+v left %q, read as %v, in %v under %v", c.founding, marker, read, dirs[0].ID, label)
		}
	}
}

func TestKafkasRulesForFounding(t *testing.T) {
	dynamic := func(role config.Role) *config.Config { return &config.Config{Roles: []config.Role{role}} }
	static := node(t.TempDir(), 1, controller)
	wantLine(t, "no flag", Founding{}.check(dynamic(controller)), "you must specify one of the following")
	wantLine(t, "a broker", Founding{Standalone: true}.check(dynamic(broker)), "only use --standalone on a controller")
	wantLine(t, "static voters", Founding{Standalone: true}.check(static), "cannot specify controller.quorum.voters")
	wantLine(t, "static voters", Founding{Initial: []Founder{{}}}.check(static), "cannot specify controller.quorum.voters")
	must(t, Founding{}.check(dynamic(broker)))
	for list, want := range map[string]string{
		"":                             "has no node ID",
		"-1@c1:9093:" + firstDirectory: "has no node ID",
		"1@c1:9093":                    "does not end in a directory ID",
		"1@" + firstDirectory:          "does not end in a directory ID",
		"1@c1:" + firstDirectory:       "has no host and port",
		"1@c1:70000:" + firstDirectory: "has no host and port",
		twoFounders + ",1@c3:1:AwAAAAAAAAAAAAAAAAAAAA": "more than once",
	} {
		_, err := ParseFounders(list)
		wantLine(t, list, err, want)
	}
}

func FuzzFounders(f *testing.F) {
	f.Add(twoFounders)
	f.Fuzz(func(t *testing.T, list string) {
		founders, err := ParseFounders(list)
		if err != nil {
			return
		}
		marker := Founding{Initial: founders}.marker(&config.Config{NodeID: founders[0].ID}, metadata.UUID{})
		if again, err := ParseFounders(string(marker)); err != nil || !slices.Equal(again, founders) {
			t.Fatalf("%v came back as %v (%v)", founders, again, err)
		}
	})
}

func TestKnownVotersSurviveALostDirectory(t *testing.T) {
	cfg := node(t.TempDir(), 1, broker)
	mustFormat(t, cfg, cluster)
	must(t, os.RemoveAll(cfg.LogDirs[0]))
	want := []string{"c4:9093", "[::1]:9093"}
	must(t, SaveKnownVoters(cfg.LogDirs, want))
	text, err := os.ReadFile(filepath.Join(cfg.LogDirs[1], votersFile))
	must(t, err)
	if got := KnownVoters(cfg.LogDirs); !slices.Equal(got, want) || string(text) != "version=1\naddresses=c4:9093 [::1]:9093\n" {
		t.Errorf("read %q from %q", got, text)
	}
	if SaveKnownVoters(cfg.LogDirs[:1], want) == nil {
		t.Error("saving to no directory succeeded")
	}
}
