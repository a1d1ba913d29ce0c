package test

import (
	"bufio"
	"fmt"
	"os/exec"
	"strings"
	"testing"

	"github.com/kontiki-log/kontiki/internal/moveapi"
	"github.com/kontiki-log/kontiki/internal/peer"
	"github.com/kontiki-log/kontiki/test/internal/rig"
)

// A planWatcher is a kctl that follows a plan.
type planWatcher struct {
	*scenario
	kctl  *exec.Cmd
	lines *bufio.Scanner
}

func (s *scenario) watchPlan(line string) planWatcher {
	s.t.Helper()
	args := append(strings.Fields(line), "--bootstrap-server", s.Node(2).Address, "--timeout", "1m")
	kctl := exec.CommandContext(s.patience(), rig.Binary(s.t, "kctl"), args...)
	output, err := kctl.StdoutPipe()
	s.must(err)
	kctl.Stderr = kctl.Stdout
	s.must(kctl.Start())
	return planWatcher{s, kctl, bufio.NewScanner(output)}
}

func (w planWatcher) await(text string) {
	w.t.Helper()
	var seen []string
	for w.lines.Scan() {
		if seen = append(seen, w.lines.Text()); strings.Contains(w.lines.Text(), text) {
			return
		}
	}
	w.t.Fatalf("kctl ended with %v before it said %q:\n%s", w.kctl.Wait(), text, strings.Join(seen, "\n"))
}

// It follows "Add brokers" and "Remove a broker" of docs/operations.md.
func TestR15AClusterGrowsFromThreeBrokersToFiveAndDrainsBackUnderLoad(t *testing.T) {
	t.Parallel()
	s := &scenario{Cluster: rig.New(t, rig.Options{
		Brokers: 5, Racks: []string{"a", "b", "c", "a", "b"},
		Properties: map[string]string{"broker.session.timeout.ms": "60000"}, // A broker fenced in a busy moment would change the plans.
	}), t: t}
	s.Start(append(s.ControllerIDs(), 1, 2, 3)...)
	s.AwaitBrokers(1, 2, 3)
	s.createTopic("load", 6)
	s.startLoad("load", 6)
	s.awaitProgress()

	// At one batch a fetch, even a short log cannot slip through the throttle.
	s.StartWith(4, "replica.fetch.max.bytes=1")
	s.StartWith(5, "replica.fetch.max.bytes=1")
	s.AwaitBrokers(s.BrokerIDs()...)
	s.kctlOnBrokers("node list", 0, `^5 +broker .* up `)
	s.kctlOnBrokers("cluster rebalance", 0, `^3 +c +6 .*\n4 +a +0 -> 3 +0 -> [12] .*\n5 +b +0 -> 3 +0 -> [12] `)
	first := s.watchPlan("cluster rebalance --throttle 10 --concurrency 2 --yes")
	first.await("The plan has ")
	first.await(" of ")
	s.must(first.kctl.Process.Kill())
	_ = first.kctl.Wait() // It was killed.

	active := s.awaitActive(s.ControllerIDs()...).NodeID
	s.Kill(active)
	s.awaitActive(allBut(s.ControllerIDs(), active)...)
	s.awaitProgress()
	s.kctlOnBrokers("cluster plan describe", 0, "The rebalance is running")
	s.Stop(4, 5)
	second := s.watchPlan("cluster rebalance --throttle 1000000000 --yes")
	second.await("running already")
	second.await("is down")
	s.Start(4, 5, active)
	second.await("The rebalance is finished")
	s.must(second.kctl.Wait())
	s.AwaitBrokers(s.BrokerIDs()...)
	s.awaitFullISR()
	for broker, want := range map[int32]int{1: 3, 2: 3, 3: 6, 4: 3, 5: 3} {
		s.awaitFolders(broker, want)
	}
	s.awaitProgress()
	s.kctlOnBrokers("cluster rebalance", 0, "The cluster is balanced")

	s.kctlOnBrokers("node drain 3 4 5 --yes", 1, "replication factor of 3 cannot be kept")
	s.kctlOnBrokers("node drain 4 5", 0, `^4 +a +3 -> 0 `)
	s.kctlOnBrokers("node drain 4 5 --throttle 1000000000 --yes", 0, `Broker 4 is empty.*\nBroker 5 is empty`)
	s.awaitFolders(4, 0)
	s.awaitFolders(5, 0)
	s.awaitProgress()
	s.Stop(4, 5)
	s.kctlOnBrokers("node remove 4 --yes", 0, "Removed broker 4")
	s.kctlOnBrokers("node remove 5 --yes", 0, "Removed broker 5")
	s.awaitProgress()
	s.awaitHealth(0)

	// One comes back as a new broker that its file cordons.
	s.StartWith(4, "cordoned.log.dirs="+s.Node(4).DataDir)
	s.Start(5)
	s.AwaitBrokers(s.BrokerIDs()...)
	s.awaitHealth(0, "broker-cordoned [4] 0")
	s.kctlOnBrokers("node uncordon 4", 0, "takes new replicas")
	s.awaitHealth(0)
	s.verify()
}

func TestThePlannerIsToldOfABrokerWhoseViewIsOld(t *testing.T) {
	t.Parallel()
	s := &scenario{t: t, Cluster: rig.Start(t, rig.Options{Controllers: 1, Brokers: 1, Properties: map[string]string{"broker.session.timeout.ms": "600000"}})}
	controller := peer.Dialer{ClientID: "test"}.Client(s.Node(101).Address)
	defer controller.Close()
	awaitLag := func(want bool) {
		rig.Eventually(t, fmt.Sprint("the lag to be ", want), func() error {
			status, err := peer.Ask(s.patience(), controller, moveapi.DescribePlan, struct{}{})
			if err == nil && status.BrokersLag != want {
				err = fmt.Errorf("the status is %+v", status)
			}
			return err
		})
	}
	s.freeze(1)
	s.operate(0, "node cordon 1")
	awaitLag(true)
	s.Thaw(1)
	awaitLag(false)
}
