// Package aborts keeps the index of the transactions whose abort markers lie in one
// segment, in Kafka's .txnindex format. It has no locks and starts no goroutines.
//
// The format has no checksum, and a segment without aborts has no file, so a lost
// entry would pass for a commit. A file is therefore believed only if it matches its
// Seal, which the caller keeps in a checksummed place.
package aborts

import (
	"encoding/binary"
	"errors"
	"hash/crc32"
	"io"
	"io/fs"
	"os"
	"slices"
	"sort"

	"github.com/kontiki-log/kontiki/internal/vfs"
)

// Suffix ends the name of an index file.
const Suffix = ".txnindex"

const entryVersion, entryBytes = 0, 34

// ErrBroken says that a file is missing, or is not what was written.
var ErrBroken = errors.New("the abort index does not match its checksum")

var castagnoli = crc32.MakeTable(crc32.Castagnoli)

// Entry is an aborted transaction.
type Entry struct {
	ProducerID    int64
	First, Marker int64
	// Stable is the first offset of the oldest transaction that the marker left open, or else the one after the marker.
	Stable int64
}

func (e Entry) appendTo(out []byte) []byte {
	out = binary.BigEndian.AppendUint16(out, entryVersion)
	for _, field := range [...]int64{e.ProducerID, e.First, e.Marker, e.Stable} {
		out = binary.BigEndian.AppendUint64(out, uint64(field))
	}
	return out
}

func decode(b []byte) Entry {
	field := func(i int) int64 { return int64(binary.BigEndian.Uint64(b[2+8*i:])) }
	return Entry{field(0), field(1), field(2), field(3)}
}

// Seal sums up the entries of an index. The zero Seal is that of none.
type Seal struct {
	Count int
	CRC   uint32 // Of the file.
	// Oldest is the lowest First, by which a lookup passes over an index without reading it.
	Oldest int64
}

func (s *Seal) add(e Entry) {
	if s.Count == 0 || e.First < s.Oldest {
		s.Oldest = e.First
	}
	s.Count, s.CRC = s.Count+1, crc32.Update(s.CRC, castagnoli, e.appendTo(make([]byte, 0, entryBytes)))
}

// Index is a file, and the last of its entries in memory. A nil Index has no entries.
type Index struct {
	// Synced is the seal of the entries below the log's recovery point, while that is in this segment.
	Synced Seal

	seal Seal
	// held is by marker, and has every entry whose marker is at heldFrom or later.
	held     []Entry
	heldFrom int64
	stored   int  // So many entries are in the file.
	inStep   bool // The file ends after them.
	used     bool // A lookup has come since the last Shed.
}

// New returns an index with no entries, whatever its file may hold.
func New() *Index { return &Index{} }

// Adopt returns the index whose file begins with the sealed entries, which are below an offset.
func Adopt(seal Seal, below int64, mayHoldMore bool) *Index {
	return &Index{Synced: seal, seal: seal, heldFrom: below, stored: seal.Count, inStep: !mayHoldMore}
}

// Seal sums up all the entries.
func (x *Index) Seal() Seal {
	if x == nil {
		return Seal{}
	}
	return x.seal
}

// Add notes an abort that is later than all before it.
func (x *Index) Add(e Entry) {
	x.held = append(x.held, e)
	x.seal.add(e)
}

// Reaches reports whether any of the transactions began before an offset.
func (x *Index) Reaches(before int64) bool {
	return x != nil && x.seal.Count > 0 && x.seal.Oldest < before
}

// Holds reports whether the entries with markers from an offset on are all in memory.
func (x *Index) Holds(from int64) bool {
	return x == nil || len(x.held) == x.seal.Count || from >= x.heldFrom
}

// Collect appends to found the transactions that overlap the offsets from one and below
// another, given Holds(from). If last is true, no later segment has any.
func (x *Index) Collect(found []Entry, from, to int64) (_ []Entry, last bool) {
	x.used = true
	for _, e := range x.held[x.search(from):] {
		if e.First < to {
			found = append(found, e)
		}
		if e.Stable >= to {
			return found, true
		}
	}
	return found, false
}

