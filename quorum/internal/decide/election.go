package decide

import (
	"slices"

	"github.com/kontiki-log/kontiki/internal/config"
	"github.com/kontiki-log/kontiki/metadata"
)

// maxRebalanceElections keeps one round of rebalancing from holding up a failover.
const maxRebalanceElections = 1000

// logCondition is what is known of a broker's logs.
type logCondition int

const (
	logsIntact     logCondition = iota
	logsMayBeShort              // It crashed, or lost one of its directories.
	logsGone                    // All its directories are new.
)

// withdraw takes a broker that img shows as inactive out of every ISR and, unless
// its logs are intact, every ELR; and elects leaders in its place.
func withdraw(img *metadata.Image, cfg *config.Config, id metadata.BrokerID, logs logCondition) []metadata.Record {
	var records []metadata.Record
	cfg = inForce(img, cfg)
	remaining := img.Load(id).Replicas
	for t := range img.Topics() {
		if remaining == 0 {
			break
		}
		for i, p := range t.Partitions() {
			if !slices.Contains(p.Replicas, id) {
				continue
			}
			remaining--
			if !claimsTooMuch(p, id, logs) {
				continue
			}
			c := changeOf(img, t, i)
			c.setISR(without(p.ISR, id))
			c.distrust(id, logs)
			if logs != logsIntact { // The new incarnation says for itself what it lacks.
				c.Offline = without(c.Offline, id)
			}
			c.elect(cfg)
			records = append(records, c.record())
		}
	}
	return records
}

// claimsTooMuch reports whether p gives an inactive broker a standing that its logs no longer earn,
// or holds a failed disk against its next incarnation.
func claimsTooMuch(p *metadata.Partition, id metadata.BrokerID, logs logCondition) bool {
	return slices.Contains(p.ISR, id) ||
		logs != logsIntact && (slices.Contains(p.ELR, id) || p.IsOffline(id)) ||
		logs == logsGone && slices.Contains(p.LastKnownELR, id)
}

// ElectLeaderless gives a leader to each partition that lacks one and can have
// one without reports. Unfencing a broker includes it; a controller that takes
// over needs it too, since its file may allow unclean elections.
func ElectLeaderless(img *metadata.Image, cfg *config.Config) []metadata.Record {
	var records []metadata.Record
	cfg = inForce(img, cfg)
	for id := range img.Leaderless() {
		c := changeByID(img, id)
		if c.elect(cfg); c.Leader != metadata.NoBroker {
			records = append(records, c.record())
		}
	}
	return records
}

// elect fills a vacancy from the ISR, else from the ELR, else from the other
// replicas if the topic allows it.
func (c *change) elect(cfg *config.Config) {
	if c.Leader != metadata.NoBroker {
		return
	}
	if len(c.ISR) > 0 {
		c.Leader = c.firstActive(c.ISR)
		return
	}
	if id := c.firstActive(c.ELR); id != metadata.NoBroker {
		c.setISR([]metadata.BrokerID{id})
		c.Leader = id
		return
	}
	id := c.bestGuess(nil)
	if id == metadata.NoBroker {
		return
	}
	// A sole replica has no other log to be compared with, but may have to show that it still has its own.
	sole := len(c.Replicas) == 1 && !c.img.Broker(id).LostDirectory
	if sole || cfg.Topic(c.topic.Config).UncleanLeaderElection && !c.topic.Unconfirmed {
		c.restartFrom(id)
	}
}

// Rebalance returns leadership to preferred replicas that are in sync, for at
// most 1,000 partitions a call. unwanted may be nil.
func Rebalance(img *metadata.Image, unwanted Unwanted) []metadata.Record {
	var records []metadata.Record
	for id := range img.Displaced() {
		if c := changeByID(img, id); (unwanted == nil || !unwanted(c.old)) && c.electPreferred() {
			records = append(records, c.record())
		}
		if len(records) == maxRebalanceElections {
			break
		}
	}
	return records
}

// electPreferred reports whether the preferred replica can lead.
func (c *change) electPreferred() bool {
	if c.firstActive(c.ISR) != c.Replicas[0] {
		return false
	}
	c.Leader = c.Replicas[0]
	return true
}
