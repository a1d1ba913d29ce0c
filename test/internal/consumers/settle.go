package consumers

import (
	"context"
	"errors"
	"fmt"
	"slices"
	"strings"

	"github.com/twmb/franz-go/pkg/kadm"
	"github.com/twmb/franz-go/pkg/kmsg"
)

// Owners names the member that has each partition.
type Owners [partitions]string

// Settle waits until the group consists of the running members and works: it is stable, of the
// protocol that they call for, and each partition's owner has read and committed a new record.
func (g *Group) Settle() Owners {
	g.t.Helper()
	var owners Owners
	var ends Offsets
	g.await("the group to settle", func() error {
		latest, err := g.stableOwners(g.t.Context())
		if err != nil {
			return err
		}
		if latest != owners {
			owners, ends = latest, Offsets(g.load.AckedEnds())
		}
		return g.checkProgress(owners, ends)
	})
	return owners
}

func (g *Group) describe(ctx context.Context) (kadm.DescribedGroup, error) {
	groups, err := g.admin.DescribeGroups(ctx, groupID)
	return groups[groupID], errors.Join(err, groups[groupID].Err)
}

func (g *Group) stableOwners(ctx context.Context) (owners Owners, err error) {
	described, err := g.describe(ctx)
	if err != nil {
		return owners, err
	}
	var names []string
	for _, m := range described.Members {
		names = append(names, m.ClientID)
	}
	if described.State != "Stable" || len(names) != len(g.members) {
		return owners, fmt.Errorf("it is %s, with the members %q", described.State, names)
	}
	for _, m := range described.Members {
		assigned, ok := m.Assigned.AsConsumer()
		if !ok || len(assigned.Topics) != 1 || len(assigned.Topics[0].Partitions) != partitions/len(names) {
			return owners, fmt.Errorf("among %q, %s has the assignment %+v", names, m.ClientID, assigned)
		}
		for _, p := range assigned.Topics[0].Partitions {
			owners[p] = m.ClientID
		}
	}
	return owners, g.checkProtocol(ctx, described.Coordinator.NodeID)
}

// checkProtocol expects one member of the new protocol to bring the whole group over to it.
func (g *Group) checkProtocol(ctx context.Context, coordinator int32) error {
	want := Classic
	if slices.ContainsFunc(g.members, func(m *Member) bool { return m.protocol == Consumer }) {
		want = Consumer
	}
	listed, err := kmsg.NewPtrListGroupsRequest().RequestWith(ctx, g.client.Broker(int(coordinator)))
	if err == nil && (len(listed.Groups) != 1 || !strings.EqualFold(listed.Groups[0].GroupType, string(want))) {
		err = fmt.Errorf("it should be of type %s, and its coordinator lists %+v", want, listed.Groups)
	}
	return err
}

func (g *Group) checkProgress(owners Owners, ends Offsets) error {
	g.mu.Lock()
	defer g.mu.Unlock()
	for p, name := range owners {
		i := slices.IndexFunc(g.members, func(m *Member) bool { return m.life.Name == name })
		if i < 0 {
			return fmt.Errorf("partition %d belongs to %q, which is not running", p, name)
		}
		if position := g.members[i].life.position(int32(p)); min(position, g.fetched[p]) <= ends[p] {
			return fmt.Errorf("%s has read partition %d up to %d and committed %d, which should both pass %d", name, p, position, g.fetched[p], ends[p])
		}
	}
	return nil
}
