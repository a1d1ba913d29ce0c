package logstore

import (
	"bytes"
	"cmp"
	"fmt"
	"math"
	"math/rand/v2"
	"path/filepath"
	"sort"
	"strconv"
	"sync"
	"sync/atomic"
	"time"
	"unique"

	"github.com/kontiki-log/kontiki/internal/config"
	"github.com/kontiki-log/kontiki/logstore/internal/aborts"
	"github.com/kontiki-log/kontiki/logstore/internal/checkpoint"
	"github.com/kontiki-log/kontiki/logstore/internal/fdcache"
	"github.com/kontiki-log/kontiki/logstore/internal/producers"
	"github.com/kontiki-log/kontiki/logstore/internal/segment"
	"github.com/kontiki-log/kontiki/metadata"
)

// noLimit is an offset, a size or a time that is never reached.
const noLimit = math.MaxInt64

// Offset is a record's place in its partition.
type Offset int64

// ID names a log: for all time by Partition, and for people by its topic's Name.
type ID struct {
	Name      string
	Partition metadata.PartitionID
}

// String is the name of the log's folder, such as "orders-3".
func (id ID) String() string { return id.Name + "-" + strconv.Itoa(int(id.Partition.Index)) }

func compareLogs(a, b *Log) int {
	return cmp.Or(cmp.Compare(a.id.Name, b.id.Name), cmp.Compare(a.id.Partition.Index, b.id.Partition.Index),
		bytes.Compare(a.id.Partition.Topic[:], b.id.Partition.Topic[:]))
}

// Log is one partition's records on this broker. It is safe for concurrent use,
// but the caller serialises its appends, BeginEpoch, Truncate, Reset and
// SetHighWatermark.
type Log struct {
	id ID
	// dir changes when the log moves, under Store.mu and all of the log's locks.
	dir *directory

	upkeepMu sync.Mutex // Held to remove segments, and to write or remove a log's side files.
	syncMu   sync.Mutex // Lets callers of Sync share one fsync.
	indexMu  sync.Mutex // Lets readers share one load or repair of an index.

	// These change only under mu.
	start, end, highWatermark atomic.Int64
	// history counts truncations. Work done outside mu is void if it has moved.
	history atomic.Uint32
	// resetUnsynced says that a Reset, or a cut that lowered the start, ran out of descriptors before it was durable.
	resetUnsynced atomic.Bool
	// unsettled says that some transaction holds readers back. It changes only under mu.
	unsettled atomic.Bool

	mu        sync.Mutex
	config    unique.Handle[config.Topic]
	keepFrom  int64         // Retention removes no offset from here on.
	segments  []*logSegment // By offset. The last is active. There is always one.
	size      int64
	tail      *tail
	epochs    epochHistory
	producers producers.Table
	snapshots []int64 // The offsets of the producer snapshots, rising.
	witnesses witnesses

	compaction compaction
	unseen     *checkpoint.Unseen // Replaced, never changed.

	activeSinceMillis int64
	jitter            float32 // The share of segment.jitter.ms that this log draws.

	recovery       point // What is synced, indexes and all.
	synced         int64 // The end of what is synced, perhaps without indexes.
	checkpointedHW int64 // No checkpoint holds a larger high watermark.
	startBeforeCut int64 // No checkpoint may hold a lower start until a cut is durable.
	unflushedBytes int64
	unsnappedBytes int64
	flushTimer     *time.Timer

	configured     bool
	closed         bool
	mayLackEnd     bool // Its folder has a lostEndMarker.
	queued         bool // It is on its directory's list for the next flush.
	folderUnsynced bool // A segment's name may not be durable.
	fresh          bool // Neither may the folder's own name, or partition.metadata.
	epochFileStale bool
	moving         bool // Its folder has a moveMarker. It changes under upkeepMu.
	preallocated   bool // The active segment has space reserved past its end.
}

// point is a boundary between batches.
type point struct{ offset, segment, position int64 }

type logSegment struct {
	base, size int64
	file       *fdcache.File  // Nil until the first write of a new log.
	index      *segment.Index // Nil for a closed segment that nobody has needed yet.
	aborts     *aborts.Index  // Nil if none of its markers has aborted a transaction.
	holes      []segment.Hole // Replaced, never changed.
}

// defaultConfig serves a log that was found on disk, until SetConfig.
var defaultConfig = sync.OnceValue(func() unique.Handle[config.Topic] { return unique.Make(config.DefaultTopic()) })

func newLog(d *directory, id ID) *Log {
	return &Log{
		id: id, dir: d, config: defaultConfig(), keepFrom: noLimit, epochs: epochHistory{begun: noEpoch},
		activeSinceMillis: time.Now().UnixMilli(), jitter: rand.Float32(),
	}
}

// ID names the log.
func (l *Log) ID() ID { return l.id }

// Start is the first offset that can be read.
func (l *Log) Start() Offset { return Offset(l.start.Load()) }

// End is the offset that the next record will get.
func (l *Log) End() Offset { return Offset(l.end.Load()) }

// HighWatermark is the end of what is committed.
func (l *Log) HighWatermark() Offset { return Offset(l.highWatermark.Load()) }

