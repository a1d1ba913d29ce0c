package decide

import (
	"testing"

	"github.com/kontiki-log/kontiki/internal/wire"
)

func TestR20ReplicasOnAFailedDiskNeitherLeadNorJoin(t *testing.T) { runScript(t, "failed_disk") }
func TestR10AReplacedDiskVouchesForNothing(t *testing.T)          { runScript(t, "replaced_disk") }

func (s *script) doFailDisk() {
	id, broker := s.partition(), s.broker(1)
	report := wire.OfflineReport{
		BrokerID: int32(broker), BrokerEpoch: s.epoch(broker), Dirs: []string{"/disk2"},
		Topics: []wire.OfflineTopic{{TopicID: id.Topic, Partitions: []int32{id.Index, id.Index, 99}}},
	}
	override(s, "epoch", &report.BrokerEpoch)
	d := TakeOffline(s.img, s.cfg, report)
	s.commit(d.Records)
	s.printf("%s, offline=%v", codeName(wire.Code(d.Err)), s.img.Partition(id).Offline)
}
