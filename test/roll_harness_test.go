package test

import (
	"bufio"
	"bytes"
	"encoding/json"
	"fmt"
	"os"
	"os/exec"
	"path/filepath"
	"slices"
	"strings"
	"syscall"

	"github.com/kontiki-log/kontiki/internal/wire"
	"github.com/kontiki-log/kontiki/test/internal/rig"
)

// operate runs kctl against the controllers, and requires an exit status and some texts in its output.
func (s *scenario) operate(status int, line string, texts ...string) string {
	s.t.Helper()
	result := rig.Run(s.t, "kctl", append(strings.Fields(line), "--timeout", rig.Patience.String(),
		"--bootstrap-controller", strings.Join(s.BootstrapControllers(), ","))...)
	s.wantOutcome(result, status, texts...)
	return result.Stdout
}

func (s *scenario) wantOutcome(result rig.Result, status int, texts ...string) {
	s.t.Helper()
	output := result.Stdout + result.Stderr
	if result.ExitCode != status || slices.ContainsFunc(texts, func(text string) bool { return !strings.Contains(output, text) }) {
		s.t.Fatalf("kctl exited with %d, want %d and %q in:\n%s", result.ExitCode, status, texts, output)
	}
}

func (s *scenario) listNodes() (nodes wire.Nodes) {
	s.t.Helper()
	s.must(json.Unmarshal([]byte(s.operate(0, "node list --json")), &nodes))
	return nodes
}

// wantOnlyLeased requires leases on just these nodes, and every other node at full strength.
func (s *scenario) wantOnlyLeased(ids ...int32) {
	s.t.Helper()
	for _, n := range s.listNodes().Nodes {
		if leased := slices.Contains(ids, n.ID); leased != (n.Lease != nil) {
			s.t.Fatalf("want leases on %v, and node %d has %+v", ids, n.ID, n.Lease)
		} else if !leased && n.Role != "controller" && (n.State != wire.NodeUp || n.Leads < n.Preferred) {
			s.t.Fatalf("with leases on %v, a broker is not back: %+v", ids, n)
		}
	}
	for _, v := range s.voterStates(s.ControllerIDs()) {
		if v.Role == "" && !slices.Contains(ids, v.NodeID) {
			s.t.Fatalf("with leases on %v, controller %d is down", ids, v.NodeID)
		}
	}
}

// A rollRun is a running kctl cluster roll. Its command reports through a named pipe
// and exits as it is told through another, so that the test's own goroutine restarts the nodes.
type rollRun struct {
	*scenario
	dir    string
	kctl   *exec.Cmd
	asked  chan string
	exited chan rig.Result
}

// startRoll gives kctl only broker 1, which the roll itself takes down.
func (s *scenario) startRoll(flags ...string) *rollRun {
	s.t.Helper()
	r := &rollRun{scenario: s, dir: s.t.TempDir(), asked: make(chan string, 100), exited: make(chan rig.Result, 1)}
	requests := r.pipe("asked")
	go func() {
		for lines := bufio.NewScanner(requests); lines.Scan(); {
			r.asked <- lines.Text()
		}
	}()
	for _, id := range s.everyNode() {
		r.pipe(fmt.Sprint(id))
	}
	const command = `exec >asked 2>&1; echo "$KONTIKI_NODE_ROLE $KONTIKI_NODE_ID $KONTIKI_NODE_HOST $KONTIKI_NODE_PROGRAMS"; ` +
		`read status <"$KONTIKI_NODE_ID"; exit "$status"`
	args := []string{"cluster", "roll", "--exec", command, "-b", s.Node(1).Address, "--timeout", rig.Patience.String()}
	r.kctl = exec.CommandContext(s.t.Context(), rig.Binary(s.t, "kctl"), append(args, flags...)...)
	var stdout, stderr bytes.Buffer
	r.kctl.Dir, r.kctl.Stdout, r.kctl.Stderr = r.dir, &stdout, &stderr
	s.must(r.kctl.Start())
	go func() {
		_ = r.kctl.Wait() // The exit status says it all.
		r.exited <- rig.Result{Stdout: stdout.String(), Stderr: stderr.String(), ExitCode: r.kctl.ProcessState.ExitCode()}
	}()
	return r
}

// pipe stays open at both ends until the test is over, so that no open of it blocks.
func (r *rollRun) pipe(name string) *os.File {
	path := filepath.Join(r.dir, name)
	r.must(syscall.Mkfifo(path, 0o600))
	file, err := os.OpenFile(path, os.O_RDWR, 0)
	r.must(err)
	r.t.Cleanup(func() { file.Close() })
	return file
}

// expect waits until the command runs for just these nodes, with all others at full strength.
func (r *rollRun) expect(ids ...int32) {
	r.t.Helper()
	var got, want []string
	for _, id := range ids {
		got, want = append(got, r.awaitCommand()), append(want, fmt.Sprintf("%v %s %s", r.Node(id), r.Host, r.Node(id).Program()))
	}
	if slices.Sort(got); !slices.Equal(got, want) {
		r.t.Fatalf("the command ran for %q, want %q", got, want)
	}
	r.wantOnlyLeased(ids...)
}

// awaitCommand returns the role, ID, host and programs that the next command is given.
func (r *rollRun) awaitCommand() (line string) {
	r.t.Helper()
	select {
	case line = <-r.asked:
	case result := <-r.exited:
		r.t.Fatalf("the roll ended early: %+v", result)
	case <-r.patience().Done():
		r.t.Fatal("the roll never came to its next node")
	}
	return line
}

func (r *rollRun) exit(id int32, status int) {
	r.t.Helper()
	r.must(os.WriteFile(filepath.Join(r.dir, fmt.Sprint(id)), fmt.Appendln(nil, status), 0o600))
}

// restart lets the command exit before the nodes have even stopped, so that only the cluster holds the roll back.
func (r *rollRun) restart(ids ...int32) {
	r.t.Helper()
	r.expect(ids...)
	for _, id := range ids {
		r.exit(id, 0)
	}
	r.Stop(ids...)
	r.Start(ids...)
}

func (r *rollRun) wantEnd(status int, texts ...string) {
	r.t.Helper()
	select {
	case line := <-r.asked:
		r.t.Fatalf("the command ran for %q", line)
	case result := <-r.exited:
		r.wantOutcome(result, status, texts...)
	case <-r.patience().Done():
		r.t.Fatal("the roll did not end")
	}
}

// verifyRolled also requires that no lease or roll is left.
func (s *scenario) verifyRolled() {
	s.t.Helper()
	s.wantOnlyLeased()
	if roll := s.listNodes().Roll; roll != nil {
		s.t.Errorf("a roll is still on record: %+v", roll)
	}
	s.awaitProgress()
	s.verify()
}
