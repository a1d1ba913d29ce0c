package producers

import (
	"bytes"
	"encoding/binary"
	"hash/crc32"
	"math"
	"slices"
	"testing"
	"time"

	"pgregory.net/rapid"

	"github.com/kontiki-log/kontiki/internal/batch"
)

func asWritten(timestamp int64) int64 { return timestamp }

func TestASnapshotLosesNothingAndNoticesAnyFlippedByte(t *testing.T) {
	rapid.Check(t, func(t *rapid.T) {
		var table Table
		var last batch.Batch
		batches := rapid.Int64Range(1, 30).Draw(t, "batches")
		for offset := range batches {
			if offset < batches-1 && rapid.IntRange(0, 3).Draw(t, "marker") == 0 {
				m := batch.Marker{ProducerID: rapid.Int64Range(2, 4).Draw(t, "producer"), ProducerEpoch: int16(offset / 20), CoordinatorEpoch: int32(offset)}
				marker := m.Build(time.UnixMilli(offset))
				marker.Assign(offset, 0)
				table.Record(marker, offset)
				continue
			}
			last = batch.Build(batch.BuildOptions{
				Idempotent: true, ProducerID: rapid.Int64Range(0, 3).Draw(t, "producer"),
				ProducerEpoch: int16(offset / 20), BaseSequence: int32(offset), Transactional: rapid.Bool().Draw(t, "transactional"),
			}, batch.Record{Timestamp: offset})
			last.Assign(offset, 0)
			table.Record(last, offset)
		}
		data := table.Snapshot()
		restored, err := Restore(data, batches, asWritten)
		if err != nil || !bytes.Equal(restored.Snapshot(), data) || !slices.Equal(restored.Open(), table.Open()) {
			t.Fatalf("the restored table differs: %v", err)
		}
		if original, duplicate, _ := restored.Check(last, 0); !duplicate || original.LastOffset != batches-1 {
			t.Fatalf("the last batch was forgotten: %+v", original)
		}
		if _, err := Restore(data, batches-1, asWritten); err == nil {
			t.Fatal("took a snapshot from a later offset")
		}
		data[rapid.IntRange(0, len(data)-1).Draw(t, "byte")] ^= rapid.ByteMin(1).Draw(t, "flip")
		if _, err := Restore(data, batches, asWritten); err == nil {
			t.Fatal("took a garbled snapshot")
		}
	})
}

func FuzzRestore(f *testing.F) {
	f.Add(append([]byte{0, 0, 0, 1}, make([]byte, entryBytes)...))
	f.Fuzz(func(t *testing.T, body []byte) {
		data := binary.BigEndian.AppendUint32([]byte{0, snapshotVersion}, crc32.Checksum(body, castagnoli))
		if table, err := Restore(append(data, body...), math.MaxInt64, asWritten); err == nil && table.Len() > len(body)/entryBytes {
			t.Fatalf("%d producers came from %d bytes", table.Len(), len(body))
		}
	})
}
