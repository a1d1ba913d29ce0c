package consumer

import (
	"slices"

	"github.com/kontiki-log/kontiki/internal/coordinator"
	"github.com/kontiki-log/kontiki/metadata"
)

// A Viewer is a client from which some topics may be hidden. A group may keep one, and its methods must not block.
type Viewer interface {
	Sees(topic string) bool
	// RightsVersion is comparable, and changes whenever the answers of Sees can.
	RightsVersion() any
}

// UseViewer says whose heartbeats the group serves until the next call. v is nil for one who sees all.
func (g *Group) UseViewer(v Viewer) { g.viewer = v }

// HoldsHidden reports whether a member has or is to get a partition of a topic that v does not see.
func (g *Group) HoldsHidden(img *metadata.Image, v Viewer) bool {
	for _, m := range g.members {
		for _, t := range slices.Concat(named(img, m.held()), named(img, m.target)) {
			if !v.Sees(t.Topic) {
				return true
			}
		}
	}
	return false
}

// A sight decides which of the topics that a pattern matches the group gets. As in Kafka, it is that of one of the
// members. It is not stored, and goes with its member. Without one a pattern gains no topic until a member is heard from.
type sight struct {
	owner   string // a member's ID
	viewer  Viewer
	version any
	hidden  map[string]bool // topics that match
}

func (p *pattern) shows(step *coordinator.Step, name string) bool {
	if p.viewer != nil {
		return p.viewer.Sees(name)
	}
	_, stored := slices.BinarySearch(p.topics, name)
	return stored || !step.Config.HasAuthorizer()
}

// admit reports whether the group gets a topic that matches, and otherwise remembers it.
func (p *pattern) admit(step *coordinator.Step, name string) bool {
	if p.shows(step, name) {
		delete(p.hidden, name)
		return true
	}
	if p.hidden == nil {
		p.hidden = map[string]bool{}
	}
	p.hidden[name] = true
	return false
}

// visible keeps those of matched that the group gets.
func (p *pattern) visible(step *coordinator.Step, matched []string) []string {
	return slices.DeleteFunc(matched, func(name string) bool { return !p.admit(step, name) })
}

func (p *pattern) seeAs(v Viewer) {
	if v != nil {
		p.viewer, p.version = v, v.RightsVersion()
	}
}

// withdrawSight leaves m's pattern, if m's rights decide its topics, to the next member that is heard from.
func (m *participant) withdrawSight() {
	if p := m.subscription.pattern; p != nil && p.owner == m.id {
		p.owner, p.viewer, p.version = "", nil, nil
	}
}

// review sorts the topics of m's pattern again, as m sees them, if m joins, the ACLs have changed or there is no sight.
// Doing so at every heartbeat would never let a group settle whose members' rights differ.
func (g *Group) review(step *coordinator.Step, m *participant, joins bool) {
	p := m.subscription.pattern
	if p == nil || g.viewer == nil || !joins && p.viewer != nil && p.version == g.viewer.RightsVersion() {
		return
	}
	p.owner = m.id
	p.seeAs(g.viewer)
	matched := slices.Clone(p.topics)
	for name := range p.hidden {
		matched = append(matched, name)
	}
	topics := p.visible(step, sortedSet(matched))
	if !slices.Equal(topics, p.topics) {
		g.watch(step.Image, topics...)
		g.unwatch(p.topics...)
		p.topics, p.unwritten, g.stale = topics, true, true
	}
}
