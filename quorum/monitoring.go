package quorum

import (
	"errors"
	"iter"
	"strconv"
	"time"

	"github.com/kontiki-log/kontiki/internal/api"
	"github.com/kontiki-log/kontiki/internal/config"
	"github.com/kontiki-log/kontiki/internal/health"
	"github.com/kontiki-log/kontiki/internal/metrics"
	"github.com/kontiki-log/kontiki/metadata"
	"github.com/kontiki-log/kontiki/quorum/internal/consensus"
)

func (c *Controller) listenForHTTP() (err error) {
	c.http, err = metrics.Listen(metrics.Options{Config: c.cfg, Role: config.RoleController, ClusterID: c.dirs.ClusterID, Logger: c.log})
	if c.http != nil {
		commits := c.http.Histograms(metrics.RaftCommit).WithLabelValues()
		c.onCommit = func(took time.Duration) { commits.Observe(took.Seconds()) }
	}
	return err
}

func (c *Controller) readiness() error {
	switch {
	case c.ctx.Err() != nil:
		return errors.New("shutting down")
	case c.node.Leader() == consensus.NoLeader:
		return errors.New("no leader: an election is under way, or a majority of the controllers is out of reach")
	}
	return nil
}

func (c *Controller) collect(s *metrics.Scrape) {
	c.collectSpace(s)
	s.Add(metrics.DiskStall, c.watchdog.Longest().Seconds())
	r := c.reign.Load()
	s.AddFlag(metrics.ControllerActive, r != nil)
	s.Add(metrics.RaftLeader, float64(c.node.Leader()))
	s.Add(metrics.RaftTerm, float64(c.node.Raft.CurrentTerm()))
	s.Add(metrics.MetadataOffset, float64(c.machine.Image().Offset()))
	if r != nil {
		r.collectLag(s)
		collectCluster(s, c.machine.Image())
		collectMoves(s, c.machine.Image())
	}
}

func (r *reign) collectLag(s *metrics.Scrape) {
	voters := r.node.VotingMembers()
	s.Add(metrics.RaftVoters, float64(len(voters)))
	s.Add(metrics.RaftObservers, float64(len(r.node.Members())-len(voters)))
	for _, voter := range voters {
		if voter.ID() == r.cfg.NodeID {
			continue
		}
		progress, peer := r.node.Progress(voter), strconv.Itoa(int(voter.ID()))
		s.Add(metrics.RaftLag, float64(max(r.node.LogEnd()-max(progress.End, 0), 0)), peer, "voter")
		s.Add(metrics.RaftSilence, min(time.Since(progress.LastContact), time.Since(r.began)).Seconds(), peer)
	}
	img := r.machine.Image()
	for _, o := range r.audience.Observers() {
		if img.Broker(o.ID) != nil {
			s.Add(metrics.RaftLag, float64(max(img.Offset()-o.End, 0)), strconv.Itoa(int(o.ID)), "broker")
		}
	}
}

func collectCluster(s *metrics.Scrape, img *metadata.Image) {
	var active, fenced, unconfirmed float64
	for b := range img.Brokers() {
		if b.Fenced {
			fenced++
		} else {
			active++
		}
	}
	for topic := range img.Topics() {
		if topic.Unconfirmed {
			unconfirmed++
		}
	}
	s.Add(metrics.UnconfirmedTopics, unconfirmed)
	s.Add(metrics.ActiveBrokers, active)
	s.Add(metrics.FencedBrokers, fenced)
	s.Add(metrics.Partitions, float64(img.PartitionCount()))
	s.Add(metrics.OfflinePartitions, countOf(img.Leaderless()))
	for name, level := range img.Features() {
		s.Add(metrics.FeatureLevel, float64(level), name)
	}
	s.Add(metrics.StopLeases, countOf(img.Leases()))
	s.Add(metrics.DisplacedPartitions, countOf(img.Displaced()))
}

func countOf[T any](items iter.Seq[T]) (n float64) {
	for range items {
		n++
	}
	return n
}

func (c *Controller) describeHealth(call *api.Call, q health.Question) (health.Report, error) {
	status, err := c.voterStatus(call, struct{}{})
	return health.Answer(q, health.Node{Role: config.RoleController, File: c.cfg, Image: c.machine.Image(), Status: status, Space: c.space()}), err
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
