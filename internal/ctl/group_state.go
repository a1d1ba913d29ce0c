package ctl

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"slices"
	"strings"

	"github.com/twmb/franz-go/pkg/kerr"
	"github.com/twmb/franz-go/pkg/kmsg"

	"github.com/kontiki-log/kontiki/internal/wire"
)

const (
	offsetsTopic = "__consumer_offsets"

	// The types of group, which are also the protocols by which a member joins.
	classicGroup  = "classic"
	consumerGroup = "consumer"

	// consumerProtocolType marks a group whose members read topics, whatever its type.
	consumerProtocolType = "consumer"
)

// groupSummary is a group in the JSON of list.
type groupSummary struct {
	Name         string `json:"name"`
	Type         string `json:"type"`
	ProtocolType string `json:"protocolType"`
	State        string `json:"state"`
}

// groupState is what the cluster says of a group, and the JSON of describe.
type groupState struct {
	groupSummary
	Protocol    string           `json:"protocol"`
	Coordinator coordinator      `json:"coordinator"`
	Members     []groupMember    `json:"members"`
	Partitions  []groupPartition `json:"partitions"`
	TotalLag    *int64           `json:"totalLag"`
}

type coordinator struct {
	ID      int32  `json:"id"`
	Address string `json:"address"`
}

type groupMember struct {
	ID         string  `json:"id"`
	InstanceID *string `json:"instanceId"`
	ClientID   string  `json:"clientId"`
	Host       string  `json:"host"`
	// Assignment is nil if the group's protocol does not assign partitions.
	Assignment map[string][]int32 `json:"assignment"`
	// Target is where the coordinator is moving the member, in a group of type consumer.
	Target map[string][]int32 `json:"targetAssignment,omitzero"`
}

// groupError words the cluster's refusal of something that concerns a group.
func groupError(group string, err error) error {
	switch {
	case errors.Is(err, kerr.GroupIDNotFound):
		return wire.Errorf(kerr.GroupIDNotFound, "group %q does not exist; see `kctl group list`", group)
	case errors.Is(err, kerr.NonEmptyGroup):
		return fmt.Errorf("group %q has live members; stop them first (`kctl group describe` shows where they run)", group)
	}
	return fmt.Errorf("group %q: %w", group, err)
}

func (a admin) findCoordinator(ctx context.Context, group string) (c coordinator, err error) {
	if group == "" {
		return c, errors.New("the group's name is empty")
	}
	err = ofGroups.outwait(ctx, func() error {
		found := a.FindGroupCoordinators(ctx, group)[group]
		c = coordinator{found.NodeID, hostPort(found.Host, int(found.Port))}
		if found.ErrMessage != "" {
			return wire.ErrorFor(wire.Code(found.Err), &found.ErrMessage)
		}
		return found.Err
	})
	if err != nil {
		return c, groupError(group, err)
	}
	return c, nil
}

// listGroups returns the groups in order of name. An error beside them says why some may be missing.
func (a admin) listGroups(ctx context.Context, states, types []string) (groups []groupSummary, err error) {
	req := kmsg.NewPtrListGroupsRequest()
	req.StatesFilter, req.TypesFilter = states, types
	groups, err = list(ctx, a, ofGroups, req, func(resp *kmsg.ListGroupsResponse) (groups []groupSummary, code int16) {
		for _, g := range resp.Groups {
			groups = append(groups, groupSummary{g.Group, strings.ToLower(g.GroupType), g.ProtocolType, g.GroupState})
		}
		return groups, resp.ErrorCode
	})
	slices.SortFunc(groups, func(a, b groupSummary) int { return cmp.Compare(a.Name, b.Name) })
	// Two brokers may list a group that is moving from one to the other.
	groups = slices.CompactFunc(groups, func(a, b groupSummary) bool { return a.Name == b.Name })
	if err == nil {
		_, err = a.coordinatorEpochs(ctx, ofGroups)
	}
	return groups, err
}

