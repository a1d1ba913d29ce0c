package test

import (
	"errors"
	"fmt"
	"os"
	"slices"
	"testing"

	"github.com/kontiki-log/kontiki/internal/wire"
	"github.com/kontiki-log/kontiki/test/internal/rig"
)

// withoutRebalance leaves the return of leaders to the leases.
func withoutRebalance() map[string]string {
	return map[string]string{"auto.leader.rebalance.enable": "false"}
}

// unshaken keeps a busy machine from fencing a broker, or from changing the active controller and so the order of a roll.
func unshaken(properties map[string]string) map[string]string {
	properties["kontiki.leader.unreachable.timeout.ms"], properties["kontiki.disk.timeout.ms"] = "60000", "300000"
	properties["broker.session.timeout.ms"], properties["controller.quorum.fetch.timeout.ms"] = "60000", "20000"
	return properties
}

func TestRollRestartsEveryNodeUnderLoad(t *testing.T) {
	t.Parallel()
	s := newScenario(t, 6, rig.Options{Properties: unshaken(withoutRebalance())})
	active := s.awaitActive(s.ControllerIDs()...).NodeID
	s.operate(0, "cluster health", "The cluster is healthy.")
	s.operate(0, "cluster roll --dry-run", fmt.Sprintf("3     %d   controller", active), "6     3     broker")
	s.wantOnlyLeased()
	roll := s.startRoll()
	for _, id := range slices.Concat(allBut(s.ControllerIDs(), active), []int32{active}, s.BrokerIDs()) {
		roll.restart(id)
	}
	roll.wantEnd(0, "[6/6] Done with node 3", "The roll is complete")
	s.operate(0, "cluster health", "The cluster is healthy.")
	s.verifyRolled()
}

func TestRollRefusesWhileABrokerIsDown(t *testing.T) {
	t.Parallel()
	s := newScenario(t, 3, rig.Options{Controllers: 1, Properties: unshaken(map[string]string{})})
	s.operate(0, "node check-stop 1", "Node 1 is safe to stop.")
	s.operate(0, "node check-stop 101", "warning: a quorum of 1 has no controller to spare")
	s.operate(1, "node check-stop 7", "the cluster has no node 7; its nodes are 1, 2, 3, 101")
	s.Kill(3)
	s.awaitReplaced(3)
	s.startRoll().wantEnd(1, "refusing to roll while node 3 is down")
	s.operate(1, "cluster roll --dry-run", "refusing to roll while node 3 is down")
	s.operate(1, "node check-stop 1", "at risk: load-2 would have 1 in sync, and its minimum is 2; 3 is down")
	s.operate(1, "node maintenance begin 2 --json", `"safe":false`)
	s.Start(3)
	s.awaitFullISR()
	s.verifyRolled()
}

func TestTwoRollsAtOnceNeverTakeDownTwoNodes(t *testing.T) {
	t.Parallel()
	s := newScenario(t, 3, rig.Options{Controllers: 1, Properties: unshaken(withoutRebalance())})
	winner, loser := s.startRoll(), s.startRoll()
	select { // Neither can finish before a node is restarted, so the first to end was refused.
	case result := <-winner.exited:
		winner, loser = loser, winner
		loser.exited <- result
	case result := <-loser.exited:
		loser.exited <- result
	case <-s.patience().Done():
		t.Fatal("neither roll gave way")
	}
	loser.wantEnd(1, "is already rolling this cluster")
	winner.restart(101)
	winner.restart(1)
	winner.expect(2)
	s.Stop(2)
	s.startRoll().wantEnd(1, "is already rolling this cluster")
	s.operate(1, "node maintenance begin 3", "node 2 has a stop lease (roll")
	s.Start(2)
	winner.exit(2, 0)
	winner.restart(3)
	winner.wantEnd(0)
	s.verifyRolled()
}

