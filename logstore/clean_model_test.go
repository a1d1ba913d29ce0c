package logstore

import (
	"context"
	"fmt"
	"math/rand/v2"
	"slices"
	"strings"
	"testing"
	"time"

	"pgregory.net/rapid"

	"github.com/kontiki-log/kontiki/internal/batch"
	"github.com/kontiki-log/kontiki/internal/vfs/faultfs"
	"github.com/kontiki-log/kontiki/metadata"
)

// keyModel is every record that a compacted log was given, beside the log.
type keyModel struct {
	*rig
	written           history
	committed, synced Offset
	epoch             metadata.LeaderEpoch
	now               time.Time
	values            int
}

func TestEachKeysLatestValueSurvivesAnyMixOfWritesCleaningsAndCrashes(t *testing.T) {
	t.Parallel()
	rapid.Check(t, func(t *rapid.T) {
		c := compacted()
		c.SegmentBytes = rapid.SampledFrom([]int64{300, 700}).Draw(t, "segment.bytes")
		c.IndexIntervalBytes = rapid.SampledFrom([]int{0, 4096}).Draw(t, "index.interval.bytes")
		files := rapid.SampledFrom([]int{1, 100}).Draw(t, "open files")
		m := &keyModel{rig: newChurningRig(t, c, func(o *Options) { o.maxOpenFiles = files }), now: time.Now()}
		t.Repeat(map[string]func(*rapid.T){
			"":          m.check,
			"write":     m.write,
			"write too": m.write,
			"clean":     m.compact,
			"clean too": m.compact,
			"wait":      func(*rapid.T) { m.now = m.now.Add(c.DeleteRetention) },
			"expire":    func(*rapid.T) { m.forgetProducers() },
			"truncate":  m.truncate,
			"trim":      m.trim,
			"power cut": func(t *rapid.T) { m.resume(m.crashCopy(drawRand(t))) },
		})
		m.checkFullyCompacted(t)
	})
}

func drawRand(t *rapid.T) *rand.Rand {
	return rand.New(rand.NewPCG(rapid.Uint64().Draw(t, "seed"), 0))
}

func (m *keyModel) write(t *rapid.T) {
	rng := drawRand(t)
	for range 1 + rng.IntN(6) {
		var words []string
		for range 1 + rng.IntN(4) {
			word := fmt.Sprint("k", rng.IntN(12))
			if m.values++; rng.IntN(4) > 0 {
				word += fmt.Sprint("=", m.values)
			}
			words = append(words, word)
		}
		codec := []batch.Codec{batch.None, batch.None, batch.Snappy}[rng.IntN(3)]
		var o batch.BuildOptions
		if producer := rng.Int64N(4); producer > 1 {
			o = m.written.next(producer)
		}
		o.Codec = codec
		b := keyed(o, int64(1000+m.values-rng.IntN(20)), strings.Join(words, " "))
		m.epoch += metadata.LeaderEpoch(rng.IntN(8) / 7)
		// As a follower may be sent it, with a gap of any length before it.
		b.Assign(int64(m.log.End())+[]int64{3, 1 << 30, 1 << 33, 0}[min(rng.IntN(40), 3)], int32(m.epoch))
		m.replicate(b)
		if rng.IntN(3) > 0 {
			m.conclude(2+rng.Int64N(2), rng.IntN(2) == 0)
		}
		if rng.IntN(3) == 0 {
			m.committed = m.log.End()
		}
	}
	m.log.SetHighWatermark(m.committed)
}

func (m *keyModel) replicate(b batch.Batch) {
	ok(m.t, m.log.AppendReplicated(b, m.epoch, m.now))
	m.written = append(m.written, b)
}

func (m *keyModel) conclude(producer int64, outcome bool) {
	marker, _ := m.written.marker(producer, outcome)
	b := marker.Build(time.UnixMilli(1))
	b.Assign(int64(m.log.End()), int32(m.epoch))
	m.replicate(b)
}

func (m *keyModel) compact(t *rapid.T) {
	if rapid.IntRange(0, 3).Draw(t, "flush") > 0 {
		ok(t, m.dir().flushQueued())
		m.synced = m.log.End()
	}
	// The least memory takes a pass over the log for each key, so it is the rarest.
	thread := testThread(m.store, []int64{1, 250, 250, 1 << 20}[min(drawRand(t).IntN(8), 3)])
	m.crashDuring(t, func() {
		thread.cleanNext(context.Background(), m.now)
		equal(t, "set aside", m.log.compaction.pausedUntil, 0)
	})
}

func (m *keyModel) truncate(t *rapid.T) {
	m.synced = min(m.synced, m.committed)
	m.crashDuring(t, func() { ok(t, m.log.Truncate(m.committed)) })
	m.forgetFrom(m.log.End())
}

func (m *keyModel) trim(t *rapid.T) {
	ok(t, m.log.AdvanceStart(m.log.Start()+Offset(rapid.IntRange(0, 8).Draw(t, "offsets"))))
	m.crashDuring(t, func() { ok(t, m.dir().serveRequests()) })
}

