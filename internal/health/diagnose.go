package health

import (
	"fmt"
	"slices"
	"time"

	"github.com/kontiki-log/kontiki/metadata"
)

// maxVoterLag is well past an election or a slow sync.
const maxVoterLag = 5 * time.Second

// Facts is all that could be learned of a cluster.
type Facts struct {
	// Leader is the active controller, or metadata.NoBroker if none answered.
	Leader metadata.BrokerID
	// Brokers are those that Census has as unfenced.
	Voters, Brokers []Contact
	// Census is the active controller's, or else the newest that a node holds.
	Census *Census
	// Holdups are the transactions that Brokers have open, oldest first.
	Holdups []Holdup
}

// Contact is what came of asking one node.
type Contact struct {
	ID      metadata.BrokerID
	Address string
	// Failure says why there is no Report.
	Failure string
	// Rebuffed says that the node was reached, and would not take the asker's security protocol or credentials.
	Rebuffed bool
	Report   Report
	// Behind is how long ago the leader last knew a voter to hold all of its log.
	Behind time.Duration
}

// LeaderUnknown holds if no leader answered, but one may be among the voters that turned the asker away.
func (f Facts) LeaderUnknown() bool {
	running, rebuffed := 0, false
	for _, v := range f.Voters {
		if rebuffed = rebuffed || v.Rebuffed; v.Rebuffed || v.Failure == "" {
			running++
		}
	}
	return f.Leader == metadata.NoBroker && rebuffed && running > len(f.Voters)/2
}

// Severity says whether a finding makes a cluster unhealthy.
type Severity string

// Only a Problem does.
const (
	Problem Severity = "problem"
	Warning Severity = "warning"
)

// Finding is one thing that is wrong.
type Finding struct {
	Severity Severity `json:"severity"`
	// Code is for scripts, and never changes.
	Code   string              `json:"code"`
	What   string              `json:"what"`
	Remedy string              `json:"remedy"`
	Nodes  []metadata.BrokerID `json:"nodes,omitempty"`
	// Count is of the partitions, topics or settings concerned, of which Examples names a few.
	Count    int      `json:"count,omitempty"`
	Examples []string `json:"examples,omitempty"`
}

// Diagnose lists the problems, causes before their effects, and then the warnings.
func Diagnose(f Facts) []Finding {
	problems := slices.Concat(f.ofQuorum(), f.ofBrokers(), f.Census.ofFailedDisks(), f.ofTiers(), f.ofSpace(Problem), f.ofDamage())
	for _, t := range f.Census.Troubles {
		problems = append(problems, t.finding())
	}
	f.Census.excuseLeased(problems)
	return slices.Concat(problems, f.ofHangingTransactions(), f.Census.ofRestore(), f.ofLongTransactions(),
		f.ofSpace(Warning), f.ofObservers(), f.Census.ofRestarts(), f.Census.ofMoves(), f.Census.ofSettings(), f.ofFiles())
}

func (f Facts) ofQuorum() (findings []Finding) {
	var down []metadata.BrokerID
	for _, v := range f.Voters {
		nodes := []metadata.BrokerID{v.ID}
		switch {
		case v.Rebuffed:
			findings = append(findings, Finding{Severity: Problem, Code: "voter-refuses", Nodes: nodes,
				What:   fmt.Sprintf("Controller %d was reached at %s, but turned kctl away: %s.", v.ID, v.Address, v.Failure),
				Remedy: "Give --controller-config the security.protocol and credentials for the controllers' listener. If it has them, check that controller and its log."})
		case v.Failure != "":
			down = append(down, v.ID)
			findings = append(findings, Finding{Severity: Problem, Code: "voter-down", Nodes: nodes,
				What:   fmt.Sprintf("Controller %d does not answer at %s: %s.", v.ID, v.Address, v.Failure),
				Remedy: "Start kcontroller there. If it runs, check its log and the network."})
		case f.isReplaced(v):
			down, findings = append(down, v.ID), append(findings, replacedVoter(v.ID))
		case v.Behind > maxVoterLag:
			findings = append(findings, Finding{Severity: Problem, Code: "voter-lagging", Nodes: nodes,
				What:   fmt.Sprintf("Controller %d runs, but is not keeping up with the leader, %d.", v.ID, f.Leader),
				Remedy: "Check its log, its disk, and that the leader can reach it. Stop no other controller meanwhile."})
		}
	}
	if f.Leader != metadata.NoBroker || f.LeaderUnknown() {
		return findings
	}
	const effect = "Brokers go on serving, but no leader can be replaced and nothing can be changed."
	up, majority := len(f.Voters)-len(down), len(f.Voters)/2+1
	lost := Finding{Severity: Problem, Code: "no-quorum", Nodes: down,
		What:   fmt.Sprintf("No quorum: %d of %s answered, and a leader needs %d. %s", up, count(len(f.Voters), "controller"), majority, effect),
		Remedy: fmt.Sprintf("Start %s on the same data as before; do not format anything. If that data is lost for good, see `kctl metadata restore --help`.", named("controller", down))}
	if up >= majority {
		lost.What = fmt.Sprintf("No quorum: %d of %s answered, but none leads. %s", up, count(len(f.Voters), "controller"), effect)
		lost.Remedy = "Try again in case of an election, then check that the controllers can reach each other."
	}
	return slices.Insert(findings, 0, lost)
}

