package logstore

import (
	"errors"
	"syscall"
	"testing"

	"github.com/kontiki-log/kontiki/internal/vfs/faultfs"
)

func TestR20ALogDoesNotMoveToADirectoryThatFailsUnderAnother(t *testing.T) {
	for name, c := range map[string]struct {
		op      faultfs.Op
		ending  string
		nth     int
		folders string
	}{
		"at the end of the copy":  {faultfs.Sync, futureSuffix, 2, "a/orders-0 b/orders-0-future"},
		"while the copy is named": {faultfs.Rename, futureSuffix, 1, "a/orders-0 b/orders-0"},
	} {
		t.Run(name, func(t *testing.T) {
			w := newTwoDisks(t, smallSegments())
			fill(t, w.log, 3, 1)
			v := w.begin(w.b)
			w.onCall(c.op, c.ending, c.nth, func() { _ = v.to.fail(syscall.EIO) })
			wantError(t, v.carryOut(), errMoveEnded)
			equal(t, "folders", w.folders(), c.folders)
			fill(t, w.log, 2, 1)
			checkFilled(t, w.log, 0, 5)
		})
	}
}

func TestALogDoesNotMoveUnderTheMountPointOfADiskThatHasGone(t *testing.T) {
	w := newTwoDisks(t, smallSegments())
	ok(t, errors.Join(w.disk.Rename(w.b, w.b+".gone"), w.disk.Mkdir(w.b)))
	wantError(t, w.store.Move(w.log.id.Partition, w.b), ErrOffline)
	equal(t, "folders", w.folders(), "a/orders-0")
}