// crashDuring runs f, and may then restart from a power cut at any of its steps.
func (m *keyModel) crashDuring(t *rapid.T, f func()) {
	rng := drawRand(t)
	steps := rng.IntN(80)
	var left *faultfs.FS
	m.disk.Intercept(func(op faultfs.Op, _ string) error {
		if op != faultfs.Read && op != faultfs.Open {
			if steps--; steps == -1 {
				left = m.crashCopy(rng)
			}
		}
		return nil
	})
	f()
	m.disk.Intercept(nil)
	if left != nil {
		m.resume(left)
	}
}

func (m *keyModel) resume(disk *faultfs.FS) {
	m.abandon()
	m.open(disk)
	if m.log.End() < m.synced || m.litter() > 0 {
		m.t.Fatalf("the log ends at %d of %d synced, in %v", m.log.End(), m.synced, m.files("*/0*"))
	}
	m.forgetFrom(m.log.End())
	m.log.SetHighWatermark(m.committed)
}

func (m *keyModel) forgetFrom(end Offset) {
	m.written = slices.DeleteFunc(m.written, func(b batch.Batch) bool { return Offset(b.BaseOffset()) >= end })
	m.committed = min(m.committed, end)
}

// latest gives the last record of each key from the log's start on and below an offset.
func (m *keyModel) latest(records []record, below Offset) map[string]record {
	latest := map[string]record{}
	for _, r := range records {
		if r.Offset >= m.log.Start() && r.Offset < below {
			latest[r.key] = r
		}
	}
	return latest
}

func (m *keyModel) check(t *rapid.T) {
	batches := readAll(t, m.log)
	equal(t, "last stable offset", lastStable(m.log), m.written.lastStable(m.log, m.log.HighWatermark()))
	m.written.checkCommitted(t, m.log, batches, rapid.SampledFrom([]int{1 << 20, 200}).Draw(t, "fetch bytes"))
	got, written := recordsIn(t, m.log.Start(), batches...), recordsIn(t, 0, m.written...)
	for _, r := range got {
		if !slices.Contains(written, r) {
			t.Fatalf("%+v was never written", r)
		}
	}
	kept, wanted := recordsIn(t, 0, m.written.unaborted(batches)...), recordsIn(t, 0, m.written.unaborted(m.written)...)
	for _, below := range []Offset{lastStable(m.log), m.committed, m.log.End()} {
		held := m.latest(kept, below)
		for key, want := range m.latest(wanted, below) {
			if r, found := held[key]; r != want && (found || !want.tombstone) {
				t.Fatalf("below %d, key %s has %+v, want %+v", below, key, r, want)
			}
		}
	}
	m.checkTimes(t, batches)
}

func (m *keyModel) checkTimes(t *rapid.T, batches []batch.Batch) {
	var newest Found
	for _, b := range batches {
		got := recordsIn(t, m.log.Start(), b)
		if b.IsControl() && Offset(b.BaseOffset()) >= m.log.Start() {
			got = []record{{Found: Found{Offset(b.BaseOffset()), b.MaxTimestamp(), metadata.LeaderEpoch(b.LeaderEpoch())}}}
		}
		for _, r := range got {
			if r.Timestamp > newest.Timestamp {
				newest = r.Found
				found, _, err := m.log.OffsetForTime(r.Timestamp, m.log.End())
				ok(t, err)
				equal(t, "record found by time", found, r.Found)
			}
		}
	}
	found, _, err := m.log.MaxTimestamp(m.log.End())
	ok(t, err)
	equal(t, "newest record", found, newest)
}

// checkFullyCompacted expects that in the end only values are left, one for each key, here and in a copy.
func (m *keyModel) checkFullyCompacted(t *rapid.T) {
	m.conclude(2, commit)
	m.conclude(3, abort)
	closeSegment(t, m.log)
	m.committed = m.log.End()
	m.clean(m.now)
	m.clean(m.now.Add(m.config.DeleteRetention))
	m.check(t)
	got := consume(t, m.log)
	if len(got) != len(m.latest(got, m.log.End())) || slices.ContainsFunc(got, func(r record) bool { return r.tombstone }) {
		t.Fatalf("compaction left %s", show(t, m.log))
	}
	follower := m.copyOf(m.log)
	follower.SetHighWatermark(follower.End())
	equal(t, "the copy's last stable offset", lastStable(follower), m.log.End())
	copied := slices.DeleteFunc(consumeCommitted(t, follower, 1<<20), func(r record) bool { return r.Offset < m.log.Start() })
	equal(t, "the copy has the records", slices.Equal(copied, got), true)
	for _, r := range recordsIn(t, 0, m.written...) {
		if r.Offset >= m.log.Start() && r.Epoch > follower.Epochs()[0].Epoch {
			equal(t, "epoch in the copy", follower.EpochAt(r.Offset), r.Epoch)
		}
	}
}
