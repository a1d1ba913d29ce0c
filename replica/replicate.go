package replica

import (
	"cmp"
	"errors"
	"fmt"
	"slices"
	"time"

	"github.com/twmb/franz-go/pkg/kerr"
	"github.com/twmb/franz-go/pkg/kmsg"

	"github.com/kontiki-log/kontiki/internal/batch"
	"github.com/kontiki-log/kontiki/internal/wire"
	"github.com/kontiki-log/kontiki/logstore"
	"github.com/kontiki-log/kontiki/metadata"
)

// position is what a follower's fetch said of a partition.
type position struct {
	epoch  metadata.LeaderEpoch
	offset logstore.Offset
}

// followsAt reports whether a leader's answer to a fetch from asked still applies. It needs the lock.
func (p *partition) followsAt(asked position) bool {
	return p.fetcher != nil && asked == (position{p.epoch, p.log.End()})
}

var errNoProgress = errors.New("the leader's reply left the log as it was")

// replicate applies the leader's reply to a fetch from asked. A reply to an
// earlier epoch or offset is dropped: the log may have been cut for another leader.
func (p *partition) replicate(w *wakeups, asked position, reply *kmsg.FetchResponseTopicPartition, now time.Time) error {
	return p.applyReply(w, asked, reply, false, now)
}

// applyReply is replicate, where vouched says that the leader has checked the first batch.
func (p *partition) applyReply(w *wakeups, asked position, reply *kmsg.FetchResponseTopicPartition, vouched bool, now time.Time) error {
	p.mu.Lock()
	defer p.mu.Unlock()
	if !p.followsAt(asked) {
		return nil
	}
	defer p.secureStart()
	leaderStart := logstore.Offset(reply.LogStartOffset)
	switch {
	case reply.ErrorCode == kerr.OffsetOutOfRange.Code:
		return p.restartAt(leaderStart, nil)
	case reply.ErrorCode != 0:
		return wire.ErrorFor(reply.ErrorCode, nil)
	case reply.DivergingEpoch.EndOffset >= 0:
		// Its high watermark says nothing of the records that this log holds.
		return p.cutBack(metadata.LeaderEpoch(reply.DivergingEpoch.Epoch), logstore.Offset(reply.DivergingEpoch.EndOffset), leaderStart)
	}
	// A full disk must still follow the leader's start, which is what frees it.
	full := p.copyBatches(reply, vouched, now)
	if full != nil && !errors.Is(full, logstore.ErrDiskFull) {
		return full
	}
	if reached := min(logstore.Offset(reply.HighWatermark), p.log.End()); reached > p.log.HighWatermark() {
		p.log.SetHighWatermark(reached)
		p.notify(w, committed)
	}
	if start := min(p.followedStart(leaderStart), p.log.HighWatermark()); start > p.log.Start() {
		p.secureStart() // The append may have restarted the log lower, at the base of a batch.
		p.notify(w, startMoved)
		return cmp.Or(p.log.AdvanceStart(start), full)
	}
	return full
}

func (p *partition) copyBatches(reply *kmsg.FetchResponseTopicPartition, vouched bool, now time.Time) error {
	data, full := reply.RecordBatches, p.log.Full()
	if full != nil {
		// Markers may use the reserve: without them, readers would wait for the disk too.
		data = leadingMarkers(data)
	}
	if len(data) > 0 {
		p.traffic.copied(len(data))
		if err := p.appendConfirmed(data, reply, vouched, now); err != nil {
			return err
		}
	}
	if len(data) == 0 && (len(reply.RecordBatches) > 0 || logstore.Offset(reply.HighWatermark) > p.log.End()) {
		return full
	}
	return nil
}

// leadingMarkers returns the whole control batches with which data starts.
func leadingMarkers(data []byte) []byte {
	rest := data
	for {
		b, after, err := batch.Next(rest)
		if err != nil || !b.IsControl() {
			return data[:len(data)-len(rest)]
		}
		rest = after
	}
}

// cutBack truncates to where epoch ends in both logs. If this log never had that
// epoch they may part earlier still, which the next fetch finds out (KIP-279).
func (p *partition) cutBack(epoch metadata.LeaderEpoch, leaderEnd, leaderStart logstore.Offset) error {
	to := leaderEnd
	if _, ownEnd := p.log.EndOfEpoch(epoch); ownEnd >= 0 {
		to = min(to, ownEnd)
	}
	end := p.log.End()
	switch {
	case to >= end && p.log.Start() == end:
		// The logs part among records that retention has removed from this one.
		p.m.log.Warn("restarting a log whose history the leader lacks, as after an unclean election",
			"partition", p, "end", end, "leader_start", leaderStart)
		if p.tiering.Load().InUse() {
			leaderStart = 0 // So that the leader sends it to its start, with the producers there.
		}
		return p.log.Reset(leaderStart, nil)
	case to >= end:
		return fmt.Errorf("epoch %d ends at %d: %w", epoch, leaderEnd, errNoProgress)
	}
	to = p.beforeGuesses(to)
	if err := p.saveTail(to); err != nil {
		return err
	}
	if highWatermark := p.log.HighWatermark(); to < highWatermark {
		p.m.log.Warn("dropping committed records that the leader lacks, as after an unclean election",
			"partition", p, "from", to, "high_watermark", highWatermark)
	} else {
		p.m.log.Debug("dropping uncommitted records that the leader lacks", "partition", p, "from", to, "end", end)
	}
	return p.log.Truncate(to)
}

// beforeGuesses moves a cut back over uncommitted damage whose epochs are unknown. With the
// batches after it goes the proof that it is the leader's history, and not the abandoned one.
func (p *partition) beforeGuesses(cut logstore.Offset) logstore.Offset {
	for _, d := range slices.Backward(p.log.Damage()) {
		if d.GuessedEpochs && d.From < cut && cut <= d.To && d.From >= p.log.HighWatermark() {
			cut = d.From
		}
	}
	return cut
}

// restartAt follows a leader whose retention has passed this log's end, or has reached it and
// left nothing to confirm its history. A log that has records and is out of range in any other way is kept.
func (p *partition) restartAt(leaderStart logstore.Offset, producers []byte) error {
	end, last := p.log.End(), p.log.LastBatchEpoch()
	unconfirmed := last != metadata.NoLeaderEpoch && last <= p.epoch
	if leaderStart < 0 || leaderStart == end && !unconfirmed || leaderStart < end && p.log.Start() < end {
		return fmt.Errorf("offset %d is out of the leader's range: %w", end, errNoProgress)
	}
	p.m.log.Info("restarting a log at its leader's start", "partition", p, "end", end, "leader_start", leaderStart)
	return p.log.Reset(leaderStart, producers)
}
