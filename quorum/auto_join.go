package quorum

import (
	"time"

	"github.com/twmb/franz-go/pkg/kerr"
	"golang.org/x/time/rate"

	"github.com/kontiki-log/kontiki/internal/config"
	"github.com/kontiki-log/kontiki/internal/peer"
	"github.com/kontiki-log/kontiki/internal/wire"
	"github.com/kontiki-log/kontiki/quorum/internal/consensus"
)

const (
	autoJoinRetry       = 200 * time.Millisecond
	autoJoinLogInterval = 30 * time.Second
)

// autoJoin makes a controller that starts as an observer a voter, once. One that is then
// removed stays an observer until it restarts.
func (c *Controller) autoJoin() {
	if !config.ControllerQuorumAutoJoinEnable.Get(c.cfg) || c.node.IsVoter() {
		return
	}
	if !c.node.Changed.Await(c.ctx, func() bool { return c.node.Leader() != consensus.NoLeader }) {
		return
	}
	roster := peer.NewRoster(c.cfg.ControllerAddresses())
	quorum := peer.Dialer{ClientID: "auto-join", Security: c.logins.security}.Follow(roster)
	defer quorum.Close()
	refusals := rate.Sometimes{Interval: autoJoinLogInterval}
	for {
		var voters []string
		for _, m := range c.node.VotingMembers() {
			voters = append(voters, m.Address)
		}
		roster.SetVoters(voters)
		_, err := peer.Ask(c.ctx, quorum, wire.ChangeVoters, wire.VoterChange{Node: c.cfg.NodeID, Directory: c.dirs.Dirs[0].ID, Replace: true})
		if err == nil || c.ctx.Err() != nil {
			return
		}
		report := c.log.Warn
		if wire.Code(err) == kerr.ReplicaNotAvailable.Code {
			report = c.log.Info
		}
		refusals.Do(func() { report("waiting to become a voter", "reason", err) })
		select {
		case <-time.After(autoJoinRetry):
		case <-c.ctx.Done():
			return
		}
	}
}
