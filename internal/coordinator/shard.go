package coordinator

import (
	"errors"
	"sync"
	"time"

	"github.com/twmb/franz-go/pkg/kerr"

	"github.com/kontiki-log/kontiki/internal/batch"
	"github.com/kontiki-log/kontiki/internal/config"
	"github.com/kontiki-log/kontiki/internal/wire"
	"github.com/kontiki-log/kontiki/metadata"
)

// A shard is one partition's machine, for one leader epoch.
type shard[M Machine] struct {
	runtime  *Runtime[M]
	id       metadata.PartitionID
	epoch    metadata.LeaderEpoch
	log      Log
	outbox   outbox
	resigned chan struct{}

	mu       sync.Mutex
	refusal  error // why there is no machine; nil while there is one
	machine  M
	image    *metadata.Image
	settings *config.Config
	timer    *time.Timer
	timerAt  time.Time
	batch    []batch.Record // scratch
}

func isResigned(err error) bool { return errors.Is(err, kerr.NotCoordinator) }

// lead returns nil if the replicas have no such leadership, as when its log could not be made.
func (r *Runtime[M]) lead(id metadata.PartitionID, epoch metadata.LeaderEpoch, v *view[M]) *shard[M] {
	s := &shard[M]{runtime: r, id: id, epoch: epoch, resigned: make(chan struct{}), image: v.image, settings: v.settings}
	s.refusal, s.outbox.timeout = kerr.CoordinatorLoadInProgress, r.CommitTimeout
	log, ok := r.Lead(id, s.outbox.flush)
	if !ok {
		return nil
	}
	s.log = log
	s.outbox.open(log)
	return s
}

func (s *shard[M]) begin() {
	s.mu.Lock()
	defer s.mu.Unlock()
	s.startLoading(0)
}

func (s *shard[M]) do(f func(M, *Step)) error {
	s.mu.Lock()
	defer s.mu.Unlock()
	return s.step(f)
}

func (s *shard[M]) step(f func(M, *Step)) error {
	if s.refusal != nil {
		return s.refusal
	}
	progress, err := s.log.Progress()
	if err != nil {
		return kerr.NotCoordinator
	}
	step := Step{Now: time.Now(), Image: s.image, Config: s.settings, Epoch: s.epoch, End: int64(progress.End), log: s.log}
	step.Doubtful = progress.Doubtful
	if progress.Stalled != nil {
		step.Stalled = wire.Errorf(kerr.CoordinatorNotAvailable, "%v", progress.Stalled)
	}
	f(s.machine, &step)

	if err := s.write(&step); err != nil {
		s.fail(&step, err)
		return nil
	}
	s.outbox.add(&step, int64(progress.Committed))
	s.setTimer(step.Now)
	return nil
}

// write stores a step's records as one batch, so that they commit together or not at all.
func (s *shard[M]) write(step *Step) error {
	if scratch := step.flush(s.batch); cap(scratch) <= keptRecords {
		s.batch = scratch
	}
	return step.failure
}

const keptRecords = 64

// fail drops a machine whose memory is ahead of its log.
func (s *shard[M]) fail(step *Step, cause error) {
	for _, reply := range step.Replies {
		reply.Send(kerr.NotCoordinator)
	}
	s.drop()
	if !errors.Is(cause, kerr.NotLeaderForPartition) {
		s.runtime.Logger.Error("cannot write a coordinator's records; loading its state again",
			"topic", s.runtime.Topic, "partition", s.id.Index, "error", cause)
		s.startLoading(reloadPause)
	}
}

func (s *shard[M]) drop() {
	if s.refusal == nil {
		s.machine.Abandon(kerr.NotCoordinator)
	}
	var none M
	s.machine, s.refusal, s.timerAt = none, kerr.NotCoordinator, time.Time{}
	if s.timer != nil {
		s.timer.Stop()
	}
}

func (s *shard[M]) resign() {
	s.mu.Lock()
	defer s.mu.Unlock()
	close(s.resigned)
	s.drop()
	s.outbox.close()
}

func (s *shard[M]) publish(v *view[M], d metadata.Delta) {
	s.mu.Lock()
	defer s.mu.Unlock()
	s.image, s.settings = v.image, v.settings
	// A machine that is still loading will start from the new image.
	_ = s.step(func(m M, step *Step) { m.Publish(step, d) })
}

// setTimer only ever brings the timer forward: most steps push a deadline back, and
// an early tick costs less than resetting for each.
func (s *shard[M]) setTimer(now time.Time) {
	due := s.machine.Deadline()
	if due.IsZero() || !s.timerAt.IsZero() && !due.Before(s.timerAt) {
		return
	}
	if s.timerAt = due; s.timer == nil {
		s.timer = time.AfterFunc(due.Sub(now), s.tick)
	} else {
		s.timer.Reset(due.Sub(now))
	}
}

func (s *shard[M]) tick() {
	s.mu.Lock()
	defer s.mu.Unlock()
	s.timerAt = time.Time{}
	_ = s.step(func(m M, step *Step) { m.Tick(step) }) // Without a machine there are no timers.
}
