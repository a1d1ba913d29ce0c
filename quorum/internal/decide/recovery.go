package decide

import (
	"cmp"
	"maps"
	"slices"

	"github.com/kontiki-log/kontiki/internal/wire"
	"github.com/kontiki-log/kontiki/metadata"
)

// Report is what one incarnation of a broker holds of a partition.
type Report struct {
	Broker      metadata.BrokerID
	BrokerEpoch metadata.BrokerEpoch
	wire.LogReport
}

// Reports is what brokers have told of partitions whose every eligible replica
// has crashed. It is not replicated: brokers tell a new controller again.
type Reports map[metadata.PartitionID]map[metadata.BrokerID]Report

// Add keeps those of a broker's reports that an election is waiting for.
func (r Reports) Add(img *metadata.Image, from wire.LogReports) error {
	broker, epoch := metadata.BrokerID(from.BrokerID), metadata.BrokerEpoch(from.BrokerEpoch)
	if err := CheckBroker(img, broker, epoch); err != nil {
		return err
	}
	for _, log := range from.Logs {
		id, report := metadata.PartitionID{Topic: log.TopicID, Index: log.Partition}, Report{broker, epoch, log}
		if !report.current(img, img.Partition(id)) {
			continue
		}
		if r[id] == nil {
			r[id] = map[metadata.BrokerID]Report{}
		}
		r[id][broker] = report
	}
	return nil
}

// Prune forgets the reports that img has outdated.
func (r Reports) Prune(img *metadata.Image) {
	for id, reports := range r {
		p := img.Partition(id)
		maps.DeleteFunc(reports, func(_ metadata.BrokerID, report Report) bool { return !report.current(img, p) })
		if len(reports) == 0 {
			delete(r, id)
		}
	}
}

// current reports whether the log still is as r says: no leader has written to
// it since, its broker has not restarted, and its disk has not failed.
func (r Report) current(img *metadata.Image, p *metadata.Partition) bool {
	b := img.Broker(r.Broker)
	return b != nil && b.Epoch == r.BrokerEpoch &&
		p != nil && p.Leader == metadata.NoBroker && p.LeaderEpoch == metadata.LeaderEpoch(r.LeaderEpoch) &&
		slices.Contains(p.Replicas, r.Broker) && !p.IsOffline(r.Broker)
}

// ElectMostComplete elects leaders for partitions with no ISR and no ELR, from
// the reports. It waits without limit for the replicas that were last eligible,
// and for the others until waitOver.
func ElectMostComplete(img *metadata.Image, reports Reports, waitOver func(metadata.PartitionID) bool) []metadata.Record {
	var records []metadata.Record
	for id := range img.Leaderless() {
		if len(reports[id]) == 0 {
			continue
		}
		c := changeByID(img, id)
		if leader := c.mostComplete(reports[id], waitOver(id)); leader != metadata.NoBroker {
			start := min(c.deletedBefore(reports[id]), reports[id][leader].EndOffset)
			c.LastKnownELR = c.standbys(reports[id], start)
			c.setISR([]metadata.BrokerID{leader})
			c.Leader, c.LeastStart = leader, start
			records = append(records, c.record())
		}
	}
	return records
}

// mostComplete returns the replica to elect, or NoBroker to go on waiting.
func (c *change) mostComplete(reports map[metadata.BrokerID]Report, waitOver bool) metadata.BrokerID {
	if len(c.ISR) > 0 || len(c.ELR) > 0 {
		return metadata.NoBroker
	}
	logs := c.currentLogs(reports)
	eligible := c.LastKnownELR
	for _, r := range logs {
		if r.isLost() { // It vouches for nothing.
			eligible = without(eligible, r.Broker)
		}
	}
	if len(eligible) == 0 { // Their disks were replaced, so any replica may hold the most.
		eligible = c.Replicas
	}
	everyone := len(logs) == len(c.Replicas)
	if len(logsOf(logs, eligible)) < len(eligible) || !everyone && !waitOver {
		return metadata.NoBroker
	}
	winner := extend(slices.MaxFunc(logsOf(logs, eligible), compareLogs), logs)
	// What was cut from a damaged log may survive on a replica that is still away.
	if winner.Damaged && !everyone || !c.img.Broker(winner.Broker).Active() {
		return metadata.NoBroker
	}
	// To start again from nothing is for the operator to decide, who may yet find the disk.
	if winner.isLost() && c.img.Broker(winner.Broker).LostDirectory {
		return metadata.NoBroker
	}
	return winner.Broker
}