// describeGroup returns a group with its members and committed offsets, but without its lag.
func (a admin) describeGroup(ctx context.Context, name string) (*groupState, error) {
	c, err := a.findCoordinator(ctx, name)
	if err != nil {
		return nil, err
	}
	var g *groupState
	err = ofGroups.outwait(ctx, func() (err error) {
		// Only DescribeGroups answers for both types, but it does not tell them apart.
		g, err = a.describeConsumerGroup(ctx, name)
		if errors.Is(err, kerr.GroupIDNotFound) || errors.Is(err, kerr.UnsupportedVersion) {
			g, err = a.describeClassicGroup(ctx, name)
		}
		return err
	})
	if err != nil {
		return nil, groupError(name, err)
	}
	g.Coordinator = c
	slices.SortFunc(g.Members, func(a, b groupMember) int { return cmp.Compare(a.ID, b.ID) })
	committed, err := a.committedOffsets(ctx, name)
	g.setPartitions(committed)
	return g, err
}

func (a admin) describeConsumerGroup(ctx context.Context, name string) (*groupState, error) {
	req := kmsg.NewPtrConsumerGroupDescribeRequest()
	req.Groups = []string{name}
	resp, err := req.RequestWith(ctx, a.raw)
	if err != nil {
		return nil, err
	}
	described, err := only(resp.Groups)
	if err = cmp.Or(err, wire.ErrorFor(described.ErrorCode, described.ErrorMessage)); err != nil {
		return nil, err
	}
	g := &groupState{
		groupSummary: groupSummary{name, consumerGroup, consumerProtocolType, described.State},
		Protocol:     described.AssignorName,
		Members:      []groupMember{},
	}
	for _, m := range described.Members {
		g.Members = append(g.Members, groupMember{
			m.MemberID, m.InstanceID, m.ClientID, m.ClientHost, byTopic(m.Assignment), byTopic(m.TargetAssignment),
		})
	}
	return g, nil
}

func byTopic(assignment kmsg.Assignment) map[string][]int32 {
	partitions := make(map[string][]int32)
	for _, t := range assignment.TopicPartitions {
		if len(t.Partitions) > 0 {
			partitions[t.Topic] = slices.Sorted(slices.Values(t.Partitions))
		}
	}
	return partitions
}

func (a admin) describeClassicGroup(ctx context.Context, name string) (*groupState, error) {
	req := kmsg.NewPtrDescribeGroupsRequest()
	req.Groups = []string{name}
	resp, err := req.RequestWith(ctx, a.raw)
	if err != nil {
		return nil, err
	}
	described, err := only(resp.Groups)
	if err = cmp.Or(err, wire.ErrorFor(described.ErrorCode, described.ErrorMessage)); err != nil {
		return nil, err
	}
	if described.State == "Dead" { // Before version 6, this is how a missing group is told.
		return nil, kerr.GroupIDNotFound
	}
	g := &groupState{
		groupSummary: groupSummary{name, classicGroup, described.ProtocolType, described.State},
		Protocol:     described.Protocol,
		Members:      []groupMember{},
	}
	for _, m := range described.Members {
		g.Members = append(g.Members, groupMember{
			ID: m.MemberID, InstanceID: m.InstanceID, ClientID: m.ClientID, Host: m.ClientHost,
			Assignment: decodeAssignment(described.ProtocolType, m.MemberAssignment),
		})
	}
	return g, nil
}

// decodeAssignment reads what a classic group's leader gave a consumer. The
// coordinator passes on any bytes, and none during a rebalance.
func decodeAssignment(protocolType string, encoded []byte) map[string][]int32 {
	var decoded kmsg.ConsumerMemberAssignment
	if protocolType != consumerProtocolType || len(encoded) > 0 && decoded.ReadFrom(encoded) != nil {
		return nil
	}
	var assignment kmsg.Assignment
	for _, t := range decoded.Topics {
		assignment.TopicPartitions = append(assignment.TopicPartitions, kmsg.AssignmentTopicPartition{Topic: t.Topic, Partitions: t.Partitions})
	}
	return byTopic(assignment)
}
