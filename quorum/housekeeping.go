package quorum

import (
	"strconv"
	"time"

	"golang.org/x/time/rate"

	"github.com/kontiki-log/kontiki/internal/config"
	"github.com/kontiki-log/kontiki/metadata"
)

// entriesBetweenSnapshots bounds a log of small entries, which a restart replays.
const entriesBetweenSnapshots = 8192

// keepHouse does what every voter must as its image changes.
func (c *Controller) keepHouse() {
	compared, discarded := false, false
	warnings := rate.Sometimes{Interval: time.Minute}
	var saved savedUsers
	for c.ctx.Err() == nil {
		changed := c.machine.Changed.Next()
		img := c.machine.Image()
		if !compared && img.ClusterID() != "" {
			c.compareMinISR(img)
			compared = true
		}
		saved = c.saveUsers(img, saved, &warnings)
		c.snapshotIfDue(&warnings)
		discarded = discarded || c.discardBackup(img)
		select {
		case <-changed:
		case <-c.ctx.Done():
		}
	}
}

func (c *Controller) compareMinISR(img *metadata.Image) {
	setting := config.MinInsyncReplicas
	own, cluster := strconv.Itoa(setting.Get(c.cfg)), img.ClusterConfig()[setting.Name]
	if setting.IsSet(c.cfg) && cluster != "" && cluster != own {
		c.log.Warn(setting.Name+" in this node's file has no effect: the cluster's default was set by its first controller",
			"file", own, "cluster", cluster)
	}
}

func (c *Controller) snapshotIfDue(warnings *rate.Sometimes) {
	entries, bytes := c.machine.SinceSnapshot()
	if entries < entriesBetweenSnapshots && bytes < config.MetadataLogMaxRecordBytesBetweenSnapshots.Get(c.cfg) {
		return
	}
	// An error of the disk has already stopped the controller, unless it only lacks room.
	if err := c.node.Raft.Snapshot().Error(); err != nil && c.ctx.Err() == nil {
		warnings.Do(func() { c.log.Warn("cannot take a snapshot of the metadata", "error", err) })
	}
}
