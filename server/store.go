package server

import (
	"errors"

	"github.com/kontiki-log/kontiki/internal/config"
	"github.com/kontiki-log/kontiki/internal/vfs"
	"github.com/kontiki-log/kontiki/logstore"
	"github.com/kontiki-log/kontiki/metadata"
)

// openStore opens the logs, and recovers them if the last run crashed.
func (b *Broker) openStore(disk vfs.FS) (err error) {
	b.watchRecovery()
	b.store, err = logstore.Open(logstore.Options{
		FS:                     disk,
		Dirs:                   b.config.LogDirs,
		Unusable:               b.dirs.Unusable,
		Logger:                 b.log.Named("storage"),
		RecoveryThreads:        config.NumRecoveryThreadsPerDataDir.Get(b.config),
		ProducerIDExpiration:   config.ProducerIDExpiration.Get(b.config),
		CheckpointInterval:     config.LogFlushOffsetCheckpointInterval.Get(b.config),
		MaxBatchExpandedBytes:  config.MaxBatchExpandedBytes.Get(b.config),
		HighWatermarkInterval:  config.ReplicaHighWatermarkCheckpointInterval.Get(b.config),
		RetentionCheckInterval: config.LogRetentionCheckInterval.Get(b.config),
		ReserveBytes:           config.DiskReserveBytes.Get(b.config),
		Ballast:                true,
		Progress:               &b.recovery,
		OnDamage:               b.damageFound,
		OnStartChange:          func(log *logstore.Log) { b.replicas.StartMoved(log) },
		OnDirFailure:           func(dir string, err error) { b.failedDirs <- dirFailure{dir, err} },
	})
	if err != nil {
		return err
	}
	if err := b.checkRemote(); err != nil {
		return errors.Join(err, b.store.Close(b.store.CleanShutdownEpoch()))
	}
	return nil
}

// damageFound may ignore what comes early: a log is looked at when it gets its first role.
func (b *Broker) damageFound(log *logstore.Log) {
	if replicas := b.startedReplicas.Load(); replicas != nil {
		replicas.DamageFound(log)
	}
}

// configureStore gives the store the settings that can change while it runs. The first call starts its background work.
func (b *Broker) configureStore(img *metadata.Image, d metadata.Delta) {
	if b.isReady() && !d.NodeConfigs {
		return
	}
	c := b.settings(img)
	settings := logstore.Settings{
		ProducerIDExpiration: config.ProducerIDExpiration.Get(c),
		ReserveBytes:         config.DiskReserveBytes.Get(c),
		MoveBytesPerSecond:   config.AlterLogDirsRate.Get(c),
		Scrub:                logstore.ScrubOptions{Interval: config.ScrubInterval.Get(c), BytesPerSecond: config.ScrubRate.Get(c)},
	}
	if config.LogCleanerEnable.Get(c) {
		settings.Cleaner = logstore.CleanerOptions{
			Threads:           config.LogCleanerThreads.Get(c),
			DedupeBufferBytes: config.LogCleanerDedupeBufferSize.Get(c),
			IOBytesPerSecond:  config.LogCleanerIOMaxBytesPerSecond.Get(c),
			Backoff:           config.LogCleanerBackoff.Get(c),
		}
	}
	b.store.Configure(settings)
}
