package quorum

import (
	"cmp"
	"context"
	"fmt"
	"time"

	"github.com/twmb/franz-go/pkg/kmsg"

	"github.com/kontiki-log/kontiki/internal/api"
	"github.com/kontiki-log/kontiki/metadata"
	"github.com/kontiki-log/kontiki/quorum/internal/decide"
	"github.com/kontiki-log/kontiki/quorum/internal/pipeline"
)

// publicationWait bounds how long the reply to a change waits for slow brokers.
const publicationWait = 500 * time.Millisecond

// answer commits a decision and returns its reply. The error is that of the commit, or else the decision's own.
func answer[R any](ctx context.Context, r *reign, cause string, decision func(*metadata.Image) decide.Decision[R]) (R, pipeline.Outcome, error) {
	var d decide.Decision[R]
	outcome, err := r.pipeline.Answer(ctx, cause, func(img *metadata.Image) []metadata.Record {
		d = decision(img)
		return d.Records
	})
	if err == nil && d.Reason != nil {
		r.refusals.Do(func() { r.log.Warn("refused the "+cause, "reason", d.Reason) })
	}
	return d.Reply, outcome, cmp.Or(err, d.Err)
}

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

// order is administerAs for a request whose reply is empty.
func (r *reign) order(call *api.Call, what string, decision func(*metadata.Image) decide.Order) (struct{}, error) {
	reply, _, err := administerAs(r, call, what, decision)
	return reply, err
}

// awaitPublished waits, up to limit, until all unfenced brokers have reached offset.
func (r *reign) awaitPublished(offset int64, limit time.Duration) bool {
	ctx, cancel := context.WithTimeout(r.pipeline.Context(), limit)
	defer cancel()
	return r.audience.AwaitPublished(ctx, offset, r.machine.Image)
}
