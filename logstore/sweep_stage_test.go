package logstore

import (
	"cmp"
	"context"
	"fmt"
	"maps"
	"math"
	"slices"
	"time"

	"github.com/kontiki-log/kontiki/internal/batch"
	"github.com/kontiki-log/kontiki/internal/config"
	"github.com/kontiki-log/kontiki/internal/vfs"
	"github.com/kontiki-log/kontiki/internal/vfs/faultfs"
	"github.com/kontiki-log/kontiki/logstore/internal/segment"
	"github.com/kontiki-log/kontiki/metadata"
)

const (
	stageRoot, firstDir, secondDir = "/disks", "/disks/a", "/disks/b"
	idempotentProducer             = 1
)

// stage is a store without goroutines on a disk in memory, and what it has promised.
// Its operations behave as a broker does: they try again while the directory is
// online, and do nothing once it is not.
type stage struct {
	tester
	where   string // How it came about, for a failure's message.
	options Options
	config  config.Topic
	disk    *faultfs.FS
	store   *Store
	log     *Log

	promises   map[ID]*promise
	serial     int64 // Makes every batch unlike all others.
	retired    byte
	mayBeClean bool // Close has begun, and no start has since succeeded.
	mayBeTorn  bool // Some unsynced bytes may have outlived earlier ones.
	excused    bool // A fault has just been injected, and one operation may fail.
}

func newStage(t tester, c config.Topic, dirs ...string) *stage {
	s := &stage{tester: t, config: c, disk: faultfs.InMemory(stageRoot), promises: map[ID]*promise{}}
	s.options = Options{Dirs: dirs, RecoveryThreads: 1}
	for _, dir := range dirs {
		ok(s, s.disk.Mkdir(dir))
	}
	ok(s, vfs.Sync(s.disk, stageRoot))
	ok(s, s.open())
	return s
}

func (s *stage) Fatalf(format string, args ...any) {
	s.Helper()
	s.tester.Fatalf("%s: %s", s.where, fmt.Sprintf(format, args...))
}

// successor is the stage that the next process finds on a disk. Its store is not open yet.
func (s *stage) successor(how string, disk *faultfs.FS) *stage {
	next := *s
	next.where, next.disk, next.store, next.log, next.excused = s.where+", "+how, disk, nil, nil, false
	next.promises = maps.Clone(s.promises)
	for id, p := range next.promises {
		next.promises[id] = new(*p)
	}
	return &next
}

func (s *stage) open() (err error) {
	s.options.FS = s.disk
	s.options.newUUID = func() metadata.UUID { // What a power cut spares depends on names.
		s.retired++
		return metadata.UUID{s.retired}
	}
	if s.store, err = open(s.options); err == nil {
		s.store.setMoveRate(math.MaxInt64)
	}
	return err
}

// release ends the process, which must leave nothing open.
func (s *stage) release() {
	s.Helper()
	if s.store != nil {
		s.store.release()
	}
	equal(s, "open files", s.disk.OpenFiles(), 0)
}

func (s *stage) promise() *promise { return s.promises[s.log.id] }

func (s *stage) halted() bool {
	return s.store == nil || len(s.store.OfflineDirs()) == len(s.store.dirs) || s.log != nil && s.log.Offline()
}

// do reports whether an operation has succeeded.
func (s *stage) do(operation func() error) bool {
	s.Helper()
	for !s.halted() {
		err := operation()
		if err == nil {
			return true
		}
		if !s.excused {
			ok(s, err)
		}
		s.excused = false
		s.findSpace()
	}
	return false
}

// findSpace is the directories' own look, after a call has found no room.
func (s *stage) findSpace() {
	for _, d := range s.store.dirs {
		if d.full() {
			d.space.relievedAt = time.Now() // Retention runs only when a story says so.
			_ = d.watchSpace(time.Now())
		}
	}
}

func (s *stage) create() {
	s.serial++
	id := testID("orders", 0)
	id.Partition.Topic[15] = byte(s.serial)
	s.log, s.promises[id] = nil, &promise{}
	s.do(func() (err error) {
		s.log, err = s.store.Create(id, s.config)
		return err
	})
}

func (s *stage) delete() {
	s.promise().mustExist = false
	s.do(func() error { return s.store.Delete(s.log) })
}

