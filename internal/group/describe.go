package group

import (
	"cmp"
	"slices"
	"strings"
	"sync"

	"github.com/twmb/franz-go/pkg/kerr"
	"github.com/twmb/franz-go/pkg/kmsg"

	"github.com/kontiki-log/kontiki/internal/coordinator"
	"github.com/kontiki-log/kontiki/internal/wire"
)

// groupOperations is all that applies to a group. Without an authorizer, every caller may do it.
const groupOperations = 1<<kmsg.ACLOperationRead | 1<<kmsg.ACLOperationDelete | 1<<kmsg.ACLOperationDescribe |
	1<<kmsg.ACLOperationDescribeConfigs | 1<<kmsg.ACLOperationAlterConfigs

// Describe serves DescribeGroups, for groups of either protocol. It must name no group twice.
func (s *Service) Describe(c Caller, req *kmsg.DescribeGroupsRequest) {
	resp := &kmsg.DescribeGroupsResponse{Groups: make([]kmsg.DescribeGroupsResponseGroup, len(req.Groups))}
	parts := gather(func() { c.Reply(resp) })
	for i, id := range req.Groups {
		result := &resp.Groups[i]
		parts.expect()
		finish := func(err error) {
			if err != nil {
				*result = kmsg.DescribeGroupsResponseGroup{ErrorCode: wire.Code(err), ErrorMessage: wire.Message(err)}
			}
			result.Default()
			if result.Group = id; req.IncludeAuthorizedOperations && result.ErrorCode == 0 {
				result.AuthorizedOperations = groupOperations
			}
			parts.done()
		}
		err := s.do(id, func(m *machine, step *coordinator.Step, g *group) {
			if hidden := g.checkVisible(step, viewerOf(c)); hidden != nil {
				result.ErrorCode, result.ErrorMessage = wire.Code(hidden), wire.Message(hidden)
			} else if m.holds(g) {
				*result = g.members.Describe(step)
			} else if result.State = "Dead"; req.Version >= 6 {
				result.ErrorCode, result.ErrorMessage = kerr.GroupIDNotFound.Code, wire.Message(notFound(id))
			}
			step.ReplyAfter(g.membersEnd, finish)
		})
		if err != nil {
			finish(err)
		}
	}
	parts.done()
}

// List serves ListGroups. It gives all of this broker's groups or an error, never some of them.
func (s *Service) List(c Caller, req *kmsg.ListGroupsRequest) {
	states, types := newFilter(req.StatesFilter), newFilter(req.TypesFilter)
	var mu sync.Mutex
	var failure error
	var groups []kmsg.ListGroupsResponseGroup
	parts := gather(func() {
		if failure != nil {
			groups = nil
		}
		slices.SortFunc(groups, func(a, b kmsg.ListGroupsResponseGroup) int { return cmp.Compare(a.Group, b.Group) })
		c.Reply(&kmsg.ListGroupsResponse{ErrorCode: wire.Code(failure), Groups: groups})
	})
	finish := func(err error) {
		if wire.Code(err) == kerr.NotCoordinator.Code {
			err = kerr.CoordinatorLoadInProgress // Clients retry this, and ListGroups has no coordinator to find.
		}
		mu.Lock()
		failure = cmp.Or(failure, err)
		mu.Unlock()
		parts.done()
	}
	finish(s.runtime.DoAll(func(m *machine, step *coordinator.Step) {
		for id, g := range m.groups {
			if members := g.members; states.admits(members.State()) && types.admits(members.Type()) {
				groups = append(groups, kmsg.ListGroupsResponseGroup{
					Group: id, ProtocolType: members.ProtocolType(), GroupState: members.State(), GroupType: members.Type(),
				})
			}
		}
		parts.expect()
		step.ReplyAfter(m.membersEnd, finish)
	}))
}

// A filter holds names in lower case. An empty one admits all.
type filter map[string]bool

func newFilter(names []string) filter {
	f := filter{}
	for _, name := range names {
		f[strings.ToLower(strings.TrimSpace(name))] = true
	}
	return f
}

func (f filter) admits(name string) bool { return len(f) == 0 || f[strings.ToLower(name)] }

// DescribeConsumers serves ConsumerGroupDescribe, which must name no group twice.
func (s *Service) DescribeConsumers(c Caller, req *kmsg.ConsumerGroupDescribeRequest) {
	resp := &kmsg.ConsumerGroupDescribeResponse{Groups: make([]kmsg.ConsumerGroupDescribeResponseGroup, len(req.Groups))}
	parts := gather(func() { c.Reply(resp) })
	for i, id := range req.Groups {
		result := &resp.Groups[i]
		parts.expect()
		finish := func(err error) {
			if err != nil {
				*result = kmsg.NewConsumerGroupDescribeResponseGroup()
				result.Group, result.ErrorCode, result.ErrorMessage = id, wire.Code(err), wire.Message(err)
			} else if req.IncludeAuthorizedOperations {
				result.AuthorizedOperations = groupOperations
			}
			parts.done()
		}
		err := s.doNamed(id, func(m *machine, step *coordinator.Step, g *group) {
			members, refusal := m.consumers(g)
			if refusal = cmp.Or(checkConsumerProtocol(step), refusal, g.checkVisible(step, viewerOf(c))); refusal == nil {
				*result = members.DescribeConsumer(step)
			}
			step.ReplyAfter(g.membersEnd, func(lost error) { finish(cmp.Or(lost, refusal)) })
		})
		if err != nil {
			finish(err)
		}
	}
	parts.done()
}
