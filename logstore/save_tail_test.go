package logstore

import (
	"bytes"
	"os"
	"path/filepath"
	"slices"
	"testing"
	"time"
)

func TestSaveTailCopiesEverySegmentFromAnOffsetOn(t *testing.T) {
	r := newRig(t, smallSegments())
	fill(t, r.log, 3*perSegment, 0)
	want := slices.Concat(readAll(t, r.log)[2:]...)
	folder, err := r.log.SaveTail(2)
	ok(t, err)
	ok(t, r.log.Truncate(2))

	files, saved := savedTail(t, folder)
	equal(t, "files", len(files), 3)
	equal(t, "the copy is whole", bytes.Equal(saved, want), true)
	r.restart()
	equal(t, "logs", len(r.store.Logs()), 1)
}

func TestSaveTailKeepsTheGoodBatchesAfterDamage(t *testing.T) {
	for _, from := range []Offset{0, 1} {
		r := newRig(t, smallSegments())
		fill(t, r.log, 2*perSegment, 0)
		batches := readAll(t, r.log)
		r.edit(r.segmentPath(0), flipByte(2*len(batches[0])-1))
		r.scrub()
		equal(t, "damage", ranges(r.log), "1-1")
		folder, err := r.log.SaveTail(from)
		ok(t, err)
		_, saved := savedTail(t, folder)
		equal(t, "all but the damage is kept", bytes.Equal(saved, slices.Concat(slices.Delete(batches, 1, 2)[from:]...)), true)
	}
}

func savedTail(t *testing.T, folder string) (files []string, saved []byte) {
	files, err := filepath.Glob(filepath.Join(folder, "*.log"))
	ok(t, err)
	for _, file := range files {
		data, err := os.ReadFile(file)
		ok(t, err)
		saved = append(saved, data...)
	}
	return files, saved
}

func TestAHeldLogIsNeitherTrimmedNorCompacted(t *testing.T) {
	c := compacted()
	c.Delete, c.RetentionAge, c.Held = true, time.Hour, true
	r := newRig(t, c)
	r.segmentOf("a=1")
	r.segmentOf("a=2")
	later := time.Now().Add(2 * time.Hour)
	r.retain(later)
	r.clean(time.Now())
	equal(t, "records while held", show(t, r.log), "0:a=1 1:a=2")

	c.Held = false
	r.log.SetConfig(c)
	r.clean(time.Now())
	equal(t, "records after compaction", show(t, r.log), "1:a=2")
	r.retain(later)
	equal(t, "start after retention", r.log.Start(), 2)
}
