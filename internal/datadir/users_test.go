package datadir

import (
	"os"
	"path/filepath"
	"testing"

	"github.com/kontiki-log/kontiki/metadata"
)

func someUser(name string) []metadata.SetScramCredential {
	return []metadata.SetScramCredential{{User: name, Mechanism: metadata.ScramSHA256, Credential: &metadata.ScramCredential{Iterations: 4096}}}
}

func TestUsersArePrivateAndSurviveARestart(t *testing.T) {
	cfg := node(t.TempDir(), 1, controller)
	dirs, err := FormatWith(cfg, cluster, false, Founding{Users: someUser("first")})
	must(t, err)
	path := filepath.Join(dirs[0].Path, usersFile)
	for offset, name := range []string{"first", "second"} {
		for path, want := range map[string]os.FileMode{dirs[0].Path: 0o700, path: 0o600} {
			if info, err := os.Stat(path); err != nil || info.Mode().Perm() != want {
				t.Errorf("%s is %v, %v; want mode %v", path, info, err, want)
			}
		}
		set := mustOpen(t, cfg, controller)
		if users := set.Users(); users.Offset() != int64(offset) || users.Credentials().Len() != 1 || users.Credentials().Get(name, metadata.ScramSHA256) == nil {
			t.Errorf("%d users at offset %d, want only %s", users.Credentials().Len(), users.Offset(), name)
		}
		must(t, set.SaveUsers(1, someUser("second")))
		must(t, set.Close())
	}
	must(t, os.Truncate(path, 20))
	_, err = Open(cfg, controller)
	wantLine(t, "a damaged file", err, "copy it from another controller")
}

func TestUsersOfAnInterruptedFormatAreForgotten(t *testing.T) {
	cfg := node(t.TempDir(), 1, controller)
	dirs, err := FormatWith(cfg, cluster, false, Founding{Users: someUser("first")})
	must(t, err)
	must(t, os.Remove(filepath.Join(dirs[0].Path, metaFile)))
	mustFormat(t, cfg, cluster)
	if n := mustOpen(t, cfg, controller).Users().Credentials().Len(); n != 0 {
		t.Errorf("it has %d users", n)
	}
}
