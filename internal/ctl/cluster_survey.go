package ctl

import (
	"cmp"
	"context"
	"fmt"
	"math"
	"slices"
	"sync"
	"time"

	"github.com/twmb/franz-go/pkg/kmsg"

	"github.com/kontiki-log/kontiki/internal/health"
	"github.com/kontiki-log/kontiki/internal/peer"
	"github.com/kontiki-log/kontiki/internal/wire"
	"github.com/kontiki-log/kontiki/metadata"
)

// clusterSurvey gathers the facts of a cluster. It asks each node directly, so
// that it learns something whichever are down.
type clusterSurvey struct {
	health.Facts
	seed        health.Report
	seedAddress string
	// patience is for each round of questions, which are asked of all nodes at once.
	patience time.Duration
}

func surveyCluster(ctx context.Context, f *controllerFlags) (*clusterSurvey, error) {
	conn, role, flag := f.seeds()
	addresses, err := conn.check()
	if err != nil {
		return nil, err
	}
	first, err := firstAnswer(toRole(ctx, role), addresses, func(ctx context.Context, address string) (*clusterSurvey, error) {
		s := &clusterSurvey{Facts: health.Facts{Leader: metadata.NoBroker}, seedAddress: address, patience: conn.patience()}
		var err error
		s.seed, err = s.ask(ctx, address, health.Question{})
		return s, err
	})
	if err != nil {
		return nil, unreachable(role, flag, err)
	}
	first.askVoters(toControllers(ctx))
	first.takeCensus(ctx, role)
	if first.Census == nil {
		return nil, fmt.Errorf("no node summed up the cluster within %v; raise --timeout", first.patience)
	}
	first.Brokers = first.askBrokers(ctx, false)
	first.findHoldups(ctx)
	return first, ctx.Err()
}

func (s *clusterSurvey) ask(ctx context.Context, address string, q health.Question) (health.Report, error) {
	ctx, cancel := context.WithTimeout(ctx, s.patience)
	defer cancel()
	client := dialerOf(ctx).Client(address)
	defer client.Close()
	return peer.Ask(ctx, client, health.Describe, q)
}

func (s *clusterSurvey) askAll(ctx context.Context, nodes []health.Contact) {
	var asking sync.WaitGroup
	for i := range nodes {
		asking.Go(func() {
			node := &nodes[i]
			switch report, err := s.ask(ctx, node.Address, health.Question{}); {
			case err != nil:
				node.Failure, node.Rebuffed = plainCause(err), isRebuff(err) || isDenial(err)
			case report.Status.NodeID != int32(node.ID) || report.Status.ClusterID != s.seed.Status.ClusterID:
				node.Failure = fmt.Sprintf("node %d of cluster %s answers there", report.Status.NodeID, report.Status.ClusterID)
			default:
				node.Report = report
			}
		})
	}
	asking.Wait()
}

// askVoters believes a voter that claims to lead only once a majority has confirmed it.
func (s *clusterSurvey) askVoters(ctx context.Context) {
	named := s.seed.Status.Voters
	s.askNamed(ctx, named)
	// The first node's list may be out of date.
	newest := s.seed.Status
	for _, voter := range s.Voters {
		if status := voter.Report.Status; cmp.Or(cmp.Compare(status.Epoch, newest.Epoch), cmp.Compare(status.LogEndOffset, newest.LogEndOffset)) > 0 {
			newest = status
		}
	}
	if len(newest.Voters) > 0 && !slices.Equal(newest.Voters, named) {
		s.askNamed(ctx, newest.Voters)
	}
	for _, voter := range s.Voters {
		if voter.Report.Status.Role != wire.RoleLeader {
			continue
		}
		bounded, cancel := context.WithTimeout(ctx, s.patience)
		quorum, err := describeQuorum(bounded, voter.Address, &kmsg.DescribeClusterResponse{})
		cancel()
		if err == nil {
			s.Leader = voter.ID
			s.noteLag(quorum.Voters)
			return
		}
	}
}

func (s *clusterSurvey) askNamed(ctx context.Context, voters []wire.VoterAddress) {
	s.Voters = nil
	for _, voter := range voters {
		s.Voters = append(s.Voters, health.Contact{ID: metadata.BrokerID(voter.ID), Address: voter.Address})
	}
	s.askAll(ctx, s.Voters)
}

func (s *clusterSurvey) noteLag(replicas []quorumReplica) {
	caughtUp := map[metadata.BrokerID]int64{}
	for _, r := range replicas {
		caughtUp[metadata.BrokerID(r.ID)] = r.LastCaughtUpTimestamp
	}
	for i := range s.Voters {
		voter := &s.Voters[i]
		if voter.Behind = math.MaxInt64; caughtUp[voter.ID] != never {
			voter.Behind = time.Duration(caughtUp[s.Leader]-caughtUp[voter.ID]) * time.Millisecond
		}
	}
}

// takeCensus asks the node with the newest image, which is the leader if there is one.
func (s *clusterSurvey) takeCensus(ctx context.Context, seedRole string) {
	sources := append(slices.Clone(s.Voters), health.Contact{ID: metadata.NoBroker, Address: s.seedAddress, Report: s.seed})
	newness := func(c health.Contact) int64 {
		if s.Leader != metadata.NoBroker && c.ID == s.Leader {
			return math.MaxInt64
		}
		return c.Report.Offset
	}
	slices.SortStableFunc(sources, func(a, b health.Contact) int { return cmp.Compare(newness(b), newness(a)) })
	for _, source := range sources {
		if source.Failure != "" {
			continue
		}
		to := toControllers(ctx)
		if source.ID == metadata.NoBroker {
			to = toRole(ctx, seedRole)
		}
		if report, err := s.ask(to, source.Address, health.Question{Census: true}); err == nil {
			s.Census = report.Census
			return
		}
	}
}

// askBrokers asks either those that are fenced or the others. It uses the listener that
// the first broker was reached through, or else each one's first.
func (s *clusterSurvey) askBrokers(ctx context.Context, fenced bool) (brokers []health.Contact) {
	for _, b := range s.Census.Brokers {
		if b.Fenced != fenced || len(b.Endpoints) == 0 {
			continue
		}
		at, ok := b.Endpoint(s.seed.Listener)
		if !ok {
			at = b.Endpoints[0]
		}
		brokers = append(brokers, health.Contact{ID: b.ID, Address: hostPort(at.Host, at.Port)})
	}
	s.askAll(ctx, brokers)
	return brokers
}
