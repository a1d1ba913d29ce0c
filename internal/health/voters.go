package health

import (
	"fmt"
	"slices"

	"github.com/kontiki-log/kontiki/internal/wire"
	"github.com/kontiki-log/kontiki/metadata"
)

// leaderStatus is the zero value if there is no leader.
func (f Facts) leaderStatus() wire.VoterState {
	if i := slices.IndexFunc(f.Voters, func(v Contact) bool { return v.ID == f.Leader }); i >= 0 {
		return f.Voters[i].Report.Status
	}
	return wire.VoterState{}
}

// isReplaced reports whether the controller at a voter's address runs on another disk than the voter did.
func (f Facts) isReplaced(v Contact) bool {
	own := v.Report.Status
	return own.Role == wire.RoleObserver && (f.Leader == metadata.NoBroker || slices.ContainsFunc(f.leaderStatus().Observers,
		func(o wire.VoterAddress) bool { return o.ID == own.NodeID && o.Directory == own.Directory }))
}

func replacedVoter(id metadata.BrokerID) Finding {
	return Finding{Severity: Problem, Code: "voter-replaced", Nodes: []metadata.BrokerID{id},
		What:   fmt.Sprintf("Controller %d runs on a new disk, and cannot vote.", id),
		Remedy: fmt.Sprintf("While there is a leader, run `kctl quorum remove %d --yes`, then `kctl quorum add %[1]d`.", id)}
}

// ofObservers leaves out those that stand in for a voter.
func (f Facts) ofObservers() []Finding {
	var idle []metadata.BrokerID
	for _, o := range f.leaderStatus().Observers {
		if id := metadata.BrokerID(o.ID); !slices.ContainsFunc(f.Voters, func(v Contact) bool { return v.ID == id }) {
			idle = append(idle, id)
		}
	}
	if idle = slices.Compact(idle); len(idle) == 0 {
		return nil
	}
	return []Finding{{Severity: Warning, Code: "controller-not-voting", Nodes: idle,
		What:   fmt.Sprintf("Registered, but with no vote: %s.", named("controller", idle)),
		Remedy: "Run `kctl quorum add ID`, or stop the controller and run `kctl quorum remove ID --yes`."}}
}
