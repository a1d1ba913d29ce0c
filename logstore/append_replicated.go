package logstore

import (
	"cmp"
	"errors"
	"fmt"
	"time"

	"github.com/kontiki-log/kontiki/internal/batch"
	"github.com/kontiki-log/kontiki/metadata"
)

// AppendReplicated writes batches fetched from the leader as they are. It ignores
// an incomplete last batch, and stops at one from an epoch after maxEpoch, which
// the leader wrote after a truncation while it was sending (KAFKA-18723). If a
// batch is corrupt or out of order, nothing is written.
func (l *Log) AppendReplicated(data []byte, maxEpoch metadata.LeaderEpoch, now time.Time) error {
	data, err := replicable(data, l.LastBatchEpoch(), maxEpoch)
	if err != nil || len(data) == 0 {
		return err
	}
	if first, end := batch.Batch(data), l.end.Load(); first.BaseOffset() < end {
		if l.Start() != Offset(end) || first.NextOffset() <= end {
			return fmt.Errorf("%w: it starts at offset %d, and %v ends at %d", errOutOfOrderBatch, first.BaseOffset(), l.id, end)
		}
		// This empty log was restarted at the leader's start, which is inside a batch.
		if err := l.Reset(Offset(first.BaseOffset()), nil); err != nil {
			return err
		}
	}
	for len(data) > 0 {
		if data, err = l.appendReplicatedRun(data, now); err != nil {
			return err
		}
	}
	return nil
}

// replicable returns the leading batches that are to be written.
func replicable(data []byte, epoch, maxEpoch metadata.LeaderEpoch) ([]byte, error) {
	var next int64
	for rest := data; ; {
		b, after, err := batch.Next(rest)
		if len(rest) == 0 || errors.Is(err, batch.ErrShort) || err == nil && metadata.LeaderEpoch(b.LeaderEpoch()) > maxEpoch {
			return data[:len(data)-len(rest)], nil
		}
		if err == nil {
			err = b.CheckCRC()
		}
		if err != nil {
			return nil, err
		}
		span := b.LastOffset() - b.BaseOffset()
		if b.BaseOffset() < next || span < 0 || span >= leapOffsets || b.NextOffset() <= b.BaseOffset() || metadata.LeaderEpoch(b.LeaderEpoch()) < epoch {
			return nil, fmt.Errorf("%w: offsets %d to %d of leader epoch %d cannot follow offset %d of epoch %d",
				errOutOfOrderBatch, b.BaseOffset(), b.LastOffset(), b.LeaderEpoch(), next-1, epoch)
		}
		next, epoch, rest = b.NextOffset(), metadata.LeaderEpoch(b.LeaderEpoch()), after
	}
}

func (l *Log) appendReplicatedRun(data []byte, now time.Time) (rest []byte, err error) {
	if err := l.syncReset(); err != nil {
		return nil, err
	}
	l.mu.Lock()
	defer l.mu.Unlock()
	class := following
	if onlyMarkers(data) {
		class = coordinating
	}
	if err := cmp.Or(l.usable(), l.admit(class)); err != nil {
		return nil, err
	}
	return l.appendRun(data, now)
}

func onlyMarkers(run []byte) bool {
	for len(run) > 0 && batch.Batch(run).IsControl() {
		run = run[batch.Batch(run).Size():]
	}
	return len(run) == 0
}
