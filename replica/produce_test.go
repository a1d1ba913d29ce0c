package replica

import (
	"testing"
	"time"

	"github.com/kontiki-log/kontiki/internal/batch"
	"github.com/kontiki-log/kontiki/internal/wire"
)

func TestOneRequestCannotExpandWithoutBound(t *testing.T) {
	inSoloWorld(t, func(t *testing.T, _ *world, b *testBroker) {
		b.maxExpandedBytes = 1 << 20
		var writes []Write
		for range 4 {
			zeros := batch.Record{Timestamp: time.Now().UnixMilli(), Value: make([]byte, 900<<10)}
			writes = append(writes, Write{TopicPartition: orders0, Records: batch.Build(batch.BuildOptions{Codec: batch.Gzip}, zeros)})
		}
		b.Produce(writes, ProduceOptions{Appended: func() {}, Done: func() {}})
		for i, want := range []string{"NONE", "NONE", "MESSAGE_TOO_LARGE", "MESSAGE_TOO_LARGE"} {
			expect(t, "batch", codeName(wire.Code(writes[i].Err)), want)
		}
	})
}
