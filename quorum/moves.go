package quorum

import (
	"fmt"
	"time"

	"github.com/kontiki-log/kontiki/metadata"
	"github.com/kontiki-log/kontiki/quorum/internal/decide"
)

// movePause spaces the looks at the moves, and gathers those that end together into one step.
const movePause = 25 * time.Millisecond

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
