package decide

import (
	"fmt"
	"maps"
	"slices"

	"github.com/twmb/franz-go/pkg/kerr"

	"github.com/kontiki-log/kontiki/internal/wire"
	"github.com/kontiki-log/kontiki/metadata"
)

// countReady counts those of ids that are live, caught up and not leased, and says what ails each of the rest.
func countReady(ids []metadata.BrokerID, voters map[metadata.BrokerID]Voter, leased func(metadata.BrokerID) bool) (ready int, reasons string) {
	for _, id := range ids {
		switch v := voters[id]; {
		case leased(id):
			reasons += fmt.Sprintf("; %d has a stop lease", id)
		case v.Incarnation == metadata.UUID{} || v.Leaving:
			reasons += fmt.Sprintf("; %d is down", id)
		case !v.CaughtUp:
			reasons += fmt.Sprintf("; %d lags", id)
		default:
			ready++
		}
	}
	return ready, reasons
}

// CheckVoters refuses a set of voters that has no live, caught-up majority, since a change needs the
// new majority to commit and cannot be taken back without it. A node with a stop lease counts as
// down. The refusal is REPLICA_NOT_AVAILABLE, as time may cure it.
func CheckVoters(img *metadata.Image, voters map[metadata.BrokerID]Voter) (warnings []string, err error) {
	if len(voters) == 0 {
		return nil, wire.Errorf(kerr.InvalidRequest, "the only voter cannot be removed: add another first")
	}
	ids, majority := slices.Sorted(maps.Keys(voters)), len(voters)/2+1
	up, reasons := countReady(ids, voters, func(id metadata.BrokerID) bool { return img.Lease(id) != nil })
	if up < majority {
		return nil, wire.Errorf(kerr.ReplicaNotAvailable,
			"the voters would be %s, with %d caught up where a majority is %d%s: bring those back, or remove them first",
			joinIDs(ids), up, majority, reasons)
	}
	if up == majority {
		warnings = append(warnings, fmt.Sprintf("the quorum has no controller to spare: it needs %d of %d%s", majority, len(ids), reasons))
	}
	return warnings, nil
}

// MirrorVoters makes the image's voters, from which brokers learn them, those of raft.
func MirrorVoters(img *metadata.Image, voters []metadata.Voter) (records []metadata.Record) {
	for _, old := range img.Voters() {
		if !slices.ContainsFunc(voters, func(v metadata.Voter) bool { return v.ID == old.ID }) {
			records = append(records, metadata.RemoveVoter{ID: old.ID})
		}
	}
	for _, v := range voters {
		if !slices.Contains(img.Voters(), v) {
			records = append(records, metadata.SetVoter(v))
		}
	}
	return records
}
