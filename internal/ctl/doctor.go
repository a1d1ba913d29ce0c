package ctl

import (
	"context"
	"errors"
	"fmt"
	"io"
	"net"
	"net/netip"
	"os"
	"slices"
	"strings"
	"time"

	"github.com/spf13/cobra"
	"golang.org/x/sys/unix"

	"github.com/kontiki-log/kontiki/internal/config"
	"github.com/kontiki-log/kontiki/internal/daemon"
	"github.com/kontiki-log/kontiki/internal/datadir"
	"github.com/kontiki-log/kontiki/internal/feature"
	"github.com/kontiki-log/kontiki/internal/health"
)

func doctorCommand() *cobra.Command {
	var (
		file    nodeFile
		timeout time.Duration
		asJSON  bool
	)
	cmd := &cobra.Command{
		Use:   "doctor --config FILE",
		Short: "Check a machine before its node's first start",
		Long: `Check a machine before its node's first start, say what to do about each finding, and exit with 0 only if there is no
problem. Warnings do not change the exit status. Run it as the user that will run the node.

It checks the settings; the key stores and trust stores; each data directory's format, permissions, file system, device,
free space and fsync time; a remote store that is a directory; the kernel; the limit on open files; that the ports are
free and the advertised names resolve; and that the controllers answer, admit this node and are of this cluster.
Controllers that are not up yet are only a warning, since nodes start in any order.

It writes a few kilobytes to each disk and leaves nothing behind. It is safe beside a running node.`,
		Example: `  sudo -u kontiki kctl doctor --config /etc/kontiki/broker.properties
  kctl doctor -c controller.properties --json | jq -r '.findings[] | select(.severity != "ok") | .code'`,
		Args: operands(0, 0),
	}
	file.addFlags(cmd)
	cmd.Flags().DurationVar(&timeout, "timeout", 5*time.Second, "wait this `DURATION` for a name or a controller; a disk gets twice as long")
	jsonFlag(cmd, &asJSON)

	cmd.RunE = func(cmd *cobra.Command, _ []string) error {
		switch {
		case file.path == "":
			return errNoNodeFile
		case timeout < minTimeout:
			return fmt.Errorf("--timeout %v: the least is %v", timeout, minTimeout)
		}
		verdict := judge(examine(cmd.Context(), file, thisMachine, timeout))
		if cmd.Context().Err() != nil {
			return errors.New("interrupted")
		}
		if asJSON {
			return errors.Join(verdict.err(), writeJSON(cmd.OutOrStdout(), verdict))
		}
		return errors.Join(verdict.err(), verdict.write(cmd.OutOrStdout()))
	}
	return cmd
}

// machine is what the doctor learns from the system. Tests describe machines that they cannot build.
type machine struct {
	isRoot    bool
	kernel    string
	openFiles func() (uint64, error)
	disk      func(dir string) (diskFacts, error)
	syncTime  func(dir string) (time.Duration, error)
	resolve   func(ctx context.Context, host string) ([]netip.Addr, error)
}

var thisMachine = machine{
	isRoot: os.Geteuid() == 0,
	kernel: daemon.KernelRelease(),
	openFiles: func() (uint64, error) {
		var limit unix.Rlimit
		err := unix.Getrlimit(unix.RLIMIT_NOFILE, &limit)
		return limit.Max, err // A Go program raises its soft limit to the hard one.
	},
	disk:     readDiskFacts,
	syncTime: measureSync,
	resolve: func(ctx context.Context, host string) ([]netip.Addr, error) {
		return net.DefaultResolver.LookupNetIP(ctx, "ip", host)
	},
}

// checkPassed is the severity of a finding that needs no remedy.
const checkPassed health.Severity = "ok"

// checks collects findings.
type checks []health.Finding

func (c *checks) pass(code, format string, args ...any) {
	c.add(checkPassed, code, fmt.Sprintf(format, args...), "")
}

func (c *checks) add(severity health.Severity, code, what, remedy string) {
	*c = append(*c, health.Finding{Severity: severity, Code: code, What: what, Remedy: remedy})
}

// examination is a node's settings on a machine.
type examination struct {
	machine
	file nodeFile
	// roles has the settings as each of the file's programs reads them. They differ only in Listeners.
	roles   []*config.Config
	cfg     *config.Config
	timeout time.Duration
}

