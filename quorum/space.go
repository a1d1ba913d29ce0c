package quorum

import (
	"github.com/kontiki-log/kontiki/internal/health"
	"github.com/kontiki-log/kontiki/internal/metrics"
	"github.com/kontiki-log/kontiki/internal/vfs"
	"github.com/kontiki-log/kontiki/internal/vfs/ballast"
)

// space counts the controller's disk as full once less is left than its ballast holds.
func (c *Controller) space() []health.Space {
	disk, err := vfs.OS.Space(c.cfg.MetadataLogDir)
	if err != nil {
		return nil
	}
	reserve := ballast.SizeFor(disk)
	return []health.Space{{
		Path: c.cfg.MetadataLogDir, TotalBytes: disk.TotalBytes, UsableBytes: disk.UsableBytes, ReserveBytes: reserve, Full: disk.UsableBytes < reserve,
	}}
}

func (c *Controller) collectSpace(s *metrics.Scrape) {
	for _, dir := range c.space() {
		s.Add(metrics.DiskReserve, float64(dir.ReserveBytes), dir.Path)
		s.AddFlag(metrics.DiskFull, dir.Full, dir.Path)
	}
}
