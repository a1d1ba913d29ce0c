package segment

import (
	"errors"
	"fmt"
	"io/fs"
	"slices"

	"github.com/kontiki-log/kontiki/internal/batch"
	"github.com/kontiki-log/kontiki/internal/vfs"
)

// entries reads an index file, without the zeros that a crash or Kafka leaves at its end.
func (v *View) entries(l *layout) (list []entry, err error) {
	data, err := vfs.ReadFile(v.FS, v.Stem+l.suffix)
	for b := range slices.Chunk(data[:len(data)-len(data)%l.width], l.width) {
		list = append(list, l.decode(b))
	}
	for len(list) > 0 && list[len(list)-1] == (entry{}) {
		list = list[:len(list)-1]
	}
	return list, err
}

// Audit holds a segment's index files against its batches, as they go by.
type Audit struct {
	base, newest   int64
	offsets, times audited
}

type audited struct {
	*layout
	entries []entry
	matched int
	err     error
}

// IndexFault is the first entry of an index file that no batch bears out.
type IndexFault struct {
	Suffix   string
	Position int64
	// Offset is the one that the entry names, or -1 if the file cannot be read.
	Offset int64
	Reason string
}

// Audit reads the index files. If the view has an Index, entries written since do not count.
func (v *View) Audit() *Audit {
	a := &Audit{base: v.Base, newest: NoTimestamp, offsets: audited{layout: offsetLayout}, times: audited{layout: timeLayout}}
	for _, f := range []*audited{&a.offsets, &a.times} {
		f.entries, f.err = v.entries(f.layout)
	}
	if v.Index != nil {
		a.offsets.limit(v.Index.offsets)
		a.times.limit(v.Index.times)
	}
	return a
}

func (f *audited) limit(t table) {
	if t.stored == 0 && errors.Is(f.err, fs.ErrNotExist) {
		f.err = nil
	}
	f.entries = f.entries[:min(len(f.entries), int(t.stored))]
}

// Observe takes the next good batch.
func (a *Audit) Observe(b batch.Batch, position int64) {
	a.offsets.match(entry{b.LastOffset() - a.base, position})
	if b.MaxTimestamp() >= a.newest {
		a.times.match(entry{b.LastOffset() - a.base, b.MaxTimestamp()})
	}
	if b.RecordCount() > 0 {
		a.newest = max(a.newest, b.MaxTimestamp())
	}
}

// Skip passes over the entries that point into a hole, which cannot be judged.
func (a *Audit) Skip(h Hole) {
	for _, f := range []*audited{&a.offsets, &a.times} {
		for f.matched < len(f.entries) && h.From <= a.base+f.entries[f.matched].offset && a.base+f.entries[f.matched].offset < h.To {
			f.matched++
		}
	}
}

func (f *audited) match(e entry) {
	if f.matched < len(f.entries) && f.entries[f.matched] == e {
		f.matched++
	}
}

// Faults is for when all batches have gone by.
func (a *Audit) Faults() (faults []IndexFault) {
	for _, f := range []*audited{&a.offsets, &a.times} {
		switch {
		case errors.Is(f.err, fs.ErrNotExist):
			faults = append(faults, IndexFault{f.suffix, 0, -1, "the file is missing"})
		case f.err != nil:
			faults = append(faults, IndexFault{f.suffix, 0, -1, f.err.Error()})
		case f.matched < len(f.entries):
			offset := a.base + f.entries[f.matched].offset
			faults = append(faults, IndexFault{f.suffix, int64(f.matched * f.width), offset, fmt.Sprintf("the entry for offset %d matches no batch", offset)})
		}
	}
	return faults
}