// standbys are the last eligible replicas that stay so until more is committed. Should the new
// leader's disk die first, they outrank one that has only a later epoch's uncommitted records to show.
func (c *change) standbys(reports map[metadata.BrokerID]Report, start int64) []metadata.BrokerID {
	var sound []metadata.BrokerID
	for _, r := range logsOf(c.currentLogs(reports), c.LastKnownELR) {
		if !r.Damaged && r.StartOffset <= start {
			sound = append(sound, r.Broker)
		}
	}
	return sound
}

// deletedBefore is the highest start among the logs that were last eligible, for which every deletion has waited.
// The start of any other may belong to a history that an unclean election has abandoned.
func (c *change) deletedBefore(reports map[metadata.BrokerID]Report) int64 {
	start := c.LeastStart
	for _, r := range logsOf(c.currentLogs(reports), c.LastKnownELR) {
		start = max(start, r.StartOffset)
	}
	return start
}

// isLost reports whether nothing is left of a log that once was in sync.
func (r Report) isLost() bool { return r.Damaged && len(r.Epochs) == 0 }

// bestGuess picks the active replica that an unclean election is likely to lose
// least with, or NoBroker.
func (c *change) bestGuess(reports map[metadata.BrokerID]Report) metadata.BrokerID {
	logs := slices.DeleteFunc(c.currentLogs(reports), func(r Report) bool { return !c.img.Broker(r.Broker).Active() })
	for _, candidates := range [][]metadata.BrokerID{c.ELR, c.LastKnownELR, c.Replicas} {
		if known := logsOf(logs, candidates); len(known) > 0 {
			return extend(slices.MaxFunc(known, compareLogs), logs).Broker
		}
		if id := c.firstActive(candidates); id != metadata.NoBroker {
			return id
		}
	}
	return metadata.NoBroker
}

// currentLogs lists the reports that still hold in the order that settles ties:
// active brokers first, and then by preference.
func (c *change) currentLogs(reports map[metadata.BrokerID]Report) []Report {
	var active, others []Report
	for _, id := range c.Replicas {
		switch r, ok := reports[id]; {
		case !ok || !r.current(c.img, c.old):
		case c.img.Broker(id).Active():
			active = append(active, r)
		default:
			others = append(others, r)
		}
	}
	return append(active, others...)
}

func logsOf(logs []Report, brokers []metadata.BrokerID) []Report {
	return slices.DeleteFunc(slices.Clone(logs), func(r Report) bool { return !slices.Contains(brokers, r.Broker) })
}

// extend follows winner to the best log that holds all of it and more.
func extend(winner Report, logs []Report) Report {
	for {
		longer := slices.DeleteFunc(slices.Clone(logs), func(r Report) bool { return !r.extends(winner) })
		if len(longer) == 0 {
			return winner
		}
		winner = slices.MaxFunc(longer, compareLogs)
	}
}

// compareLogs ranks by the last batch's epoch, then by length, and then puts a
// sound log above a damaged one. Holes count only between equals: the leader's are
// repaired from its followers, while what a shorter leader lacks is cut from them all.
func compareLogs(a, b Report) int {
	return cmp.Or(cmp.Compare(a.lastEpoch(), b.lastEpoch()), cmp.Compare(a.EndOffset, b.EndOffset),
		compareBools(b.Damaged, a.Damaged), cmp.Compare(b.Unreadable, a.Unreadable))
}

func (r Report) lastEpoch() int32 {
	if len(r.Epochs) == 0 {
		return int32(metadata.NoLeaderEpoch)
	}
	return r.Epochs[len(r.Epochs)-1].Epoch
}

// extends reports whether r's log continues other's. One epoch has one leader, so
// logs that have the same epoch at an offset are the same up to there.
func (r Report) extends(other Report) bool {
	if r.EndOffset <= other.EndOffset {
		return false
	}
	if len(r.Epochs) == 0 || len(other.Epochs) == 0 {
		return true // Retention removes only committed records.
	}
	for _, e := range slices.Backward(r.Epochs) {
		if e.Offset < other.EndOffset {
			return e.Epoch == other.lastEpoch()
		}
	}
	// Retention has removed from r all that other holds.
	return r.Epochs[0].Epoch >= other.lastEpoch()
}
