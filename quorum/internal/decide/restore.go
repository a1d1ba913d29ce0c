package decide

import (
	"maps"
	"math"
	"slices"

	"github.com/twmb/franz-go/pkg/kerr"

	"github.com/kontiki-log/kontiki/internal/config"
	"github.com/kontiki-log/kontiki/internal/restore"
	"github.com/kontiki-log/kontiki/internal/wire"
	"github.com/kontiki-log/kontiki/metadata"
)

// epochLeap clears the epochs that only clients and absent brokers have seen.
const epochLeap = 1_000_000

// BeginGeneration marks the metadata of restored controllers as pending, once.
func BeginGeneration(img *metadata.Image, number int64) []metadata.Record {
	if number <= img.Generation().Number {
		return nil
	}
	return []metadata.Record{metadata.SetGeneration{Generation: metadata.Generation{Number: number, Pending: true}}}
}

// Recover builds the cluster from a backup and the brokers' inventories, which are in
// order of ID. The backup gives settings, and the logs say what exists and where.
// No partition gets a leader here: ElectMostComplete picks them once the brokers are back.
func Recover(img, backup *metadata.Image, inventories []restore.Inventory, req restore.Recovery) Decision[restore.Plan] {
	r := newRebuild(img, backup, inventories)
	r.plan.Generation = img.Generation().Number
	for _, id := range slices.Compact(slices.Sorted(slices.Values(req.Brokers))) {
		if !slices.Contains(r.plan.Reported, id) {
			r.plan.Awaited = append(r.plan.Awaited, id)
		}
	}
	for b := range backup.Brokers() {
		if id := int32(b.ID); !slices.Contains(r.plan.Reported, id) && !slices.Contains(r.plan.Awaited, id) {
			r.absent, r.plan.Absent = append(r.absent, b.ID), append(r.plan.Absent, id)
		}
	}
	if len(r.plan.Awaited) > 0 || len(inventories) == 0 {
		return Decision[restore.Plan]{Reply: r.plan}
	}
	var err error
	if r.epoch, err = epochAfter(max(lastEpochIn(backup), lastEpochOf(inventories...))); err != nil {
		return refuse[restore.Plan](err)
	}
	r.restoreCluster()
	r.restoreTopics()
	if !req.Commit {
		r.records = nil
	}
	return Decision[restore.Plan]{Records: r.records, Reply: r.plan}
}

func lastEpochIn(img *metadata.Image) metadata.LeaderEpoch {
	last := img.Generation().FirstEpoch
	for t := range img.Topics() {
		for _, p := range t.Partitions() {
			last = max(last, p.LeaderEpoch, metadata.LeaderEpoch(p.Epoch))
		}
	}
	return last
}

func lastEpochOf(inventories ...restore.Inventory) (last metadata.LeaderEpoch) {
	for _, inventory := range inventories {
		last = max(last, inventory.LastEpoch)
	}
	return last
}

func epochAfter(last metadata.LeaderEpoch) (metadata.LeaderEpoch, error) {
	if limit := metadata.LeaderEpoch(math.MaxInt32 - 2*epochLeap); last > limit {
		return 0, wire.Errorf(kerr.InvalidRequest, "leader epoch %d is in use, and a restore needs all to be at most %d", last, limit)
	}
	return last + epochLeap, nil
}

func (r *rebuild) restoreCluster() {
	generation := metadata.Generation{Number: r.img.Generation().Number, FirstEpoch: r.epoch}
	r.add(metadata.SetGeneration{Generation: generation, Deleted: r.backup.Deletions()})
	for name := range differences(r.img.ClusterConfig(), nil) {
		r.add(metadata.SetNodeConfig{Broker: metadata.NoBroker, Name: name})
	}
	for _, record := range r.backup.SettingRecords() {
		if r.stillApplies(record) {
			r.add(record)
		}
	}
	for _, name := range slices.Sorted(maps.Keys(metadata.SupportedFeatures())) {
		// The quorum's own level follows from how its new voters were formatted.
		if level := r.backup.Features()[name]; level != r.img.Features()[name] && name != "kraft.version" {
			r.add(metadata.SetFeature{Name: name, Level: level})
		}
	}
	for _, inventory := range r.inventories {
		r.expect(inventory.Broker)
	}
	for _, id := range r.absent {
		r.expect(*r.backup.Broker(id))
	}
}

// stillApplies keeps a password that the new controllers were given, which is the way back in when the old one is lost.
func (r *rebuild) stillApplies(record metadata.Record) bool {
	switch set := record.(type) {
	case metadata.SetNodeConfig:
		return !isThrottle(set.Name)
	case metadata.SetScramCredential:
		return r.img.Credentials().Get(set.User, set.Mechanism) == nil
	case metadata.SetClientQuota:
		_, changed := r.img.ClientQuotas().Get(set.Entity)[set.Name]
		return !changed
	case metadata.AddACL:
		return !r.img.ACLs().Has(set.ACL)
	}
	return true
}

