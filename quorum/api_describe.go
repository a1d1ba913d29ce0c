package quorum

import (
	"cmp"
	"net"
	"slices"
	"strconv"
	"time"

	"github.com/hashicorp/raft"
	"github.com/twmb/franz-go/pkg/kerr"
	"github.com/twmb/franz-go/pkg/kmsg"

	"github.com/kontiki-log/kontiki/internal/api"
	"github.com/kontiki-log/kontiki/internal/rights"
	"github.com/kontiki-log/kontiki/internal/wire"
	"github.com/kontiki-log/kontiki/metadata"
	"github.com/kontiki-log/kontiki/quorum/internal/consensus"
)

const (

	// The endpoint types of DescribeCluster (KIP-919).
	brokerEndpoints     = 1
	controllerEndpoints = 2
)

func (c *Controller) describeQuorum(_ *api.Call, req *kmsg.DescribeQuorumRequest) (kmsg.Response, error) {
	resp := kmsg.NewPtrDescribeQuorumResponse()
	if len(req.Topics) != 1 || req.Topics[0].Topic != metadata.LogName ||
		len(req.Topics[0].Partitions) != 1 || req.Topics[0].Partitions[0].Partition != 0 {
		return nil, wire.Errorf(kerr.UnknownTopicOrPartition, "the quorum has one partition, %s-0", metadata.LogName)
	}
	partition := kmsg.NewDescribeQuorumResponseTopicPartition()
	r, err := c.active()
	if err == nil {
		err = r.pipeline.Confirm()
	}
	if err != nil {
		partition.ErrorCode, partition.ErrorMessage = kerr.NotLeaderForPartition.Code, wire.Message(err)
		partition.LeaderID, partition.LeaderEpoch = c.node.Leader(), int32(c.node.Raft.CurrentTerm())
	} else {
		r.describeReplication(&partition)
		resp.Nodes = c.describeVoters()
	}
	resp.Topics = []kmsg.DescribeQuorumResponseTopic{{Topic: metadata.LogName, Partitions: []kmsg.DescribeQuorumResponseTopicPartition{partition}}}
	return resp, nil
}

// describeReplication reads the leader's own log end last, so that no lag is negative.
func (r *reign) describeReplication(p *kmsg.DescribeQuorumResponseTopicPartition) {
	p.LeaderID, p.LeaderEpoch = r.cfg.NodeID, int32(r.pipeline.Term())
	p.HighWatermark = int64(r.node.Raft.CommitIndex()) + 1
	members := r.node.Members()
	for _, o := range r.audience.Observers() {
		// As in Kafka, a node with both roles is listed once.
		if !slices.ContainsFunc(members, func(m consensus.Member) bool { return m.ID() == int32(o.ID) }) {
			p.Observers = append(p.Observers, replicaState(int32(o.ID), o.Directory,
				consensus.Progress{End: o.End, LastContact: o.LastFetch, LastCaughtUp: o.LastCaughtUp}))
		}
	}
	var self consensus.Member
	for _, m := range members {
		switch state := replicaState(m.ID(), m.Directory, r.node.Progress(m)); {
		case !m.Voter:
			p.Observers = append(p.Observers, state)
		case m.ID() != r.cfg.NodeID:
			p.CurrentVoters = append(p.CurrentVoters, state)
		default:
			self = m
		}
	}
	p.CurrentVoters = append(p.CurrentVoters, replicaState(r.cfg.NodeID, self.Directory, r.node.Progress(self)))
	byID := func(a, b kmsg.DescribeQuorumResponseTopicPartitionReplicaState) int {
		return cmp.Compare(a.ReplicaID, b.ReplicaID)
	}
	slices.SortFunc(p.CurrentVoters, byID)
	slices.SortStableFunc(p.Observers, byID)
}

func replicaState(id int32, directory [16]byte, p consensus.Progress) kmsg.DescribeQuorumResponseTopicPartitionReplicaState {
	return kmsg.DescribeQuorumResponseTopicPartitionReplicaState{
		ReplicaID:             id,
		ReplicaDirectoryID:    directory,
		LogEndOffset:          p.End,
		LastFetchTimestamp:    timestamp(p.LastContact),
		LastCaughtUpTimestamp: timestamp(p.LastCaughtUp),
	}
}

