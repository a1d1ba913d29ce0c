//go:build packages

package packages

import (
	"context"
	"crypto/rand"
	"fmt"
	"net"
	"os"
	"regexp"
	"strings"
	"syscall"
	"testing"
	"time"

	"github.com/kontiki-log/kontiki/internal/devcluster"
	"github.com/kontiki-log/kontiki/test/internal/rig"
)

// unit is one machine's service, for which the test plays systemd.
type unit struct {
	*testing.T
	file, log string
	argv      []string
	notices   net.PacketConn
	process   *devcluster.Process
}

// newUnit follows docs/install.md, on a loopback address and in a directory in place of a machine.
func newUnit(t *testing.T, root, sample, host string, names *strings.Replacer, clusterID string) *unit {
	role, _, _ := strings.Cut(sample, "-")
	machine := t.TempDir()
	u := &unit{T: t, file: machine + "/etc/kontiki/" + role + ".properties", log: machine + "/journal"}
	text := names.Replace(read(root + "/usr/share/kontiki/config/" + sample + ".properties"))
	write(t, u.file, strings.NewReplacer("://:", "://"+host+":", "=:", "="+host+":", "=/var", "="+machine+"/var").Replace(text), 0o644)
	run(t, "kctl", "storage", "format", "--config", u.file, "--cluster-id", clusterID)
	wantMatch(t, run(t, "kctl", "doctor", "--config", u.file, "--timeout=90s"), "^No problems")

	service := read(root + "/usr/lib/systemd/system/k" + role + ".service")
	wantMatch(t, service, "^Type=notify$")
	command := regexp.MustCompile(`(?m)^ExecStart=(.*)$`).FindStringSubmatch(service)[1]
	u.notices = must(net.ListenPacket("unixgram", "@kontiki-"+rand.Text()))
	t.Cleanup(func() { u.notices.Close() })
	u.argv = append([]string{"env", "NOTIFY_SOCKET=" + u.notices.LocalAddr().String()},
		strings.Fields(strings.Replace(command, " /etc", " "+machine+"/etc", 1))...)
	return u
}

func (u *unit) start() {
	u.process = must(devcluster.StartProcess(devcluster.Node{LogFile: u.log}, u.argv))
	u.Cleanup(u.process.Kill)
}

// await reads notices up to the one wanted. The node may say that it is ready only if that is the one.
func (u *unit) await(want string) {
	u.Helper()
	if err := u.notices.SetDeadline(time.Now().Add(rig.Patience)); err != nil {
		u.Fatal(err)
	}
	for buffer := make([]byte, 4096); ; {
		n, _, err := u.notices.ReadFrom(buffer)
		notice := string(buffer[:n])
		if strings.Contains(notice, want) {
			return
		}
		if err != nil || strings.Contains(notice, "READY=1") {
			u.Fatalf("%s: got %q (%v) while waiting for %q\n%s", u.file, notice, err, want, read(u.log))
		}
	}
}

func (u *unit) stop() {
	u.Helper()
	ctx, cancel := context.WithTimeout(u.Context(), rig.Patience)
	defer cancel()
	if err := u.process.Signal(syscall.SIGTERM); err != nil {
		u.Fatal(err)
	}
	u.await("STOPPING=1")
	select {
	case <-u.process.Done():
	case <-ctx.Done():
		u.process.Kill()
	}
	if err := u.process.Wait(); err != nil {
		u.Errorf("%s: %v\n%s", u.file, err, read(u.log))
	}
}

func TestClusterRunsFromTheDeb(t *testing.T) {
	root := unpackDeb(t)
	t.Setenv("PATH", root+"/usr/bin:"+os.Getenv("PATH"))
	t.Chdir(t.TempDir())
	samples := []string{"broker-1", "broker-2", "broker-3", "controller-101", "controller-102", "controller-103"}
	var hosts, renames []string
	for _, sample := range samples {
		host, release, err := devcluster.ReserveHost()
		if err != nil {
			t.Fatal(err)
		}
		t.Cleanup(release)
		hosts, renames = append(hosts, host), append(renames, sample[:1]+sample[len(sample)-1:]+":", host+":")
	}
	clusterID := strings.TrimSpace(run(t, "kctl", "storage", "random-uuid"))
	var units []*unit
	for i, sample := range samples {
		units = append(units, newUnit(t, root, sample, hosts[i], strings.NewReplacer(renames...), clusterID))
	}
	for _, u := range units { // Brokers first, which is the worst order.
		u.start()
		u.await("STATUS=waiting")
	}
	for _, u := range units {
		u.await("READY=1")
	}

	cluster := fmt.Sprintf("--timeout=90s -b %s:9092", hosts[0])
	run(t, "sh", "-c", "echo hello | kctl produce greetings "+cluster)
	wantMatch(t, run(t, "sh", "-c", "kctl consume greetings --max-messages 1 --from-beginning "+cluster), "^hello$")
	wantMatch(t, run(t, "sh", "-c", "kctl config get --topic greetings min.insync.replicas "+cluster), `^min.insync.replicas .* 2$`)
	wantMatch(t, run(t, "sh", "-c", "kctl topic list "+cluster), `^greetings +3 +3\b`)
	wantMatch(t, run(t, "kctl", "doctor", "--config", units[0].file, "--timeout=90s"), "broker 1 is already running")
	completeInEachShell(t, root, "kctl topic describe "+cluster+" gree", "greetings")

	for _, u := range units {
		u.stop()
	}
}

// zshDriver presses Tab in an interactive zsh, the only kind that completes, and prints the line.
const zshDriver = `zmodload zsh/zpty
zpty shell zsh -f -i
zpty -w shell "bindkey -e; fpath=($1 \$fpath); autoload compinit; compinit -u -D; echo RE''ADY"
zpty -r shell seen '*READY*'
zpty -w shell "$2"$'\t\C-aecho LI""NE \C-e E""ND'
zpty -r shell seen '*LINE*END*'
print -r -- "${seen##*LINE}"
zpty -d shell`

const bashDriver = `source /usr/share/bash-completion/bash_completion
source "$1"
COMP_LINE=$2 COMP_POINT=${#2}
read -ra COMP_WORDS <<<"$2"
COMP_CWORD=$((${#COMP_WORDS[@]} - 1))
__start_kctl
echo "${COMPREPLY[@]}"`

func completeInEachShell(t *testing.T, root, line, want string) {
	for _, shell := range [][]string{
		{"bash", "-c", bashDriver, "bash", root + "/usr/share/bash-completion/completions/kctl", line},
		{"zsh", "-f", "-c", zshDriver, "zsh", root + "/usr/share/zsh/vendor-completions", line},
		{"fish", "--no-config", "-c", `source $argv[1]; complete --do-complete $argv[2]`, root + "/usr/share/fish/vendor_completions.d/kctl.fish", line},
	} {
		if got := run(t, append([]string{"env", "HOME=" + t.TempDir(), "TERM=xterm", "timeout", "120"}, shell...)...); !strings.Contains(got, want) {
			t.Errorf("%s completes %q with %q, want %q", shell[0], line, got, want)
		}
	}
}
