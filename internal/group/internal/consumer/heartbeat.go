package consumer

import (
	"regexp"
	"slices"
	"time"

	"github.com/twmb/franz-go/pkg/kerr"
	"github.com/twmb/franz-go/pkg/kmsg"

	"github.com/kontiki-log/kontiki/internal/coordinator"
	"github.com/kontiki-log/kontiki/internal/group/internal/member"
	"github.com/kontiki-log/kontiki/internal/wire"
	"github.com/kontiki-log/kontiki/metadata"
)

// A change is what a request would make of a member.
type change struct {
	profile
	interest interest
	compiled *regexp.Regexp // of interest.regex
}

// CheckJoin returns the error, if any, with which ConsumerHeartbeat would refuse a member that joins.
func (g *Group) CheckJoin(step *coordinator.Step, client member.Client, req *kmsg.ConsumerGroupHeartbeatRequest) error {
	_, _, err := g.checkHeartbeat(step, client, req)
	return err
}

// ConsumerHeartbeat serves a request that Validate has accepted.
func (g *Group) ConsumerHeartbeat(step *coordinator.Step, client member.Client, req *kmsg.ConsumerGroupHeartbeatRequest) (*kmsg.ConsumerGroupHeartbeatResponse, error) {
	if req.MemberEpoch < joinEpoch {
		return g.leave(step, req)
	}
	m, c, err := g.checkHeartbeat(step, client, req)
	if err != nil {
		return nil, err
	}
	isNew := false
	if req.MemberEpoch == joinEpoch {
		m, isNew = g.admit(step, idOrNew(req.MemberID), req.InstanceID)
	}
	settings, wasClassic, before := g.settings(step), m.classic != nil, m.assigned
	resubscribed := g.update(step, m, isNew, c)
	g.retarget(step, settings.AssignmentInterval)
	moved := g.reconcile(step, m, req.Topics, resubscribed)
	if moved || isNew || wasClassic {
		g.timeRevocation(step, m)
	}
	g.renewSession(step, m, settings.SessionTimeout)

	resp := &kmsg.ConsumerGroupHeartbeatResponse{
		MemberID: new(m.id), MemberEpoch: m.epoch,
		HeartbeatIntervalMillis: int32(g.heartbeatInterval(step.Now, settings.HeartbeatInterval).Milliseconds()),
	}
	changed := moved && !slices.Equal(before, m.assigned)
	if m.needsReminder(step.Now, settings.SessionTimeout, req.Topics, changed) || changed || isFull(req) {
		resp.Assignment = &kmsg.ConsumerGroupHeartbeatResponseAssignment{}
		for _, t := range byTopic(m.assigned.partitions()) {
			resp.Assignment.Topics = append(resp.Assignment.Topics, kmsg.ConsumerGroupHeartbeatResponseAssignmentTopic{TopicID: t.id, Partitions: t.indexes})
		}
	}
	return resp, nil
}

// needsReminder reports, once a session, that a member has yet to say that it owns all its partitions. A change
// may have gone out in reply to a late request that the member had given up on, and it would never ask again.
func (m *participant) needsReminder(now time.Time, session time.Duration, owned claim, changed bool) bool {
	switch {
	case owned != nil && owned.covers(m.assigned):
		m.remindAt = time.Time{}
	case changed, owned != nil && m.remindAt.IsZero():
		m.remindAt = now.Add(session)
	case !m.remindAt.IsZero() && !now.Before(m.remindAt):
		m.remindAt = now.Add(session)
		return true
	}
	return false
}

func idOrNew(memberID string) string {
	if memberID == "" {
		return metadata.NewUUID().String()
	}
	return memberID
}

// isFull reports whether a member has sent all its fields, as it does when it joins and after any failure.
func isFull(req *kmsg.ConsumerGroupHeartbeatRequest) bool {
	return req.RebalanceTimeoutMillis != unchangedTimeout && req.Topics != nil && (req.SubscribedTopicNames != nil || req.SubscribedTopicRegex != nil)
}

// checkHeartbeat returns the member that the request continues or succeeds, which is nil for a newcomer.
func (g *Group) checkHeartbeat(step *coordinator.Step, client member.Client, req *kmsg.ConsumerGroupHeartbeatRequest) (m *participant, c change, err error) {
	if err = g.checkRoom(step, req.MemberID, req.InstanceID); err != nil {
		return nil, c, err
	}
	if req.MemberEpoch == joinEpoch {
		m, err = g.checkReleased(req)
	} else if m, err = g.find(req.MemberID, req.InstanceID); err == nil {
		err = m.checkEpoch(req.MemberEpoch, req.Topics)
	}
	if err != nil {
		return nil, c, err
	}
	c = requested(m, client, req)
	if p := g.patterns[c.interest.regex]; p != nil {
		c.compiled = p.compiled // A join may remove its last user before subscribing to it.
	} else if c.interest.regex != "" {
		c.compiled, err = compile(c.interest.regex)
	}
	if err == nil {
		err = checkNamesFit(step, req.SubscribedTopicNames)
	}
	if err == nil {
		err = g.checkSize(step, m, req.MemberID, &c)
	}
	if err == nil && req.MemberEpoch == joinEpoch {
		err = step.Stalled
	}
	return m, c, err
}

