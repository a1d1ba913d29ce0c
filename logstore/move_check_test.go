package logstore

import (
	"path/filepath"
	"testing"

	"github.com/kontiki-log/kontiki/internal/batch"
	"github.com/kontiki-log/kontiki/internal/vfs/faultfs"
	"github.com/kontiki-log/kontiki/logstore/internal/segment"
)

var firstSegmentName = segment.Name(0) + segment.LogSuffix

func TestABadCopyNeverReplacesTheOriginal(t *testing.T) {
	for field, at := range map[string]int64{"base offset": 7, "length": 11, "epoch": 15, "record": batch.HeaderBytes + 2} {
		t.Run("a bad write of the "+field, func(t *testing.T) {
			w := newTwoDisks(t, smallSegments())
			fill(t, w.log, 3, 1)
			v := w.begin(w.b)
			copied := filepath.Join(v.folder, firstSegmentName)
			w.onCall(faultfs.Sync, copied, 1, func() { ok(t, w.disk.FlipBit(copied, at, 1)) })
			wantError(t, v.carryOut(), errMoveEnded)
			equal(t, "folders", w.folders(), "a/orders-0")
			checkFilled(t, w.log, 0, 3)
		})
		t.Run("a bad read of the "+field, func(t *testing.T) {
			w := newTwoDisks(t, smallSegments())
			fill(t, w.log, 3, 1)
			v := w.begin(w.b)
			flip := func() { ok(t, w.disk.FlipBit(w.log.path(firstSegmentName), at, 1)) }
			flip()
			w.onCall(faultfs.Sync, filepath.Join(v.folder, firstSegmentName), 1, flip)
			wantError(t, v.carryOut(), errMoveEnded)
			equal(t, "folders", w.folders(), "a/orders-0")
			checkFilled(t, w.log, 0, 3)
		})
	}
}

func TestALogWithDamageOfItsOwnStillMoves(t *testing.T) {
	w := newTwoDisks(t, smallSegments())
	fill(t, w.log, 3, 1)
	ok(t, w.disk.FlipBit(w.log.path(firstSegmentName), batch.HeaderBytes+2, 1))
	ok(t, w.begin(w.b).carryOut())
	equal(t, "folders", w.folders(), "b/orders-0")
}
