// Package dev tests `kctl dev` with real processes.
package dev

import (
	"errors"
	"fmt"
	"net"
	"os"
	"os/exec"
	"path/filepath"
	"regexp"
	"strings"
	"syscall"
	"testing"

	"github.com/google/go-cmp/cmp"

	"github.com/kontiki-log/kontiki/internal/devcluster"
	"github.com/kontiki-log/kontiki/internal/peer"
	"github.com/kontiki-log/kontiki/test/internal/kctldev"
	"github.com/kontiki-log/kontiki/test/internal/rig"
)

func TestMain(m *testing.M) { rig.Main(m) }

var smallest = []string{"--brokers", "1", "--controllers", "1"}

func shell(t *testing.T, line string) string {
	t.Helper()
	output, err := exec.CommandContext(t.Context(), "sh", "-c", line).CombinedOutput()
	if err != nil {
		t.Fatalf("%s: %v\n%s", line, err, output)
	}
	return string(output)
}

func wantMatch(t *testing.T, text, pattern string) {
	t.Helper()
	if !regexp.MustCompile(pattern).MatchString(text) {
		t.Errorf("want a match for %q in:\n%s", pattern, text)
	}
}

func wantRefusal(t *testing.T, result rig.Result, pattern string) {
	t.Helper()
	if result.ExitCode != 1 || strings.Count(result.Stderr, "\n") != 1 || strings.Contains(result.Stdout, "ready") {
		t.Errorf("want one line of error and status 1, got %+v", result)
	}
	wantMatch(t, result.Stderr, pattern)
}

func listening(t *testing.T, nodes []devcluster.Node) error {
	for _, n := range nodes {
		if !peer.Refused(t.Context(), n.Address) {
			return fmt.Errorf("%v still listens", n)
		}
	}
	return nil
}

func TestARecordSurvivesAKilledBrokerAndARestart(t *testing.T) {
	t.Parallel()
	layout := kctldev.NewLayout(t)
	run := kctldev.Start(t, layout)
	run.Await("Bootstrap address: " + layout.Bootstrap()[0] + "\n")
	suggested := run.Await(`another terminal:\n(.*)\n(.*)\n`)
	produce, consume := suggested[1], suggested[2]
	wantMatch(t, shell(t, produce), `replication factor 3\.\nWrote 1 record`)

	if err := syscall.Kill(run.Pid("broker 1"), syscall.SIGKILL); err != nil {
		t.Fatal(err)
	}
	other := run.Await(`broker 1 exited: signal: killed.*\nTo start it again: \S+/kbroker \S+/broker-1/server.properties\n.* --bootstrap-server (\S+)\n`)[1]
	shell(t, strings.Replace(produce, layout.Bootstrap()[0], other, 1))
	run.Interrupt()
	if err := listening(t, layout.Nodes()); err != nil {
		t.Error(err)
	}

	run = kctldev.Start(t, layout)
	if got := shell(t, consume); got != "hello\nhello\n" {
		t.Errorf("after a restart the topic holds %q", got)
	}
	run.Interrupt()

	// Every line of a log starts with its time, so lines sort by time.
	var lastBrokerStopped, firstControllerTold string
	for _, n := range layout.Nodes() {
		log, err := os.ReadFile(n.LogFile)
		if err != nil {
			t.Fatal(err)
		}
		stop := regexp.MustCompile(`(?s)^.*\n(\S+) [^\n]*: stopping.*\n(\S+) [^\n]*: stopped[^\n]*\n$`).FindSubmatch(log)
		switch {
		case stop == nil:
			t.Fatalf("%v did not stop cleanly", n)
		case n.Program() == "kbroker":
			lastBrokerStopped = max(lastBrokerStopped, string(stop[2]))
		case firstControllerTold == "" || string(stop[1]) < firstControllerTold:
			firstControllerTold = string(stop[1])
		}
	}
	if firstControllerTold < lastBrokerStopped {
		t.Errorf("a controller was stopped at %s, before the last broker at %s", firstControllerTold, lastBrokerStopped)
	}
}

