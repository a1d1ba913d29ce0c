package server

import (
	"github.com/twmb/franz-go/pkg/kmsg"

	"github.com/kontiki-log/kontiki/internal/api"
	"github.com/kontiki-log/kontiki/internal/group"
	"github.com/kontiki-log/kontiki/internal/rights"
)

// enforceRights comes once the broker is unfenced, and so has the ACLs from before its registration.
func (b *Broker) enforceRights() {
	if err := rights.Enforce(b.network, b.config, b.log, b.image.Load); err != nil {
		b.stop(err)
	}
}

// viewer shows a group's coordinator the topics that a caller may describe.
type viewer struct{ api.Actor }

func (v viewer) Sees(topic string) bool { return v.May(kmsg.ACLOperationDescribe, rights.Topic(topic)) }

type viewingCall struct{ *api.Call }

func (c viewingCall) Viewer() group.Viewer { return viewer{c.Actor()} }

// viewing is call for a request whose answer depends on the topics that its caller may see.
func viewing(call *api.Call) group.Caller {
	if call.IsGuarded() {
		return viewingCall{call}
	}
	return call
}
