package replica

import (
	"errors"
	"math"

	"github.com/kontiki-log/kontiki/internal/wire"
	"github.com/kontiki-log/kontiki/logstore"
	"github.com/kontiki-log/kontiki/metadata"
)

// ReadVerified gives another replica batches that have just been checked. One epoch has
// one leader, so two logs that have the same epoch at an offset have the same record there.
func (m *Manager) ReadVerified(wanted wire.WantedBatches) (wire.VerifiedBatches, error) {
	p, err := m.find(TopicPartition{TopicID: wanted.TopicID, ByID: true, Index: wanted.Partition})
	if err != nil {
		return wire.VerifiedBatches{}, err
	}
	from := logstore.Offset(wanted.From)
	to, err := p.sharesBelow(wanted)
	if err != nil || to <= from {
		return p.lacks(from), err
	}
	data, covered, err := p.log.ReadVerified(nil, from, to, min(max(int(wanted.MaxBytes), 1), repairPieceBytes))
	if errors.Is(err, logstore.ErrDamaged) || errors.Is(err, logstore.ErrOffsetOutOfRange) {
		return p.lacks(from), nil
	}
	// A truncation may have come between.
	if still, refusal := p.sharesBelow(wanted); refusal != nil || still < to {
		return p.lacks(from), refusal
	}
	return wire.VerifiedBatches{Batches: data, Covered: int64(covered)}, translate(err)
}

// sharesBelow returns where the wanted offsets end that this log has in the asker's history.
func (p *partition) sharesBelow(wanted wire.WantedBatches) (logstore.Offset, error) {
	p.mu.Lock()
	defer p.mu.Unlock()
	epoch, from, to := metadata.LeaderEpoch(wanted.Epoch), logstore.Offset(wanted.From), min(logstore.Offset(wanted.To), p.log.End())
	if wanted.OfLeader {
		return to, p.checkRole(epoch, true)
	}
	// Where the epoch begins says nothing: a replica made after a compaction first saw it later.
	known, end := p.log.EndOfEpoch(epoch)
	if known != epoch || end <= logstore.Offset(wanted.Anchor) {
		return from, nil
	}
	return min(to, end), nil
}

// lacks says from where on this replica might help.
func (p *partition) lacks(from logstore.Offset) wire.VerifiedBatches {
	resumes := max(from, p.log.Start())
	for _, d := range p.log.Damage() {
		if d.From <= resumes && resumes < d.To {
			resumes = d.To
		}
	}
	if resumes == from {
		resumes = math.MaxInt64
	}
	return wire.VerifiedBatches{Lacks: true, Resumes: int64(resumes)}
}
