package logstore

import (
	"strings"
	"testing"

	"github.com/kontiki-log/kontiki/internal/vfs/faultfs"
	"github.com/kontiki-log/kontiki/logstore/internal/segment"
)

// readOvertakenBy reads from an offset, and runs f just before that opens an index.
func (r *rig) readOvertakenBy(from Offset, f func()) error {
	r.disk.Intercept(func(op faultfs.Op, path string) error {
		if op == faultfs.Open && strings.HasSuffix(path, segment.IndexSuffix) {
			r.disk.Intercept(nil)
			f()
		}
		return nil
	})
	records, err := r.log.Read(from, r.log.End(), 1<<20, true)
	records.Release()
	return err
}

func TestR23ReadOvertakenByDeletionIsNoDiskFailure(t *testing.T) {
	r := newRig(t, smallSegments())
	fill(t, r.log, 60, 1)
	err := r.readOvertakenBy(30, func() { ok(t, r.store.Delete(r.log)) })
	wantError(t, err, ErrClosed)
	ok(t, r.dir().failure())
}

func TestR23ReadOvertakenByTruncationRevivesNoIndex(t *testing.T) {
	r := newRig(t, smallSegments())
	fill(t, r.log, 60, 1)
	err := r.readOvertakenBy(30, func() { ok(t, r.log.Truncate(5)) })
	wantError(t, err, ErrOffsetOutOfRange)
	equal(t, "offset indexes", len(r.files("orders-0/*"+segment.IndexSuffix)), 1)
}
