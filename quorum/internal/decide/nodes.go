package decide

import (
	"maps"
	"slices"
	"time"

	"github.com/twmb/franz-go/pkg/kerr"

	"github.com/kontiki-log/kontiki/internal/wire"
	"github.com/kontiki-log/kontiki/metadata"
)

// Facts is what decisions about stopping nodes need to know beyond their image.
type Facts struct {
	Voters map[metadata.BrokerID]Voter
	// Active is the active controller.
	Active metadata.BrokerID
	// InSession reports whether a registration has been heard from lately.
	InSession func(*metadata.Broker) bool
	Now       time.Time
}

// Voter is a controller as the active one has just found it.
type Voter struct {
	Host string
	// Incarnation is zero if it did not answer.
	Incarnation       metadata.UUID
	CaughtUp, Leaving bool
}

func (f Facts) isVoter(id metadata.BrokerID) bool {
	_, ok := f.Voters[id]
	return ok
}

// nodeIDs lists brokers and controllers in order, and a shared ID once.
func nodeIDs(img *metadata.Image, f Facts) []metadata.BrokerID {
	ids := slices.Collect(maps.Keys(f.Voters))
	for b := range img.Brokers() {
		ids = append(ids, b.ID)
	}
	slices.Sort(ids)
	return slices.Compact(ids)
}

func checkNode(img *metadata.Image, f Facts, id metadata.BrokerID) error {
	if img.Broker(id) == nil && !f.isVoter(id) {
		return wire.Errorf(kerr.InvalidRequest, "the cluster has no node %d; its nodes are %s", id, joinIDs(nodeIDs(img, f)))
	}
	return nil
}

// processState is the worse of the states of a node's processes. It says nothing of partitions.
func processState(img *metadata.Image, f Facts, id metadata.BrokerID) string {
	b := img.Broker(id)
	v, votes := f.Voters[id]
	switch {
	case votes && v.Incarnation == (metadata.UUID{}), b != nil && b.Fenced && !f.InSession(b):
		return wire.NodeDown
	case v.Leaving, b != nil && b.ShuttingDown:
		return wire.NodeStopping
	case b != nil && b.Fenced:
		return wire.NodeStarting
	case votes && !v.CaughtUp:
		return wire.NodeLagging
	}
	return wire.NodeUp
}

func isRunning(state string) bool { return state == wire.NodeUp || state == wire.NodeLagging }

// share counts a broker's part in the partitions.
type share struct {
	replicas, inSync, leads, preferred int
	// behind counts those whose ISR it has yet to rejoin.
	behind int
	// displaced counts those that prefer it, have it in the ISR, and are led by another.
	displaced int
}

// shares visits every partition once.
func shares(img *metadata.Image) map[metadata.BrokerID]*share {
	all := map[metadata.BrokerID]*share{}
	for b := range img.Brokers() {
		all[b.ID] = new(share)
	}
	for t := range img.Topics() {
		for _, p := range t.Partitions() {
			for _, id := range p.Replicas {
				if s := all[id]; s != nil {
					s.add(p, id)
				}
			}
		}
	}
	return all
}

func (s *share) add(p *metadata.Partition, id metadata.BrokerID) {
	inSync := slices.Contains(p.ISR, id)
	s.replicas++
	if inSync {
		s.inSync++
	} else if !slices.Contains(p.Adding, id) { // A throttled move may take hours, and was not in sync before.
		s.behind++
	}
	if p.Leader == id {
		s.leads++
	}
	if p.Replicas[0] == id {
		s.preferred++
		if inSync && p.Leader != id {
			s.displaced++
		}
	}
}

// DescribeNodes lists every node with its lease, and the unfinished roll.
func DescribeNodes(img *metadata.Image, f Facts) (reply wire.Nodes) {
	all := shares(img)
	for _, id := range nodeIDs(img, f) {
		node := describeNode(img, f, id, all[id])
		if lease := img.Lease(id); lease != nil {
			node.Lease = &wire.LeaseState{
				Kind: leaseKind(lease), Operator: lease.Operator, SinceMillis: lease.SinceMillis,
				Awaits: awaited(img, f, lease, all[id]), Restarted: hasRestarted(img, f, lease),
			}
		}
		reply.Nodes = append(reply.Nodes, node)
	}
	if roll := img.Roll(); roll != nil {
		reply.Roll = &wire.RollState{
			Operator: roll.Operator, SinceMillis: roll.SinceMillis, Halted: roll.Runner == metadata.UUID{}, Done: convertIDs[int32](roll.Done),
		}
	}
	return reply
}

func describeNode(img *metadata.Image, f Facts, id metadata.BrokerID, s *share) wire.NodeState {
	node := wire.NodeState{ID: int32(id), Role: "controller", Active: id == f.Active, Host: f.Voters[id].Host, State: processState(img, f, id)}
	b := img.Broker(id)
	if b == nil {
		return node
	}
	node.Role, node.Rack, node.Host = "broker", b.Rack, b.Endpoints[0].Host
	if f.isVoter(id) {
		node.Role = "broker,controller"
	}
	node.Replicas, node.InSync, node.Leads, node.Preferred = s.replicas, s.inSync, s.leads, s.preferred
	if node.State == wire.NodeUp && s.behind > 0 {
		node.State = wire.NodeLagging
	}
	return node
}
