package server

import (
	"context"
	"fmt"
	"time"

	"github.com/kontiki-log/kontiki/internal/config"
	"github.com/kontiki-log/kontiki/metadata"
)

// dirFailure is a log directory that has gone offline while the broker ran.
type dirFailure struct {
	path string
	err  error
}

// cordonDirs must act on an image before its new replicas are placed.
func (b *Broker) cordonDirs(img *metadata.Image, d metadata.Delta) {
	if d.Reset || d.NodeConfigs {
		b.store.SetCordoned(b.settings(img).IsCordoned)
	}
}

// cordonedDirectories is what a heartbeat reports. The controller reads a live * for itself, so
// under one the broker reports what its file says: that is what holds the moment the * is removed.
func (b *Broker) cordonedDirectories(img *metadata.Image) (ids [][16]byte) {
	settings := b.config
	if text, ok := img.BrokerConfig(b.id)[config.CordonedLogDirs.Name]; ok && text != config.EveryDirectory {
		settings = b.settings(img)
	}
	for _, dir := range b.dirs.Dirs {
		if settings.IsCordoned(dir.Path) {
			ids = append(ids, dir.ID)
		}
	}
	return ids
}

// watchDirs lets the broker go on without a failed directory, as long as it has
// another and can say so. Were it to stay silent, it would remain the leader of
// partitions that it cannot serve; a stop ends its session, and so moves them.
func (b *Broker) watchDirs(ctx context.Context) error {
	patience := config.LogDirFailureTimeout.Get(b.config)
	var last dirFailure
	var deadline <-chan time.Time
	for {
		select {
		case <-ctx.Done():
			return nil
		case last = <-b.failedDirs:
			if len(b.store.OfflineDirs()) == len(b.config.LogDirs) {
				return fmt.Errorf("log directory %s has failed, and no other is left: %w; repair or replace its disk, and start the broker again", last.path, last.err)
			}
			b.workers.Go(b.replicas.DirFailed) // It waits for writes, which may hang on that disk.
			deadline = time.After(patience)
		case <-deadline:
			// One that is not ready leads nothing, and stays fenced until it has told.
			if b.isReady() && b.replicas.FailureUnreported() {
				return fmt.Errorf("log directory %s has failed, and no controller has confirmed that within %s (%v): %w",
					last.path, config.LogDirFailureTimeout.Name, patience, last.err)
			}
		}
	}
}