func TestProduceRidesOutTheDeathOfItsLeader(t *testing.T) {
	t.Parallel()
	layout := kctldev.NewLayout(t)
	run := kctldev.Start(t, layout)
	kctl := func(line string) string {
		return fmt.Sprintf("%s %s --timeout 60s -b %s", rig.Binary(t, "kctl"), line, strings.Join(layout.Bootstrap(), ","))
	}
	shell(t, kctl("topic create numbers"))
	leader := regexp.MustCompile(`"leader":(\d)`).FindStringSubmatch(shell(t, kctl("topic describe numbers --json")))[1]
	// The first half overfills the pipe, so kctl is under way when the leader dies.
	input := fmt.Sprintf("(seq 1 100000; kill -9 %d; seq 100001 200000)", run.Pid("broker "+leader))
	wantMatch(t, shell(t, input+" | "+kctl("produce numbers")), "^Wrote 200000 records")
	if shell(t, kctl("consume numbers --to-end")) != shell(t, "seq 1 200000") {
		t.Error("the topic does not hold each line once and in order")
	}
}

// freeze returns once every thread of a process has stopped.
func freeze(t *testing.T, pid int) {
	t.Helper()
	if err := syscall.Kill(pid, syscall.SIGSTOP); err != nil {
		t.Fatal(err)
	}
	rig.Eventually(t, "a process to freeze", func() error {
		threads, err := filepath.Glob(fmt.Sprintf("/proc/%d/task/*/stat", pid))
		for _, thread := range threads {
			if stat, _ := os.ReadFile(thread); !strings.Contains(string(stat), ") T ") {
				return errors.New("a thread runs")
			}
		}
		return err
	})
}

func TestASecondRunChangesNoByte(t *testing.T) {
	t.Parallel()
	layout := kctldev.NewLayout(t)
	run := kctldev.Start(t, layout, smallest...)
	// Frozen, the first run's nodes write nothing themselves.
	freeze(t, run.Pid("broker 1"))
	freeze(t, run.Pid("controller 101"))
	before := rig.Fingerprint(t, layout.Dir)

	second := layout
	second.BrokerPort = 22092
	wantRefusal(t, rig.Run(t, "kctl", kctldev.Args(second, "--brokers", "2")...), "is in use by another `kctl dev`")
	if diff := cmp.Diff(before, rig.Fingerprint(t, layout.Dir)); diff != "" {
		t.Errorf("the second run changed files:\n%s", diff)
	}
}

func TestLaterRunsKeepTheClustersShape(t *testing.T) {
	t.Parallel()
	layout := kctldev.NewLayout(t)
	run := kctldev.Start(t, layout, append(smallest, "--override", "num.partitions=4")...)
	wantMatch(t, shell(t, run.Await(`another terminal:\n(.*)\n`)[1]), "4 partitions and replication factor 1")
	run.Interrupt()
	wantRefusal(t, rig.Run(t, "kctl", kctldev.Args(layout, "--controllers", "3")...), "holds a cluster of 1 controller and 1 broker")

	layout.BrokerPort = 22092
	run = kctldev.Start(t, layout, "--brokers", "2")
	run.Await(`LOG\ncontroller 101 .*\nbroker 1 .*\nbroker 2 .*\n\n`)
	if got := shell(t, run.Await(`another terminal:\n.*\n(.*)\n`)[1]); got != "hello\n" {
		t.Errorf("on other ports the topic holds %q", got)
	}
	run.Interrupt()
}

func TestAPortInUseIsReported(t *testing.T) {
	t.Parallel()
	layout := kctldev.NewLayout(t)
	nodes := layout.Nodes()
	taken, err := net.Listen("tcp", nodes[5].Address)
	if err != nil {
		t.Fatal(err)
	}
	defer taken.Close()
	wantRefusal(t, rig.Run(t, "kctl", kctldev.Args(layout)...), `broker 3 did not start: .*:21094.* in use`)
	if err := listening(t, nodes[:5]); err != nil {
		t.Error(err)
	}
}

func TestAnotherClusterOnThePortsIsNotTakenForOurs(t *testing.T) {
	t.Parallel()
	layout := kctldev.NewLayout(t)
	layout.Brokers, layout.Controllers = 1, 1
	run := kctldev.Start(t, layout, smallest...)
	second := layout
	second.Dir = t.TempDir()
	wantRefusal(t, rig.Run(t, "kctl", kctldev.Args(second, smallest...)...), `did not start: .* in use`)

	run.Kill()
	rig.Eventually(t, "the nodes to die with kctl", func() error { return listening(t, layout.Nodes()) })
}
