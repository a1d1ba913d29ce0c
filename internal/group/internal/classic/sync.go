package classic

import (
	"github.com/twmb/franz-go/pkg/kerr"
	"github.com/twmb/franz-go/pkg/kmsg"

	"github.com/kontiki-log/kontiki/internal/coordinator"
	"github.com/kontiki-log/kontiki/internal/group/internal/member"
	"github.com/kontiki-log/kontiki/internal/wire"
)

// Sync answers with the member's assignment, once the leader's has been stored.
func (g *Group) Sync(step *coordinator.Step, req *kmsg.SyncGroupRequest, reply func(*kmsg.SyncGroupResponse, error)) {
	p, err := g.checkSync(step, req)
	if err != nil {
		member.Answer(step, reply, nil, err)
		return
	}
	g.answerSync(step, p, kerr.RebalanceInProgress)
	p.sync, p.owesSync = reply, false
	switch {
	case g.state == stable:
		g.answerSync(step, p, nil)
	case p == g.leader:
		g.assign(step, req.GroupAssignment)
	}
}

func (g *Group) checkSync(step *coordinator.Step, req *kmsg.SyncGroupRequest) (*participant, error) {
	p, err := g.findCurrent(req.MemberID, req.InstanceID, req.Generation)
	switch {
	case err != nil:
		return nil, err
	case req.ProtocolType != nil && *req.ProtocolType != g.protocolType,
		req.Protocol != nil && g.protocol != "" && *req.Protocol != g.protocol:
		return nil, wire.Errorf(kerr.InconsistentGroupProtocol, "the group's protocol is %.200q, of type %.200q", g.protocol, g.protocolType)
	case g.state == preparing:
		return nil, kerr.RebalanceInProgress
	case g.state == stable || p != g.leader:
		return p, nil
	}
	total := 0
	for _, given := range req.GroupAssignment {
		total += len(given.MemberAssignment)
	}
	if limit := member.MaxBytes(step); total > limit {
		return nil, wire.Errorf(kerr.MessageTooLarge, "the assignments have %d bytes; the limit is %d", total, limit)
	}
	return p, step.Stalled
}

func (g *Group) assign(step *coordinator.Step, assignments []kmsg.SyncGroupRequestGroupAssignment) {
	for _, p := range g.members {
		p.assignment = nil
	}
	for _, given := range assignments {
		if p := g.byID[given.MemberID]; p != nil {
			p.assignment = given.MemberAssignment
		}
	}
	g.interrupted = false
	g.enter(step, stable)
	g.Store(step)
	for _, p := range g.members {
		g.answerSync(step, p, nil)
	}
}

// answerSync completes the member's parked SyncGroup, if it has one.
func (g *Group) answerSync(step *coordinator.Step, p *participant, refusal error) {
	if p.sync == nil {
		return
	}
	var resp *kmsg.SyncGroupResponse
	if refusal == nil {
		resp = &kmsg.SyncGroupResponse{ProtocolType: new(g.protocolType), Protocol: new(g.protocol), MemberAssignment: p.assignment}
	}
	member.Answer(step, p.sync, resp, refusal)
	p.sync = nil
	g.renew(step, p)
}