func (f Facts) ofBrokers() (findings []Finding) {
	var fenced, stopping []metadata.BrokerID
	for _, b := range f.Census.Brokers {
		if b.Fenced {
			fenced = append(fenced, b.ID)
		} else if b.ShuttingDown {
			stopping = append(stopping, b.ID)
		}
	}
	if len(f.Census.Brokers) == 0 && f.Leader != metadata.NoBroker && !f.Census.RestorePending {
		findings = append(findings, Finding{Severity: Problem, Code: "no-brokers",
			What: "No broker has registered.", Remedy: "Start kbroker. If it runs, its log says why it cannot join."})
	}
	if len(fenced) > 0 {
		findings = append(findings, Finding{Severity: Problem, Code: "broker-fenced", Nodes: fenced,
			What:   fmt.Sprintf("Fenced, so stopped, still starting or cut off from the controllers: %s.", named("broker", fenced)),
			Remedy: "Start kbroker there. If it runs, its log says why it cannot join."})
	}
	if len(stopping) > 0 {
		findings = append(findings, Finding{Severity: Problem, Code: "broker-stopping", Nodes: stopping,
			What: fmt.Sprintf("Shutting down: %s.", named("broker", stopping)), Remedy: "Start kbroker again once it has exited."})
	}
	for _, b := range f.Brokers {
		if b.Failure != "" && !slices.Contains(stopping, b.ID) {
			findings = append(findings, Finding{Severity: Problem, Code: "broker-unreachable", Nodes: []metadata.BrokerID{b.ID},
				What:   fmt.Sprintf("Broker %d is not fenced, but does not answer at %s: %s.", b.ID, b.Address, b.Failure),
				Remedy: "Check that it runs, and that its advertised.listeners can be reached from here."})
		}
	}
	return findings
}

func (t *Trouble) finding() Finding {
	f := Finding{Severity: Problem, Nodes: slices.Concat(t.Down, t.Diskless, t.Behind), Count: t.Partitions.Count, Examples: t.Partitions.Examples}
	var state, cause string
	switch t.Condition {
	case Offline:
		f.Code, state = "partitions-offline", "offline, so neither read nor written"
	case UnderMinISR:
		f.Code, state = "partitions-under-min-isr", "under the minimum ISR, so refusing writes with acks=all"
	default:
		f.Code, state = "partitions-under-replicated", "under-replicated"
	}
	down, behind := named("broker", t.Down), named("broker", t.Behind)
	switch {
	case len(t.Diskless) > 0:
		cause, f.Remedy = t.diskCause()
	case len(t.Behind) == 0:
		cause, f.Remedy = down+" down", "Bring back "+down+"."
	case len(t.Down) > 0:
		cause, f.Remedy = down+" down, "+behind+" out of sync", "Bring back "+down+"."
	case t.Condition == Offline:
		cause, f.Remedy = "no replica on "+behind+" is known to be complete", "Try again in case of an election. If a disk was lost for good, `kctl partition revive` accepts the loss."
	default:
		cause, f.Remedy = behind+" out of sync", "After a restart, wait. If it lasts, check the log, disk and network of "+behind+"."
	}
	f.What = fmt.Sprintf("%s %s: %s.", count(f.Count, "partition"), state, cause)
	return f
}
