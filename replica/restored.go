package replica

import (
	"fmt"

	"github.com/kontiki-log/kontiki/logstore"
	"github.com/kontiki-log/kontiki/metadata"
)

// predatesRestore reports whether a log has taken no batch since the metadata was
// restored. Its broker may have come too late to be compared with the others, so it
// may be the only copy of acknowledged records.
func predatesRestore(img *metadata.Image, log *logstore.Log) bool {
	last := log.LastBatchEpoch()
	return last != metadata.NoLeaderEpoch && last < img.Generation().FirstEpoch
}

// saveTail keeps a copy of the records from before a restore that a truncation is about to remove.
func (p *partition) saveTail(from logstore.Offset) error {
	if !predatesRestore(p.m.image.Load(), p.log) {
		return nil
	}
	folder, err := p.log.SaveTail(from)
	if err != nil {
		return fmt.Errorf("cannot set aside the records from before the restore that the leader lacks: %w", err)
	}
	p.m.log.Warn("set aside records from before the restore that the leader lacks", "partition", p, "from", from, "end", p.log.End(), "path", folder)
	return nil
}
