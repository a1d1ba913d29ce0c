package logstore

import (
	"cmp"
	"errors"
	"fmt"
	"path/filepath"
	"runtime"
	"slices"
	"sync"
	"sync/atomic"
	"time"

	"github.com/hashicorp/go-hclog"
	"golang.org/x/sys/unix"

	"github.com/kontiki-log/kontiki/internal/pause"
	"github.com/kontiki-log/kontiki/internal/vfs"
	"github.com/kontiki-log/kontiki/logstore/internal/checkpoint"
	"github.com/kontiki-log/kontiki/logstore/internal/fdcache"
	"github.com/kontiki-log/kontiki/metadata"
)

// Options configures a Store. Only Dirs is required.
type Options struct {
	// FS is the disk; vfs.OS by default.
	FS vfs.FS
	// Dirs are the log directories. They must exist, and the caller holds their locks.
	Dirs []string
	// Unusable says why some of Dirs could not be locked. They are offline from the start.
	Unusable map[string]error
	// Logger hears of recovery, damage and failures; by default nothing does.
	Logger hclog.Logger
	// RecoveryThreads is how many logs of each directory are opened, or closed, at once; by default, one a CPU.
	RecoveryThreads int
	// ProducerIDExpiration is how long an idle producer is remembered; a day by default.
	ProducerIDExpiration time.Duration
	// CheckpointInterval is how often changed logs are flushed and their recovery
	// points advanced; a minute by default. Busy logs are flushed sooner.
	CheckpointInterval time.Duration
	// HighWatermarkInterval is how often changed offsets are checkpointed; 5 s by
	// default. A directory with thousands of logs does it less often.
	HighWatermarkInterval time.Duration
	// RetentionCheckInterval is how often segments and producers expire; 5 minutes by default.
	RetentionCheckInterval time.Duration
	// MaxBatchExpandedBytes bounds what a lookup by time decompresses; 128 MiB by default.
	MaxBatchExpandedBytes int
	// ReserveBytes is the usable space below which a directory refuses producers, with
	// ErrDiskFull. A negative one means a twentieth of the disk, up to 128 MiB.
	ReserveBytes int64
	// Ballast keeps up to 8 MiB of each directory in a file, for deletions on a disk that is completely full.
	Ballast bool
	// Progress, if set, is kept up to date during Open.
	Progress *Progress
	// OnDirFailure hears, once, that a directory has gone offline since Open.
	OnDirFailure func(dir string, err error)
	// OnStartChange hears that retention has moved a log's start. No lock is held,
	// but Close waits for it.
	OnStartChange func(*Log)
	// OnDamage hears that a log has new Damage, or had some at Open. No lock is held,
	// but Close waits for it.
	OnDamage func(*Log)

	// maxOpenFiles bounds the segments kept open; by default, half of RLIMIT_NOFILE.
	maxOpenFiles int
	// newUUID makes the names of retired folders; by default, at random.
	newUUID func() metadata.UUID
}

func (o *Options) fillDefaults() error {
	if o.FS == nil {
		o.FS = vfs.OS
	}
	if o.Logger == nil {
		o.Logger = hclog.NewNullLogger()
	}
	if o.newUUID == nil {
		o.newUUID = metadata.NewUUID
	}
	if o.Progress == nil {
		o.Progress = &Progress{}
	}
	o.RecoveryThreads = positiveOr(o.RecoveryThreads, runtime.GOMAXPROCS(0))
	o.ProducerIDExpiration = positiveOr(o.ProducerIDExpiration, defaultProducerIDExpiration)
	o.CheckpointInterval = positiveOr(o.CheckpointInterval, time.Minute)
	o.HighWatermarkInterval = positiveOr(o.HighWatermarkInterval, 5*time.Second)
	o.RetentionCheckInterval = positiveOr(o.RetentionCheckInterval, 5*time.Minute)
	o.MaxBatchExpandedBytes = positiveOr(o.MaxBatchExpandedBytes, 128<<20)
	var limit unix.Rlimit
	if err := unix.Getrlimit(unix.RLIMIT_NOFILE, &limit); err != nil {
		return fmt.Errorf("reading the limit on open files: %w", err)
	}
	o.maxOpenFiles = positiveOr(o.maxOpenFiles, int(min(limit.Cur/2, 1<<20)))
	return nil
}

func positiveOr[T ~int | ~int64](value, otherwise T) T { return cmp.Or(max(value, 0), otherwise) }

// Store is all the logs of a broker.
type Store struct {
	options    Options
	files      *fdcache.Cache
	dirs       []*directory
	cleanEpoch metadata.BrokerEpoch
	cleaner    *cleaner
	mover      *mover
	scrubber   *scrubber

	producerLifetime atomic.Int64 // A time.Duration.
	reserve          atomic.Int64

	serving    atomic.Bool // Open has succeeded.
	stop       chan struct{}
	background sync.WaitGroup

	mu     sync.Mutex // Serialises the coming and going of logs.
	closed bool
}

// Open loads the logs in the directories, and recovers them if the last run did
// not end cleanly. It leaves alone whatever else it finds there. A directory that
// cannot be loaded is offline, and Open fails only if that leaves none.
func Open(o Options) (*Store, error) {
	s, err := open(o)
	if err != nil {
		return nil, err
	}
	for _, d := range s.dirs {
		s.background.Go(func() { d.run(s.stop) })
	}
	s.background.Go(func() { s.cleaner.run(s.stop) })
	s.background.Go(func() { s.mover.run(s.stop) })
	s.background.Go(func() { s.scrubber.run(s.stop) })
	return s, nil
}

