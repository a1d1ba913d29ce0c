package logstore

import (
	"errors"
	"fmt"
	"path/filepath"
	"regexp"
	"slices"
	"sync"
	"time"

	"golang.org/x/time/rate"

	"github.com/kontiki-log/kontiki/internal/pause"
	"github.com/kontiki-log/kontiki/metadata"
)

const futureSuffix = "-future"

var futureFolder = regexp.MustCompile(`^(.+)\.[0-9a-f]{32}` + futureSuffix + `$`)

// Why Move refuses.
var (
	// ErrUnknownDir says that a path is not one of the log directories.
	ErrUnknownDir = errors.New("not a log directory")
	// ErrCordoned says that a directory takes no new log.
	ErrCordoned = errors.New("cordoned")
	// ErrNoLog says that the store has no log of a partition.
	ErrNoLog = errors.New("no such log")
)

var errMoveEnded = errors.New("the move was cancelled")

// mover carries logs to other directories, one at a time and in the order asked.
type mover struct {
	store   *Store
	limiter *rate.Limiter
	wake    pause.Signal

	mu      sync.Mutex
	started bool
	moves   []*move
	// preferred is where logs that do not exist yet are to be made.
	preferred map[metadata.PartitionID]*directory
}

// move is one log on its way to a directory. The log stays where it is, and in
// use, while the mover's goroutine keeps a folder there in step with the log's own.
type move struct {
	*mover
	log      *Log
	from, to *directory
	folder   string

	copies map[string]fileCopy // By name. Only the mover's goroutine uses it.

	// These are guarded by mover.mu.
	ended      bool
	cutFrom    int64 // The first segment that was truncated since the last round, or noLimit.
	bytes, end int64 // Of the segments that are copied.
}

func newMover(s *Store) *mover {
	return &mover{
		store: s, limiter: rate.NewLimiter(rate.Inf, throttleBytes), wake: pause.NewSignal(),
		preferred: map[metadata.PartitionID]*directory{},
	}
}

// setMoveRate bounds the bytes a second that are copied between directories. No move runs before the first call.
func (s *Store) setMoveRate(bytesPerSecond int64) {
	m := s.mover
	m.limiter.SetLimit(rate.Limit(bytesPerSecond))
	m.mu.Lock()
	defer m.mu.Unlock()
	m.started = true
	m.wake.Raise()
}

// SetCordoned says which directories are to get no new log, unless no other can (KIP-1066).
func (s *Store) SetCordoned(cordoned func(path string) bool) {
	for _, d := range s.dirs {
		d.cordoned.Store(cordoned(d.path))
	}
}

// CheckDir returns ErrUnknownDir, ErrOffline or nil.
func (s *Store) CheckDir(path string) error {
	_, err := s.dirAt(path)
	return err
}

func (s *Store) dirAt(path string) (*directory, error) {
	for _, d := range s.dirs {
		if d.path == path {
			return d, d.failure()
		}
	}
	return nil, fmt.Errorf("%.300q is %w", path, ErrUnknownDir)
}

// Move begins to move a partition's log to a directory, in place of any earlier move,
// and a restart does not forget it. Naming the directory that has the log only cancels.
// If there is no log yet, it returns ErrNoLog, and Create will make it there.
func (s *Store) Move(id metadata.PartitionID, path string) error {
	to, err := s.dirAt(path)
	if err != nil {
		return err
	}
	s.mu.Lock()
	defer s.mu.Unlock()
	m, l := s.mover, s.logOf(id)
	switch {
	case s.closed:
		return ErrClosed
	case to.cordoned.Load() && (l == nil || l.dir != to):
		return fmt.Errorf("%s is %w", path, ErrCordoned)
	case l == nil:
		m.mu.Lock()
		defer m.mu.Unlock()
		m.preferred[id] = to
		return ErrNoLog
	case l.Offline():
		return l.dir.failure()
	}
	if earlier := m.moveOf(l); earlier != nil && earlier.to == to {
		return nil
	}
	if l.dir != to && !to.canSpare(l.Size()) {
		return fmt.Errorf("%w: %s has no room for %v beside its reserve", ErrDiskFull, path, l.id)
	}
	if err := m.cancel(l); err != nil || l.dir == to {
		return err
	}
	if err := to.checkPresence(); err != nil { // Or the copy would land on the disk under a mount point.
		return err
	}
	folder := to.retiredPath(l.id, futureSuffix)
	if err := to.check(to.disk.Mkdir(folder)); err != nil {
		return err
	}
	if err := to.handle.Sync(); err != nil {
		return to.fail(err)
	}
	m.add(l, to, folder)
	return nil
}

// logOf needs mu.
func (s *Store) logOf(id metadata.PartitionID) *Log {
	for _, d := range s.dirs {
		d.mu.Lock()
		l := d.logs[id]
		d.mu.Unlock()
		if l != nil {
			return l
		}
	}
	return nil
}

// takePreference returns the directory that Move has chosen for a new log, or nil.
func (m *mover) takePreference(id metadata.PartitionID) *directory {
	m.mu.Lock()
	defer m.mu.Unlock()
	d := m.preferred[id]
	delete(m.preferred, id)
	return d
}

// add needs Store.mu, or a store that nobody else can see.
func (m *mover) add(l *Log, to *directory, folder string) {
	m.mu.Lock()
	defer m.mu.Unlock()
	m.moves = append(m.moves, &move{mover: m, log: l, from: l.dir, to: to, folder: folder, cutFrom: noLimit, end: l.start.Load()})
	m.wake.Raise()
}