func TestHaltedRollResumesWhereItStopped(t *testing.T) {
	t.Parallel()
	s := newScenario(t, 3, rig.Options{Controllers: 1, Properties: unshaken(withoutRebalance())})
	roll := s.startRoll()
	roll.restart(101)
	roll.expect(1)
	roll.exit(1, 3)
	roll.wantEnd(1, "the command for node 1 failed: exit status 3", "run the same command to resume")
	s.operate(0, "node list", "halted with 1 of 4 nodes done", "waits for the broker to restart")
	s.operate(0, "cluster roll --abandon", "pass --yes")

	roll = s.startRoll()
	roll.restart(1)
	roll.expect(2)
	s.must(roll.kctl.Process.Signal(os.Interrupt))
	roll.wantEnd(1, "Resuming a roll that has done node 101", "the command for node 2 was stopped")

	s.Stop(2)
	roll = s.startRoll("--node-timeout", "1s", "--exec", "true")
	// On a busy machine the time may be up before even this command has ended.
	roll.wantEnd(1, "the roll halted: ", "node 2", "--node-timeout 1s has passed")

	// The lease and the progress outlive the controller, and a node that is started by hand is done.
	s.Kill(101)
	s.Start(101, 2)
	s.awaitActive(101)
	rig.Eventually(t, "the lease to end by itself", func() error {
		if !slices.Contains(s.listNodes().Roll.Done, 2) {
			return errors.New("node 2 is not done")
		}
		return nil
	})
	roll = s.startRoll("--json")
	roll.restart(3)
	roll.wantEnd(0, `"event":"finished"`)
	s.verifyRolled()
}

func TestRollByRackOutlivesAKilledKctl(t *testing.T) {
	t.Parallel()
	s := newScenario(t, 3, rig.Options{Controllers: 1, Brokers: 4, Racks: []string{"a", "b", "c"}, Properties: unshaken(withoutRebalance())})
	roll := s.startRoll("--by-rack")
	roll.restart(101)
	roll.restart(1, 4)
	roll.expect(2)
	s.must(roll.kctl.Process.Kill())
	roll.exit(2, 0)
	roll = s.startRoll("--by-rack")
	roll.restart(2)
	roll.restart(3)
	roll.wantEnd(0)
	s.verifyRolled()
}

func TestMaintenanceLastsAcrossRestarts(t *testing.T) {
	t.Parallel()
	s := newScenario(t, 6, rig.Options{Properties: unshaken(withoutRebalance())})
	wantIdle := func() {
		t.Helper()
		if n := s.listNodes().Nodes[1]; n.Leads != 0 || n.Lease == nil || n.Lease.Kind != wire.LeaseMaintenance {
			t.Fatalf("broker 2 is not in maintenance: %+v", n)
		}
	}
	for range 2 {
		s.operate(0, "node maintenance begin 2", "Node 2 is in maintenance")
		wantIdle()
	}
	s.operate(1, "node check-stop 1", "2 has a stop lease")
	s.operate(1, "node maintenance begin 3", "node 2 has a stop lease (maintenance")
	s.startRoll().wantEnd(1, "refusing to roll while node 2 has a stop lease")

	active := s.awaitActive(s.ControllerIDs()...).NodeID
	s.operate(0, fmt.Sprint("node maintenance begin ", active))
	s.operate(1, fmt.Sprint("node check-stop ", allBut(s.ControllerIDs(), active)[0]), "the quorum would have")
	s.Stop(2, active)
	s.Start(2, active)
	rig.Eventually(t, "broker 2 to be in sync", func() error {
		return s.checkPartitions(s.BrokerIDs(), func(p partitionView) bool { return len(p.ISR) == 3 })
	})
	wantIdle()
	s.operate(0, fmt.Sprint("node maintenance end ", active), "is back in service")
	s.operate(0, "node maintenance end 2", "Node 2 is back in service.")
	s.operate(0, "cluster health", "The cluster is healthy.")
	s.wantOnlyLeased()

	s.operate(0, "node maintenance begin 3")
	s.Stop(3)
	s.operate(1, "node maintenance end 3 --node-timeout 1s", "maintenance has ended, but node 3 is not back")
	s.operate(0, "node abandon 3", "pass --yes")
	s.operate(0, "node abandon 3 --yes", "Abandoned the stop lease on node 3.")
	s.operate(0, "node maintenance begin 3")
	s.Start(3)
	s.operate(0, "node maintenance end 3")
	s.verifyRolled()
}
