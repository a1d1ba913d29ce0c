package classic

import (
	"bytes"
	"slices"
	"time"

	"github.com/twmb/franz-go/pkg/kerr"
	"github.com/twmb/franz-go/pkg/kmsg"

	"github.com/kontiki-log/kontiki/internal/coordinator"
	"github.com/kontiki-log/kontiki/internal/group/internal/member"
	"github.com/kontiki-log/kontiki/internal/wire"
)

// newMemberTimeout ends the first JoinGroup of a member, whose client may have given
// up and come back under another ID. It is Kafka's figure.
const newMemberTimeout = 5 * time.Minute

// Join answers at once, or when the rebalance has gathered its members.
func (g *Group) Join(step *coordinator.Step, client member.Client, req *kmsg.JoinGroupRequest, reply func(*kmsg.JoinGroupResponse, error)) {
	if err := g.join(step, applicant(client, req), req, reply); err != nil {
		member.Answer(step, reply, nil, err)
	}
}

// applicant is the member that req describes.
func applicant(client member.Client, req *kmsg.JoinGroupRequest) *participant {
	p := &participant{
		id: req.MemberID, instanceID: req.InstanceID, client: client,
		sessionTimeout: member.Millis(req.SessionTimeoutMillis), rebalanceTimeout: member.Millis(req.RebalanceTimeoutMillis),
	}
	if req.Version == 0 {
		p.rebalanceTimeout = p.sessionTimeout
	}
	seen := map[string]bool{}
	for _, offered := range req.Protocols {
		if !seen[offered.Name] {
			seen[offered.Name] = true
			p.protocols = append(p.protocols, kmsg.JoinGroupRequestProtocol{Name: offered.Name, Metadata: offered.Metadata})
		}
	}
	p.measure()
	return p
}

func (g *Group) join(step *coordinator.Step, p *participant, req *kmsg.JoinGroupRequest, reply func(*kmsg.JoinGroupResponse, error)) error {
	if err := checkNames(req); err != nil {
		return err
	}
	known := g.byID[p.id]
	if p.id == "" && p.instanceID != nil {
		known = g.byInstance[*p.instanceID]
	}
	if err := g.checkSize(step, known); err != nil {
		if known != nil {
			g.remove(step, known)
		}
		delete(g.pending, p.id)
		g.completeIfJoined(step)
		return err
	}
	if err := g.checkProtocols(req); err != nil {
		return err
	}
	if err := g.checkBytes(step, p, known); err != nil {
		return err
	}
	_, isPending := g.pending[p.id]
	switch {
	case p.id == "" && known != nil:
		g.replace(step, known, p, req.Version, reply)
	case p.id == "" && p.instanceID == nil && req.Version >= 4:
		return g.issueID(step, p, reply)
	case p.id == "" || isPending && p.instanceID == nil:
		g.admit(step, p, req.ProtocolType, reply)
	default:
		if _, err := g.find(p.id, p.instanceID); err != nil {
			return err
		}
		g.rejoin(step, known, p, reply)
	}
	return nil
}

func (g *Group) checkProtocols(req *kmsg.JoinGroupRequest) error {
	shared := func(offered kmsg.JoinGroupRequestProtocol) bool { return g.allSupport(offered.Name) }
	switch {
	case req.ProtocolType == "" || len(req.Protocols) == 0:
		return wire.Errorf(kerr.InconsistentGroupProtocol, "a member must name its protocol type and at least one protocol")
	case g.state != empty && req.ProtocolType != g.protocolType:
		return wire.Errorf(kerr.InconsistentGroupProtocol, "the protocol type is %.200q, but the group's is %.200q", req.ProtocolType, g.protocolType)
	case !slices.ContainsFunc(req.Protocols, shared):
		return wire.Errorf(kerr.InconsistentGroupProtocol, "the member offers no protocol that all others do; its first is %.200q, and the group uses %.200q",
			req.Protocols[0].Name, g.protocol)
	}
	return nil
}

// newID starts with the instance ID, by which some clients know a static leader.
func (p *participant) newID() string {
	if p.instanceID != nil {
		return member.NewID(*p.instanceID)
	}
	return member.NewID(p.client.ID)
}

