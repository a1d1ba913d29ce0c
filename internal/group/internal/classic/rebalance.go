package classic

import (
	"slices"
	"time"

	"github.com/twmb/franz-go/pkg/kerr"

	"github.com/kontiki-log/kontiki/internal/config"
	"github.com/kontiki-log/kontiki/internal/coordinator"
)

// minRetryWait keeps a rebalance timeout of zero from spinning the timer.
const minRetryWait = time.Second

// rebalance follows any change of the members.
func (g *Group) rebalance(step *coordinator.Step) {
	if g.state == preparing {
		g.completeIfJoined(step)
		return
	}
	for _, p := range g.members {
		g.answerSync(step, p, kerr.RebalanceInProgress)
		p.owesSync = false
	}
	first := g.state == empty
	g.interrupted = g.state == completing
	g.enter(step, preparing)
	limit := step.Now.Add(g.rebalanceTimeout())
	switch delay := config.GroupInitialRebalanceDelay.Get(step.Config); {
	case !first:
		g.phaseEnd = g.wakeAt(limit)
		g.completeIfJoined(step)
	case delay > 0:
		g.phaseEnd, g.gatherUntil, g.grew = g.wakeAt(step.Now.Add(delay)), limit, false
	default:
		g.completeJoin(step)
	}
}

func (g *Group) rebalanceTimeout() (longest time.Duration) {
	for _, p := range g.members {
		longest = max(longest, p.rebalanceTimeout)
	}
	return longest
}

func (g *Group) completeIfJoined(step *coordinator.Step) {
	gathering := !g.gatherUntil.IsZero() && len(g.members) > 0
	if g.state == preparing && !gathering && g.joined == len(g.members) && len(g.pending) == 0 {
		g.completeJoin(step)
	}
}

// endJoinPhase waits on if the first rebalance is still drawing members (KIP-134).
func (g *Group) endJoinPhase(step *coordinator.Step) {
	if left := g.gatherUntil.Sub(step.Now); g.grew && left > 0 {
		g.phaseEnd, g.grew = g.wakeAt(step.Now.Add(min(left, config.GroupInitialRebalanceDelay.Get(step.Config)))), false
		return
	}
	g.completeJoin(step)
}

// completeJoin starts the next generation. Static members stay in it though they have not joined.
func (g *Group) completeJoin(step *coordinator.Step) {
	g.phaseEnd, g.gatherUntil = time.Time{}, time.Time{}
	g.removeAll(step, func(p *participant) bool { return p.join == nil && p.instanceID == nil })
	if len(g.members) == 0 {
		g.generation, g.protocol = g.generation+1, ""
		g.enter(step, empty)
		g.resetDue()
		g.Store(step)
		return
	}
	if g.joined == 0 {
		g.phaseEnd = g.wakeAt(step.Now.Add(max(g.rebalanceTimeout(), minRetryWait)))
		return
	}
	if g.leader.join == nil {
		g.leader = g.members[slices.IndexFunc(g.members, func(p *participant) bool { return p.join != nil })]
	}
	g.generation, g.protocol, g.topics = g.generation+1, g.elect(), nil
	g.enter(step, completing)
	g.phaseEnd = g.wakeAt(step.Now.Add(g.rebalanceTimeout()))
	for _, p := range g.members {
		g.answerJoin(step, p, g.joinResponse(p), nil)
		p.isNew, p.owesSync = false, true
		g.renew(step, p)
	}
}

// elect gives each member a vote, for its favourite among the protocols that all offer.
// The leader's order breaks a tie.
func (g *Group) elect() (winner string) {
	votes := map[string]int{}
	for _, p := range g.members {
		for _, offered := range p.protocols {
			if g.allSupport(offered.Name) {
				votes[offered.Name]++
				break
			}
		}
	}
	most := 0
	for _, offered := range g.leader.protocols {
		if votes[offered.Name] > most {
			winner, most = offered.Name, votes[offered.Name]
		}
	}
	return winner
}
