package segment

import (
	"encoding/binary"
	"errors"
	"io"
	"io/fs"
	"os"
	"sort"

	"github.com/kontiki-log/kontiki/internal/vfs"
)

// entry is a line of either index: a relative offset, with a position or a timestamp.
type entry struct{ offset, value int64 }

// What a search finds when no entry is wanted.
var (
	noOffsetEntry = entry{offset: -1, value: 0}
	noTimeEntry   = entry{offset: -1, value: NoTimestamp}
)

type layout struct {
	suffix string
	width  int
	none   entry
	decode func([]byte) entry
}

var (
	offsetLayout = &layout{IndexSuffix, 8, noOffsetEntry, func(b []byte) entry {
		return entry{offset: int64(binary.BigEndian.Uint32(b)), value: int64(binary.BigEndian.Uint32(b[4:]))}
	}}
	timeLayout = &layout{TimeIndexSuffix, 12, noTimeEntry, func(b []byte) entry {
		return entry{value: int64(binary.BigEndian.Uint64(b)), offset: int64(binary.BigEndian.Uint32(b[8:]))}
	}}
)

// pageEntries is how many entries a search reads at once when it has come that close.
const pageEntries = 512

// table is an index file, and the entries that are yet to be written to it.
type table struct {
	pending []byte
	stored  int32
	inStep  bool // The file exists, and ends after the stored entries.
}

func (t *table) len(l *layout) int { return int(t.stored) + len(t.pending)/l.width }

// last finds the last of the leading entries that are wanted, and counts them.
func (t *table) last(v *View, l *layout, wanted func(entry) bool) (entry, int, error) {
	// Zeros are what a crash, or Kafka's preallocation, leaves at the end of a file.
	accept := func(b []byte, i int) bool {
		e := l.decode(b)
		return (i == 0 || e.offset > 0) && e != entry{} && wanted(e)
	}
	searchPage := func(page []byte, first int) int {
		return sort.Search(len(page)/l.width, func(i int) bool { return !accept(page[i*l.width:], first+i) })
	}
	if n := searchPage(t.pending, int(t.stored)); n > 0 {
		return l.decode(t.pending[(n-1)*l.width:]), int(t.stored) + n, nil
	}
	if t.stored == 0 {
		return l.none, 0, nil
	}
	f, err := v.FS.OpenFile(v.Stem+l.suffix, os.O_RDONLY)
	if err != nil {
		return l.none, 0, asBadIndex(err)
	}
	defer f.Close()
	low, high := 0, int(t.stored)
	page := make([]byte, min(high, pageEntries)*l.width)
	for high-low > pageEntries {
		middle := (low + high) / 2
		if _, err := f.ReadAt(page[:l.width], int64(middle*l.width)); err != nil {
			return l.none, 0, asBadIndex(err)
		}
		if accept(page, middle) {
			low = middle
		} else {
			high = middle
		}
	}
	page = page[:(high-low)*l.width]
	if _, err := f.ReadAt(page, int64(low*l.width)); err != nil {
		return l.none, 0, asBadIndex(err)
	}
	if n := searchPage(page, low); n > 0 {
		return l.decode(page[(n-1)*l.width:]), low + n, nil
	}
	return l.none, 0, nil
}

func asBadIndex(err error) error {
	if errors.Is(err, fs.ErrNotExist) || errors.Is(err, io.EOF) {
		return ErrBadIndex
	}
	return err
}

// keep forgets all but the first n entries.
func (t *table) keep(l *layout, n int) {
	if n < int(t.stored) {
		*t = table{stored: int32(n)}
		return
	}
	t.pending = t.pending[:(n-int(t.stored))*l.width]
}

// measure adopts whatever the file holds.
func (t *table) measure(v *View, l *layout) error {
	info, err := v.FS.Stat(v.Stem + l.suffix)
	switch {
	case errors.Is(err, fs.ErrNotExist):
		*t = table{}
	case err != nil:
		return err
	default:
		// No segment has more entries than bytes.
		n := min(info.Size()/int64(l.width), v.Size)
		*t = table{stored: int32(n), inStep: n*int64(l.width) == info.Size()}
	}
	return nil
}

func (t *table) written() bool { return t.inStep && len(t.pending) == 0 }

func (t *table) write(v *View, l *layout) error {
	if t.written() {
		return nil
	}
	f, err := v.FS.OpenFile(v.Stem+l.suffix+v.IndexEnding, os.O_WRONLY|os.O_CREATE)
	if err != nil {
		return err
	}
	end := int64(t.stored) * int64(l.width)
	if !t.inStep {
		err = cutTo(f, end)
	}
	if err == nil {
		_, err = f.WriteAt(t.pending, end)
	}
	if err = errors.Join(err, f.Close()); err != nil {
		t.inStep = false // Some of the entries may be there.
		return err
	}
	*t = table{stored: int32(t.len(l)), pending: t.pending[:0], inStep: true}
	return nil
}

// cutTo spares a new file the truncation, which costs a journal entry.
func cutTo(f vfs.File, size int64) error {
	info, err := f.Stat()
	if err != nil || info.Size() <= size {
		return err
	}
	return f.Truncate(size)
}
