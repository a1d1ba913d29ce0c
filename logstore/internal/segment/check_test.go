package segment

import (
	"bytes"
	"testing"

	"github.com/kontiki-log/kontiki/internal/batch"
	"github.com/kontiki-log/kontiki/internal/vfs/faultfs"
)

// FuzzCheck requires that good batches and holes cover every byte once, and that the batches are good.
func FuzzCheck(f *testing.F) {
	var sound []byte
	for offset := range int64(4) {
		b := batch.Build(batch.BuildOptions{}, batch.Record{Value: bytes.Clone(sound)})
		b.Assign(2*offset, int32(offset))
		sound = append(sound, b...)
	}
	for _, data := range [][]byte{sound, sound[30:], sound[:len(sound)-9], make([]byte, 600)} {
		f.Add(data, uint8(7))
	}
	f.Fuzz(func(t *testing.T, data []byte, end uint8) {
		v := &View{FS: faultfs.InMemory("/log"), Stem: "/log/0", File: bytes.NewReader(data), Size: int64(len(data)), End: int64(end)}
		c := &Check{View: v, Epoch: -1}
		var at, next int64
		c.OnBatch = func(h batch.Batch, position int64) {
			b, _, err := batch.Next(data[position:])
			if position != at || err != nil || b.CheckCRC() != nil || h.BaseOffset() < next {
				t.Fatalf("a batch of offset %d at %d follows offset %d at %d: %v", h.BaseOffset(), position, next, at, err)
			}
			at, next = at+int64(len(b)), b.NextOffset()
		}
		c.OnHole = func(h Hole) error {
			if h.Position != at || h.End < at || h.From != next || h.To < next {
				t.Fatalf("%+v follows offset %d at %d", h, next, at)
			}
			c.LooksTorn(h)
			at, next = h.End, h.To
			return nil
		}
		if err := c.Run(0); err != nil || at != v.Size {
			t.Fatalf("the check ends at %d of %d: %v", at, v.Size, err)
		}
	})
}
