package test

import (
	"fmt"
	"os"
	"path/filepath"
	"regexp"
	"strings"
	"testing"

	"github.com/kontiki-log/kontiki/test/internal/rig"
)

// kctlOnBrokers runs a command line of kctl, and checks its exit status and output.
func (s *scenario) kctlOnBrokers(line string, status int, pattern string) {
	s.t.Helper()
	r := rig.Run(s.t, "kctl", append(strings.Fields(line), "--bootstrap-server", s.Node(2).Address, "--timeout", "1m")...)
	if output := r.Stdout + r.Stderr; r.ExitCode != status || !regexp.MustCompile("(?m)"+pattern).MatchString(output) {
		s.t.Fatalf("kctl %s: want status %d and %q, got %d and:\n%s", line, status, pattern, r.ExitCode, output)
	}
}

// planFile writes the replicas of each of the load's partitions as an editor on Windows would.
func (s *scenario) planFile(replicas ...string) string {
	var entries []string
	for p, list := range replicas {
		entries = append(entries, fmt.Sprintf(`{"topic":%q,"partition":%d,"replicas":[%s]}`, s.load.Topic, p, list))
	}
	path := filepath.Join(s.t.TempDir(), "plan.json")
	s.must(os.WriteFile(path, []byte("\ufeff{\"version\":1,\"partitions\":[\r\n"+strings.Join(entries, ",\r\n")+"]}\r\n"), 0o644))
	return path
}

// awaitFolders waits until a broker's disk has so many folders of the load, under any name.
func (s *scenario) awaitFolders(broker int32, want int) {
	s.t.Helper()
	rig.Eventually(s.t, fmt.Sprintf("broker %d to have %d folders", broker, want), func() error {
		folders, err := filepath.Glob(filepath.Join(s.Node(broker).DataDir, s.load.Topic+"-*"))
		if err == nil && len(folders) != want {
			err = fmt.Errorf("it has %v", folders)
		}
		return err
	})
}

func TestR15PartitionsMoveToANewBrokerAndBackUnderLoad(t *testing.T) {
	t.Parallel()
	s := newScenario(t, 3, rig.Options{Brokers: 4, Properties: shortTimeouts()})

	// At one batch a fetch, even a short log cannot slip through the throttle.
	s.Stop(4)
	s.StartWith(4, "replica.fetch.max.bytes=1")
	s.AwaitBrokers(s.BrokerIDs()...)
	s.awaitProgress()
	s.kctlOnBrokers("partition reassign --topic load:0 --replicas 4,2,3 --throttle 10 --yes", 0, "Started 1 move")
	s.awaitFolders(4, 1)
	active := s.awaitActive(s.ControllerIDs()...).NodeID
	s.Kill(active)
	s.awaitActive(allBut(s.ControllerIDs(), active)...)
	s.awaitProgress()
	s.kctlOnBrokers("partition moves", 0, `^load +0 +2,3,1 +4,2,3 +4 +1 `)
	s.kctlOnBrokers("partition cancel --all --yes", 0, "Cancelled 1 move")
	s.awaitFolders(4, 0)
	s.awaitProgress()
	s.Start(active)
	s.Stop(4)

	// The moves wait for their broker, and the controller that began them does not see them end.
	s.kctlOnBrokers("partition reassign --yes "+s.planFile("4,2,3", "2,3,4", "3,4,2"), 0, "Broker 4 is down")
	active = s.awaitActive(s.ControllerIDs()...).NodeID
	s.Kill(active)
	s.Start(4)
	s.kctlOnBrokers("partition moves --wait", 0, "No move is under way")
	s.awaitFolders(1, 0)
	s.awaitFullISR()
	s.awaitProgress()
	s.Start(active)

	// Here the leader of partition 0 is moved away, and then a broker that is down.
	s.kctlOnBrokers("partition reassign --topic load:0 --replicas 1,2,3 --yes", 0, "Started 1 move")
	s.kctlOnBrokers("partition moves --wait", 0, "No move is under way")
	s.Stop(4)
	s.kctlOnBrokers("node remove 4 --yes", 1, "holds 2 replicas")
	s.kctlOnBrokers("partition reassign --yes "+s.planFile("1,2,3", "2,3,1", "3,1,2"), 0, "Started 2 moves")
	s.kctlOnBrokers("partition moves --wait", 0, "No move is under way")
	s.awaitProgress()
	s.kctlOnBrokers("node remove 4", 0, "pass --yes")
	s.kctlOnBrokers("node remove 4 --yes", 0, "Removed broker 4")
	s.kctlOnBrokers("node remove 4 --yes", 1, "not registered")

	s.Start(4)
	s.awaitFolders(4, 0)
	s.AwaitBrokers(s.BrokerIDs()...)
	s.verify()
}
