package decide

import (
	"bytes"
	"cmp"
	"maps"
	"slices"

	"github.com/kontiki-log/kontiki/internal/restore"
	"github.com/kontiki-log/kontiki/metadata"
)

const (
	offsetsTopic     = "__consumer_offsets"
	transactionTopic = "__transaction_state"
	// maxMissingPartitions keeps one misnamed folder from giving a topic billions.
	maxMissingPartitions = 1_000_000
)

// rebuild is the state of one decision that makes topics out of logs.
type rebuild struct {
	img, backup *metadata.Image
	inventories []restore.Inventory
	absent      []metadata.BrokerID
	// intact has the brokers that reported with every directory that the backup knows.
	intact      map[metadata.BrokerID]bool
	epoch       metadata.LeaderEpoch
	brokerEpoch metadata.BrokerEpoch
	names       map[string]bool // Those taken, with '_' for '.'.

	records []metadata.Record
	plan    restore.Plan
}

// foundTopic is a topic of the backup, of the brokers, or of both.
type foundTopic struct {
	id      metadata.UUID
	name    string
	known   *metadata.Topic // The backup's, or nil.
	count   int32
	logs    int
	holders map[int32][]holder
}

type holder struct {
	broker metadata.BrokerID
	*restore.Log
}

func newRebuild(img, backup *metadata.Image, inventories []restore.Inventory) *rebuild {
	r := &rebuild{
		img: img, backup: backup, inventories: inventories, brokerEpoch: img.NextBrokerEpoch(),
		intact: map[metadata.BrokerID]bool{}, names: map[string]bool{},
	}
	for _, inventory := range inventories {
		now, then := inventory.Broker, backup.Broker(inventory.Broker.ID)
		r.intact[now.ID] = then == nil || containsAll(now.Directories, then.Directories)
		r.plan.Reported = append(r.plan.Reported, int32(now.ID))
	}
	return r
}

func (r *rebuild) add(record metadata.Record) { r.records = append(r.records, record) }

func (r *rebuild) note(t *foundTopic, kind restore.ChangeKind, partitions int) {
	if partitions > 0 {
		r.plan.Changes = append(r.plan.Changes, restore.Change{Topic: t.name, Kind: kind, Partitions: partitions})
	}
}

// candidates lists the topics by name. Of those that share one, the likeliest to be
// the last created comes first: one that the backup lacks, then the most widely held.
func (r *rebuild) candidates() []*foundTopic {
	topics := map[metadata.UUID]*foundTopic{}
	for t := range r.backup.Topics() {
		topics[t.ID] = &foundTopic{id: t.ID, name: t.Name, known: t, count: t.PartitionCount(), holders: map[int32][]holder{}}
	}
	for _, inventory := range r.inventories {
		for i := range inventory.Logs {
			log := &inventory.Logs[i]
			t := topics[log.TopicID]
			if t == nil {
				t = &foundTopic{id: log.TopicID, name: log.Topic, holders: map[int32][]holder{}}
			}
			if t.hold(holder{inventory.Broker.ID, log}) {
				topics[t.id] = t
			}
		}
	}
	return slices.SortedFunc(maps.Values(topics), func(a, b *foundTopic) int {
		return cmp.Or(cmp.Compare(underscored(a.name), underscored(b.name)), compareBools(a.known != nil, b.known != nil),
			cmp.Compare(b.logs, a.logs), bytes.Compare(a.id[:], b.id[:]))
	})
}

// hold passes over a log that no partition could own.
func (t *foundTopic) hold(h holder) bool {
	held := t.holders[h.Partition]
	if h.Topic != t.name || t.id == (metadata.UUID{}) || metadata.CheckTopicName(t.name) != nil ||
		h.Partition < 0 || h.Partition-t.count > maxMissingPartitions ||
		slices.ContainsFunc(held, func(other holder) bool { return other.broker == h.broker }) {
		return false
	}
	t.holders[h.Partition] = append(held, h)
	t.count, t.logs = max(t.count, h.Partition+1), t.logs+1
	return true
}

func (r *rebuild) claimName(t *foundTopic) bool {
	name := underscored(t.name)
	taken := r.names[name]
	r.names[name] = true
	return !taken
}

func (r *rebuild) restoreTopics() {
	for _, t := range r.candidates() {
		switch {
		case t.known == nil && r.backup.WasDeleted(t.id): // Its broker slept through the deletion.
		case !r.claimName(t):
			r.note(t, restore.Superseded, int(t.count))
		case t.logs == 0 && r.wouldBeHeld(t.known):
			// It is left out and not deleted, so a log of it that turns up is kept.
			r.note(t, restore.Dropped, int(t.count))
		default:
			r.createTopic(t)
		}
	}
}

// wouldBeHeld reports whether some broker would have shown a log of t, had it not been deleted.
func (r *rebuild) wouldBeHeld(t *metadata.Topic) bool {
	for _, p := range t.Partitions() {
		if len(r.doubtful(p.Replicas)) > 0 {
			return false
		}
	}
	return true
}

// doubtful returns those of some brokers whose lack of a log proves no move or deletion, the absent first.
func (r *rebuild) doubtful(some []metadata.BrokerID) []metadata.BrokerID {
	doubtful := slices.DeleteFunc(slices.Clone(some), func(id metadata.BrokerID) bool { return r.intact[id] })
	slices.SortStableFunc(doubtful, func(a, b metadata.BrokerID) int { return compareBools(r.isAbsent(b), r.isAbsent(a)) })
	return doubtful
}

