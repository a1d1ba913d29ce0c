package peer

import (
	"context"
	"slices"
	"sync"
	"sync/atomic"
	"time"

	"github.com/kontiki-log/kontiki/internal/wire"
)

// discoveryInterval spaces a Quorum's questions to followers during an election.
const discoveryInterval = 250 * time.Millisecond

// Roster is where a process believes the controllers to be, as the voters change (KIP-853).
// Several Quorums may share one.
type Roster struct {
	all atomic.Pointer[[]string]

	mu                   sync.Mutex
	voters, hints, seeds []string
}

// NewRoster starts from addresses that it never forgets.
func NewRoster(seeds []string) *Roster {
	r := &Roster{seeds: seeds}
	r.update(func() {})
	return r
}

// SetVoters gives the voters' addresses, in place of all that had been learned.
func (r *Roster) SetVoters(addresses []string) {
	r.update(func() { r.voters, r.hints = addresses, nil })
}

// Hint replaces the addresses that were learned from a controller which is not active.
func (r *Roster) Hint(voters []wire.VoterAddress) {
	var hints []string
	for _, named := range voters {
		hints = append(hints, named.Address)
	}
	if len(hints) > 0 {
		r.update(func() { r.hints = hints })
	}
}

func (r *Roster) update(change func()) {
	r.mu.Lock()
	defer r.mu.Unlock()
	change()
	var all []string
	for _, address := range slices.Concat(r.voters, r.hints, r.seeds) {
		if !slices.Contains(all, address) {
			all = append(all, address)
		}
	}
	if old := r.all.Load(); old == nil || !slices.Equal(*old, all) {
		r.all.Store(&all)
	}
}

// Follow returns a client of the roster's controllers. When none of them is active, it asks
// those that answered who the voters are.
func (d Dialer) Follow(r *Roster) *Quorum {
	q := d.Quorum(nil)
	q.roster = r
	return q
}

// current brings the Quorum's clients in line with its roster, and returns them.
func (q *Quorum) current() []*voter {
	q.mu.Lock()
	defer q.mu.Unlock()
	if q.roster == nil || q.life.Err() != nil || q.listed == q.roster.all.Load() {
		return q.voters
	}
	q.listed = q.roster.all.Load()
	next := make([]*voter, len(*q.listed))
	for i, address := range *q.listed {
		if at := slices.IndexFunc(q.voters, func(v *voter) bool { return v.address == address }); at >= 0 {
			next[i] = q.voters[at]
		} else {
			next[i] = &voter{Client: q.dialer.Client(address)}
		}
	}
	for _, v := range q.voters {
		if !slices.Contains(next, v) {
			v.Close()
		}
	}
	q.voters = next
	return next
}

// discover asks controllers that have just said that they are not active.
func (q *Quorum) discover(ctx context.Context, followers []*voter) {
	if q.roster == nil || len(followers) == 0 || !q.discoveries.Allow() {
		return
	}
	ctx, cancel := context.WithTimeout(ctx, quorumPatience)
	defer cancel()
	var named []wire.VoterAddress
	for _, v := range followers {
		state, _ := Ask(ctx, v, wire.VoterStatus, struct{}{}) // One that fails names nobody.
		named = append(named, state.Voters...)
	}
	q.roster.Hint(named)
}