// isThrottle picks out what belonged to the backup's moves, which are over.
func isThrottle(setting string) bool {
	return slices.Contains([]string{
		config.LeaderThrottledRate.Name, config.FollowerThrottledRate.Name, config.LeaderThrottledReplicas, config.FollowerThrottledReplicas,
	}, setting)
}

// expect puts a broker on record before it registers, or its directories would count
// as new and its logs as gone. Having no incarnation marks it as not yet back.
func (r *rebuild) expect(b metadata.Broker) {
	r.add(metadata.RegisterBroker{Broker: metadata.Broker{
		ID: b.ID, Epoch: r.brokerEpoch, Rack: b.Rack, Endpoints: b.Endpoints, Directories: b.Directories, Features: b.Features, Fenced: true,
	}})
	r.brokerEpoch++
}

// AdoptLogs accounts for the logs of a broker that reports after its cluster was
// restored. The broker sets aside those that this leaves unassigned.
func AdoptLogs(img *metadata.Image, inventory restore.Inventory) Decision[metadata.Generation] {
	d, id := Decision[metadata.Generation]{Reply: img.Generation()}, inventory.Broker.ID
	old := img.Broker(id)
	sameDisks := old != nil && containsAll(old.Directories, inventory.Broker.Directories)
	if len(inventory.Logs) == 0 || old.Active() && !sameDisks { // The latter's registration will be refused.
		return d
	}
	r := newRebuild(img, metadata.Empty(), []restore.Inventory{inventory})
	epoch, err := epochAfter(inventory.LastEpoch)
	if err != nil {
		return refuse[metadata.Generation](err)
	}
	r.epoch = max(epoch, img.Generation().FirstEpoch)
	for b := range img.Brokers() {
		if b.ID != id && b.Incarnation == (metadata.UUID{}) {
			r.absent = append(r.absent, b.ID)
		}
	}
	if old == nil || !sameDisks && old.Incarnation == (metadata.UUID{}) {
		r.expect(inventory.Broker)
	}
	for _, found := range r.candidates() {
		switch t := img.TopicByID(found.id); {
		case t != nil:
			r.rejoin(t, found, id)
		case !img.WasDeleted(found.id) && img.CollidingTopic(found.name) == nil && r.claimName(found):
			r.createTopic(found)
		}
	}
	d.Records = r.records
	return d
}

// rejoin makes a late broker a replica of what it holds, unless a move has since said otherwise.
func (r *rebuild) rejoin(t *metadata.Topic, found *foundTopic, id metadata.BrokerID) {
	for index, p := range t.Partitions() {
		if len(found.holders[index]) == 0 || slices.Contains(p.Replicas, id) || p.Moving() || p.RemovalEpoch > 0 {
			continue
		}
		c := changeOf(r.img, t, index)
		c.Replicas = append(slices.Clip(c.Replicas), id)
		if len(c.ISR)+len(c.ELR) == 0 && len(c.LastKnownELR) > 0 {
			c.LastKnownELR = append(slices.Clip(c.LastKnownELR), id)
		}
		r.add(c.record())
	}
	if found.count > t.PartitionCount() && !t.Unconfirmed && !metadata.IsInternalTopic(t.Name) {
		r.add(metadata.SetUnconfirmed{Topic: t.ID, Unconfirmed: true})
	}
	r.createPartitions(found, t.PartitionCount())
}

// ConfirmTopics ends the hold on retention, compaction and unclean elections that a
// restore puts on topics.
func ConfirmTopics(img *metadata.Image, cfg *config.Config, req restore.Confirmation) (d Decision[[]restore.UnconfirmedTopic]) {
	named := map[string]bool{}
	for _, name := range req.Topics {
		if named[name] = true; img.Topic(name) == nil {
			return refuse[[]restore.UnconfirmedTopic](wire.Errorf(kerr.UnknownTopicOrPartition, "topic %.300q does not exist", name))
		}
	}
	for t := range img.Topics() {
		if t.Unconfirmed && (len(named) == 0 || named[t.Name]) {
			d.Reply = append(d.Reply, restore.UnconfirmedTopic{Name: t.Name, Config: t.Config})
			d.Records = append(d.Records, metadata.SetUnconfirmed{Topic: t.ID})
		}
	}
	if !req.Commit || len(d.Records) == 0 {
		d.Records = nil
		return d
	}
	d.Records = append(d.Records, ElectLeaderless(after(img, d.Records...), cfg)...)
	return d
}
