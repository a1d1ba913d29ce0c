package replica

import (
	"slices"
	"time"

	"github.com/kontiki-log/kontiki/internal/wire"
)

// damageReporter keeps the controller from removing replicas that a repair may need,
// and has it replace a leader that its damage blocks.
type damageReporter struct {
	said   []wire.DamagedPartition
	saidAt time.Time
	heard  bool
}

// tell reports whether the controller has the list.
func (r *damageReporter) tell(m *Manager, damaged []*partition) bool {
	var list []wire.DamagedPartition
	for _, p := range damaged {
		list = append(list, p.describeDamage())
	}
	if slices.Equal(list, r.said) && (r.saidAt.IsZero() || time.Since(r.saidAt) < damageReportInterval) {
		return r.heard || r.saidAt.IsZero()
	}
	err := tellController(m, wire.ReportDamage, wire.DamageReport{BrokerID: int32(m.self), BrokerEpoch: int64(m.brokerEpoch()), Partitions: list})
	if err != nil {
		m.log.Debug("cannot report damaged logs; will try again", "error", err)
	}
	r.said, r.saidAt, r.heard = list, time.Now(), err == nil
	return r.heard
}

func (p *partition) describeDamage() wire.DamagedPartition {
	id, shortfalls := p.log.ID().Partition, p.m.repairs.shortfalls(p)
	described := wire.DamagedPartition{TopicID: id.Topic, Partition: id.Index}
	p.mu.Lock()
	defer p.mu.Unlock()
	if p.leader != nil && len(shortfalls) > 0 && p.leader.InSyncFollowerLacks(shortfalls[len(shortfalls)-1].from) {
		described.Blocked, described.LeaderEpoch = true, int32(p.epoch)
	}
	return described
}

// Damage lists the offsets that this broker's replicas cannot read, by partition.
func (m *Manager) Damage() (ranges []wire.DamagedRange) {
	for _, p := range m.outstanding() {
		ranges = append(ranges, p.damagedRanges()...)
	}
	return ranges
}

func (p *partition) damagedRanges() (ranges []wire.DamagedRange) {
	id, shortfalls := p.log.ID(), p.m.repairs.shortfalls(p)
	for _, d := range p.log.Damage() {
		rest := wire.DamagedRange{Topic: id.Name, Partition: id.Partition.Index, From: int64(d.From), To: int64(d.To)}
		if at := slices.IndexFunc(shortfalls, func(s shortfall) bool { return int64(s.from) == rest.From }); at >= 0 {
			lacking := rest
			lacking.To, lacking.Unavailable, lacking.Silent = min(rest.To, int64(shortfalls[at].to)), true, shortfalls[at].silent
			ranges, rest.From = append(ranges, lacking), lacking.To
		}
		if rest.From < rest.To {
			ranges = append(ranges, rest)
		}
	}
	return ranges
}
