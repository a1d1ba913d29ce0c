package logstore

import (
	"cmp"
	"crypto/sha256"
	"errors"
	"fmt"
	"io/fs"
	"maps"
	"slices"
	"sync"
	"sync/atomic"
	"time"

	"github.com/hashicorp/go-hclog"

	"github.com/kontiki-log/kontiki/internal/pause"
	"github.com/kontiki-log/kontiki/internal/vfs"
	"github.com/kontiki-log/kontiki/logstore/internal/checkpoint"
	"github.com/kontiki-log/kontiki/logstore/internal/fdcache"
	"github.com/kontiki-log/kontiki/metadata"
)

const (
	// retryInterval is the least wait before work that ran out of descriptors is tried again.
	retryInterval = 100 * time.Millisecond
	// checkpointRestPerLog spaces out the periodic checkpoints, each of which
	// describes every log, so that their share of a CPU does not grow with the count.
	checkpointRestPerLog = 5 * time.Millisecond
	// Once burstFiles folders and segments are new, a lull of burstLull brings the next flush forward. The
	// first flush of a log makes most of its files, which a shutdown would otherwise have to wait for.
	burstFiles = 1000
	burstLull  = 2 * time.Second
	// leastCheckpointRest spaces out those that follow the flushes of busy logs.
	leastCheckpointRest = 250 * time.Millisecond
)

// directory is one of log.dirs, which fails as a whole.
type directory struct {
	store  *Store
	path   string
	disk   *fdcache.Disk
	logger hclog.Logger
	handle vfs.File // Open throughout, so that syncfs reports every failure since start-up.

	offline  atomic.Pointer[error]
	changed  atomic.Bool // Since the last checkpoint began.
	wake     pause.Signal
	cordoned atomic.Bool
	futures  []string // The folders of unfinished moves, during Open.
	space    space
	newFiles atomic.Int64 // Since the last periodic flush.
	lull     *time.Timer

	flushMu sync.Mutex
	// busyFlushed says that a log was flushed ahead of its time. It belongs to run.
	busyFlushed bool

	checkpointMu sync.Mutex
	offsetFiles  [len(checkpoint.OffsetFiles)][sha256.Size]byte // Sums of what they hold.
	starts       [sha256.Size]byte                              // That of checkpoint.StartsFile.
	sealed       bool                                           // Close has written the last checkpoint.

	mu         sync.Mutex
	logs       map[metadata.PartitionID]*Log
	withheld   []checkpoint.Log        // The entries of logs that are left offline.
	departed   map[folderName]struct{} // Removed, but perhaps still in the checkpoint.
	queued     []*Log                  // For the next periodic flush.
	urgent     map[*Log]struct{}       // For a flush now.
	trimmed    map[*Log]struct{}       // Their starts have passed a segment.
	writebacks []stretch
	trash      []string
	arriving   *checkpoint.Log // A log whose move to here is about to end.
}

// stretch is bytes of a file that the kernel should start to write.
type stretch struct {
	file             *fdcache.File
	position, length int64
}

func ignoreMissing(err error) error {
	if errors.Is(err, fs.ErrNotExist) {
		return nil
	}
	return err
}

// failure is why the directory is offline, or nil.
func (d *directory) failure() error {
	if err := d.offline.Load(); err != nil {
		return *err
	}
	return nil
}

// check takes the directory offline if a write or sync has failed. There is no
// retry: the kernel may have dropped the pages, and would then report success.
// A write that found no room has harmed nothing, and only makes the directory full.
func (d *directory) check(err error) error {
	if err == nil || fdcache.Exhausted(err) || errors.Is(err, ErrDiskFull) {
		return err
	}
	if vfs.NoSpace(err) {
		return d.runOut(err)
	}
	return d.fail(err)
}

func (d *directory) fail(cause error) error {
	err := fmt.Errorf("%w: %s: %w", ErrOffline, d.path, cause)
	if d.offline.CompareAndSwap(nil, &err) && d.store.serving.Load() {
		d.logger.Error("taking a log directory offline", "directory", d.path, "error", cause)
		d.wake.Raise()
		if notify := d.store.options.OnDirFailure; notify != nil {
			go notify(d.path, err)
		}
	}
	return d.failure()
}

func (d *directory) noteChange() {
	if !d.changed.Load() {
		d.changed.Store(true)
	}
}

func (d *directory) noteNewFile() {
	if d.newFiles.Add(1) >= burstFiles {
		d.lull.Reset(burstLull)
	}
}

func (d *directory) list() []*Log {
	d.mu.Lock()
	defer d.mu.Unlock()
	return slices.Collect(maps.Values(d.logs))
}