// issueID makes a client come back with an ID, so that its retries add no members (KIP-394).
func (g *Group) issueID(step *coordinator.Step, p *participant, reply func(*kmsg.JoinGroupResponse, error)) error {
	if len(g.pending) >= maxPendingMembers {
		return wire.Errorf(kerr.CoordinatorLoadInProgress, "%d member IDs have been given out and not used, which is the limit", maxPendingMembers)
	}
	if g.pending == nil {
		g.pending = map[string]time.Time{}
	}
	id := p.newID()
	g.pending[id] = g.wakeAt(step.Now.Add(p.sessionTimeout))
	member.Answer(step, reply, &kmsg.JoinGroupResponse{ErrorCode: kerr.MemberIDRequired.Code, Generation: -1, MemberID: id}, nil)
	return nil
}

func (g *Group) admit(step *coordinator.Step, p *participant, protocolType string, reply func(*kmsg.JoinGroupResponse, error)) {
	if p.id == "" {
		p.id = p.newID()
	}
	delete(g.pending, p.id)
	g.protocolType, g.grew = protocolType, true
	p.isNew, p.expires = true, g.wakeAt(step.Now.Add(newMemberTimeout))
	g.add(p)
	g.park(step, p, reply)
}

// rejoin starts no rebalance for a member that may only have missed its reply. The
// leader of a stable group joins to ask for one, as when a topic has grown.
func (g *Group) rejoin(step *coordinator.Step, p, asked *participant, reply func(*kmsg.JoinGroupResponse, error)) {
	unchanged := slices.EqualFunc(p.protocols, asked.protocols, func(a, b kmsg.JoinGroupRequestProtocol) bool {
		return a.Name == b.Name && bytes.Equal(a.Metadata, b.Metadata)
	})
	if unchanged && (g.state == completing || g.state == stable && p != g.leader) {
		g.renew(step, p)
		member.Answer(step, reply, g.joinResponse(p), nil)
		return
	}
	g.update(p, asked)
	g.park(step, p, reply)
}

// replace gives a static member's place to its new process, and fences the old one (KIP-345).
func (g *Group) replace(step *coordinator.Step, p, asked *participant, version int16, reply func(*kmsg.JoinGroupResponse, error)) {
	g.answerJoin(step, p, nil, kerr.FencedInstanceID)
	g.answerSync(step, p, kerr.FencedInstanceID)
	oldLeader := g.leader.id
	delete(g.byID, p.id)
	p.id = asked.newID()
	g.byID[p.id] = p
	g.update(p, asked)
	g.renew(step, p)
	// While the group completes, the leader may be assigning to the old ID.
	if g.state != stable || g.elect() != g.protocol {
		g.park(step, p, reply)
		return
	}
	g.Store(step)
	// A leader must not assign again. From version 9 it can be told so (KIP-814); before, it is not told that it leads.
	resp := g.joinResponse(p)
	if version >= 9 {
		resp.SkipAssignment = p == g.leader
	} else {
		resp.LeaderID, resp.Members = oldLeader, nil
	}
	member.Answer(step, reply, resp, nil)
}

func (g *Group) update(p, asked *participant) {
	g.count(p, -1)
	p.client, p.protocols, p.sessionTimeout, p.rebalanceTimeout = asked.client, asked.protocols, asked.sessionTimeout, asked.rebalanceTimeout
	p.measure()
	g.count(p, 1)
}

// park holds a JoinGroup until the next generation begins.
func (g *Group) park(step *coordinator.Step, p *participant, reply func(*kmsg.JoinGroupResponse, error)) {
	g.answerJoin(step, p, nil, kerr.RebalanceInProgress)
	p.join = reply
	g.joined++
	g.rebalance(step)
}

// answerJoin completes the member's parked JoinGroup, if it has one.
func (g *Group) answerJoin(step *coordinator.Step, p *participant, resp *kmsg.JoinGroupResponse, refusal error) {
	if p.join != nil {
		member.Answer(step, p.join, resp, refusal)
		p.join = nil
		g.joined--
	}
}

func (g *Group) joinResponse(p *participant) *kmsg.JoinGroupResponse {
	resp := &kmsg.JoinGroupResponse{
		Generation: g.generation, ProtocolType: new(g.protocolType), Protocol: new(g.protocol), LeaderID: g.leader.id, MemberID: p.id,
	}
	if p == g.leader {
		resp.Members = make([]kmsg.JoinGroupResponseMember, len(g.members))
		for i, other := range g.members {
			offered, _ := other.metadata(g.protocol)
			resp.Members[i] = kmsg.JoinGroupResponseMember{MemberID: other.id, InstanceID: other.instanceID, ProtocolMetadata: offered}
		}
	}
	return resp
}