// open is Open without the background work.
func open(o Options) (*Store, error) {
	if len(o.Dirs) == 0 {
		return nil, errors.New("no log directory: set log.dirs")
	}
	if err := o.fillDefaults(); err != nil {
		return nil, err
	}
	s := &Store{options: o, files: fdcache.New(o.maxOpenFiles), stop: make(chan struct{})}
	s.cleaner, s.mover, s.scrubber = newCleaner(s), newMover(s), newScrubber(s)
	s.reserve.Store(o.ReserveBytes)
	s.producerLifetime.Store(int64(o.ProducerIDExpiration))
	for _, path := range o.Dirs {
		d := &directory{
			store: s, path: path, logger: o.Logger, wake: pause.NewSignal(), lull: time.NewTimer(burstLull),
			logs: map[metadata.PartitionID]*Log{}, departed: map[folderName]struct{}{},
		}
		d.lull.Stop()
		d.disk = s.files.Disk(d.openDisk(), func() error { return d.handle.SyncFS() }, func(err error) { _ = d.fail(err) })
		s.dirs = append(s.dirs, d)
	}
	if err := o.Progress.reportDuring(o.Logger, s.load); err != nil {
		s.release()
		return nil, err
	}
	s.scrubber.beganEmpty = !slices.ContainsFunc(s.dirs, (*directory).hasRecords)
	s.serving.Store(true)
	return s, nil
}

// CleanShutdownEpoch is the epoch given to the last Close. It is NoBrokerEpoch
// after a crash, and if any record has been lost since.
func (s *Store) CleanShutdownEpoch() metadata.BrokerEpoch { return s.cleanEpoch }

// Logs lists the logs, by name and partition.
func (s *Store) Logs() []*Log {
	s.mu.Lock() // Or a log that moves could be missed.
	defer s.mu.Unlock()
	var logs []*Log
	for _, d := range s.dirs {
		logs = append(logs, d.list()...)
	}
	slices.SortFunc(logs, compareLogs)
	return logs
}

// SyncStarts makes the present starts of logs durable, with at most one
// checkpoint for each directory, which concurrent callers share.
func (s *Store) SyncStarts(logs ...*Log) error {
	var errs []error
	for _, d := range s.dirs {
		if slices.ContainsFunc(logs, func(l *Log) bool { return l.home() == d }) {
			errs = append(errs, d.checkpoint())
		}
	}
	return errors.Join(errs...)
}

// Close syncs and checkpoints everything, and only then marks each healthy
// directory as cleanly shut down in a broker epoch. Appends must have ended.
// A directory that had failed before is no error if another is left, but the
// shutdown then counts as a crash.
func (s *Store) Close(epoch metadata.BrokerEpoch) error {
	s.mu.Lock()
	again := s.closed
	s.closed = true
	s.mu.Unlock()
	if again {
		return ErrClosed
	}
	close(s.stop)
	s.background.Wait()
	defer s.release()

	state := checkpoint.State{CleanEpoch: epoch, StoreLogs: len(s.Logs())}
	offline := len(s.OfflineDirs())
	if offline > 0 {
		state.CleanEpoch = metadata.NoBrokerEpoch
	}
	errs := make([]error, len(s.dirs))
	var closing sync.WaitGroup
	for i, d := range s.dirs {
		if d.failure() == nil || offline == len(s.dirs) {
			closing.Go(func() { errs[i] = d.close(state) })
		}
	}
	closing.Wait()
	return errors.Join(errs...)
}

func (d *directory) close(state checkpoint.State) error {
	logs := d.list()
	// A second round serves an append that raced with the first.
	for unflushed := logs; len(unflushed) > 0; {
		unflushed = slices.DeleteFunc(slices.Clone(unflushed), (*Log).shutIfFlushed)
		if err := d.flush(unflushed, true); err != nil {
			return err
		}
	}
	d.checkpointMu.Lock()
	defer d.checkpointMu.Unlock()
	d.sealed = true
	if err := d.writeCheckpoint(state); err != nil {
		return err
	}
	marker := checkpoint.EncodeCleanShutdown(state.CleanEpoch)
	return d.check(vfs.WriteAtomic(d.disk, filepath.Join(d.path, checkpoint.CleanShutdownFile), marker))
}

func (l *Log) shutIfFlushed() bool {
	l.upkeepMu.Lock()
	defer l.upkeepMu.Unlock()
	l.mu.Lock()
	defer l.mu.Unlock()
	if !l.closed && !l.unflushed() && !l.snapshotDue(true) {
		l.shut()
	}
	return l.closed
}

// release closes every descriptor, and writes nothing.
func (s *Store) release() {
	for _, d := range s.dirs {
		for _, l := range d.list() {
			l.syncMu.Lock() // Waits for a sync that flush.ms began.
			l.mu.Lock()
			l.shut()
			l.mu.Unlock()
			l.syncMu.Unlock()
		}
		if d.handle != nil {
			_ = d.handle.Close() // It was opened for reading.
		}
	}
}
