package replica

import (
	"errors"
	"slices"

	"github.com/kontiki-log/kontiki/internal/config"
	"github.com/kontiki-log/kontiki/logstore"
	"github.com/kontiki-log/kontiki/metadata"
)

func (s *pass) open(id logstore.ID, state *metadata.Partition, settings *config.Topic) *partition {
	delete(s.unopened, id.Partition)
	log, err := s.findOrCreate(id, state, settings)
	switch {
	case errors.Is(err, logstore.ErrOffline), err == nil && log.Offline():
		s.offline.Store(id.Partition, nil)
		s.offlineNews.Raise()
	case err != nil:
		if !errors.Is(err, logstore.ErrDiskFull) { // The store has logged that, once for all partitions.
			s.log.Error("cannot create a log; will try again", "topic", id.Name, "partition", id.Partition.Index, "error", err)
		}
		s.unopened[id.Partition] = struct{}{}
	default:
		return newPartition(s.Manager, log)
	}
	return nil
}

func (s *pass) findOrCreate(id logstore.ID, state *metadata.Partition, settings *config.Topic) (*logstore.Log, error) {
	switch log := s.found[id.Partition]; {
	case s.isOffline(id.Partition):
		return nil, logstore.ErrOffline
	case log != nil:
		return log, nil
	case !s.published && len(s.store.OfflineDirs()) > 0:
		return nil, logstore.ErrOffline // It may well be on the disk that cannot be read.
	case slices.Contains(state.LastKnownELR, s.self), len(state.ISR) == 0 && s.img.Broker(s.self).LostDirectory:
		// An election may be waiting for this replica, and must not take an empty log at its word.
		log, err := s.store.Recreate(id, *settings)
		if err == nil {
			s.log.Warn("a replica that may have been in sync has no log, and starts again empty", "topic", id.Name, "partition", id.Partition.Index)
		}
		return log, err
	}
	return s.store.Create(id, *settings)
}

// discard deletes a log only on a removal that this broker knows of. Any other
// unknown log may be the last copy of something that the metadata has lost.
func (s *pass) discard(log *logstore.Log, knownRemoval bool) {
	if log.Offline() {
		return // The first start that can read it deals with it.
	}
	id := log.ID()
	logger := s.log.With("topic", id.Name, "partition", id.Partition.Index, "topic_id", id.Partition.Topic)
	if knownRemoval {
		if err := s.store.Delete(log); err != nil {
			logger.Error("cannot delete a log", "error", err)
		}
		return
	}
	if path, err := s.store.SetAside(log); err != nil {
		logger.Error("cannot set aside a log that is not assigned to this broker", "error", err)
	} else {
		logger.Warn("set aside a log that is not assigned to this broker; delete it if it is not needed", "path", path)
	}
}

// movedAway reports whether a log that is not assigned here was removed by a move. A log with
// records from after the last removal shows that the metadata has lost part of its history.
func movedAway(img *metadata.Image, log *logstore.Log) bool {
	state := img.Partition(log.ID().Partition)
	return state != nil && state.RemovalEpoch > max(log.LastBatchEpoch(), 0) && !predatesRestore(img, log)
}
