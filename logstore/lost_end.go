package logstore

import "github.com/kontiki-log/kontiki/internal/vfs"

// lostEndMarker is an empty file in the folder of a log for which MayLackEnd holds.
const lostEndMarker = "kontiki-damaged"

// MayLackEnd reports whether recovery has cut bytes that may have been rot and not
// a torn tail, or the log stands in for one that was lost, so that another replica
// may hold more past End. It survives restarts. For ranges inside the log, see Damage.
func (l *Log) MayLackEnd() bool {
	l.mu.Lock()
	defer l.mu.Unlock()
	return l.mayLackEnd
}

// TrustEnd ends MayLackEnd, for when the replica is back in sync, or has been elected. The
// bytes that were set aside stay. A failure takes the directory offline.
func (l *Log) TrustEnd() {
	if !l.MayLackEnd() {
		return
	}
	l.upkeepMu.Lock()
	defer l.upkeepMu.Unlock()
	l.mu.Lock()
	defer l.mu.Unlock()
	if l.usable() == nil && l.dir.check(ignoreMissing(l.dir.disk.Remove(l.path(lostEndMarker)))) == nil {
		l.mayLackEnd, l.fresh = false, true
		l.queueFlush()
	}
}

func (r *recovery) markLostEnd() error {
	r.mayLackEnd = true
	return r.writeLostEndMarker()
}

func (l *Log) writeLostEndMarker() error {
	if err := vfs.WriteFile(l.dir.disk, l.path(lostEndMarker), nil); err != nil {
		return err
	}
	return vfs.Sync(l.dir.disk, l.folder())
}
