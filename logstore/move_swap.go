package logstore

import (
	"errors"
	"io/fs"
	"path/filepath"
	"slices"
	"time"

	"github.com/kontiki-log/kontiki/logstore/internal/checkpoint"
	"github.com/kontiki-log/kontiki/logstore/internal/fdcache"
)

// A copy has caught up once a round is this small, or this quick. What is then
// left is copied while the log waits.
const (
	caughtUpBytes = 1 << 20
	caughtUpTime  = 250 * time.Millisecond
)

var errUnsettled = errors.New("the log changed in a way that its checkpoint must show first")

func (v *move) copyAndSwap() error {
	v.copies = map[string]fileCopy{}
	defer v.store.cleaner.release(v.log)
	for !v.store.cleaner.hold(v.log) {
		if _, err := v.pause(leastRest); err != nil {
			return err
		}
	}
	for {
		caughtUp, err := v.catchUp()
		if caughtUp && err == nil {
			if err = v.swap(); err == nil {
				return nil
			}
		}
		if fdcache.Exhausted(err) || errors.Is(err, errUnsettled) {
			_, err = v.pause(retryInterval)
		}
		if err != nil {
			return err
		}
	}
}

// hold keeps the cleaner off a log, whose files it would replace under the copier,
// and reports whether it has let go. Only one log is held at a time.
func (c *cleaner) hold(l *Log) bool {
	c.pickMu.Lock()
	defer c.pickMu.Unlock()
	l.mu.Lock()
	defer l.mu.Unlock()
	l.compaction.abort()
	c.mu.Lock()
	defer c.mu.Unlock()
	c.held = l
	delete(c.ready, l)
	return !c.busy[l]
}

func (c *cleaner) release(l *Log) {
	c.mu.Lock()
	c.held = nil
	c.mu.Unlock()
	l.mu.Lock()
	defer l.mu.Unlock()
	l.nominate(0)
}

// catchUp runs one round beside the log's readers and writers.
func (v *move) catchUp() (caughtUp bool, err error) {
	l, began := v.log, time.Now()
	l.upkeepMu.Lock()
	l.mu.Lock()
	r, err := v.beginRound(false), l.usable()
	l.mu.Unlock()
	l.upkeepMu.Unlock()
	if err != nil {
		return false, err
	}
	if err := r.run(); err != nil {
		return false, err
	}
	return r.copied <= caughtUpBytes || time.Since(began) <= caughtUpTime, v.check()
}

// swap makes the copy the log. The new directory's checkpoint describes it before it
// has its name, and it has its name before the original loses that. So a crash leaves
// the original, the copy, or both alike; and nothing is appended until only the copy is left.
func (v *move) swap() error {
	l := v.log
	v.store.mu.Lock()
	defer v.store.mu.Unlock()
	v.from.flushMu.Lock()
	defer v.from.flushMu.Unlock()
	l.upkeepMu.Lock()
	defer l.upkeepMu.Unlock()
	if err := v.check(); err != nil {
		return err
	}
	// Under these locks only the start and the high watermark can leave the entry behind.
	entry := l.describe()
	defer v.to.expect(nil)
	v.to.expect(&entry)
	if err := v.to.checkpoint(); err != nil {
		return err
	}
	if _, err := v.to.disk.Stat(filepath.Join(v.to.path, l.id.String())); !errors.Is(err, fs.ErrNotExist) {
		if err := v.to.clearWay(l.id); err != nil {
			return err
		}
	}
	defer l.unmarkMoving()
	if err := l.markMoving(); err != nil {
		return err
	}

	l.syncMu.Lock()
	defer l.syncMu.Unlock()
	l.indexMu.Lock()
	defer l.indexMu.Unlock()
	l.mu.Lock()
	defer l.mu.Unlock()
	if err := l.usable(); err != nil {
		return err
	}
	if l.start.Load() != entry.Start || l.resetUnsynced.Load() {
		return errUnsettled
	}
	if err := v.beginRound(true).run(); err != nil {
		return err
	}
	if err := v.nameCopy(); err != nil {
		return err
	}
	trash := v.from.retiredPath(l.id, deleteSuffix)
	err := v.from.disk.Rename(l.folder(), trash)
	if err == nil {
		err = v.from.handle.Sync()
	}
	v.rehome()
	if err != nil {
		_ = v.from.fail(err) // The copy is whole, and the move stands.
	} else {
		v.from.removeSoon(trash)
	}
	return nil
}

// nameCopy durably gives the copy the log's name. A sync that succeeds does not clear a
// directory that has failed meanwhile, and whoever heard of that has passed this log over.
func (v *move) nameCopy() error {
	if err := v.check(); err != nil {
		return err
	}
	if err := v.to.disk.Rename(v.folder, filepath.Join(v.to.path, v.log.id.String())); err != nil {
		return v.to.check(err)
	}
	if err := v.to.handle.Sync(); err != nil {
		return v.to.fail(err)
	}
	return v.to.failure()
}

// expect has the directory's checkpoints describe a log that is about to arrive, or stop doing so.
func (d *directory) expect(entry *checkpoint.Log) {
	d.mu.Lock()
	defer d.mu.Unlock()
	if entry == nil && d.arriving != nil { // It has not come, and no later log may inherit its entry.
		d.departed[folderOf(d.arriving)] = struct{}{}
	}
	d.arriving = entry
	d.noteChange()
}

// rehome makes the move in memory, under all of the log's locks. Ranges that are out stay valid.
func (v *move) rehome() {
	l, id := v.log, v.log.id.Partition
	l.dir = v.to
	l.history.Add(1)
	segments := make([]*logSegment, len(l.segments))
	for i, old := range l.segments {
		s := *old
		if old.retire(); old.file != nil {
			s.file = v.to.disk.File(filepath.Join(l.folder(), filepath.Base(old.file.Path())))
		}
		segments[i] = &s
	}
	l.segments, l.preallocated, l.queued = segments, false, false

	v.to.mu.Lock()
	v.to.logs[id], v.to.arriving = l, nil
	v.to.mu.Unlock()
	v.from.mu.Lock()
	delete(v.from.logs, id)
	v.from.queued = slices.DeleteFunc(v.from.queued, func(other *Log) bool { return other == l })
	v.from.departed[l.id.folder()] = struct{}{}
	v.from.mu.Unlock()
	v.from.noteChange()
	l.queueFlush()
	v.finish()
}
