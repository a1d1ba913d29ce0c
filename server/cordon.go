package server

import (
	"github.com/kontiki-log/kontiki/internal/config"
	"github.com/kontiki-log/kontiki/metadata"
)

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