func (r *rebuild) isAbsent(id metadata.BrokerID) bool { return slices.Contains(r.absent, id) }

func (r *rebuild) createTopic(t *foundTopic) {
	var settings map[string]string
	switch {
	case t.known != nil:
		settings = maps.Clone(t.known.Config)
		maps.DeleteFunc(settings, func(name, _ string) bool { return isThrottle(name) })
		r.note(t, restore.Grown, int(t.count-t.known.PartitionCount()))
	case t.name == offsetsTopic, t.name == transactionTopic:
		usual := r.inventories[0].OffsetsPartitions
		if settings = r.inventories[0].OffsetsConfig; t.name == transactionTopic {
			usual, settings = r.inventories[0].TransactionPartitions, r.inventories[0].TransactionConfig
		}
		// The count decides where each group or transaction is found, and every replica of the last partitions may be away.
		if len(r.absent) >= len(t.holders[t.count-1]) {
			t.count = max(t.count, min(usual, maxMissingPartitions))
		}
		fallthrough
	default:
		r.note(t, restore.Adopted, int(t.count))
	}
	r.add(metadata.CreateTopic{ID: t.id, Name: t.name, Config: settings})
	// Even the backup's settings may be ones that were changed to keep more.
	if !metadata.IsInternalTopic(t.name) {
		r.add(metadata.SetUnconfirmed{Topic: t.id, Unconfirmed: true})
	}
	r.createPartitions(t, 0)
	r.plan.Topics++
	r.plan.Partitions += int(t.count)
}

func (r *rebuild) createPartitions(t *foundTopic, first int32) {
	counts := map[restore.ChangeKind]int{}
	for index := first; index < t.count; index++ {
		state, kind := r.partitionOf(t, index)
		state.Leader, state.LeaderEpoch, state.Epoch = metadata.NoBroker, r.epoch, int32(r.epoch)
		r.add(metadata.SetPartition{Topic: t.id, Index: index, State: state})
		counts[kind]++
	}
	for _, kind := range []restore.ChangeKind{restore.Moved, restore.Incomplete, restore.Offline, restore.Lost} {
		r.note(t, kind, counts[kind])
	}
}

// partitionOf assigns a partition to those who hold it. The backup lends only its
// order of preference, and the brokers that may yet hold a log or have lost one.
func (r *rebuild) partitionOf(t *foundTopic, index int32) (state metadata.Partition, kind restore.ChangeKind) {
	var before []metadata.BrokerID
	factor := 0
	if t.known != nil && index < t.known.PartitionCount() {
		before, factor = t.known.Partition(index).Replicas, t.known.Partition(index).ReplicationFactor()
	}
	holders := t.holders[index]
	if len(holders) == 0 {
		return r.unheld(t, before)
	}
	held := brokersOf(holders)
	spare := without(r.doubtful(before), held...)
	members := slices.Concat(held, spare[:min(len(spare), max(0, factor-len(held)))])
	// Turning the newcomers spreads the leaders of an adopted topic.
	newcomers := without(members, before...)
	turn := int(index) % max(1, len(newcomers))
	state.Replicas = slices.Concat(without(before, without(before, members...)...), newcomers[turn:], newcomers[:turn])
	state.LastKnownELR = eligibleOf(holders)
	switch {
	case slices.ContainsFunc(members, r.isAbsent):
		kind = restore.Incomplete
	case before != nil && !slices.Equal(state.Replicas, before):
		kind = restore.Moved
	}
	return state, kind
}

// unheld places a partition of which no log was reported. It waits for any broker that may have one.
func (r *rebuild) unheld(t *foundTopic, before []metadata.BrokerID) (metadata.Partition, restore.ChangeKind) {
	if away := without(before, without(before, r.absent...)...); len(away) > 0 {
		return metadata.Partition{Replicas: before, LastKnownELR: away}, restore.Offline
	}
	if len(r.absent) > 0 {
		return metadata.Partition{Replicas: r.absent, LastKnownELR: r.absent}, restore.Offline
	}
	if before == nil {
		before = brokersOf(t.holders[t.count-1])
	}
	return metadata.Partition{Replicas: before}, restore.Lost
}

func brokersOf(holders []holder) []metadata.BrokerID {
	ids := make([]metadata.BrokerID, len(holders))
	for i, h := range holders {
		ids[i] = h.broker
	}
	return ids
}

// eligibleOf lists the replicas that hold the newest record known to be committed.
// Ranking all would let a deposed leader's unreplicated batch outweigh it.
func eligibleOf(holders []holder) []metadata.BrokerID {
	surest := slices.MaxFunc(holders, func(a, b holder) int {
		return cmp.Or(cmp.Compare(a.CommittedEpoch, b.CommittedEpoch), cmp.Compare(a.Committed, b.Committed))
	})
	return brokersOf(slices.DeleteFunc(slices.Clone(holders), func(h holder) bool {
		return h != surest && surest.Committed > 0 && (h.End < surest.Committed || h.epochBefore(surest.Committed) != surest.CommittedEpoch)
	}))
}

func (h holder) epochBefore(offset int64) int32 {
	for _, start := range slices.Backward(h.Later) {
		if start.Offset < offset {
			return start.Epoch
		}
	}
	return h.CommittedEpoch
}
