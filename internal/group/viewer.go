package group

import (
	"github.com/twmb/franz-go/pkg/kerr"

	"github.com/kontiki-log/kontiki/internal/coordinator"
	"github.com/kontiki-log/kontiki/internal/group/internal/consumer"
	"github.com/kontiki-log/kontiki/internal/wire"
)

// Viewer is a client from which some topics may be hidden.
type Viewer = consumer.Viewer

// A ViewingCaller is a Caller with a Viewer. Any other sees all topics.
type ViewingCaller interface {
	Caller
	Viewer() Viewer
}

func viewerOf(c Caller) Viewer {
	if viewing, ok := c.(ViewingCaller); ok {
		return viewing.Viewer()
	}
	return nil
}

// checkVisible refuses to describe a consumer group that has been assigned a topic which is hidden from v.
func (g *group) checkVisible(step *coordinator.Step, v Viewer) error {
	if members, ok := g.members.(*consumer.Group); ok && v != nil && members.HoldsHidden(step.Image, v) {
		return wire.Errorf(kerr.TopicAuthorizationFailed, "The group has described topic(s) that the client is not authorized to describe.")
	}
	return nil
}
