//go:build packages

package packages

import (
	"os"
	"strings"
	"testing"
)

// scratchSystem is a root that seems to run systemd. Its systemctl only writes down what it is asked.
type scratchSystem struct {
	*testing.T
	root, tools string
}

func newScratchSystem(t *testing.T) scratchSystem {
	s := scratchSystem{t, t.TempDir(), t.TempDir()}
	for _, empty := range []string{"etc/passwd", "etc/group", "etc/shadow", "etc/gshadow", "etc/login.defs", "var/lib/dpkg/status", "run/systemd/system/.keep"} {
		write(t, s.root+"/"+empty, "", 0o644)
	}
	write(t, s.tools+"/systemctl", "#!/bin/sh\necho \"$*\" >>\"$0.log\"\n", 0o755)
	return s
}

// step runs a command that changes the root, and checks what systemd was asked meanwhile.
func (s scratchSystem) step(wantCalls string, argv ...string) string {
	s.Helper()
	write(s.T, s.tools+"/systemctl.log", "", 0o644)
	output := run(s.T, append([]string{"env", "PATH=" + s.tools + ":/usr/sbin:/usr/bin:/sbin:/bin", "DPKG_ROOT=" + s.root, "fakeroot"}, argv...)...)
	if got := read(s.tools + "/systemctl.log"); got != wantCalls {
		s.Errorf("%q asked systemctl for %q, want %q", argv, got, wantCalls)
	}
	return output
}

func (s scratchSystem) dpkg(wantCalls string, args ...string) string {
	s.Helper()
	return s.step(wantCalls, append([]string{"dpkg", "--root=" + s.root, "--log=" + s.tools + "/dpkg.log",
		"--force-script-chrootless,depends,confold"}, args...)...)
}

const (
	reload = "daemon-reload\n"
	stop   = "disable --now kbroker.service kcontroller.service\n"
)

// nextDeb repacks the package as a later release with other sample settings.
func nextDeb(t *testing.T) string {
	dir := t.TempDir()
	tree := dir + "/tree"
	run(t, "dpkg-deb", "--raw-extract", artifact(t, ".deb"), tree)
	write(t, tree+"/DEBIAN/control", strings.Replace(read(tree+"/DEBIAN/control"), "1.2.3~rc.1", "1.2.3", 1), 0o644)
	write(t, tree+"/etc/kontiki/broker.properties", "# newer\n", 0o644)
	run(t, "dpkg-deb", "--root-owner-group", "-Znone", "--build", tree, dir+"/next.deb")
	return dir + "/next.deb"
}

func TestDebNeverRestartsANodeOrRemovesItsData(t *testing.T) {
	s := newScratchSystem(t)
	wantMatch(t, s.dpkg(reload, "--install", artifact(t, ".deb")), "Kontiki is not started")
	wantMatch(t, read(s.root+"/etc/passwd"), `^kontiki:x:\d{3}:\d{3}:Kontiki:/var/lib/kontiki:/usr/sbin/nologin$`)
	if mode := must(os.Stat(s.root + "/var/lib/kontiki")).Mode().Perm(); mode != 0o750 {
		t.Errorf("the data directory has mode %v", mode)
	}
	settings, records := s.root+"/etc/kontiki/broker.properties", s.root+"/var/lib/kontiki/broker/orders-0/0.log"
	write(t, settings, "node.id=7\n", 0o644)
	write(t, records, "records", 0o644)

	wantMatch(t, s.dpkg(reload, "--refuse-downgrade", "--install", nextDeb(t)), `Setting up kontiki \(1\.2\.3\)`, "kctl cluster roll")
	s.dpkg(stop+reload, "--remove", "kontiki")
	wantMatch(t, read(settings), `^node.id=7$`)
	s.dpkg("", "--purge", "kontiki")
	wantMatch(t, read(records), "records")
	wantMatch(t, read(s.root+"/etc/passwd"), `^kontiki:`)
}

// rpm passes each script the number of versions that will be left installed.
func TestScriptsUnderstandRPMsArguments(t *testing.T) {
	s := newScratchSystem(t)
	const scripts = "../../deploy/package/"
	wantMatch(t, s.step(reload, "sh", scripts+"postinstall.sh", "1"), "Kontiki is not started")
	wantMatch(t, s.step(reload, "sh", scripts+"postinstall.sh", "2"), "kctl cluster roll")
	s.step("", "sh", scripts+"preremove.sh", "1")
	s.step("", "sh", scripts+"postremove.sh", "1")
	s.step(stop, "sh", scripts+"preremove.sh", "0")
	s.step(reload, "sh", scripts+"postremove.sh", "0")
}
