//go:build packages

package packages

import (
	"debug/elf"
	"os"
	"os/exec"
	"path/filepath"
	"regexp"
	"runtime"
	"slices"
	"strings"
	"testing"
)

// As the Makefile has them.
const (
	built   = "../../.cache/packages"
	version = "1.2.3-rc.1"
)

var programs = []string{"kbroker", "kcontroller", "kctl"}

func must[T any](value T, err error) T {
	if err != nil {
		panic(err)
	}
	return value
}

func artifact(t *testing.T, extension string) string {
	t.Helper()
	found := must(filepath.Glob(built + "/*" + extension))
	if len(found) != 1 {
		t.Fatalf("found %q, want one %s; run `make packages`", found, extension)
	}
	return must(filepath.Abs(found[0]))
}

func run(t *testing.T, argv ...string) string {
	t.Helper()
	output, err := exec.CommandContext(t.Context(), argv[0], argv[1:]...).CombinedOutput()
	if err != nil {
		t.Fatalf("%q: %v\n%s", argv, err, output)
	}
	return string(output)
}

func read(path string) string { return string(must(os.ReadFile(path))) }

func write(t *testing.T, path, text string, mode os.FileMode) {
	t.Helper()
	if err := os.MkdirAll(filepath.Dir(path), 0o755); err != nil {
		t.Fatal(err)
	}
	if err := os.WriteFile(path, []byte(text), mode); err != nil {
		t.Fatal(err)
	}
}

func wantMatch(t *testing.T, text string, patterns ...string) {
	t.Helper()
	for _, pattern := range patterns {
		if !regexp.MustCompile("(?m)" + pattern).MatchString(text) {
			t.Errorf("no match for %q in:\n%s", pattern, text)
		}
	}
}

func unpackDeb(t *testing.T) (root string) {
	root = t.TempDir()
	run(t, "dpkg-deb", "--extract", artifact(t, ".deb"), root)
	return root
}

func TestChecksumsCoverEveryFile(t *testing.T) {
	wantMatch(t, run(t, "env", "-C", built, "sha256sum", "--check", "SHA256SUMS"), `\.tar\.gz: OK$`, `\.deb: OK$`, `\.rpm: OK$`)
}

func TestTarballHoldsStaticProgramsThatKnowTheirVersion(t *testing.T) {
	dir := t.TempDir()
	run(t, "tar", "-C", dir, "-xf", artifact(t, ".tar.gz"))
	for _, name := range programs {
		path := filepath.Join(dir, "kontiki-"+version+"-linux-"+runtime.GOARCH, "bin", name)
		if got := run(t, path, "--version"); got != name+" v"+version+"\n" {
			t.Errorf("%s --version prints %q", name, got)
		}
		binary := must(elf.Open(path))
		if slices.ContainsFunc(binary.Progs, func(p *elf.Prog) bool { return p.Type == elf.PT_INTERP }) {
			t.Errorf("%s needs a dynamic loader", name)
		}
		binary.Close()
	}
}

func TestRPMKeepsSettingsAndDoesNotOwnTheData(t *testing.T) {
	query := func(args ...string) string {
		return run(t, append([]string{"rpm", "--dbpath", t.TempDir(), "--query", "--package", artifact(t, ".rpm")}, args...)...)
	}
	files := query("--queryformat", `%{VERSION}\n[%{FILEMODES:perms} %{FILEFLAGS:fflags} %{FILENAMES}\n]`)
	wantMatch(t, files, `^1\.2\.3~rc\.1$`, `^-rwxr-xr-x  /usr/bin/kbroker$`, ` /usr/lib/systemd/system/kcontroller.service$`,
		`^-rw-r--r-- cn /etc/kontiki/broker.properties$`, `^-rw-r--r-- cn /etc/kontiki/controller.properties$`, `/site-functions/_kctl$`)
	if strings.Contains(files, " /var") {
		t.Errorf("the package owns data:\n%s", files)
	}
	wantMatch(t, query("--scripts"), `^postinstall`, `^preuninstall`, `^postuninstall`)
}

func TestSystemdAcceptsTheUnitsAsHardened(t *testing.T) {
	root := unpackDeb(t)
	write(t, root+"/usr/lib/systemd/system/sysinit.target", "[Unit]\nDefaultDependencies=no\n", 0o644)
	for _, unit := range []string{"kbroker.service", "kcontroller.service"} {
		// A misspelt directive is only a remark, not a failure.
		if remarks := run(t, "systemd-analyze", "verify", "--root="+root, unit); remarks != "" {
			t.Errorf("%s:\n%s", unit, remarks)
		}
		// The exposure is out of 100, and an unconfined service has 96.
		run(t, "systemd-analyze", "security", "--offline=true", "--threshold=20", "--root="+root, unit)
	}
}
