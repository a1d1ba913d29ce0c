package group

import (
	"cmp"
	"slices"

	"github.com/twmb/franz-go/pkg/kerr"
	"github.com/twmb/franz-go/pkg/kmsg"

	"github.com/kontiki-log/kontiki/internal/config"
	"github.com/kontiki-log/kontiki/internal/coordinator"
	"github.com/kontiki-log/kontiki/internal/group/internal/consumer"
	"github.com/kontiki-log/kontiki/internal/wire"
	"github.com/kontiki-log/kontiki/metadata"
)

// ConsumerHeartbeat serves ConsumerGroupHeartbeat.
func (s *Service) ConsumerHeartbeat(c Caller, client Client, req *kmsg.ConsumerGroupHeartbeatRequest) {
	answer := func(resp *kmsg.ConsumerGroupHeartbeatResponse, err error) {
		if err != nil {
			resp = &kmsg.ConsumerGroupHeartbeatResponse{ErrorCode: wire.Code(err), ErrorMessage: wire.Message(err)}
		}
		c.Reply(resp)
	}
	var matches *consumer.Matches
	var unmatched bool
	viewer := viewerOf(c)
	serve := func(m *machine, step *coordinator.Step, g *group) {
		members, _ := g.members.(*consumer.Group)
		if unmatched = matches == nil && members.NeedsMatches(req); unmatched {
			return
		}
		m.change(step, g, func() {
			resp, refusal := m.consumerHeartbeat(step, g, client, req, matches, viewer)
			step.Reply(func(lost error) { answer(resp, cmp.Or(lost, refusal)) })
		})
	}
	err := s.do(req.Group, serve)
	if unmatched {
		matches = consumer.Match(*req.SubscribedTopicRegex, s.image.Load())
		err = s.do(req.Group, serve)
	}
	if err != nil {
		answer(nil, err)
	}
}

func (m *machine) consumerHeartbeat(
	step *coordinator.Step, g *group, client Client, req *kmsg.ConsumerGroupHeartbeatRequest, matches *consumer.Matches, viewer Viewer,
) (*kmsg.ConsumerGroupHeartbeatResponse, error) {
	members, err := m.consumers(g)
	if refusal := cmp.Or(checkConsumerProtocol(step), consumer.Validate(step.Config, req, members)); refusal != nil {
		return nil, refusal
	}
	if joins := req.MemberEpoch == 0; joins && members == nil {
		members, err = g.upgrade(step, client, req)
	}
	if err != nil {
		return nil, err
	}
	members.UseMatches(matches)
	defer members.UseMatches(nil)
	members.UseViewer(viewer)
	defer members.UseViewer(nil)
	return members.ConsumerHeartbeat(step, client, req)
}

func checkConsumerProtocol(step *coordinator.Step) error {
	if !slices.Contains(config.GroupCoordinatorRebalanceProtocols.Get(step.Config), consumer.Type) {
		return wire.Errorf(kerr.UnsupportedVersion, "The consumer protocol is not among the broker's group.coordinator.rebalance.protocols.")
	}
	return nil
}

// consumers returns the members of a group of the consumer protocol.
func (m *machine) consumers(g *group) (*consumer.Group, error) {
	if members, ok := g.members.(*consumer.Group); ok {
		return members, nil
	}
	if !m.holds(g) {
		return nil, notFound(g.id)
	}
	return nil, wire.Errorf(kerr.GroupIDNotFound, "Group %s is not a consumer group.", g.id)
}

// followTopics tells the groups that the broker assigns for which topics have come, gone or grown.
func (m *machine) followTopics(step *coordinator.Step, d metadata.Delta) {
	before := m.image
	if m.image = step.Image; len(m.groups) == 0 {
		return
	}
	changed := consumer.ChangedTopics(before, step.Image, d)
	if len(changed) == 0 {
		return
	}
	room := budget{step: step}
	for _, g := range m.inOrder(func(g *group) bool { return g.members.Type() == consumer.Type }) {
		m.change(step, g, func() { g.members.(*consumer.Group).TopicsChanged(step, changed) })
		room.renew()
	}
}
