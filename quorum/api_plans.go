package quorum

import (
	"fmt"
	"time"

	"github.com/kontiki-log/kontiki/internal/api"
	"github.com/kontiki-log/kontiki/internal/metrics"
	"github.com/kontiki-log/kontiki/internal/moveapi"
	"github.com/kontiki-log/kontiki/metadata"
	"github.com/kontiki-log/kontiki/quorum/internal/decide"
)

// movePause spaces the looks at the moves, and gathers those that end together into one step.
const movePause = 25 * time.Millisecond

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

// tendMoves carries the plan. All that it knows is in the image, so the next reign takes up where this one stops.
func (r *reign) tendMoves() {
	ctx := r.pipeline.Context()
	for ctx.Err() == nil {
		changed := r.machine.Changed.Next()
		// Most looks find nothing to do, so they hold up no decision.
		if img := r.machine.Image(); len(decide.TendMoves(img)) > 0 {
			if _, err := r.pipeline.Propose(ctx, stepCause(img.Plan()), decide.TendMoves); err != nil {
				r.logFailure("cannot advance the moves", err)
			} else if plan := r.machine.Image().Plan(); img.Plan().IsRunning() && plan != nil && plan.Stage == metadata.PlanFinished {
				r.log.Info("finished a plan of moves", "done", plan.Done.Moves, "skipped", plan.Skipped.Moves)
			}
		}
		select {
		case <-changed:
		case <-ctx.Done():
		}
		select {
		case <-time.After(movePause):
		case <-ctx.Done():
		}
	}
}

func stepCause(plan *metadata.Plan) string {
	switch {
	case !plan.IsRunning():
		return "end of moves that waited for a stop lease"
	case len(plan.Drains) > 0:
		return fmt.Sprintf("next step in the drain of brokers %v", plan.Drains)
	}
	return "next step in the rebalance"
}

func collectMoves(s *metrics.Scrape, img *metadata.Image) {
	cordoned, remaining := 0, 0
	for b := range img.Brokers() {
		if img.Cordoned(b.ID) {
			cordoned++
		}
	}
	if plan := img.Plan(); plan.IsRunning() {
		remaining = plan.Total.Moves - plan.Done.Moves - plan.Skipped.Moves
	}
	s.Add(metrics.CordonedBrokers, float64(cordoned))
	s.Add(metrics.PlanMovesRemaining, float64(remaining))
	s.Add(metrics.MovingPartitions, countOf(img.Reassigning()))
}
