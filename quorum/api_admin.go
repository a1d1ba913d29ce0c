package quorum

import (
	"fmt"
	"time"

	"github.com/twmb/franz-go/pkg/kmsg"

	"github.com/kontiki-log/kontiki/internal/api"
	"github.com/kontiki-log/kontiki/metadata"
	"github.com/kontiki-log/kontiki/quorum/internal/decide"
)

// publicationWait bounds how long the reply to a change waits for slow brokers.
const publicationWait = 500 * time.Millisecond

// administer answers once the brokers have published the change too, so that a
// client reads its own write from whichever broker it asks next.
func administer[R any](r *reign, call *api.Call, req kmsg.Request, decision func(*metadata.Image) decide.Decision[R]) (R, error) {
	reply, _, err := administerAs(r, call, kmsg.NameForKey(req.Key()), decision)
	return reply, err
}

// administerAs is administer for a change that the metadata log is to call what.
func administerAs[R any](r *reign, call *api.Call, what string, decision func(*metadata.Image) decide.Decision[R]) (reply R, wrote bool, err error) {
	cause := fmt.Sprintf("%s by %.100q", what, call.Principal)
	if from := call.Remote.Addr(); from.IsValid() { // A broker that acts for itself names no client.
		cause += " from " + from.String()
	}
	reply, outcome, err := answer(call.Context(), r, cause, decision)
	if outcome.Wrote {
		r.awaitPublished(outcome.Offset, publicationWait)
	}
	return reply, outcome.Wrote, err
}

func (r *reign) createTopics(call *api.Call, req *kmsg.CreateTopicsRequest) (kmsg.Response, error) {
	return administer(r, call, req, func(img *metadata.Image) decide.Decision[*kmsg.CreateTopicsResponse] {
		return decide.CreateTopics(img, r.cfg, req, metadata.NewUUID, mutationQuota(call, req))
	})
}

func (r *reign) deleteTopics(call *api.Call, req *kmsg.DeleteTopicsRequest) (kmsg.Response, error) {
	return administer(r, call, req, func(img *metadata.Image) decide.Decision[*kmsg.DeleteTopicsResponse] {
		return decide.DeleteTopics(img, r.cfg, req, mutationQuota(call, req))
	})
}

func (r *reign) createPartitions(call *api.Call, req *kmsg.CreatePartitionsRequest) (kmsg.Response, error) {
	return administer(r, call, req, func(img *metadata.Image) decide.Decision[*kmsg.CreatePartitionsResponse] {
		return decide.CreatePartitions(img, r.cfg, req, mutationQuota(call, req))
	})
}

func (r *reign) electLeaders(call *api.Call, req *kmsg.ElectLeadersRequest) (kmsg.Response, error) {
	return administer(r, call, req, func(img *metadata.Image) decide.Decision[*kmsg.ElectLeadersResponse] {
		return decide.ElectLeaders(img, req, r.elector.Reports())
	})
}