func examine(ctx context.Context, file nodeFile, m machine, timeout time.Duration) (found checks) {
	e := examination{machine: m, file: file, timeout: timeout}
	if err := e.load(); err != nil {
		found.add(health.Problem, "settings", err.Error(), "correct that, and run this again: the other checks need the settings")
		return found
	}
	// A dead mount blocks for ever, so nothing waits for the disks without a limit.
	type storage struct {
		found     checks
		clusterID string
	}
	examined := make(chan storage, 1)
	go func() {
		dirs := datadir.Inspect(e.cfg)
		examined <- storage{slices.Concat(e.storage(dirs), e.remoteDirectory()), clusterOfDirectories(dirs)}
	}()
	var s storage
	select {
	case s = <-examined:
	case <-ctx.Done():
	case <-time.After(2 * timeout):
		s.found.add(health.Problem, "disk-hangs", fmt.Sprintf("the data directories did not answer within %v", 2*timeout),
			"look for a failing disk or a dead mount in dmesg, or raise --timeout")
	}
	return slices.Concat(e.settings(), e.certificates(), s.found, e.limits(), e.network(ctx, s.clusterID))
}

func (e *examination) load() (err error) {
	if e.cfg, err = config.Load(e.file.path, e.file.overrides, config.RoleAny); err != nil {
		return err
	}
	for _, role := range e.cfg.Roles {
		cfg, err := config.Load(e.file.path, e.file.overrides, role)
		if err != nil {
			return err
		}
		e.roles = append(e.roles, cfg)
	}
	_, err = feature.Supported(e.cfg)
	return err
}

// fileFlags name the same settings in a command that the user may paste.
func (e *examination) fileFlags() string {
	flags := "--config " + shellWord(e.file.path)
	for _, override := range e.file.overrides {
		if name, _, _ := strings.Cut(override, "="); !config.MayShow(strings.TrimSpace(name)) {
			override = name + "=" + config.Hidden
		}
		flags += " --override " + shellWord(override)
	}
	return flags
}

func (e *examination) settings() (found checks) {
	var roles []string
	for _, role := range e.cfg.Roles {
		roles = append(roles, string(role))
	}
	found.pass("settings", "%s describes %s %d", e.file.path, strings.Join(roles, " and "), e.cfg.NodeID)
	for _, warning := range e.cfg.Warnings {
		found.add(health.Warning, "settings", warning, "edit "+e.file.path+", or the node will log this at every start")
	}
	if n := len(e.cfg.Voters); n > 0 && n%2 == 0 {
		found.add(health.Warning, "even-voters", fmt.Sprintf("%d controllers survive no more failures than %d", n, n-1),
			"list an odd number in controller.quorum.voters, usually 3")
	}
	return found
}

func (e *examination) limits() (found checks) {
	// A broker has files open for its segments, and a socket for each client.
	want := uint64(4096)
	if e.cfg.HasRole(config.RoleBroker) {
		want = 100_000
		if err := daemon.CheckKernel(e.kernel); err != nil {
			found.add(health.Warning, "kernel", err.Error(), "upgrade the kernel before this machine holds records that matter")
		} else {
			found.pass("kernel", "the kernel is Linux %s", e.kernel)
		}
	}
	remedy := fmt.Sprintf("raise the hard limit (ulimit -Hn) to %d or more where the node starts; Kontiki's systemd units do", want)
	switch limit, err := e.openFiles(); {
	case err != nil:
		found.add(health.Warning, "open-files", "cannot read the limit on open files: "+err.Error(), remedy)
	case limit < want:
		found.add(health.Warning, "open-files", fmt.Sprintf("a process started from here can open only %d files", limit), remedy)
	default:
		found.pass("open-files", "a process can open %d files", limit)
	}
	if e.isRoot {
		found.add(health.Warning, "root", "root may write anywhere and bind any port, so this says nothing of another user's rights",
			"run it as the node's user, as in `sudo -u kontiki kctl doctor "+e.fileFlags()+"`")
	}
	return found
}

// doctorVerdict is the JSON of doctor.
type doctorVerdict struct {
	OK       bool   `json:"ok"`
	Problems int    `json:"problems"`
	Warnings int    `json:"warnings"`
	Findings checks `json:"findings"`
}

func judge(found checks) doctorVerdict {
	tally := map[health.Severity]int{}
	for _, f := range found {
		tally[f.Severity]++
	}
	return doctorVerdict{tally[health.Problem] == 0, tally[health.Problem], tally[health.Warning], found}
}

func (v doctorVerdict) err() error {
	if v.OK {
		return nil
	}
	return fmt.Errorf("this machine is not ready for the node: %s", count(v.Problems, "problem"))
}

func (v doctorVerdict) write(w io.Writer) error {
	var out strings.Builder
	for _, f := range v.Findings {
		if f.Severity == checkPassed {
			say(&out, "%-9s%s", f.Severity, f.What)
			continue
		}
		say(&out, "%-9s%s", strings.ToUpper(string(f.Severity)), f.What)
		say(&out, "%-9s-> %s", "", f.Remedy)
	}
	if v.OK {
		fmt.Fprintf(&out, "\nNo problems, and %s.\n", count(v.Warnings, "warning"))
	}
	_, err := io.WriteString(w, out.String())
	return err
}