func (x *Index) search(marker int64) int {
	return sort.Search(len(x.held), func(i int) bool { return x.held[i].Marker >= marker })
}

// Below returns a new index of the entries with markers before an offset, given Holds(0).
func (x *Index) Below(offset int64) *Index {
	if x == nil {
		return nil
	}
	kept := &Index{Synced: x.Synced}
	for _, e := range x.held[:x.search(offset)] {
		kept.Add(e)
	}
	kept.stored = min(x.stored, kept.seal.Count)
	return kept
}

// Read returns the entries that are only in the file, or ErrBroken. The receiver
// is a copy, so that the index may grow meanwhile.
func (x Index) Read(disk vfs.FS, path string) ([]Entry, error) {
	f, err := disk.OpenFile(path, os.O_RDONLY)
	if err != nil {
		return nil, asBroken(err)
	}
	defer f.Close()
	entries := make([]Entry, 0, x.seal.Count-len(x.held))
	page := make([]byte, min(cap(entries), 2048)*entryBytes)
	var crc uint32
	for len(entries) < cap(entries) {
		page = page[:min(len(page), (cap(entries)-len(entries))*entryBytes)]
		if n, err := f.ReadAt(page, int64(len(entries))*entryBytes); n < len(page) {
			return nil, asBroken(err)
		}
		crc = crc32.Update(crc, castagnoli, page)
		for b := range slices.Chunk(page, entryBytes) {
			entries = append(entries, decode(b))
		}
	}
	if crc32.Update(crc, castagnoli, encode(x.held)) != x.seal.CRC {
		return nil, ErrBroken
	}
	return entries, nil
}

func asBroken(err error) error {
	if errors.Is(err, fs.ErrNotExist) || errors.Is(err, io.EOF) {
		return ErrBroken
	}
	return err
}

func encode(entries []Entry) []byte {
	out := make([]byte, 0, len(entries)*entryBytes)
	for _, e := range entries {
		out = e.appendTo(out)
	}
	return out
}

// HeldFrom is the offset from which the markers' entries are in memory.
func (x *Index) HeldFrom() int64 { return x.heldFrom }

// Load takes what Read returned.
func (x *Index) Load(earlier []Entry) {
	x.held, x.heldFrom, x.used = append(earlier, x.held...), 0, true
}

// Repair takes the entries below HeldFrom as the log gives them, in place of a broken file's.
func (x *Index) Repair(earlier []Entry) {
	entries := slices.Concat(earlier, x.held)
	*x = Index{Synced: x.Synced, used: true}
	for _, e := range entries {
		x.Add(e)
	}
}

// Shed frees the entries that are in the file, unless a lookup has come since the last call.
func (x *Index) Shed() {
	if x == nil {
		return
	}
	if !x.used && x.Written() && len(x.held) > 0 {
		x.held, x.heldFrom = nil, x.held[len(x.held)-1].Marker+1
	}
	x.used = false
}

// Written reports whether the file holds exactly the index.
func (x *Index) Written() bool { return x == nil || x.inStep && x.stored == x.seal.Count }

// Write brings the file up to date, and syncs nothing.
func (x *Index) Write(disk vfs.FS, path string) (err error) {
	switch {
	case x.Written():
		return nil
	case x.seal.Count > 0:
		err = x.writePending(disk, path)
	default:
		if err = disk.Remove(path); errors.Is(err, fs.ErrNotExist) {
			err = nil
		}
	}
	if x.inStep = err == nil; x.inStep {
		x.stored = x.seal.Count
	}
	return err
}

func (x *Index) writePending(disk vfs.FS, path string) error {
	f, err := disk.OpenFile(path, os.O_WRONLY|os.O_CREATE)
	if err != nil {
		return err
	}
	end := int64(x.stored) * entryBytes
	if !x.inStep {
		err = f.Truncate(end)
	}
	if pending := x.seal.Count - x.stored; err == nil && pending > 0 {
		_, err = f.WriteAt(encode(x.held[len(x.held)-pending:]), end)
	}
	return errors.Join(err, f.Close())
}
