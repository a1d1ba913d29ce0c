package consumer

import (
	"time"

	"github.com/kontiki-log/kontiki/internal/coordinator"
	"github.com/kontiki-log/kontiki/internal/group/internal/member"
)

// Deadline is when Tick is next due, or the zero time.
func (g *Group) Deadline() time.Time { return g.due }

// Tick removes the members whose time is up.
func (g *Group) Tick(step *coordinator.Step) {
	if g.due.IsZero() || step.Now.Before(g.due) {
		return
	}
	g.due = time.Time{}
	for _, m := range g.sortedMembers() {
		deadline := earlier(m.sessionEnds, m.mustActBy)
		if step.Now.Before(deadline) {
			g.due = earlier(g.due, deadline)
		} else {
			g.remove(step, m)
		}
	}
	g.advance(step)
}

// earlier takes the zero time for never.
func earlier(a, b time.Time) time.Time {
	if a.IsZero() || !b.IsZero() && b.Before(a) {
		return b
	}
	return a
}

func (g *Group) renewSession(step *coordinator.Step, m *participant, timeout time.Duration) {
	m.sessionEnds = step.Now.Add(timeout)
	g.due = earlier(g.due, m.sessionEnds)
}

// expectAction gives a member its rebalance timeout, from now.
func (g *Group) expectAction(step *coordinator.Step, m *participant) {
	m.mustActBy = step.Now.Add(member.Millis(m.rebalanceTimeoutMillis))
	g.due = earlier(g.due, m.mustActBy)
}

func (g *Group) timeRevocation(step *coordinator.Step, m *participant) {
	if m.mustActBy = (time.Time{}); len(m.revoking) > 0 {
		g.expectAction(step, m)
	}
}

// startTimers gives every member its full time, since none could reach this group before.
func (g *Group) startTimers(step *coordinator.Step) {
	timeout := g.settings(step).SessionTimeout
	for _, m := range g.members {
		if m.classic != nil {
			g.renewClassicSession(step, m)
		} else {
			g.renewSession(step, m, timeout)
			g.timeRevocation(step, m)
		}
	}
}

func (g *Group) renewClassicSession(step *coordinator.Step, m *participant) {
	g.renewSession(step, m, member.Millis(m.classic.sessionTimeoutMillis))
}