// next makes the batch that comes next, from two transactional producers, an idempotent one and a plain one in turn.
func (s *stage) next() (b batch.Batch, epoch metadata.LeaderEpoch) {
	s.serial++
	h, turn, millis := s.promise().batches, s.serial%7, 1000+2*s.serial
	producer := []int64{4, idempotentProducer, 3, 4, 0, 3, idempotentProducer}[turn]
	if turn == 3 || turn == 5 {
		marker, _ := h.marker(producer, (s.serial/7+turn/5)%2 == 0)
		b = marker.Build(time.UnixMilli(millis))
	} else {
		o := h.next(producer)
		o.Transactional = producer > idempotentProducer
		b = keyed(o, millis, fmt.Sprintf("%d=%0120d %03d=1", s.serial%3, s.serial, s.serial))
	}
	return b, metadata.LeaderEpoch(s.serial / 5)
}

// write appends as a leader does, and syncs if the topic asks for that.
func (s *stage) write(batches int) {
	for range batches {
		s.do(func() (err error) {
			p := s.promise()
			before := slices.Clip(p.batches)
			b, epoch := s.next()
			b.Assign(int64(s.log.End()), int32(epoch))
			p.batches = append(slices.Clip(before), b)
			if marker, isMarker := b.Marker(); isMarker {
				_, version := before.marker(marker.ProducerID, marker.Commit)
				_, err = s.log.AppendMarker(marker, version, epoch, time.UnixMilli(b.MaxTimestamp()))
			} else {
				_, err = s.log.Append(b, 0, epoch, time.Now())
			}
			if err != nil && !s.log.Offline() {
				p.batches = before // It was refused, and must never show.
			}
			return err
		})
		if !s.halted() && s.log.SyncDue() {
			s.sync()
		}
	}
}

// replicate appends as a follower does, after a gap in the offsets.
func (s *stage) replicate(batches int, gap Offset) {
	if s.halted() {
		return
	}
	p, next := s.promise(), int64(s.log.End()+gap)
	for range batches {
		b, epoch := s.next()
		b.Assign(next, int32(epoch))
		p.batches, next = append(slices.Clip(p.batches), b), b.NextOffset()
	}
	s.do(func() error {
		missing := slices.DeleteFunc(slices.Clone(p.batches), func(b batch.Batch) bool { return Offset(b.BaseOffset()) < s.log.End() })
		return s.log.AppendReplicated(slices.Concat(missing...), math.MaxInt32, time.Now())
	})
}

func (s *stage) durably(operation func() error) {
	if s.do(operation) {
		s.promise().synced, s.promise().mustExist = s.log.End(), true
	}
}

func (s *stage) sync() { s.durably(func() error { _, err := s.log.Sync(); return err }) }

func (s *stage) flush() {
	s.durably(func() error { return s.log.dir.flushQueued() })
	s.do(func() error { return s.log.dir.checkpoint() })
}

// serve does what has been asked of the directories' goroutines.
func (s *stage) serve() {
	for _, d := range s.store.dirs {
		for again := true; again && d.failure() == nil; {
			again = s.do(func() (err error) {
				if d.failure() == nil {
					err = d.serveRequests()
				}
				return err
			}) && len(d.trash) > 0
		}
	}
}

// commit moves the high watermark to so many offsets before the end.
func (s *stage) commit(behind Offset) {
	if !s.halted() {
		s.promise().committed = max(s.promise().committed, s.log.End()-behind)
		s.log.SetHighWatermark(s.promise().committed)
	}
}

func (s *stage) deleteRecords(before Offset) {
	p := s.promise()
	p.mostStart = before
	if s.do(func() error { return cmp.Or(s.log.AdvanceStart(before), s.store.SyncStarts(s.log)) }) {
		p.leastStart = before
	}
}

func (s *stage) retain() {
	p := s.promise()
	p.mostStart = p.committed
	if s.do(func() error { return s.log.dir.enforceRetention(time.Now()) }) {
		p.leastStart, p.mostStart = s.log.Start(), s.log.Start()
	}
}

func (s *stage) truncate(to Offset) {
	p := s.promise()
	kept := *p
	kept.keepBelow(to)
	kept.mostStart = 0
	p.synced, p.cutting = min(p.synced, kept.end()), true
	if s.do(func() error { return s.log.Truncate(to) }) {
		end := kept.end()
		equal(s, "end after a truncation", s.log.End(), end)
		p.batches, p.cutting = kept.batches, false
		p.leastStart, p.mostStart, p.committed = min(p.leastStart, end), min(p.mostStart, end), min(p.committed, end)
	}
}

