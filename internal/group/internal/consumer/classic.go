package consumer

import (
	"cmp"
	"slices"
	"time"

	"github.com/twmb/franz-go/pkg/kerr"
	"github.com/twmb/franz-go/pkg/kmsg"

	"github.com/kontiki-log/kontiki/internal/config"
	"github.com/kontiki-log/kontiki/internal/coordinator"
	"github.com/kontiki-log/kontiki/internal/group/internal/member"
	"github.com/kontiki-log/kontiki/internal/wire"
	"github.com/kontiki-log/kontiki/metadata"
)

// firstKnownIDVersion is the first version of JoinGroup in which a member fetches its ID before it joins (KIP-394).
const firstKnownIDVersion = 4

// Join serves a classic member. It is never the leader, and waits for no other member:
// its join is a heartbeat that says what it owns, and its sync collects the result.
func (g *Group) Join(step *coordinator.Step, client member.Client, req *kmsg.JoinGroupRequest, reply func(*kmsg.JoinGroupResponse, error)) {
	resp, err := g.join(step, client, req)
	member.Answer(step, reply, resp, err)
}

func (g *Group) join(step *coordinator.Step, client member.Client, req *kmsg.JoinGroupRequest) (*kmsg.JoinGroupResponse, error) {
	if err := g.checkClassicJoin(step, req); err != nil {
		return nil, err
	}
	resp := kmsg.NewPtrJoinGroupResponse()
	resp.MemberID = idOrNew(req.MemberID)
	if req.MemberID == "" && req.InstanceID == nil && req.Version >= firstKnownIDVersion {
		resp.ErrorCode = kerr.MemberIDRequired.Code
		return resp, nil
	}
	sent, err := readSubscription(step.Image, req.Protocols[0].Metadata)
	if err != nil {
		return nil, wire.Errorf(kerr.InconsistentGroupProtocol, "The member's subscription cannot be used: %v", err)
	}
	old := g.predecessor(resp.MemberID, req.InstanceID)
	c := requestedByJoin(old, client, req, sent)
	if err := g.checkSize(step, old, resp.MemberID, &c); err != nil {
		return nil, err
	}

	m, isNew := g.admit(step, resp.MemberID, req.InstanceID)
	resubscribed := g.update(step, m, isNew, c)
	g.retarget(step, g.settings(step).AssignmentInterval)
	g.reconcile(step, m, sent.owned, resubscribed)
	g.renewClassicSession(step, m)
	g.expectAction(step, m)

	resp.Generation, resp.ProtocolType, resp.Protocol = m.epoch, new(Type), new(req.Protocols[0].Name)
	return resp, nil
}

func requestedByJoin(m *participant, client member.Client, req *kmsg.JoinGroupRequest, sent embeddedSubscription) (c change) {
	if m != nil {
		c.profile = m.profile
	}
	c.setInstanceID(req.InstanceID)
	c.interest, c.client, c.rack, c.rebalanceTimeoutMillis = sent.interest, client, cmp.Or(sent.rack, c.rack), req.RebalanceTimeoutMillis
	if req.Version == 0 {
		c.rebalanceTimeoutMillis = req.SessionTimeoutMillis
	}
	c.classic = &classicProfile{sessionTimeoutMillis: req.SessionTimeoutMillis, protocols: req.Protocols}
	return c
}

func (g *Group) checkClassicJoin(step *coordinator.Step, req *kmsg.JoinGroupRequest) error {
	if config.GroupConsumerMigrationPolicy.Get(step.Config) == "disabled" {
		return wire.Errorf(kerr.InconsistentGroupProtocol, "Group %s uses the consumer protocol, and group.consumer.migration.policy is disabled.", g.id)
	}
	if err := g.checkRoom(step, req.MemberID, req.InstanceID); err != nil {
		return err
	}
	if _, shared := g.sharedProtocol(req.Protocols); !shared || req.ProtocolType != Type {
		return wire.Errorf(kerr.InconsistentGroupProtocol, "The member has no protocol in common with the classic members of group %s.", g.id)
	}
	if req.MemberID != "" && req.InstanceID != nil {
		if _, err := g.find(req.MemberID, req.InstanceID); err != nil {
			return err
		}
	}
	for _, offered := range req.Protocols {
		if len(offered.Name) > member.MaxTextBytes {
			return tooLong(offered.Name)
		}
	}
	return checkLimits(nil, &req.MemberID, req.InstanceID)
}

