package replica

import (
	"context"
	"errors"
	"slices"
	"time"

	"github.com/kontiki-log/kontiki/internal/batch"
	"github.com/kontiki-log/kontiki/internal/peer"
	"github.com/kontiki-log/kontiki/internal/wire"
	"github.com/kontiki-log/kontiki/logstore"
	"github.com/kontiki-log/kontiki/metadata"
)

const (
	repairPieceBytes     = 16 << 20
	repairBytesPerSecond = 32 << 20
	donorTimeout         = 15 * time.Second
)

var (
	errDonorAway    = errors.New("the broker cannot be reached")
	errOtherHistory = errors.New("the broker has a gap there, and another history after it")
)

// A repairRound asks the other replicas for one piece of each damaged range.
type repairRound struct {
	*Manager
	img        *metadata.Image
	donors     map[metadata.BrokerID]*peer.Client // nil for one that has failed to answer
	progressed bool
}

func (r *repairRound) close() {
	for _, client := range r.donors {
		if client != nil {
			client.Close()
		}
	}
}

func (r *repairRound) mend(p *partition) {
	state := r.img.Partition(p.log.ID().Partition)
	if state == nil {
		return
	}
	var shortfalls []shortfall
	known := r.repairs.shortfalls(p)
	for _, d := range p.log.Damage() {
		s, mended := r.mendPiece(p, state, d)
		if mended || r.ctx.Err() != nil {
			r.progressed = true
			continue
		}
		shortfalls = append(shortfalls, s)
		if !slices.ContainsFunc(known, func(old shortfall) bool { return old.from == s.from && slices.Equal(old.silent, s.silent) }) {
			r.logShortfall(p, s)
		}
	}
	r.repairs.setShortfalls(p, shortfalls)
}

func (r *repairRound) logShortfall(p *partition, s shortfall) {
	if len(s.silent) > 0 {
		r.log.Warn("cannot repair damaged records yet; waiting for the other replicas",
			"partition", p, "first_offset", s.from, "last_offset", s.to-1, "brokers", s.silent, "error", s.cause)
		return
	}
	r.log.Error("no replica has a good copy of damaged records, so readers and new replicas stop there; see `kctl partition abandon --help`",
		"partition", p, "first_offset", s.from, "last_offset", s.to-1)
}

// mendPiece repairs the start of d from the first replica that has it.
func (r *repairRound) mendPiece(p *partition, state *metadata.Partition, d logstore.Damage) (s shortfall, mended bool) {
	anchors := p.log.Anchors(d)
	s = shortfall{from: d.From, to: anchors[0].Below}
	for _, anchor := range anchors {
		for _, donor := range donorsOf(state, r.self) {
			got, err := r.ask(donor, p.wanted(d, anchor))
			if err == nil && got.Lacks {
				s.to = min(s.to, max(logstore.Offset(got.Resumes), s.from+1))
				continue
			}
			if err == nil {
				err = p.checkGap(d, got.Batches)
			}
			if err == nil {
				err = p.log.Repair(logstore.Damage{From: d.From, To: min(anchor.Below, logstore.Offset(got.Covered))}, got.Batches)
			}
			if err == nil && !slices.Contains(p.log.Damage(), d) {
				r.noteRepair(p, d, donor, len(got.Batches))
				return s, true
			}
			if !slices.Contains(s.silent, int32(donor)) {
				s.silent, s.cause = append(s.silent, int32(donor)), errors.Join(s.cause, err)
			}
		}
	}
	slices.Sort(s.silent)
	return s, false
}

func (p *partition) wanted(d logstore.Damage, anchor logstore.Anchor) wire.WantedBatches {
	id := p.log.ID().Partition
	return wire.WantedBatches{
		TopicID: id.Topic, Partition: id.Index, From: int64(d.From), To: int64(anchor.Below), MaxBytes: repairPieceBytes,
		Epoch: int32(anchor.Epoch), Anchor: int64(anchor.Offset),
	}
}

// checkGap believes that compaction has left nothing of some damage only if the batch
// after the gap is of this log's history. Repair checks the batches inside the damage.
func (p *partition) checkGap(d logstore.Damage, batches []byte) error {
	if len(batches) < batch.HeaderBytes {
		return nil
	}
	first := batch.Batch(batches)
	if at := logstore.Offset(first.BaseOffset()); at >= d.To && p.log.EpochAt(at) != metadata.LeaderEpoch(first.LeaderEpoch()) {
		return errOtherHistory
	}
	return nil
}

// donorsOf puts the replicas that are in sync first.
func donorsOf(state *metadata.Partition, self metadata.BrokerID) (donors []metadata.BrokerID) {
	for _, id := range slices.Concat(state.ISR, state.Replicas) {
		if id != self && !slices.Contains(donors, id) {
			donors = append(donors, id)
		}
	}
	return donors
}

func (r *repairRound) noteRepair(p *partition, d logstore.Damage, donor metadata.BrokerID, bytes int) {
	r.repairs.repaired.Add(int64(bytes))
	p.locked(p.noteMended)
	if !slices.ContainsFunc(p.log.Damage(), func(left logstore.Damage) bool { return left.To == d.To }) {
		r.log.Info("repaired damaged records from another replica", "partition", p, "first_offset", d.From, "last_offset", d.To-1, "broker", donor)
	}
	r.pause(time.Duration(bytes)*time.Second/repairBytesPerSecond, nil)
}

// noteMended wakes readers: the batches may have held a marker that moves the last stable offset.
func (p *partition) noteMended(w *wakeups) { p.notify(w, committed) }

func (r *repairRound) ask(donor metadata.BrokerID, wanted wire.WantedBatches) (wire.VerifiedBatches, error) {
	client, tried := r.donors[donor]
	if b := r.img.Broker(donor); !tried && b != nil && !b.Fenced {
		if endpoint, ok := b.Endpoint(r.config.InterBrokerListener); ok {
			client = r.dialer.Client(endpoint.Address())
			r.donors[donor] = client
		}
	}
	if client == nil {
		return wire.VerifiedBatches{}, errDonorAway
	}
	ctx, cancel := context.WithTimeout(r.ctx, donorTimeout)
	defer cancel()
	got, err := peer.Ask(ctx, client, wire.ReadVerified, wanted)
	if err != nil && !isRefusal(err) {
		client.Close()
		r.donors[donor] = nil
	}
	return got, err
}
