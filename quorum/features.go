package quorum

import (
	"context"
	"time"

	"github.com/kontiki-log/kontiki/internal/feature"
)

const (
	// foundersWait is how long a new cluster waits to hear what every voter supports.
	// After that a majority is enough, as it must be to start one.
	foundersWait = 2 * time.Second
	foundersPoll = 5 * time.Millisecond
	// levelsPoll paces the questions of a voter whose image has a level that it does not support.
	levelsPoll = 100 * time.Millisecond
)

// tellLevels is what this voter tells the others.
func (c *Controller) tellLevels() feature.Voter {
	told := c.levels
	if c.reign.Load() != nil {
		told.InForce = c.machine.Image().Features()
	}
	return told
}

// checkLevels stops this voter if it cannot run at the active controller's levels.
func (c *Controller) checkLevels() (ok bool) {
	if inForce := c.node.LevelsInForce(c.ctx); inForce != nil {
		if err := c.levels.Supported.Check(inForce); err != nil {
			c.stop(err)
			return false
		}
	}
	return true
}

// watchLevels does not go by this voter's own image, which may be replaying a
// level that has since been lowered.
func (c *Controller) watchLevels() {
	for c.ctx.Err() == nil {
		changed := c.machine.Changed.Next()
		var again <-chan time.Time
		if img := c.machine.Image(); img.ClusterID() != "" && c.levels.Supported.Check(img.Features()) != nil {
			c.checkLevels()
			changed, again = nil, time.After(levelsPoll)
		}
		select {
		case <-changed:
		case <-again:
		case <-c.ctx.Done():
		}
	}
}

// initialLevels gives the levels of a new cluster. In one that exists, it fails
// if this controller cannot run at those in force.
func (r *reign) initialLevels(ctx context.Context) (map[string]int16, error) {
	if img := r.machine.Image(); img.ClusterID() != "" {
		return nil, r.levels.Supported.Check(img.Features())
	}
	heard := map[int32]feature.Voter{}
	for deadline := time.Now().Add(foundersWait); ; time.Sleep(foundersPoll) {
		for id, presence := range r.node.Census(ctx) {
			heard[id] = presence.Levels
		}
		var voters []feature.Voter
		var silent []int32
		for _, id := range r.node.Voters() {
			if voter, ok := heard[id]; ok {
				voters = append(voters, voter)
			} else {
				silent = append(silent, id)
			}
		}
		if len(silent) > 0 && ctx.Err() == nil {
			if time.Now().Before(deadline) || len(voters) <= len(silent) && r.pipeline.Err() == nil {
				continue
			}
			r.log.Info("choosing the new cluster's feature levels without the voters that have not started", "voters", silent)
		}
		return feature.Initial(r.levels, voters...), ctx.Err()
	}
}
