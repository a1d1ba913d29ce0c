package replica

import (
	"slices"

	"github.com/twmb/franz-go/pkg/kerr"

	"github.com/kontiki-log/kontiki/internal/batch"
	"github.com/kontiki-log/kontiki/internal/wire"
	"github.com/kontiki-log/kontiki/logstore"
	"github.com/kontiki-log/kontiki/metadata"
)

// AbandonDamage has a leader give up the damaged records that no replica can supply, and lists them.
// Empty batches take their place, as after compaction, and repair the other replicas in turn.
func (m *Manager) AbandonDamage(a wire.Abandonment) ([]wire.DamagedRange, error) {
	p, err := m.find(TopicPartition{Topic: a.Topic, Index: a.Partition})
	if err != nil {
		return nil, err
	}
	p.locked(func(*wakeups) { err = p.checkRole(metadata.NoLeaderEpoch, true) })
	if err != nil {
		return nil, err
	}
	lost := slices.DeleteFunc(p.damagedRanges(), func(r wire.DamagedRange) bool { return !r.Unavailable })
	if !a.Apply {
		return lost, nil
	}
	for _, r := range lost {
		if len(r.Silent) > 0 && !a.Force {
			return nil, wire.Errorf(kerr.ReplicaNotAvailable, "brokers %v may have offsets %d to %d of %v, and have not answered", r.Silent, r.From, r.To-1, p)
		}
	}
	defer m.repairs.news.Raise()
	for _, r := range lost {
		if err := p.abandon(logstore.Offset(r.From), logstore.Offset(r.To)); err != nil {
			return nil, translate(err)
		}
	}
	return lost, nil
}

// abandon needs the offsets to be of one epoch. One batch that spanned them all would
// fit neither a replica whose log ends among them, nor one that has them in two segments.
func (p *partition) abandon(from, to logstore.Offset) error {
	epoch := p.log.EpochAt(from)
	if slices.ContainsFunc(p.log.Damage(), func(d logstore.Damage) bool { return d.GuessedEpochs && d.To == to }) {
		// Under an earlier one, a follower would keep records there that this log never had.
		epoch = p.log.EpochAt(min(to, p.log.End()-1))
	}
	var filler []byte
	for _, offset := range slices.Compact([]logstore.Offset{from, to - 1}) {
		filler = append(filler, batch.Placeholder(int64(offset), int32(epoch))...)
	}
	if err := p.log.Repair(logstore.Damage{From: from, To: to}, filler); err != nil {
		return err
	}
	p.locked(p.noteMended)
	p.m.log.Warn("gave up damaged records on an operator's request", "partition", p, "first_offset", from, "last_offset", to-1)
	return nil
}