func (d *directory) count() int {
	d.mu.Lock()
	defer d.mu.Unlock()
	return len(d.logs)
}

// ask runs f under mu, and wakes the directory's goroutine.
func (d *directory) ask(f func()) {
	d.mu.Lock()
	defer d.mu.Unlock()
	f()
	d.wake.Raise()
}

func (d *directory) flushSoon(l *Log) {
	d.ask(func() {
		if d.urgent == nil {
			d.urgent = map[*Log]struct{}{}
		}
		d.urgent[l] = struct{}{}
	})
}

func (d *directory) trimSoon(l *Log) {
	d.ask(func() {
		if d.trimmed == nil {
			d.trimmed = map[*Log]struct{}{}
		}
		d.trimmed[l] = struct{}{}
	})
}

func (d *directory) removeSoon(path string) {
	d.ask(func() { d.trash = append(d.trash, path) })
}

func (d *directory) writeBackSoon(s stretch) {
	d.ask(func() { d.writebacks = append(d.writebacks, s) })
}

// run does the directory's background work until it is stopped or goes offline.
func (d *directory) run(stop <-chan struct{}) {
	o := &d.store.options
	checkpoints, flushes, retention := time.NewTimer(o.HighWatermarkInterval), time.NewTicker(o.CheckpointInterval), time.NewTicker(o.RetentionCheckInterval)
	defer checkpoints.Stop()
	defer flushes.Stop()
	defer retention.Stop()
	space := time.NewTicker(d.spaceInterval())
	defer space.Stop()
	var rested time.Time // When the next checkpoint may be.
	for d.failure() == nil {
		var err error
		select {
		case <-stop:
			return
		case <-d.wake:
			err = d.serveRequests()
			if d.busyFlushed { // Recovery checks from the last checkpoint, not the last flush.
				d.busyFlushed = false
				checkpoints.Reset(time.Until(rested))
			}
		case <-checkpoints.C:
			err = cmp.Or(d.checkPresence(), d.checkpoint())
			rest := time.Duration(d.count()) * checkpointRestPerLog
			rested = time.Now().Add(max(leastCheckpointRest, rest))
			checkpoints.Reset(max(o.HighWatermarkInterval, rest))
		case <-flushes.C:
			err = cmp.Or(d.flushQueued(), d.checkpoint(), d.probe())
			if d == d.store.dirs[0] || d.store.dirs[0].failure() != nil {
				d.store.files.CloseIdle()
			}
		case <-d.lull.C:
			err = cmp.Or(d.flushQueued(), d.checkpoint())
		case <-retention.C:
			err = d.enforceRetention(time.Now())
		case <-d.space.filled:
			space.Reset(fullInterval)
		case <-space.C:
			err = d.watchSpace(time.Now())
			space.Reset(d.spaceInterval())
		}
		if err != nil && d.failure() == nil && !errors.Is(err, ErrDiskFull) {
			d.logger.Warn("postponing upkeep of a log directory", "directory", d.path, "error", err)
		}
	}
	d.dropFiles()
}

func (d *directory) serveRequests() error {
	d.mu.Lock()
	writebacks, urgent, trimmed := d.writebacks, slices.SortedFunc(maps.Keys(d.urgent), compareLogs), slices.Collect(maps.Keys(d.trimmed))
	d.writebacks, d.urgent, d.trimmed = nil, nil, nil
	d.mu.Unlock()
	for _, s := range writebacks {
		if s.file.Pin() != nil {
			continue // It was only a hint.
		}
		err := s.file.StartWriteback(s.position, s.length)
		s.file.Unpin()
		if err != nil {
			return d.check(err)
		}
	}
	d.busyFlushed = len(urgent) > 0
	return cmp.Or(d.flush(urgent, false), d.retain(trimmed, time.Now()), d.emptySomeTrash())
}

// emptySomeTrash removes one deleted log or segment, so that other work gets its turn.
func (d *directory) emptySomeTrash() error {
	d.mu.Lock()
	trash := d.trash
	d.mu.Unlock()
	if len(trash) == 0 {
		return nil
	}
	// Were the rename lost in a crash, the log would come back with parts missing.
	err := d.checkpointIf(func() bool { return len(d.departed) > 0 })
	if errors.Is(err, ErrDiskFull) {
		err = d.check(d.handle.Sync()) // That much needs no space.
	}
	if err != nil {
		return err
	}
	if err := d.disk.RemoveAll(trash[0]); err != nil {
		return d.check(err)
	}
	d.ask(func() { d.trash = d.trash[1:] })
	return nil
}
