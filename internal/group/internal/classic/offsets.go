package classic

import (
	"time"

	"github.com/twmb/franz-go/pkg/kbin"
	"github.com/twmb/franz-go/pkg/kerr"

	"github.com/kontiki-log/kontiki/internal/coordinator"
	"github.com/kontiki-log/kontiki/internal/group/internal/member"
	"github.com/kontiki-log/kontiki/metadata"
)

// ConsumerType is the protocol type of consumers, the only one whose metadata we can read.
const ConsumerType = "consumer"

// CheckCommit admits members of the present generation, and outsiders while there
// are no members. It has no check for single partitions. A commit counts as a heartbeat.
func (g *Group) CheckCommit(step *coordinator.Step, who member.Committer) (func(metadata.UUID, int32) error, error) {
	outsider := who.Generation < 0 && who.MemberID == "" && who.InstanceID == nil
	// A producer from before KIP-447 cannot say which member it speaks for.
	if who.Generation < 0 && g.state == empty || outsider && who.Transactional {
		return nil, nil
	}
	p, err := g.findCurrent(who.MemberID, who.InstanceID, who.Generation)
	switch {
	case err != nil || who.Transactional:
		return nil, err
	case g.state == completing:
		// The member has the new generation, but still the old assignment.
		return nil, kerr.RebalanceInProgress
	}
	g.renew(step, p)
	return nil, nil
}

// CheckFetch admits anyone.
func (g *Group) CheckFetch(*string, int32) error { return nil }

// Retention says whether offsets of topics without subscribers can expire now, and
// the earliest time from which their age counts (KIP-211, KIP-496).
func (g *Group) Retention() (from time.Time, expires bool) {
	switch {
	case g.protocolType == "":
		return time.Time{}, true
	case g.state == empty:
		return g.since, true
	}
	return time.Time{}, g.state == stable && g.protocolType == ConsumerType
}

// Subscribes reports whether a consumer reads the topic, or may for all we can tell.
func (g *Group) Subscribes(topic string) bool {
	if g.protocolType != ConsumerType || len(g.members) == 0 {
		return false
	}
	if g.topics == nil {
		g.topics = &subscriptions{names: map[string]bool{}}
		for _, p := range g.members {
			g.topics.add(g.subscription(p))
		}
	}
	return g.topics.unreadable || g.topics.names[topic]
}

// subscription falls back on a member's favourite protocol until one of its own has been chosen.
func (g *Group) subscription(p *participant) []byte {
	if offered, ok := p.metadata(g.protocol); ok {
		return offered
	}
	return p.protocols[0].Metadata
}

type subscriptions struct {
	names      map[string]bool
	unreadable bool
}

// add reads only the list of topics, with which every version of a subscription starts.
func (s *subscriptions) add(subscription []byte) {
	r := kbin.Reader{Src: subscription}
	version, count := r.Int16(), r.ArrayLen()
	for i := int32(0); i < count && r.Ok(); i++ {
		s.names[r.String()] = true
	}
	s.unreadable = s.unreadable || !r.Ok() || version < 0 || count < 0
}