func (g *Group) checkReleased(req *kmsg.ConsumerGroupHeartbeatRequest) (*participant, error) {
	m := g.predecessor(req.MemberID, req.InstanceID)
	if g.staticMember(req.InstanceID) == nil {
		return m, nil
	}
	// A classic member has no way to say that it is away. The same ID is the same
	// process, which was fenced or missed the reply to its join.
	if m.epoch != awayEpoch && m.classic == nil && m.id != req.MemberID {
		return nil, wire.Errorf(kerr.UnreleasedInstanceID, "Static member %s with instance id %s cannot join the group because the instance id is owned by %s member.",
			req.MemberID, m.instance, m.id)
	}
	return m, nil
}

// checkEpoch lets through a member that missed the reply with its present epoch, if
// it owns nothing that it should not.
func (m *participant) checkEpoch(epoch int32, owned claim) error {
	relation := "smaller"
	if epoch > m.epoch {
		relation = "greater"
	} else if epoch == m.epoch || epoch == m.previousEpoch && owned.isWithin(m.assigned) {
		return nil
	}
	return wire.Errorf(kerr.FencedMemberEpoch, "The consumer group member has a %s member epoch (%d) than the one known by the group coordinator (%d). "+
		"The member must abandon all its partitions and rejoin.", relation, epoch, m.epoch)
}

// requested takes what a heartbeat leaves out from m, unless that is nil.
func requested(m *participant, client member.Client, req *kmsg.ConsumerGroupHeartbeatRequest) (c change) {
	if m != nil {
		c = change{profile: m.profile, interest: m.subscription.interest}
	}
	c.client, c.classic = client, nil
	c.setInstanceID(req.InstanceID)
	setIfGiven(&c.rack, req.RackID)
	setIfGiven(&c.assignor, req.ServerAssignor)
	setIfGiven(&c.interest.regex, req.SubscribedTopicRegex)
	if req.RebalanceTimeoutMillis != unchangedTimeout {
		c.rebalanceTimeoutMillis = req.RebalanceTimeoutMillis
	}
	if req.SubscribedTopicNames != nil {
		c.interest.names = sortedSet(req.SubscribedTopicNames)
	}
	return c
}

func setIfGiven(field, value *string) {
	if value != nil {
		*field = *value
	}
}

func (g *Group) leave(step *coordinator.Step, req *kmsg.ConsumerGroupHeartbeatRequest) (*kmsg.ConsumerGroupHeartbeatResponse, error) {
	m, err := g.find(req.MemberID, req.InstanceID)
	if err != nil {
		return nil, err
	}
	if req.MemberEpoch == leaveEpoch {
		g.remove(step, m)
		g.advance(step)
	} else {
		// The successor starts again from epoch 0, and may commit for all that it inherits.
		g.setProgress(step, m, progress{epoch: awayEpoch, previousEpoch: m.previousEpoch, state: m.state, assigned: hold(m.assigned.partitions(), 0)})
		m.mustActBy = time.Time{}
		m.withdrawSight()
	}
	return &kmsg.ConsumerGroupHeartbeatResponse{MemberID: new(m.id), MemberEpoch: req.MemberEpoch}, nil
}

const (
	quickestHeartbeat = 50 * time.Millisecond
	// heartbeatSpacing keeps a large group to 2,000 quick heartbeats a second.
	heartbeatSpacing = 500 * time.Microsecond
	// While a group is not stable, members wait this fraction of the time since it changed, up to a limit.
	unsettledDivisor         = 8
	slowestUnsettledInterval = time.Second
)

// heartbeatInterval is short after a change, because a member learns of the next one
// only by asking, and changes come in bursts. It grows to the configured one as calm lasts.
func (g *Group) heartbeatInterval(now time.Time, configured time.Duration) time.Duration {
	interval := now.Sub(g.changedAt)
	if g.State() != stateStable {
		interval = min(interval/unsettledDivisor, slowestUnsettledInterval)
	}
	return min(configured, max(interval, quickestHeartbeat, time.Duration(len(g.members))*heartbeatSpacing))
}