func timestamp(t time.Time) int64 {
	if t.IsZero() {
		return -1
	}
	return t.UnixMilli()
}

func (c *Controller) describeVoters() (nodes []kmsg.DescribeQuorumResponseNode) {
	for _, voter := range c.node.VotingMembers() {
		host, port := hostAndPort(voter)
		nodes = append(nodes, kmsg.DescribeQuorumResponseNode{
			NodeID:    voter.ID(),
			Listeners: []kmsg.DescribeQuorumResponseNodeListener{{Name: c.cfg.ControllerListener, Host: host, Port: port}},
		})
	}
	return nodes
}

// hostAndPort splits an address that has been validated.
func hostAndPort(voter consensus.Member) (string, uint16) {
	host, digits, _ := net.SplitHostPort(voter.Address)
	port, _ := strconv.ParseUint(digits, 10, 16)
	return host, uint16(port)
}

// describeCluster is how an admin client that was given controllers finds the active one.
func (c *Controller) describeCluster(call *api.Call, req *kmsg.DescribeClusterRequest) (kmsg.Response, error) {
	const advice = "this is a controller: reach it with --bootstrap-controller, or give --bootstrap-server a broker's address"
	switch {
	case req.Version == 0:
		return nil, wire.Errorf(kerr.InvalidRequest, advice)
	case req.EndpointType == brokerEndpoints:
		return nil, wire.Errorf(kerr.MismatchedEndpointType, advice)
	case req.EndpointType != controllerEndpoints:
		return nil, wire.Errorf(kerr.UnsupportedEndpointType, "endpoint type %d is neither %d (brokers) nor %d (controllers)",
			req.EndpointType, brokerEndpoints, controllerEndpoints)
	}
	resp := kmsg.NewPtrDescribeClusterResponse()
	resp.EndpointType, resp.ClusterID, resp.ControllerID = controllerEndpoints, c.dirs.ClusterID, c.node.Leader()
	if req.IncludeClusterAuthorizedOperations {
		resp.ClusterAuthorizedOperations = rights.ClusterOperations(call)
	}
	for _, voter := range c.distinctMembers() {
		host, port := hostAndPort(voter)
		resp.Brokers = append(resp.Brokers, kmsg.DescribeClusterResponseBroker{NodeID: voter.ID(), Host: host, Port: int32(port)})
	}
	return resp, nil
}

// distinctMembers lists each node ID once: the voters, and then the observers.
func (c *Controller) distinctMembers() []consensus.Member {
	listed := c.node.VotingMembers()
	for _, m := range c.node.Members() {
		if !slices.ContainsFunc(listed, func(l consensus.Member) bool { return l.ID() == m.ID() }) {
			listed = append(listed, m)
		}
	}
	return listed
}

func (c *Controller) voterStatus(*api.Call, struct{}) (wire.VoterState, error) {
	state := wire.VoterState{
		NodeID:       c.cfg.NodeID,
		ClusterID:    c.dirs.ClusterID,
		Role:         wire.RoleFollower,
		Epoch:        int32(c.node.Raft.CurrentTerm()),
		LeaderID:     c.node.Leader(),
		LogEndOffset: c.node.LogEnd(),
		Directory:    c.dirs.Dirs[0].ID,
	}
	switch {
	case !c.node.IsVoter():
		state.Role = wire.RoleObserver
	case state.LeaderID == c.cfg.NodeID:
		state.Role = wire.RoleLeader
	case state.LeaderID == consensus.NoLeader && c.node.Raft.State() == raft.Candidate:
		state.Role = wire.RoleCandidate
	}
	for _, m := range c.node.Members() {
		list := &state.Observers
		if m.Voter {
			list = &state.Voters
		}
		*list = append(*list, wire.VoterAddress{ID: m.ID(), Address: m.Address, Directory: m.Directory})
	}
	return state, nil
}
