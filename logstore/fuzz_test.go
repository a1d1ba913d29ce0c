package logstore

import (
	"bytes"
	"math"
	"strings"
	"testing"

	"github.com/kontiki-log/kontiki/logstore/internal/segment"
)

// FuzzOverwrittenFile writes over part of any file of a stopped log. The store
// must open, and if the segments were spared it must serve every record.
func FuzzOverwrittenFile(f *testing.F) {
	for file := range uint8(16) {
		f.Add(file, uint16(file)*3, bytes.Repeat([]byte{0x7f, 0xff, 0, file}, 3))
	}
	f.Fuzz(func(t *testing.T, file uint8, position uint16, garbage []byte) {
		r := newRig(t, smallSegments())
		fill(t, r.log, 15, 0)
		spared := true
		r.restart(func() {
			paths := append(r.files("*/0*"), r.files("*checkpoint")...)
			path := paths[int(file)%len(paths)]
			spared = !strings.HasSuffix(path, ".log")
			r.edit(path, func(data []byte) []byte {
				copy(data[int(position)%(len(data)+1):], garbage)
				return data
			})
		})
		if spared {
			checkFilled(t, r.log, 0, 15)
		}
		end := r.log.End()
		equal(t, "offset of a new record", appendBatch(t, r.log, plain(1), math.MaxInt32).First, end)
	})
}

// FuzzNames requires that no two names in a directory are taken for the same log or segment.
func FuzzNames(f *testing.F) {
	for _, name := range []string{"a-b-0", "a-01", "00000000000000000007.log", "+0000000000000000007.log"} {
		f.Add(name)
	}
	f.Fuzz(func(t *testing.T, name string) {
		if id, ok := parseFolder(name); ok && id.String() != name {
			t.Errorf("taken for the folder of %v", id)
		}
		if offset, suffix, ok := segment.ParseName(name); ok && segment.Name(offset)+suffix != name {
			t.Errorf("taken for the %q of segment %d", suffix, offset)
		}
	})
}
