package test

import (
	"fmt"
	"os"
	"strings"
	"testing"

	"github.com/kontiki-log/kontiki/test/internal/rig"
)

// quorumStep runs one command of a recipe, which must succeed and print want.
func (s *scenario) quorumStep(line, want string) {
	s.t.Helper()
	got := s.viaBroker1(append(strings.Fields(line), "--timeout", rig.Patience.String())...)
	if got.ExitCode != 0 || !strings.Contains(got.Stdout, want) {
		s.t.Fatalf("kctl %s: want %q in %+v", line, want, got)
	}
}

func (s *scenario) formatEmptyController(id int32, flag string) {
	s.t.Helper()
	s.must(os.RemoveAll(s.Node(id).DataDir))
	if got := rig.Run(s.t, "kctl", "storage", "format", "--config", s.Node(id).ConfigFile, "--cluster-id", s.ClusterID, flag); got.ExitCode != 0 {
		s.t.Fatalf("%+v", got)
	}
}

func TestReplaceAControllersDisk(t *testing.T) {
	t.Parallel()
	s := newScenario(t, 3, rig.Options{})
	lost := s.awaitActive(s.ControllerIDs()...).NodeID
	s.Kill(lost)
	s.formatEmptyController(lost, "--no-initial-controllers")
	s.Start(lost)
	s.awaitHealth(1, fmt.Sprintf("voter-replaced [%d] 0", lost))

	others := allBut(s.ControllerIDs(), lost)
	if got := s.viaBroker1("node", "check-stop", fmt.Sprint(others[0]), "--timeout", "1m"); got.ExitCode != 1 ||
		!strings.Contains(got.Stdout+got.Stderr, fmt.Sprintf("%d is down", lost)) {
		t.Fatalf("a new disk was counted on before it was added: %+v", got)
	}
	s.quorumStep(fmt.Sprintf("quorum remove %d", lost), "the voters would be")
	s.quorumStep(fmt.Sprintf("quorum remove %d --yes", lost), fmt.Sprintf("Removed controller %d.", lost))
	s.quorumStep(fmt.Sprintf("quorum add %d", lost), fmt.Sprintf("Added controller %d.", lost))
	s.awaitHealth(0)

	// Now nothing can be decided without the new disk's vote.
	s.Kill(others[0], 3)
	s.awaitReplaced(3)
	s.awaitProgress()
	s.Start(3)
	s.verify()
}

func TestGrowTheQuorumAndRemoveItsFounder(t *testing.T) {
	t.Parallel()
	s := &scenario{t: t, Cluster: rig.New(t, rig.Options{})}
	s.Properties = map[string]string{"controller.quorum.voters": "", "controller.quorum.bootstrap.servers": s.Node(101).Address}
	_, err := s.Write()
	s.must(err)
	s.formatEmptyController(101, "--standalone")
	s.Start(101, 1, 2, 3)
	s.AwaitBrokers(1, 2, 3)
	s.createTopic("load", 3)
	s.startLoad("load", 3)

	for _, id := range []int32{102, 103} {
		s.formatEmptyController(id, "--no-initial-controllers")
		s.Start(id)
		s.quorumStep(fmt.Sprintf("quorum add %d", id), fmt.Sprintf("Added controller %d.", id))
	}
	s.quorumStep("quorum add 103", "is a voter already")
	s.awaitHealth(0)
	s.quorumStep("cluster roll --dry-run", "103")

	s.quorumStep("quorum remove 101 --yes", "Removed controller 101.")
	s.awaitHealth(0, "controller-not-voting [101] 0")
	s.Stop(101)
	s.quorumStep("quorum remove 101 --yes", "Forgot observer 101")
	s.awaitHealth(0)
	s.awaitProgress()

	// The only controller that any file names is gone.
	s.Stop(2)
	s.awaitReplaced(2)
	s.Start(2)
	s.awaitFullISR()

	leader := s.awaitActive(102, 103).NodeID
	s.quorumStep(fmt.Sprintf("quorum remove %d --yes", leader), fmt.Sprintf("The voters are %d.", 102+103-leader))
	s.Stop(leader)
	s.createTopic("after", 1)
	s.awaitProgress()
	s.verify()
}