func (m *mover) moveOf(l *Log) *move {
	m.mu.Lock()
	defer m.mu.Unlock()
	if i := slices.IndexFunc(m.moves, func(v *move) bool { return v.log == l }); i >= 0 {
		return m.moves[i]
	}
	return nil
}

// cancel durably gives up a log's move, if it has one. It needs Store.mu.
func (m *mover) cancel(l *Log) error {
	v := m.moveOf(l)
	if v == nil {
		return nil
	}
	v.finish()
	if v.to.failure() != nil {
		return nil //nolint:nilerr // A failed directory is not touched again.
	}
	// The copier may have a file open there, but can make no other.
	trash := v.to.retiredPath(l.id, deleteSuffix)
	if err := ignoreMissing(v.to.disk.Rename(v.folder, trash)); err != nil {
		return v.to.check(err)
	}
	if err := v.to.handle.Sync(); err != nil {
		return v.to.fail(err)
	}
	v.to.removeSoon(trash)
	return nil
}

// finish takes the move off the list.
func (v *move) finish() {
	v.mu.Lock()
	defer v.mu.Unlock()
	v.ended = true
	v.moves = slices.DeleteFunc(v.moves, func(other *move) bool { return other == v })
	v.wake.Raise()
}

// noteCut hears that a truncation changes a log from one of its segments on.
func (m *mover) noteCut(l *Log, base int64) {
	if v := m.moveOf(l); v != nil {
		m.mu.Lock()
		defer m.mu.Unlock()
		v.cutFrom = min(v.cutFrom, base)
	}
}

// resume begins again the moves whose folders were found at start-up.
func (m *mover) resume() {
	var byName map[string]*Log
	for _, d := range m.store.dirs {
		for _, name := range d.futures {
			if byName == nil {
				byName = map[string]*Log{}
				for _, l := range m.store.Logs() {
					byName[l.id.String()] = l
				}
			}
			folder, l := filepath.Join(d.path, name), byName[futureFolder.FindStringSubmatch(name)[1]]
			if l != nil && l.dir != d && m.moveOf(l) == nil {
				m.add(l, d, folder)
			} else if l != nil || len(m.store.OfflineDirs()) == 0 { // Else it may be all that is left of the log.
				d.removeSoon(folder)
			}
		}
		d.futures = nil
	}
}

func (m *mover) count() int {
	m.mu.Lock()
	defer m.mu.Unlock()
	return len(m.moves)
}

func (m *mover) next() *move {
	m.mu.Lock()
	defer m.mu.Unlock()
	if !m.started || len(m.moves) == 0 {
		return nil
	}
	return m.moves[0]
}

func (m *mover) run(stop <-chan struct{}) {
	for {
		if v := m.next(); v != nil {
			if errors.Is(v.carryOut(), ErrClosed) {
				return
			}
			continue
		}
		select {
		case <-stop:
			return
		case <-m.wake:
		}
	}
}

// carryOut sees a move to its end. Only if the store closes is it left for the next start.
func (v *move) carryOut() error {
	err := v.copyAndSwap()
	logger := v.store.options.Logger.With("log", v.log.id, "from", v.from.path, "to", v.to.path)
	if err == nil {
		logger.Info("moved a log")
		return nil
	}
	v.store.mu.Lock()
	defer v.store.mu.Unlock()
	switch {
	case v.store.closed:
		return ErrClosed
	case v.moveOf(v.log) != v:
		return errMoveEnded
	}
	logger.Error("cannot move a log, which stays where it was", "error", err)
	_ = v.cancel(v.log) // At worst the next start tries again.
	return errMoveEnded
}

// pause waits for a time, or for news, and says whether the move is to go on.
func (v *move) pause(d time.Duration) (elapsed bool, err error) {
	if elapsed = d <= 0; !elapsed {
		timer := time.NewTimer(d)
		defer timer.Stop()
		select {
		case <-timer.C:
			elapsed = true
		case <-v.wake:
		case <-v.store.stop:
		}
	}
	return elapsed, v.check()
}

// check says why the move cannot go on, or nil.
func (v *move) check() error {
	select {
	case <-v.store.stop:
		return ErrClosed
	default:
	}
	v.mu.Lock()
	defer v.mu.Unlock()
	if v.ended {
		return errMoveEnded
	}
	return errors.Join(v.from.failure(), v.to.failure())
}

// pay waits until the rate allows so many bytes more. A new rate applies at once.
func (v *move) pay(bytes int) error {
	for {
		reservation := v.limiter.ReserveN(time.Now(), bytes)
		if elapsed, err := v.pause(reservation.Delay()); elapsed && err == nil {
			return nil
		} else if reservation.Cancel(); err != nil {
			return err
		}
	}
}

// Future is the copy of a log that is on its way to a directory.
type Future struct {
	ID ID
	// Size is the number of bytes in its segments.
	Size int64
	// Lag is how many offsets it is behind the log, reckoned from the bytes within a segment.
	Lag int64
}

// futuresIn lists the copies in a directory, by name and partition.
func (m *mover) futuresIn(d *directory) (futures []Future) {
	m.mu.Lock()
	defer m.mu.Unlock()
	moves := slices.SortedFunc(slices.Values(m.moves), func(a, b *move) int { return compareLogs(a.log, b.log) })
	for _, v := range moves {
		if v.to == d {
			futures = append(futures, Future{ID: v.log.id, Size: v.bytes, Lag: max(0, v.log.end.Load()-v.end)})
		}
	}
	return futures
}
