package ctl

import (
	"context"
	"time"

	"github.com/twmb/franz-go/pkg/kmsg"
	"golang.org/x/sync/errgroup"

	"github.com/kontiki-log/kontiki/internal/console"
	"github.com/kontiki-log/kontiki/internal/history"
	"github.com/kontiki-log/kontiki/internal/moveapi"
	"github.com/kontiki-log/kontiki/internal/wire"
)

// stopChecksAtOnce lets the checks share their wait for a silent voter.
const stopChecksAtOnce = 8

func (c *consoleCluster) Health(ctx context.Context) (console.Health, error) {
	survey, err := fromAnySeed(c, func(f *controllerFlags) (*clusterSurvey, error) { return surveyCluster(ctx, f) })
	if err != nil {
		return console.Health{}, forConsole(err)
	}
	verdict := survey.verdict()
	h := console.Health{Facts: survey.Facts, ClusterID: verdict.ClusterID, Findings: verdict.Findings}
	var voters []string
	for _, voter := range survey.Voters {
		if voters = append(voters, voter.Address); voter.ID == survey.Leader {
			h.VoterLag = c.voterLag(ctx, voter.Address)
		}
	}
	c.learn(&c.voters, voters)
	return h, nil
}

// voterLag is empty if the leader has just lost its place.
func (c *consoleCluster) voterLag(ctx context.Context, leader string) map[int32]int64 {
	ctx, cancel := context.WithTimeout(toControllers(ctx), c.conn.patience())
	defer cancel()
	lags := map[int32]int64{}
	if quorum, err := describeQuorum(ctx, leader, &kmsg.DescribeClusterResponse{}); err == nil {
		for _, voter := range quorum.Voters {
			if voter.LogEndOffset >= 0 {
				lags[voter.ID] = voter.Lag
			}
		}
	}
	return lags
}

func (c *consoleCluster) Nodes(ctx context.Context) (console.Nodes, error) {
	return using(ctx, &c.controllers, func(ctx context.Context, active *controllers) (console.Nodes, error) {
		nodes, err := active.nodes(ctx)
		if err != nil {
			return console.Nodes{}, err
		}
		checks := make([]*wire.StopCheck, len(nodes.Nodes))
		var checking errgroup.Group
		checking.SetLimit(stopChecksAtOnce)
		for i, n := range nodes.Nodes {
			checking.Go(func() error {
				if n.State == wire.NodeDown {
					return nil
				}
				// A node without a check is shown as that, and does not hide the others'.
				if check, err := askController(ctx, active, wire.CheckStop, wire.NodeChoice{Node: n.ID}); err == nil {
					checks[i] = &check
				}
				return nil
			})
		}
		err = checking.Wait()
		stops := map[int32]wire.StopCheck{}
		for i, check := range checks {
			if check != nil {
				stops[nodes.Nodes[i].ID] = *check
			}
		}
		return console.Nodes{Nodes: nodes, Stops: stops}, err
	})
}

func (c *consoleCluster) Moves(ctx context.Context) (console.Moves, error) {
	status, err := using(ctx, &c.controllers, func(ctx context.Context, active *controllers) (moveapi.Status, error) { return active.planStatus(ctx) })
	if err != nil {
		return console.Moves{}, err
	}
	return using(ctx, &c.admins, func(ctx context.Context, a admin) (moves console.Moves, err error) {
		if plan := status.Plan; plan != nil && plan.IsRunning() {
			done, bytes, waits := progressOf(status, a.copiedSoFar(ctx, status))
			moves.Plan = &console.Plan{
				Name: planName(plan), Operator: plan.Operator, Progress: done + bytes + waits, Since: time.UnixMilli(plan.SinceMillis),
				Done: plan.Done.Moves, Total: plan.Total.Moves - plan.Skipped.Moves,
			}
		}
		running, err := a.listMoves(ctx)
		for _, m := range running {
			moves.Running = append(moves.Running, console.Move{Topic: m.Topic, Partition: m.Partition, From: m.From, To: m.To})
		}
		return moves, err
	})
}

func (c *consoleCluster) Changes(ctx context.Context, limit int) ([]history.Event, error) {
	return using(ctx, &c.controllers, func(ctx context.Context, active *controllers) ([]history.Event, error) {
		page, err := askController(ctx, active, history.Read, history.Query{Limit: limit})
		return page.Events, err
	})
}
