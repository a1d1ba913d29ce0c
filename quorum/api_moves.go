package quorum

import (
	"fmt"
	"time"

	"github.com/twmb/franz-go/pkg/kmsg"

	"github.com/kontiki-log/kontiki/internal/api"
	"github.com/kontiki-log/kontiki/internal/moveapi"
	"github.com/kontiki-log/kontiki/metadata"
	"github.com/kontiki-log/kontiki/quorum/internal/decide"
)

func (r *reign) reassign(call *api.Call, req *kmsg.AlterPartitionAssignmentsRequest) (kmsg.Response, error) {
	return administer(r, call, req, func(img *metadata.Image) decide.Decision[*kmsg.AlterPartitionAssignmentsResponse] {
		return decide.Reassign(img, r.cfg, req, r.elector.Damages())
	})
}

func (r *reign) listReassignments(call *api.Call, req *kmsg.ListPartitionReassignmentsRequest) (kmsg.Response, error) {
	return administer(r, call, req, func(img *metadata.Image) decide.Decision[*kmsg.ListPartitionReassignmentsResponse] {
		return decide.ListReassignments(img, req)
	})
}

func (r *reign) describePlan(*api.Call, struct{}) (moveapi.Status, error) {
	img := r.machine.Image()
	status := decide.DescribePlan(img)
	// The next plan is made from what a broker says, which must include the end of the last.
	status.BrokersLag = !img.Plan().IsRunning() && !r.awaitPublished(img.Offset(), publicationWait)
	return status, r.pipeline.Confirm()
}

func (r *reign) loadPlan(call *api.Call, part moveapi.Part) (struct{}, error) {
	return r.order(call, "plan of moves", func(img *metadata.Image) decide.Order { return decide.LoadPlan(img, part, time.Now()) })
}

func (r *reign) cancelPlan(call *api.Call, plan moveapi.PlanChoice) (struct{}, error) {
	return r.order(call, "cancelling of the plan", func(img *metadata.Image) decide.Order { return decide.CancelPlan(img, plan.ID) })
}

func (r *reign) cordon(call *api.Call, req moveapi.CordonOrder) (struct{}, error) {
	what := map[bool]string{true: "cordoning", false: "uncordoning"}[req.Closed]
	return r.order(call, fmt.Sprintf("%s of broker %d", what, req.Broker), func(img *metadata.Image) decide.Order {
		return decide.Cordon(img, req.Broker, req.Closed)
	})
}

func (r *reign) startMoves(call *api.Call, req moveapi.Moves) (struct{}, error) {
	return r.order(call, "reassignment", func(img *metadata.Image) decide.Order {
		return decide.StartMoves(img, r.cfg, req, r.elector.Damages())
	})
}

func (r *reign) throttleMoves(call *api.Call, req moveapi.Throttle) (_ struct{}, err error) {
	for wrote := true; wrote && err == nil; {
		_, wrote, err = administerAs(r, call, "change of the moves' throttle", func(img *metadata.Image) decide.Order {
			return decide.ThrottleMoves(img, req.BytesPerSecond)
		})
	}
	return struct{}{}, err
}
