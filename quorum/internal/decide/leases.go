package decide

import (
	"fmt"
	"slices"

	"github.com/twmb/franz-go/pkg/kerr"

	"github.com/kontiki-log/kontiki/internal/wire"
	"github.com/kontiki-log/kontiki/metadata"
)

// ChangeLease begins or ends maintenance, or abandons a lease. Asking for what
// already holds succeeds, since a request may be repeated.
func ChangeLease(img *metadata.Image, f Facts, req wire.LeaseChange) (d Decision[wire.StopCheck]) {
	id := metadata.BrokerID(req.Node)
	lease := img.Lease(id)
	if err := checkNode(img, f, id); err != nil {
		return refuse[wire.StopCheck](err)
	}
	switch req.Action {
	case wire.BeginMaintenance:
		return beginMaintenance(img, f, id, req.Operator)
	case wire.EndMaintenance:
		if lease != nil && lease.ForRoll {
			d.Err = wire.Errorf(kerr.PolicyViolation, "node %d is not in maintenance: %s", id, describeLease(lease))
		} else if lease != nil && lease.Maintenance {
			// It names no incarnation, since the work may have needed no restart.
			d.Records = append(d.Records, metadata.SetLease{Lease: metadata.Lease{Node: id, Operator: req.Operator, SinceMillis: lease.SinceMillis}})
		}
	case wire.AbandonLease:
		if lease != nil {
			d.Records = append(d.Records, metadata.EndLease{Node: id})
		}
	default:
		d.Err = wire.Errorf(kerr.InvalidRequest, "unknown lease action %d", req.Action)
	}
	return d
}

func beginMaintenance(img *metadata.Image, f Facts, id metadata.BrokerID, operator string) (d Decision[wire.StopCheck]) {
	check := checkStop(img, f, id)
	// A roll's command may still be at work on a node that has come back once.
	if roll := img.Roll(); roll != nil && roll.Runner != (metadata.UUID{}) {
		check.Risks = slices.Insert(check.Risks, 0, roll.Operator+" is rolling the cluster; if that kctl has died, resume or abandon its roll")
	}
	// A machine may hold a broker and a controller, so one of each may be away.
	for other := range img.Leases() {
		sameRole := f.isVoter(id) && f.isVoter(other.Node) || img.Broker(id) != nil && img.Broker(other.Node) != nil
		if other.ForRoll || other.Node != id && sameRole {
			check.Risks = slices.Insert(check.Risks, 0, describeLease(other))
		}
	}
	d.Reply = check
	if held := img.Lease(id); len(check.Risks) > 0 || held != nil && held.Maintenance {
		return d
	}
	grant := newLease(img, f, id, operator)
	grant.Lease.Maintenance = true
	d.Records = append([]metadata.Record{grant}, evacuate(after(img, grant), id, img.Load(id).Replicas)...)
	return d
}

// newLease names the incarnations that run now.
func newLease(img *metadata.Image, f Facts, id metadata.BrokerID, operator string) metadata.SetLease {
	lease := metadata.Lease{Node: id, Controller: f.Voters[id].Incarnation, Operator: operator, SinceMillis: f.Now.UnixMilli()}
	if b := img.Broker(id); b != nil {
		lease.Broker = b.Incarnation
	}
	return metadata.SetLease{Lease: lease}
}

func leaseKind(lease *metadata.Lease) string {
	switch {
	case lease.Maintenance:
		return wire.LeaseMaintenance
	case lease.ForRoll:
		return wire.LeaseRoll
	}
	return wire.LeaseReturning
}

func describeLease(lease *metadata.Lease) string {
	return fmt.Sprintf("node %d has a stop lease (%s, by %s)", lease.Node, leaseKind(lease), lease.Operator)
}

func inMaintenance(img *metadata.Image, id metadata.BrokerID) bool {
	lease := img.Lease(id)
	return lease != nil && lease.Maintenance
}

// firstLeader picks the leader of a new partition from its ISR.
func firstLeader(img *metadata.Image, isr []metadata.BrokerID) metadata.BrokerID {
	return isr[max(0, slices.IndexFunc(isr, func(id metadata.BrokerID) bool { return !inMaintenance(img, id) }))]
}

