package decide

import (
	"maps"
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/kontiki-log/kontiki/internal/wire"
	"github.com/kontiki-log/kontiki/metadata"
)

func TestStopChecksNameWhatIsAtRisk(t *testing.T)     { runScript(t, "check_stop") }
func TestMaintenanceKeepsLeadersAway(t *testing.T)    { runScript(t, "maintenance") }
func TestRollLeasesOneNodeAtATime(t *testing.T)       { runScript(t, "roll") }
func TestRollHasOneRunner(t *testing.T)               { runScript(t, "roll_runners") }
func TestRollByRackAndWithSharedNodeIDs(t *testing.T) { runScript(t, "roll_shapes") }

func init() {
	maps.Copy(commands, map[string]func(*script){
		"voters":     (*script).doVoters,    // LIST; the first is active
		"voter":      (*script).doVoter,     // ID [down|lagging|leaving|active] [new]
		"racks":      (*script).doRacks,     // RACK...; restarts brokers 1, 2 and so on in these
		"check-stop": (*script).doCheckStop, // ID
		"lease":      (*script).doLease,     // begin|end|abandon ID
		"roll":       (*script).doRoll,      // plan|claim|advance|release|abandon RUNNER [by-rack] [silence=SECONDS]
		"nodes":      (*script).doNodes,
		"tend":       func(s *script) { s.commit(TendLeases(s.img, s.facts)) },
	})
}

func (s *script) printLeaseChanges(before *metadata.Image) {
	for lease := range before.Leases() {
		if s.img.Lease(lease.Node) == nil {
			s.printf("lease %d: ended", lease.Node)
		}
	}
	for lease := range s.img.Leases() {
		if lease != before.Lease(lease.Node) {
			s.printf("lease %d: %s", lease.Node, leaseKind(lease))
		}
	}
	switch roll := s.img.Roll(); {
	case roll == before.Roll():
	case roll == nil:
		s.printf("roll: removed")
	default:
		s.printf("roll: runner=%q done=%v", strings.Trim(string(roll.Runner[:]), "\x00"), roll.Done)
	}
}

func (s *script) doVoters() {
	ids := convertIDs[metadata.BrokerID](s.list(s.args[0]))
	s.facts = Facts{
		Voters: map[metadata.BrokerID]Voter{}, Active: ids[0],
		InSession: func(b *metadata.Broker) bool { return !b.Fenced },
	}
	for _, id := range ids {
		s.facts.Voters[id] = Voter{Incarnation: s.newID(), CaughtUp: true}
	}
}

func (s *script) doVoter() {
	id := s.broker(0)
	v := Voter{Incarnation: s.facts.Voters[id].Incarnation, CaughtUp: !s.has("lagging"), Leaving: s.has("leaving")}
	switch {
	case s.has("down"):
		v = Voter{}
	case s.has("new"):
		v.Incarnation = s.newID()
	case s.has("active"):
		s.facts.Active = id
	}
	s.facts.Voters[id] = v
}

func (s *script) doRacks() { s.start(s.args...) }

func (s *script) printVerdict(check wire.StopCheck, err error) {
	if err != nil {
		s.printf("%s: %v", codeName(wire.Code(err)), err)
	}
	for _, risk := range check.Risks {
		s.printf("risk: %s", risk)
	}
	for _, warning := range check.Warnings {
		s.printf("warning: %s", warning)
	}
}

func (s *script) doCheckStop() { s.printVerdict(CheckStop(s.img, s.facts, s.broker(0))) }

func (s *script) doLease() {
	action := map[string]wire.LeaseAction{"begin": wire.BeginMaintenance, "end": wire.EndMaintenance, "abandon": wire.AbandonLease}[s.args[0]]
	d := ChangeLease(s.img, s.facts, wire.LeaseChange{Action: action, Node: int32(s.broker(1)), Operator: "ops"})
	s.commit(d.Records)
	s.printVerdict(d.Reply, d.Err)
}

func (s *script) doRoll() {
	order := wire.RollOrder{Operator: s.args[1], ByRack: s.has("by-rack"), Action: map[string]wire.RollAction{
		"plan": wire.PlanRoll, "claim": wire.ClaimRoll, "advance": wire.AdvanceRoll, "release": wire.ReleaseRoll, "abandon": wire.AbandonRoll,
	}[s.args[0]]}
	copy(order.Runner[:], s.args[1])
	var seconds time.Duration
	override(s, "silence", &seconds)
	d := DriveRoll(s.img, s.facts, order, seconds*time.Second)
	s.commit(d.Records)
	s.printVerdict(wire.StopCheck{}, d.Err)
	if rival := d.Reply.Rival; rival != nil {
		s.printf("rival: %s", *rival)
	}
	for _, step := range d.Reply.Steps {
		s.printf("step: %v", step.Nodes)
		s.printVerdict(step.Check, nil)
	}
}

// doNodes leaves out those that are up and have no lease.
func (s *script) doNodes() {
	for _, n := range DescribeNodes(s.img, s.facts).Nodes {
		if n.Lease != nil {
			s.printf("%s %d: %s, restarted=%v, awaits %q", n.Role, n.ID, n.State, n.Lease.Restarted, n.Lease.Awaits)
		} else if n.State != wire.NodeUp {
			s.printf("%s %d: %s", n.Role, n.ID, n.State)
		}
	}
}

func TestLeasesOverManyPartitions(t *testing.T) {
	s := &script{t: t, args: []string{"101,102,103"}, cluster: newCluster(t, map[string]string{"min.insync.replicas": "2"}).start("", "", "")}
	s.doVoters()
	s.create(assigned("t", slices.Repeat([][]int32{{1, 2, 3}}, maxRebalanceElections+1)...))
	s.commit(ChangeLease(s.img, s.facts, wire.LeaseChange{Action: wire.BeginMaintenance, Node: 1}).Records)
	if leads := shares(s.img)[1].leads; leads != 0 {
		t.Errorf("a broker in maintenance leads %d partitions", leads)
	}
	if risks := checkStop(s.img, s.facts, 2).Risks; len(risks) != maxNamedPartitions+1 || risks[maxNamedPartitions] != "likewise for 981 more" {
		t.Errorf("risks: %q", risks)
	}
	s.commit(ChangeLease(s.img, s.facts, wire.LeaseChange{Action: wire.EndMaintenance, Node: 1}).Records)
	for _, want := range []int{maxRebalanceElections, maxRebalanceElections + 1} {
		s.commit(TendLeases(s.img, s.facts))
		if leads := shares(s.img)[1].leads; leads != want || s.img.Lease(1) == nil {
			t.Errorf("it leads %d partitions with lease %v, want %d and the lease", leads, s.img.Lease(1), want)
		}
	}
	if s.commit(TendLeases(s.img, s.facts)); s.img.Lease(1) != nil {
		t.Error("the lease outlasts the return of its leaders")
	}
}
