package classic

import (
	"maps"
	"time"

	"github.com/twmb/franz-go/pkg/kerr"
	"github.com/twmb/franz-go/pkg/kmsg"

	"github.com/kontiki-log/kontiki/internal/config"
	"github.com/kontiki-log/kontiki/internal/coordinator"
	"github.com/kontiki-log/kontiki/internal/wire"
)

// Start gives every member of a restored group a full session.
func (g *Group) Start(step *coordinator.Step) {
	for _, p := range g.members {
		g.renew(step, p)
	}
	if len(g.members) > config.GroupMaxSize.Get(step.Config) {
		g.rebalance(step)
	}
}

// Heartbeat keeps a member's session alive, and is how it learns of a rebalance.
func (g *Group) Heartbeat(step *coordinator.Step, req *kmsg.HeartbeatRequest) error {
	p, err := g.findCurrent(req.MemberID, req.InstanceID, req.Generation)
	if err != nil {
		return err
	}
	g.renew(step, p)
	if g.state == preparing {
		return kerr.RebalanceInProgress
	}
	return nil
}

// Leave removes req.Members. An instance ID alone is enough to name a static one.
func (g *Group) Leave(step *coordinator.Step, req *kmsg.LeaveGroupRequest) (*kmsg.LeaveGroupResponse, error) {
	resp := &kmsg.LeaveGroupResponse{Members: make([]kmsg.LeaveGroupResponseMember, len(req.Members))}
	before := len(g.members)
	for i, who := range req.Members {
		err := g.leave(step, who.MemberID, who.InstanceID)
		resp.Members[i] = kmsg.LeaveGroupResponseMember{MemberID: who.MemberID, InstanceID: who.InstanceID, ErrorCode: wire.Code(err)}
	}
	if len(g.members) < before {
		g.rebalance(step)
	} else {
		g.completeIfJoined(step)
	}
	return resp, nil
}

func (g *Group) leave(step *coordinator.Step, memberID string, instanceID *string) error {
	if _, ok := g.pending[memberID]; ok {
		delete(g.pending, memberID)
		return nil
	}
	if memberID == "" && instanceID != nil && g.byInstance[*instanceID] != nil {
		memberID = g.byInstance[*instanceID].id
	}
	p, err := g.find(memberID, instanceID)
	if err == nil {
		g.remove(step, p)
	}
	return err
}

// Deadline is when Tick is next due, or the zero time.
func (g *Group) Deadline() time.Time { return g.due }

// Tick removes those who have been silent for too long, and ends a phase that is overdue.
func (g *Group) Tick(step *coordinator.Step) {
	over := func(at time.Time) bool { return !at.IsZero() && !at.After(step.Now) }
	maps.DeleteFunc(g.pending, func(_ string, expires time.Time) bool { return over(expires) })
	if g.removeAll(step, func(p *participant) bool { return over(p.deadline()) }) {
		g.rebalance(step)
	}
	g.completeIfJoined(step)
	switch {
	case !over(g.phaseEnd):
	case g.state == preparing:
		g.endJoinPhase(step)
	default:
		g.phaseEnd = time.Time{}
		if g.removeAll(step, func(p *participant) bool { return p.owesSync }) {
			g.rebalance(step)
		}
	}
	g.resetDue()
}

// deadline is zero while the member waits for us.
func (p *participant) deadline() time.Time {
	if !p.isNew && (p.join != nil || p.sync != nil) {
		return time.Time{}
	}
	return p.expires
}

func (g *Group) renew(step *coordinator.Step, p *participant) {
	if !p.isNew {
		p.expires = g.wakeAt(step.Now.Add(p.sessionTimeout))
	}
}

// wakeAt makes sure of a Tick by the time that it returns.
func (g *Group) wakeAt(at time.Time) time.Time {
	if !at.IsZero() && (g.due.IsZero() || at.Before(g.due)) {
		g.due = at
	}
	return at
}

func (g *Group) resetDue() {
	g.due = g.phaseEnd
	for _, p := range g.members {
		g.wakeAt(p.deadline())
	}
	for _, expires := range g.pending {
		g.wakeAt(expires)
	}
}