// evacuate moves up to limit leaderships off a broker in maintenance, where the ISR has another member.
func evacuate(img *metadata.Image, id metadata.BrokerID, limit int) (records []metadata.Record) {
	if !img.Broker(id).Active() {
		return nil
	}
	for t := range img.Topics() {
		for i, p := range t.Partitions() {
			if p.Leader != id || len(p.ISR) == 1 || len(records) == limit {
				continue
			}
			c := changeOf(img, t, i)
			if c.Leader = c.firstActive(c.ISR); c.Leader != id {
				records = append(records, c.record())
			}
		}
	}
	return records
}

// hasRestarted reports whether each role of a leased node runs as a new incarnation.
func hasRestarted(img *metadata.Image, f Facts, lease *metadata.Lease) bool {
	b := img.Broker(lease.Node)
	v, votes := f.Voters[lease.Node]
	return processState(img, f, lease.Node) != wire.NodeDown &&
		(b == nil || b.Incarnation != lease.Broker) && (!votes || v.Incarnation != lease.Controller)
}

// awaited says what must happen before a lease ends, or nothing if the node is
// back. s is nil unless the node is a broker.
func awaited(img *metadata.Image, f Facts, lease *metadata.Lease, s *share) string {
	state := processState(img, f, lease.Node)
	v, votes := f.Voters[lease.Node]
	switch {
	case lease.Maintenance:
		return "the end of maintenance"
	case state == wire.NodeDown:
		return "the node to start"
	case votes && v.Incarnation == lease.Controller:
		return "the controller to restart"
	case !hasRestarted(img, f, lease):
		return "the broker to restart"
	case !isRunning(state):
		return "the node to serve"
	case state == wire.NodeLagging:
		return "the controller to catch up"
	case s != nil && s.behind > 0 && len(img.Broker(lease.Node).OfflineDirs) > 0:
		return "a restart with its failed log directory repaired or replaced"
	case s != nil && s.behind > 0:
		return fmt.Sprintf("the broker to rejoin %d of %d ISRs", s.behind, s.replicas)
	case s != nil && s.displaced > 0:
		return awaitsLeaders
	}
	return ""
}

const awaitsLeaders = "its leaders to return"

// TendLeases takes the next step that the leases call for, if any. It keeps leaders
// off brokers in maintenance. To a node that is back it returns its leaders,
// whatever auto.leader.rebalance.enable says, and then ends its lease.
func TendLeases(img *metadata.Image, f Facts) []metadata.Record {
	var all map[metadata.BrokerID]*share
	for lease := range img.Leases() {
		id := lease.Node
		if checkNode(img, f, id) != nil { // It has been unregistered.
			return []metadata.Record{metadata.EndLease{Node: id}}
		}
		if lease.Maintenance {
			if records := evacuate(img, id, maxRebalanceElections); len(records) > 0 {
				return records
			}
			continue
		}
		if !hasRestarted(img, f, lease) {
			continue
		}
		if all == nil {
			all = shares(img)
		}
		switch awaited(img, f, lease, all[id]) {
		case awaitsLeaders:
			return returnLeaders(img, id)
		case "":
			return finishLease(img, lease)
		}
	}
	return nil
}

func returnLeaders(img *metadata.Image, id metadata.BrokerID) (records []metadata.Record) {
	for partition := range img.Displaced() {
		if c := changeByID(img, partition); c.Replicas[0] == id && c.electPreferred() {
			records = append(records, c.record())
		}
		if len(records) == maxRebalanceElections {
			break
		}
	}
	return records
}

func finishLease(img *metadata.Image, lease *metadata.Lease) []metadata.Record {
	records := []metadata.Record{metadata.EndLease{Node: lease.Node}}
	if lease.ForRoll {
		roll := *img.Roll()
		roll.Done = append(slices.Clip(roll.Done), lease.Node)
		records = append(records, metadata.SetRoll{Roll: &roll})
	}
	return records
}
