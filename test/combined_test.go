package test

import (
	"fmt"
	"net/http"
	"os"
	"slices"
	"strings"
	"testing"

	"github.com/kontiki-log/kontiki/test/internal/rig"
)

// controllerOf gives the rig's name for the kcontroller that runs on a broker's file.
func controllerOf(id int32) int32 { return 100 + id }

// refit gives processes of the rig one new file in place of their own, and formats it afresh.
func (s *scenario) refit(processes []int32, lines []string, formatFlags ...string) {
	s.t.Helper()
	first := s.Node(processes[0])
	text := strings.Join(slices.Concat(lines, []string{"log.dirs=" + first.DataDir}), "\n")
	for _, id := range processes {
		s.must(os.RemoveAll(s.Node(id).DataDir))
		s.must(os.WriteFile(s.Node(id).ConfigFile, []byte(text), 0o644))
	}
	s.wantOutcome(rig.Run(s.t, "kctl", append([]string{"storage", "format", "--config", first.ConfigFile, "--cluster-id", s.ClusterID}, formatFlags...)...), 0)
}

func TestRollOfCombinedNodesUnderLoad(t *testing.T) {
	t.Parallel()
	s := &scenario{t: t, Cluster: rig.New(t, rig.Options{})}
	var voters []string
	for _, id := range s.BrokerIDs() {
		voters = append(voters, fmt.Sprintf("%d@%s", id, s.Node(controllerOf(id)).Address))
	}
	for _, id := range s.BrokerIDs() {
		lines := []string{
			"process.roles=broker,controller", fmt.Sprint("node.id=", id), "controller.quorum.voters=" + strings.Join(voters, ","),
			"controller.listener.names=CONTROLLER", "listeners=PLAINTEXT://" + s.Node(id).Address + ",CONTROLLER://" + s.Node(controllerOf(id)).Address,
			"min.insync.replicas=2", s.httpSetting(id), s.httpSetting(controllerOf(id)),
		}
		for name, value := range unshaken(withoutRebalance()) {
			lines = append(lines, name+"="+value)
		}
		s.refit([]int32{id, controllerOf(id)}, lines)
	}
	s.Start(s.everyNode()...)
	s.AwaitBrokers(s.BrokerIDs()...)
	s.createTopic("load", 6)
	s.startLoad("load", 6)
	active := s.awaitActive(s.ControllerIDs()...).NodeID
	s.awaitHTTP(1, "/metrics", http.StatusOK, `node_id="1",role="broker"`)
	s.awaitHTTP(controllerOf(1), "/metrics", http.StatusOK, `node_id="1",role="controller"`)

	s.operate(0, "cluster health", "Controllers  3 of 3 up", "Brokers      3 of 3 up")
	if replicas := s.operate(0, "quorum describe --replication"); strings.Contains(replicas, "Observer") {
		t.Errorf("a node with both roles is listed twice:\n%s", replicas)
	}
	s.operate(0, "cluster roll --dry-run", fmt.Sprintf("3     %d     broker,controller", active))
	roll := s.startRoll()
	for _, id := range append(allBut(s.BrokerIDs(), active), active) {
		if got, want := roll.awaitCommand(), fmt.Sprintf("broker,controller %d %s kbroker kcontroller", id, s.Host); got != want {
			t.Fatalf("the command ran for %q, want %q", got, want)
		}
		s.wantOnlyLeased(id)
		s.operate(1, fmt.Sprint("node check-stop ", 1+id%3), "at risk: the quorum would have 1 of 3", "at risk: load-0 would have 1 in sync")
		roll.exit(id, 0)
		s.stopAtOnce(id, controllerOf(id))
		s.Start(id, controllerOf(id))
	}
	roll.wantEnd(0, "[3/3] Done with", "The roll is complete")
	s.verifyRolled()

	// Half of a node is not enough.
	s.Stop(controllerOf(2))
	s.awaitActive(controllerOf(1), controllerOf(3))
	s.operate(1, "cluster health", "Controller 2 does not answer", "Brokers      3 of 3 up")
	s.operate(1, "cluster roll --dry-run", "refusing to roll while node 2 is down")
}
