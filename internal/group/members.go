package group

import (
	"bytes"
	"cmp"
	"errors"
	"time"

	"github.com/twmb/franz-go/pkg/kerr"
	"github.com/twmb/franz-go/pkg/kmsg"

	"github.com/kontiki-log/kontiki/internal/config"
	"github.com/kontiki-log/kontiki/internal/coordinator"
	"github.com/kontiki-log/kontiki/internal/wire"
)

// Join serves JoinGroup.
func (s *Service) Join(c Caller, client Client, req *kmsg.JoinGroupRequest) {
	for i := range req.Protocols {
		req.Protocols[i].Metadata = bytes.Clone(req.Protocols[i].Metadata)
	}
	id, memberID, version := req.Group, req.MemberID, req.Version
	answer := func(resp *kmsg.JoinGroupResponse, err error) {
		if err != nil {
			s.explain(kmsg.JoinGroup, id, err)
			resp = &kmsg.JoinGroupResponse{ErrorCode: wire.Code(err), Generation: -1}
			if !errors.Is(err, kerr.GroupMaxSizeReached) && !kerr.IsRetriable(err) {
				resp.MemberID = memberID
			}
		}
		if resp.Protocol == nil && version < 7 {
			resp.Protocol = new("") // It cannot be null yet.
		}
		c.Reply(resp)
	}
	err := s.doNamed(id, func(m *machine, step *coordinator.Step, g *group) {
		if err := m.checkJoin(step, g, req); err != nil {
			step.ReplyAfter(g.membersEnd, func(lost error) { answer(nil, cmp.Or(lost, err)) })
			return
		}
		m.change(step, g, func() {
			g.yieldIfVacant(step)
			g.members.Join(step, client, req, answer)
		})
	})
	if err != nil {
		answer(nil, err)
	}
}

func (m *machine) checkJoin(step *coordinator.Step, g *group, req *kmsg.JoinGroupRequest) error {
	session := time.Duration(req.SessionTimeoutMillis) * time.Millisecond
	least, most := config.GroupMinSessionTimeout.Get(step.Config), config.GroupMaxSessionTimeout.Get(step.Config)
	switch {
	case session < least || session > most:
		return wire.Errorf(kerr.InvalidSessionTimeout,
			"the session timeout is %d ms; group.min.session.timeout.ms and group.max.session.timeout.ms allow %d to %d",
			req.SessionTimeoutMillis, least.Milliseconds(), most.Milliseconds())
	case req.MemberID != "" && (!m.holds(g) || g.isVacant()):
		return kerr.UnknownMemberID
	}
	// A rebalance that cannot be stored would only stop the members that are at work.
	return step.Stalled
}

// Sync serves SyncGroup.
func (s *Service) Sync(c Caller, req *kmsg.SyncGroupRequest) {
	for i := range req.GroupAssignment {
		req.GroupAssignment[i].MemberAssignment = bytes.Clone(req.GroupAssignment[i].MemberAssignment)
	}
	id := req.Group
	answer := func(resp *kmsg.SyncGroupResponse, err error) {
		if err != nil {
			s.explain(kmsg.SyncGroup, id, err)
			resp = &kmsg.SyncGroupResponse{ErrorCode: wire.Code(err)}
		}
		c.Reply(resp)
	}
	if req.Version >= 5 && (req.ProtocolType == nil || req.Protocol == nil) {
		answer(nil, wire.Errorf(kerr.InconsistentGroupProtocol, "from version 5 the request must name the protocol and its type"))
		return
	}
	err := s.doNamed(id, func(m *machine, step *coordinator.Step, g *group) {
		m.change(step, g, func() { g.members.Sync(step, req, answer) })
	})
	if err != nil {
		answer(nil, err)
	}
}

// Heartbeat serves Heartbeat.
func (s *Service) Heartbeat(c Caller, req *kmsg.HeartbeatRequest) {
	answer := func(err error) { c.Reply(&kmsg.HeartbeatResponse{ErrorCode: wire.Code(err)}) }
	err := s.doNamed(req.Group, func(m *machine, step *coordinator.Step, g *group) {
		var refusal error
		m.change(step, g, func() { refusal = g.members.Heartbeat(step, req) })
		step.ReplyAfter(g.membersEnd, func(lost error) { answer(cmp.Or(lost, refusal)) })
	})
	switch {
	case errors.Is(err, kerr.CoordinatorLoadInProgress):
		// As in Kafka, the member carries on: its session starts anew once the group has loaded.
		answer(nil)
	case err != nil:
		answer(err)
	}
}

// Leave serves LeaveGroup.
func (s *Service) Leave(c Caller, req *kmsg.LeaveGroupRequest) {
	single := req.Version < 3
	if single {
		req.Members = []kmsg.LeaveGroupRequestMember{{MemberID: req.MemberID}}
	}
	answer := func(resp *kmsg.LeaveGroupResponse, err error) {
		if err != nil {
			resp = &kmsg.LeaveGroupResponse{ErrorCode: wire.Code(err)}
		} else if single {
			resp.ErrorCode = resp.Members[0].ErrorCode
		}
		c.Reply(resp)
	}
	err := s.doNamed(req.Group, func(m *machine, step *coordinator.Step, g *group) {
		m.change(step, g, func() {
			resp, refusal := g.members.Leave(step, req)
			step.Reply(func(lost error) { answer(resp, cmp.Or(lost, refusal)) })
		})
	})
	if err != nil {
		answer(nil, err)
	}
}
