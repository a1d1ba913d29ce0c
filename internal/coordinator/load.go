package coordinator

import (
	"errors"
	"fmt"
	"math"
	"time"

	"github.com/twmb/franz-go/pkg/kerr"

	"github.com/kontiki-log/kontiki/internal/batch"
	"github.com/kontiki-log/kontiki/internal/wire"
	"github.com/kontiki-log/kontiki/logstore"
)

const (
	loadChunkBytes = 1 << 20
	reloadPause    = 100 * time.Millisecond
	// A log that cannot be loaded is tried again, since the cause may pass.
	failedLoadPause = 30 * time.Second
	// Damage refuses the first read, so it costs little to see whether it has been repaired.
	repairPause = 500 * time.Millisecond
)

// startLoading needs shard.mu.
func (s *shard[M]) startLoading(pause time.Duration) {
	s.refusal = kerr.CoordinatorLoadInProgress
	s.runtime.loaders.Go(func() {
		for {
			select {
			case <-s.resigned:
				return
			case <-time.After(pause):
			}
			err := s.load()
			if err == nil || isResigned(err) || errors.Is(err, kerr.NotLeaderForPartition) {
				return
			}
			damaged := errors.Is(err, logstore.ErrDamaged)
			if !damaged || pause != repairPause {
				s.runtime.Logger.Error("cannot load a coordinator's state; will try again",
					"topic", s.runtime.Topic, "partition", s.id.Index, "error", err)
			}
			s.unlessResigned(func() {
				s.refusal = wire.Errorf(kerr.CoordinatorNotAvailable, "%s-%d cannot be loaded: %v", s.runtime.Topic, s.id.Index, err)
			})
			if pause = failedLoadPause; damaged {
				pause = repairPause
			}
		}
	})
}

func (s *shard[M]) unlessResigned(f func()) {
	s.mu.Lock()
	defer s.mu.Unlock()
	if !s.hasResigned() {
		f()
	}
}

func (s *shard[M]) hasResigned() bool {
	select {
	case <-s.resigned:
		return true
	default:
		return false
	}
}

// load replays to the log's end, not to its high watermark: a new leader's may be
// below what the last one acknowledged. It serves nothing until all that has committed.
func (s *shard[M]) load() error {
	machine := s.runtime.New()
	end, err := s.replay(machine)
	if err != nil {
		return err
	}
	if err := s.outbox.await(int64(end)); err != nil {
		return err
	}
	s.unlessResigned(func() {
		s.machine, s.refusal = machine, nil
		err = s.step(func(m M, step *Step) { m.Start(step) })
	})
	return err
}

func (s *shard[M]) replay(machine M) (end logstore.Offset, err error) {
	s.runtime.loading <- struct{}{}
	defer func() { <-s.runtime.loading }()
	progress, err := s.log.Progress()
	var chunk []byte
	for next := progress.Start; err == nil && next < progress.End; {
		if s.hasResigned() {
			return 0, kerr.NotCoordinator
		}
		if chunk, err = s.log.Read(chunk[:0], next, loadChunkBytes); err == nil {
			next, err = replayChunk(machine, chunk, next)
		}
	}
	return progress.End, err
}

func replayChunk(machine Machine, chunk []byte, from logstore.Offset) (next logstore.Offset, err error) {
	for next = from; ; {
		var b batch.Batch
		if b, chunk, err = batch.Next(chunk); errors.Is(err, batch.ErrShort) && next > from {
			return next, nil
		}
		if err == nil {
			err = replayBatch(machine, b, int64(next))
		}
		if err != nil {
			return 0, fmt.Errorf("at offset %d: %w", next, err)
		}
		next = logstore.Offset(b.NextOffset())
	}
}

func replayBatch(machine Machine, b batch.Batch, from int64) error {
	if err := b.CheckCRC(); err != nil {
		return err
	}
	replay := machine.Replay
	if b.IsTransactional() || b.IsControl() {
		participant, ok := machine.(Participant)
		if !ok {
			return errors.New("the batch belongs to a transaction, and this topic takes no part in any")
		}
		if b.IsControl() {
			// Compaction may have left the batch without its record.
			if marker, ok := b.Marker(); ok {
				participant.ReplayMarker(marker)
			}
			return nil
		}
		replay = func(record Record) error { return participant.ReplayPending(b.ProducerID(), record) }
	}
	for record, err := range b.Records(math.MaxInt32) {
		if err == nil && record.Offset >= from {
			err = replay(Record{Offset: record.Offset, Key: record.Key, Value: record.Value})
		}
		if err != nil {
			return err
		}
	}
	return nil
}