// Size is the number of bytes in the log's segments.
func (l *Log) Size() int64 {
	l.mu.Lock()
	defer l.mu.Unlock()
	return l.size
}

// SetConfig gives the log its topic's settings. Retention and compaction leave
// a log that was found on disk alone until then.
func (l *Log) SetConfig(c config.Topic) {
	l.mu.Lock()
	defer l.mu.Unlock()
	l.setConfig(c, noLimit)
}

// setConfig needs mu.
func (l *Log) setConfig(c config.Topic, keepFrom int64) {
	before := l.config.Value().FlushInterval
	l.config, l.keepFrom, l.configured = unique.Make(c), keepFrom, true
	if c.FlushInterval != before {
		l.stopFlushTimer()
		l.startFlushTimer(c.FlushInterval)
	}
	if !c.Compact || c.Held {
		l.compaction.abort()
	} else if l.size > 0 {
		l.nominate(0)
	}
}

// SetHighWatermark moves the high watermark, but not outside the log.
func (l *Log) SetHighWatermark(to Offset) {
	l.mu.Lock()
	defer l.mu.Unlock()
	clamped := min(max(int64(to), l.start.Load()), l.end.Load())
	if l.highWatermark.Swap(clamped) != clamped {
		l.settle()
		l.dir.noteChange()
	}
}

// AdvanceStart hides the records before an offset, or before the high watermark
// if that is lower. The segments that this empties go in the background. A crash
// may bring the records back, unless Store.SyncStarts has returned.
func (l *Log) AdvanceStart(to Offset) error {
	l.mu.Lock()
	defer l.mu.Unlock()
	if err := l.usable(); err != nil {
		return err
	}
	l.advanceStart(min(int64(to), l.highWatermark.Load()))
	if l.size > 0 && l.endOf(0) <= l.start.Load() {
		l.dir.trimSoon(l)
	}
	return nil
}

func (l *Log) advanceStart(to int64) {
	if to > l.start.Load() {
		l.start.Store(to)
		l.dir.noteChange()
		l.epochFileStale = true
		l.queueFlush()
		if l.unseen != nil { // The last of its damage may have gone.
			l.dir.store.scrubber.note(l, func(*task) {})
		}
	}
}

// usable needs mu.
func (l *Log) usable() error {
	if l.closed {
		return fmt.Errorf("%v: %w", l.id, ErrClosed)
	}
	return l.dir.failure()
}

// shut ends all use of the log. Ranges that are out stay valid. It needs mu.
func (l *Log) shut() {
	l.closed = true
	l.history.Add(1)
	l.stopFlushTimer()
	l.compaction.abort()
	l.dir.store.cleaner.forget(l)
	for _, s := range l.segments {
		s.retire()
	}
}

func (l *Log) folder() string { return filepath.Join(l.dir.path, l.id.String()) }

func (l *Log) path(name string) string { return filepath.Join(l.dir.path, l.id.String(), name) }

func (l *Log) pathAt(offset int64, suffix string) string {
	return l.path(segment.Name(offset) + suffix)
}

func (l *Log) active() *logSegment { return l.segments[len(l.segments)-1] }

// endOf is where the segment after the i'th starts, or would.
func (l *Log) endOf(i int) int64 {
	if i+1 < len(l.segments) {
		return l.segments[i+1].base
	}
	return l.end.Load()
}

// segmentAt is the place of the last segment that starts at or before an offset, or 0.
func (l *Log) segmentAt(offset int64) int {
	return max(0, sort.Search(len(l.segments), func(i int) bool { return l.segments[i].base > offset })-1)
}

// view shares the segment's index, so it is good only under mu or during Open.
func (l *Log) view(s *logSegment) *segment.View {
	path := s.file.Path()
	return &segment.View{
		FS: l.dir.disk, Stem: path[:len(path)-len(segment.LogSuffix)],
		File: s.file, Base: s.base, Size: s.size, Index: s.index, Holes: s.holes,
	}
}

func emptySegment(base int64) *logSegment {
	return &logSegment{base: base, index: segment.NewIndex(base)}
}

// createFile gives an empty segment its file.
func (l *Log) createFile(s *logSegment) error {
	file := l.dir.disk.File(l.pathAt(s.base, segment.LogSuffix))
	if err := file.Create(); err != nil {
		return l.dir.check(err)
	}
	file.Unpin()
	s.file, l.folderUnsynced = file, true
	l.dir.noteNewFile()
	return nil
}

func (s *logSegment) retire() {
	if s.file != nil {
		s.file.Retire()
	}
}

// segmentSuffixes puts the log first: an index without its log is mere litter.
var segmentSuffixes = []string{segment.LogSuffix, segment.IndexSuffix, segment.TimeIndexSuffix, aborts.Suffix}

func (l *Log) removeFiles(offset int64, suffixes ...string) error {
	for _, suffix := range suffixes {
		if err := ignoreMissing(l.dir.disk.Remove(l.pathAt(offset, suffix))); err != nil {
			return l.dir.check(err)
		}
	}
	return nil
}
