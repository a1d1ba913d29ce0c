package segment

import (
	"errors"
	"fmt"
	"io"
	"math"
	"sort"
	"strconv"

	"github.com/kontiki-log/kontiki/internal/vfs"
)

// The endings of a segment's files.
const (
	LogSuffix       = ".log"
	IndexSuffix     = ".index"
	TimeIndexSuffix = ".timeindex"
)

// NoTimestamp is the timestamp of a record that has none.
const NoTimestamp = -1

const nameDigits = 20

// ErrBadIndex says that an index disagrees with its segment.
var ErrBadIndex = errors.New("the index does not match its segment")

// Name is the name, without its ending, of the files that begin at an offset.
func Name(offset int64) string { return fmt.Sprintf("%0*d", nameDigits, offset) }

// ParseName splits a file name into the offset and the ending.
func ParseName(name string) (offset int64, suffix string, ok bool) {
	if len(name) <= nameDigits {
		return 0, "", false
	}
	n, err := strconv.ParseUint(name[:nameDigits], 10, 63)
	return int64(n), name[nameDigits:], err == nil
}

// Fits reports whether an index entry of the segment at base can hold an offset.
func Fits(base, offset int64) bool { return offset >= base && offset-base <= math.MaxInt32 }

// View is a segment as it was at one moment. Appends do not disturb it.
type View struct {
	FS    vfs.FS
	Stem  string // The path of the segment's files, without their endings.
	File  io.ReaderAt
	Base  int64
	Size  int64
	Index *Index
	// IndexEnding is added to the names of the index files that WriteIndex writes.
	IndexEnding string

	// End is the offset at which its Size bytes end, or 0 if that is not known.
	End int64
	// Epochs, rising, say in which leader epoch the offsets below EpochsEnd were written.
	Epochs    []EpochStart
	EpochsEnd int64
	// Holes is its known damage, by position. A scan fails at a hole, unless that
	// ends by offset Past. Then it tells OnSkip, if there is one, and goes on.
	Holes  []Hole
	Past   int64
	OnSkip func(Hole)
}

// EpochStart is a leader epoch and its first offset.
type EpochStart struct {
	Epoch  int32
	Offset int64
}

// epochAt is the epoch in which an offset was written, if the view knows.
func (v *View) epochAt(offset int64) (epoch int32, known bool) {
	n := sort.Search(len(v.Epochs), func(i int) bool { return v.Epochs[i].Offset > offset })
	if n == 0 || offset >= v.EpochsEnd {
		return 0, false
	}
	return v.Epochs[n-1].Epoch, true
}
