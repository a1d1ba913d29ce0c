package group

import (
	"github.com/twmb/franz-go/pkg/kerr"
	"github.com/twmb/franz-go/pkg/kmsg"

	"github.com/kontiki-log/kontiki/internal/coordinator"
	"github.com/kontiki-log/kontiki/internal/group/internal/classic"
	"github.com/kontiki-log/kontiki/internal/group/internal/consumer"
)

// upgrade moves a classic group, which may be new, to the consumer protocol, unless the
// join that calls for it would be refused. Like the other moves, it leaves the offsets alone.
func (g *group) upgrade(step *coordinator.Step, client Client, join *kmsg.ConsumerGroupHeartbeatRequest) (members *consumer.Group, err error) {
	old := g.members.(*classic.Group)
	if old.IsEmpty() {
		members = consumer.New(g.id)
	} else if members, err = consumer.FromClassic(step, g.id, old.Snapshot()); err != nil {
		return nil, err
	}
	if err := members.CheckJoin(step, client, join); err != nil {
		return nil, err
	}
	old.Abandon(kerr.RebalanceInProgress)
	if old.IsStored() {
		old.Delete(step)
	}
	g.members = members
	members.Store(step)
	return members, nil
}

// downgradeIfDue makes a group classic once only classic members are left in it.
func (g *group) downgradeIfDue(step *coordinator.Step) {
	old, ok := g.members.(*consumer.Group)
	if !ok {
		return
	}
	record, leaver := old.Downgrade(step)
	if record == nil {
		return
	}
	old.Delete(step)
	members := classic.Restore(g.id, record)
	g.members = members
	members.Store(step)
	members.Start(step)
	_, _ = members.Leave(step, &kmsg.LeaveGroupRequest{Members: []kmsg.LeaveGroupRequestMember{{MemberID: leaver}}}) // It is a member.
}

// isVacant reports whether a JoinGroup would find a group of the consumer protocol without members.
func (g *group) isVacant() bool { return g.members.Type() == consumer.Type && g.members.IsEmpty() }

// yieldIfVacant makes such a group classic.
func (g *group) yieldIfVacant(step *coordinator.Step) {
	if g.isVacant() {
		g.members.Delete(step)
		g.members = classic.New(g.id)
	}
}
