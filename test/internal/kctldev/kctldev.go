// Package kctldev runs the real `kctl dev` for tests, as a user's shell would.
//
// A package that uses it calls rig.Main from its TestMain.
package kctldev

import (
	"os"
	"os/exec"
	"path/filepath"
	"regexp"
	"strconv"
	"syscall"
	"testing"
	"time"

	"github.com/kontiki-log/kontiki/internal/devcluster"
	"github.com/kontiki-log/kontiki/test/internal/rig"
)

// NewLayout returns the default shape of kctl dev, in a directory and on a
// loopback address of the test's own.
func NewLayout(t testing.TB) devcluster.Layout {
	t.Helper()
	host, release, err := devcluster.ReserveHost()
	if err != nil {
		t.Fatal(err)
	}
	t.Cleanup(release)
	return devcluster.Layout{Dir: t.TempDir(), Host: host, Brokers: 3, Controllers: 3, BrokerPort: 21092, ControllerPort: 21192}
}

// Args returns the arguments that run kctl dev in the layout's directory and on its ports.
func Args(l devcluster.Layout, more ...string) []string {
	return append([]string{"dev", "--dir", l.Dir, "--host", l.Host, "--port", strconv.Itoa(l.BrokerPort)}, more...)
}

// Run is one run of kctl dev.
type Run struct {
	t      testing.TB
	cmd    *exec.Cmd
	output string // The path of a file.
	done   chan struct{}
}

// Start returns once kctl dev says that it is ready. If it still runs when the
// test ends it is killed, and its nodes with it.
func Start(t testing.TB, l devcluster.Layout, more ...string) *Run {
	t.Helper()
	r := &Run{t: t, output: filepath.Join(t.TempDir(), "output"), done: make(chan struct{})}
	output, err := os.Create(r.output)
	if err != nil {
		t.Fatal(err)
	}
	defer output.Close()
	r.cmd = exec.Command(rig.Binary(t, "kctl"), Args(l, more...)...)
	r.cmd.Stdout, r.cmd.Stderr = output, output
	r.cmd.SysProcAttr = &syscall.SysProcAttr{Setpgid: true, Pdeathsig: syscall.SIGKILL}
	if err := r.cmd.Start(); err != nil {
		t.Fatal(err)
	}
	go func() {
		_ = r.cmd.Wait() // Interrupt looks at the status.
		close(r.done)
	}()
	t.Cleanup(func() {
		if t.Failed() {
			r.showLogs(l)
		}
		r.Kill()
	})
	r.Await("Ctrl-C stops the cluster")
	return r
}

func (r *Run) showLogs(l devcluster.Layout) {
	r.t.Logf("kctl dev printed:\n%s", r.Output())
	for _, n := range l.Nodes() {
		if log, err := os.ReadFile(n.LogFile); err == nil {
			r.t.Logf("the end of the log of %v:\n%s", n, log[max(0, len(log)-4096):])
		}
	}
}

// Output returns all that kctl dev has printed so far.
func (r *Run) Output() string {
	text, err := os.ReadFile(r.output)
	if err != nil {
		r.t.Error(err)
	}
	return string(text)
}

// Await waits until the output matches pattern, and returns the submatches.
func (r *Run) Await(pattern string) []string {
	r.t.Helper()
	wanted, deadline := regexp.MustCompile(pattern), time.After(rig.Patience)
	for ended := false; ; {
		if match := wanted.FindStringSubmatch(r.Output()); match != nil {
			return match
		}
		if ended {
			r.t.Fatalf("kctl dev never printed %q", pattern)
		}
		select {
		case <-r.done:
			ended = true
		case <-deadline:
			ended = true
		case <-time.After(10 * time.Millisecond):
		}
	}
}

// Pid returns the process ID that kctl dev printed for a node such as "broker 1".
func (r *Run) Pid(node string) int {
	r.t.Helper()
	pid, err := strconv.Atoi(r.Await(`(?m)^` + node + ` +\S+ +(\d+) `)[1])
	if err != nil {
		r.t.Fatal(err)
	}
	return pid
}

// Interrupt signals the whole process group, as Ctrl-C does, and requires exit status 0.
func (r *Run) Interrupt() {
	r.t.Helper()
	if err := syscall.Kill(-r.cmd.Process.Pid, syscall.SIGINT); err != nil {
		r.t.Fatal(err)
	}
	select {
	case <-r.done:
	case <-time.After(rig.Patience):
		r.t.Fatal("kctl dev did not stop")
	}
	if !r.cmd.ProcessState.Success() {
		r.t.Fatalf("kctl dev ended with %v", r.cmd.ProcessState)
	}
}

// Kill sends SIGKILL to kctl dev alone, and waits for it.
func (r *Run) Kill() {
	_ = r.cmd.Process.Kill() // It may have ended.
	<-r.done
}
