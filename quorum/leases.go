package quorum

import (
	"context"
	"time"

	"github.com/kontiki-log/kontiki/metadata"
	"github.com/kontiki-log/kontiki/quorum/internal/decide"
)

const (
	// leasePause spaces the looks at leased nodes, each of which visits every partition.
	leasePause = 50 * time.Millisecond
	// leasePoll is how often leased nodes are looked at while the image stands still,
	// as it does when a controller restarts.
	leasePoll = 100 * time.Millisecond
)

// tendLeases acts on the leases as nodes come back. It is idle while there are none.
func (r *reign) tendLeases() {
	ctx := r.pipeline.Context()
	for ctx.Err() == nil {
		changed := r.machine.Changed.Next()
		var poll <-chan time.Time
		if leased, controller := r.leasedNodes(); leased {
			r.tendLeasesOnce(ctx, controller)
			if controller {
				poll = time.After(leasePoll)
			}
			select {
			case <-time.After(leasePause):
			case <-ctx.Done():
			}
		}
		select {
		case <-changed:
		case <-poll:
		case <-ctx.Done():
		}
	}
}

// leasedNodes reports whether there is any lease, and any that waits for a controller.
func (r *reign) leasedNodes() (leased, controller bool) {
	for lease := range r.machine.Image().Leases() {
		_, votes := r.localFacts().Voters[lease.Node]
		leased, controller = true, controller || votes && !lease.Maintenance
	}
	return leased, controller
}

func (r *reign) tendLeasesOnce(ctx context.Context, census bool) {
	facts := r.localFacts
	if census {
		facts = func() decide.Facts { return r.facts(ctx) }
	}
	// Most looks find nothing to do, so they take no lock.
	if f := facts(); len(decide.TendLeases(r.machine.Image(), f)) == 0 {
		return
	}
	r.censusMu.Lock()
	defer r.censusMu.Unlock()
	f := facts()
	_, err := r.pipeline.Propose(ctx, "upkeep of stop leases", func(img *metadata.Image) []metadata.Record { return decide.TendLeases(img, f) })
	if err != nil {
		r.logFailure("cannot act on a stop lease", err)
	}
}

// facts asks the other voters, and so takes a second if one is silent.
func (r *reign) facts(ctx context.Context) decide.Facts {
	f := r.localFacts()
	for id, p := range r.node.Census(ctx) {
		voter, votes := f.Voters[metadata.BrokerID(id)]
		if !votes { // It was added meanwhile.
			continue
		}
		voter.Incarnation, voter.CaughtUp, voter.Leaving = p.Incarnation, p.CaughtUp, p.Leaving
		f.Voters[metadata.BrokerID(id)] = voter
	}
	return f
}

// localFacts takes every voter to be down.
func (r *reign) localFacts() decide.Facts {
	f := decide.Facts{
		Voters: map[metadata.BrokerID]decide.Voter{}, Active: metadata.BrokerID(r.cfg.NodeID), InSession: r.sessions.Live, Now: time.Now(),
	}
	for _, voter := range r.node.VotingMembers() {
		host, _ := hostAndPort(voter)
		f.Voters[metadata.BrokerID(voter.ID())] = decide.Voter{Host: host}
	}
	return f
}
