package logstore

import (
	"slices"
	"time"

	"github.com/kontiki-log/kontiki/internal/config"
)

// story is an operation to sweep. Only the calls of its act meet faults.
type story struct {
	name     string
	settings func(*config.Topic)
	twoDisks bool
	prelude  func(*stage)
	act      func(*stage)
	// reaches lists calls, as callName gives them, that the act must make.
	reaches []string
}

// written leaves three segments, of which the last has batches that are not flushed.
func written(s *stage) {
	s.create()
	s.write(14)
	s.commit(3)
	s.flush()
	s.write(2)
}

// trimmed has also deleted the records before offset 5, which is inside a batch.
func trimmed(s *stage) {
	written(s)
	s.deleteRecords(5)
}

func compacting(delay time.Duration) func(*config.Topic) {
	return func(c *config.Topic) {
		c.Compact, c.Delete, c.MinCleanableDirtyRatio, c.FileDeleteDelay = true, false, 0, delay
	}
}

// mergeable leaves closed segments that one copy can replace, with aborts among their batches.
func mergeable(s *stage) {
	s.create()
	s.write(19)
	s.commit(0)
	s.flush()
	s.config.SegmentBytes *= 2
	s.log.SetConfig(s.config)
}

var stories = []story{
	{
		name:    "append and roll",
		prelude: func(s *stage) { s.create(); s.write(3); s.flush() },
		act:     func(s *stage) { s.write(4); s.commit(1); s.sync(); s.write(1) },
		reaches: []string{"write .log", "write .index", "write .snapshot", "sync .log", "sync folder"},
	},
	{
		name:     "create and append with flush.messages=1",
		settings: func(c *config.Topic) { c.FlushMessages, c.Preallocate = 1, true },
		prelude:  func(*stage) {},
		act:      func(s *stage) { s.create(); s.write(8) },
		reaches:  []string{"mkdir folder", "allocate .log", "sync partition.metadata", "sync .log", "sync folder", "sync directory"},
	},
	{
		name:    "replicate across a leap",
		prelude: func(s *stage) { s.create(); s.write(2) },
		act:     func(s *stage) { s.replicate(6, 3); s.replicate(2, 1<<33); s.sync() },
		reaches: []string{"write .log", "sync .log", "sync folder"},
	},
	{
		name:    "flush and checkpoint",
		prelude: func(s *stage) { s.create(); s.write(9); s.commit(2) },
		act:     func(s *stage) { s.flush() },
		reaches: []string{"sync .index", "sync .txnindex", "sync .snapshot", "rename leader-epoch-checkpoint.tmp", "rename kontiki-checkpoint.tmp"},
	},
	{
		name:    "truncate what only Sync has stored",
		prelude: func(s *stage) { s.create(); s.write(2); s.flush(); s.write(3); s.sync() },
		act:     func(s *stage) { s.truncate(3); s.write(1) },
		reaches: []string{"truncate .log", "sync .log"},
	},
	{
		name:    "truncate across segments",
		prelude: written,
		act:     func(s *stage) { s.truncate(6); s.write(1) },
		reaches: []string{"read .log", "rename kontiki-checkpoint.tmp", "remove .log", "remove .snapshot", "truncate .log", "sync folder"},
	},
	{
		name:    "truncate below the start",
		prelude: trimmed,
		act:     func(s *stage) { s.truncate(3); s.write(1); s.sync() },
		reaches: []string{"truncate .log", "rename kontiki-starts.tmp"},
	},
	{
		name:    "restart at a later offset",
		prelude: trimmed,
		act:     func(s *stage) { s.reset(100); s.write(1); s.sync() },
		reaches: []string{"truncate .log", "remove .log", "rename kontiki-checkpoint.tmp"},
	},
	{
		name:    "restart at an earlier offset",
		prelude: func(s *stage) { s.create(); s.reset(50); s.write(3); s.commit(0); s.flush() },
		act:     func(s *stage) { s.reset(20); s.write(1); s.sync() },
		reaches: []string{"truncate .log", "remove .log"},
	},
	{
		name:    "delete records that are not synced",
		prelude: func(s *stage) { written(s); s.commit(0) },
		act:     func(s *stage) { s.deleteRecords(s.log.End() - 1); s.serve() },
		reaches: []string{"rename kontiki-starts.tmp", "rename kontiki-checkpoint.tmp", "remove .log"},
	},
	{
		name:     "retention",
		settings: func(c *config.Topic) { c.RetentionBytes, c.FileDeleteDelay = 0, time.Hour },
		prelude:  func(s *stage) { s.create(); s.write(9); s.commit(0); s.flush() },
		act:      func(s *stage) { s.retain() },
		reaches:  []string{"write .snapshot", "rename .log", "remove .index", "remove .snapshot"},
	},
	{
		name:     "compaction",
		settings: compacting(0),
		prelude:  mergeable,
		act:      func(s *stage) { s.compact() },
		reaches:  []string{"read .log", "sync .log.cleaned", "rename .txnindex.cleaned", "rename kontiki-checkpoint.tmp", "remove .log", "rename .log.swap"},
	},
	{
		name:     "compaction with a delay",
		settings: compacting(time.Hour),
		prelude:  func(s *stage) { s.create(); s.write(12); s.commit(0); s.flush() },
		act:      func(s *stage) { s.compact() },
		reaches:  []string{"rename .log", "rename .log.swap"},
	},
	{
		name:     "move",
		twoDisks: true,
		prelude: func(s *stage) {
			s.create()
			s.write(3)
			s.commit(0)
			s.flush()
			s.deleteRecords(1)
			s.write(1)
		},
		act:     func(s *stage) { s.move(secondDir); s.write(1); s.sync(); s.serve() },
		reaches: []string{"mkdir -future", "read .log", "write .log", "rename -future", "rename folder", "remove kontiki-moving", "remove -delete"},
	},
	{
		name: "repair in place",
		prelude: func(s *stage) {
			written(s)
			s.spoil(func(data []byte) []byte { return data[:len(data)/2] })
		},
		act:     func(s *stage) { s.repair() },
		reaches: []string{"write .log", "sync .log", "rename .snapshot.tmp", "rename kontiki-checkpoint.tmp"},
	},
	{
		name: "repair by a copy",
		prelude: func(s *stage) {
			written(s)
			s.spoil(func(data []byte) []byte { return slices.Insert(data, 520, 1, 2, 3) })
		},
		act:     func(s *stage) { s.repair() },
		reaches: []string{"sync .log.cleaned", "rename .log.cleaned", "rename kontiki-checkpoint.tmp"},
	},
	{
		name:    "delete and create again",
		prelude: func(s *stage) { s.create(); s.write(3); s.flush() },
		act: func(s *stage) {
			old := s.log.id
			s.delete()
			s.create()
			s.write(2)
			if s.serve(); !s.halted() {
				delete(s.promises, old)
			}
			s.sync()
		},
		reaches: []string{"rename folder", "mkdir folder", "remove -delete"},
	},
	{
		name:    "clean shutdown",
		prelude: func(s *stage) { s.create(); s.write(8); s.commit(2) },
		act:     func(s *stage) { s.close() },
		reaches: []string{"sync .log", "sync .snapshot", "rename kontiki-checkpoint.tmp", "rename .kafka_cleanshutdown.tmp"},
	},
}