func (s *stage) reset(start Offset) {
	p := s.promise()
	p.synced, p.cutting = 0, true
	if s.do(func() error { return s.log.Reset(start, nil) }) {
		*p = promise{synced: start, leastStart: start, mostStart: start, committed: start, mustExist: true}
	}
}

func (s *stage) compact() {
	s.promise().compacted = true
	for _, wait := range []time.Duration{0, setAsideFor + time.Second} { // The second is for after a failure.
		s.do(func() error {
			testThread(s.store, 1<<10).cleanNext(context.Background(), time.Now().Add(wait))
			s.findSpace()
			return s.log.dir.failure()
		})
	}
}

func (s *stage) move(to string) {
	s.do(func() error {
		if s.store.CheckDir(to) != nil {
			return nil //nolint:nilerr // The log stays on the disk that works.
		}
		if err := s.store.Move(s.log.id.Partition, to); err != nil {
			return err
		}
		v := s.store.mover.next()
		if v == nil {
			return nil
		}
		return v.carryOut()
	})
}

// spoil changes the first segment while the store is stopped, and has the damage found.
func (s *stage) spoil(change func([]byte) []byte) {
	s.close()
	path := s.log.pathAt(0, segment.LogSuffix)
	data, err := vfs.ReadFile(s.disk, path)
	ok(s, err)
	ok(s, vfs.WriteAtomic(s.disk, path, change(data)))
	ok(s, s.open())
	s.log, s.mayBeClean = s.store.Logs()[0], false
	s.log.SetConfig(s.config)
	for _, b := range s.promise().batches {
		_, _, _ = s.log.ReadVerified(nil, Offset(b.BaseOffset()), s.log.End(), 1)
	}
	equal(s, "damaged ranges", len(s.log.Damage()), 1)
	s.store.scrubber.serve(context.Background())
	s.promise().rotten = true
	s.flush()
}

// repair gives the log all that another replica would have.
func (s *stage) repair() {
	p := s.promise()
	p.rotten = !s.do(func() error {
		for _, d := range s.log.Damage() {
			if err := s.log.Repair(d, slices.Concat(p.batches...)); err != nil {
				return err
			}
		}
		s.store.scrubber.serve(context.Background())
		return s.log.dir.checkpoint()
	})
}

func (s *stage) close() {
	s.mayBeClean = len(s.store.OfflineDirs()) == 0
	if err := s.store.Close(cleanEpoch); err != nil {
		equal(s, "a failure of Close has a cause: "+err.Error(), s.excused || !s.mayBeClean, true)
	} else if s.log != nil && !s.log.Offline() {
		s.promise().synced, s.promise().mustExist = s.log.End(), true
	}
}

// restart opens the store, and checks every log against its promise.
func (s *stage) restart() {
	s.Helper()
	ok(s, s.open())
	s.checkStart()
}

func (s *stage) checkStart() {
	s.Helper()
	clean, complete := s.store.CleanShutdownEpoch() != metadata.NoBrokerEpoch, len(s.store.OfflineDirs()) == 0
	equal(s, "a clean shutdown that was none", clean && !s.mayBeClean, false)
	s.mayBeClean = false
	found := map[ID]*promise{}
	for _, l := range s.store.Logs() {
		p := s.promises[l.id]
		if p == nil {
			s.Fatalf("%v is back from the dead", l.id)
		}
		if clean {
			equal(s, "offsets after a clean shutdown", [2]Offset{l.HighWatermark(), l.End()}, [2]Offset{p.committed, p.end()})
		}
		s.mayBeTorn = s.mayBeTorn || p.cutting
		equal(s, "damaged without a tear", l.MayLackEnd() && !s.mayBeTorn, false)
		if l.SetConfig(s.config); p.rotten {
			s.log = l
			s.repair()
		}
		equal(s, "damaged ranges", len(l.Damage()), 0)
		p.adopt(s, l)
		p.check(s, l)
		s.log, found[l.id] = l, p
	}
	for id, p := range s.promises {
		equal(s, "a synced log is missing", p.mustExist && found[id] == nil && complete, false)
	}
	if complete {
		s.promises = found
	}
}