// sharedProtocol is the first of those offered that every classic member supports.
// There must always be one, so that the group can turn classic again.
func (g *Group) sharedProtocol(offered []kmsg.JoinGroupRequestProtocol) (name string, ok bool) {
	// A name's count rises only if all the members before had it, and once for each, however often they list it.
	supporters, members := map[string]int{}, 0
	for _, m := range g.members {
		if m.classic == nil {
			continue
		}
		for _, p := range m.classic.protocols {
			if supporters[p.Name] == members {
				supporters[p.Name]++
			}
		}
		members++
	}
	i := slices.IndexFunc(offered, func(p kmsg.JoinGroupRequestProtocol) bool { return supporters[p.Name] == members })
	if i < 0 {
		return "", false
	}
	return offered[i].Name, true
}

func (g *Group) findClassic(memberID string, instanceID *string, generation int32) (*participant, error) {
	m, err := g.find(memberID, instanceID)
	switch {
	case err != nil:
		return nil, err
	case m.classic == nil:
		return nil, wire.Errorf(kerr.UnknownMemberID, "Member %s does not use the classic protocol.", m.id)
	case generation != m.epoch:
		return nil, m.wrongEpoch(generation)
	}
	return m, nil
}

// Sync gives a classic member its partitions.
func (g *Group) Sync(step *coordinator.Step, req *kmsg.SyncGroupRequest, reply func(*kmsg.SyncGroupResponse, error)) {
	resp, err := g.sync(step, req)
	member.Answer(step, reply, resp, err)
}

func (g *Group) sync(step *coordinator.Step, req *kmsg.SyncGroupRequest) (*kmsg.SyncGroupResponse, error) {
	m, err := g.findClassic(req.MemberID, req.InstanceID, req.Generation)
	if err != nil {
		return nil, err
	}
	if req.ProtocolType != nil && *req.ProtocolType != Type || req.Protocol != nil && *req.Protocol != m.classic.protocols[0].Name {
		return nil, wire.Errorf(kerr.InconsistentGroupProtocol, "Member %s joined with protocol %s of type %s.", m.id, m.classic.protocols[0].Name, Type)
	}
	// One that has partitions to give up must hear which, however old its epoch.
	if m.epoch < g.assignmentEpoch && m.state != unrevoked {
		return nil, g.askToRejoin(step, m)
	}
	m.mustActBy = time.Time{}
	g.renewClassicSession(step, m)
	return &kmsg.SyncGroupResponse{
		ProtocolType: req.ProtocolType, Protocol: req.Protocol,
		MemberAssignment: embeddedAssignment(step.Image, m.assigned.partitions(), m.classic.embeddedVersion()),
	}, nil
}

// Heartbeat tells a classic member to join again whenever that would take it nearer its target.
func (g *Group) Heartbeat(step *coordinator.Step, req *kmsg.HeartbeatRequest) error {
	m, err := g.findClassic(req.MemberID, req.InstanceID, req.Generation)
	if err != nil {
		return err
	}
	g.renewClassicSession(step, m)
	// There may be no member of the consumer protocol whose heartbeat would do it.
	g.retarget(step, g.settings(step).AssignmentInterval)
	if m.epoch < g.assignmentEpoch || m.state == unrevoked || m.state == unreleased && !g.awaitsAnother(m) {
		return g.askToRejoin(step, m)
	}
	return nil
}

func (g *Group) awaitsAnother(m *participant) bool {
	return slices.ContainsFunc(m.target, func(id metadata.PartitionID) bool { return !m.assigned.has(id) && g.isHeldByAnother(m, id) })
}

func (g *Group) askToRejoin(step *coordinator.Step, m *participant) error {
	if m.mustActBy.IsZero() {
		g.expectAction(step, m)
	}
	return kerr.RebalanceInProgress
}

// Leave removes members of either protocol, which is how tools remove static ones.
func (g *Group) Leave(step *coordinator.Step, req *kmsg.LeaveGroupRequest) (*kmsg.LeaveGroupResponse, error) {
	resp := kmsg.NewPtrLeaveGroupResponse()
	var leaving []*participant
	for _, asked := range req.Members {
		memberID := asked.MemberID
		if m := g.staticMember(asked.InstanceID); m != nil && memberID == "" {
			memberID = m.id
		}
		m, err := g.find(memberID, asked.InstanceID)
		if err == nil {
			leaving = append(leaving, m)
		}
		resp.Members = append(resp.Members, kmsg.LeaveGroupResponseMember{MemberID: asked.MemberID, InstanceID: asked.InstanceID, ErrorCode: wire.Code(err)})
	}
	for _, m := range leaving {
		if g.members[m.id] == m {
			g.remove(step, m)
		}
	}
	g.advance(step)
	return resp, nil
}
