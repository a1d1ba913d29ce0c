package logstore

import (
	"bytes"
	"cmp"
	"errors"
	"math/rand/v2"
	"os"
	"slices"
	"syscall"
	"testing"
	"time"

	"pgregory.net/rapid"

	"github.com/kontiki-log/kontiki/internal/batch"
	"github.com/kontiki-log/kontiki/internal/vfs/faultfs"
	"github.com/kontiki-log/kontiki/metadata"
)

// model is a log as a plain list, beside the real one.
type model struct {
	*rig
	batches history // Since the last Reset, whatever retention has done.
	synced  int     // So many of them must survive a crash.
	epoch   metadata.LeaderEpoch
	clock   int64

	furthestStart Offset
	// retreatedFrom is where the high watermark was before it was set back. The
	// markers below it have been committed, and need not hold readers back again.
	retreatedFrom Offset
}

func TestLogAgreesWithAModelThroughCrashes(t *testing.T) {
	t.Parallel()
	rapid.Check(t, func(t *rapid.T) {
		c := smallSegments()
		c.SegmentBytes = rapid.SampledFrom([]int64{600, 2000, 1 << 20}).Draw(t, "segment.bytes")
		c.IndexIntervalBytes = rapid.SampledFrom([]int{0, 300, 4096}).Draw(t, "index.interval.bytes")
		c.SegmentIndexBytes = rapid.SampledFrom([]int{60, 1 << 20}).Draw(t, "segment.index.bytes")
		c.RetentionBytes = rapid.SampledFrom([]int64{-1, 0, 3000}).Draw(t, "retention.bytes")
		files := rapid.SampledFrom([]int{1, 100}).Draw(t, "open files")
		m := &model{rig: newChurningRig(t, c, func(o *Options) { o.maxOpenFiles = files }), clock: 1000}
		t.Repeat(map[string]func(*rapid.T){
			"":           m.check,
			"append":     m.append,
			"append too": m.append,
			"replicate":  m.replicate,
			"commit":     m.commit,
			"advance":    func(t *rapid.T) { ok(t, m.log.AdvanceStart(m.offset(t))) },
			"sync":       m.sync,
			"upkeep":     m.upkeep,
			"truncate":   m.truncate,
			"reset":      m.reset,
			"stop":       m.stop,
		})
	})
}

func (m *model) offset(t *rapid.T) Offset {
	offset := m.log.End()
	if live := m.live(); len(live) > 0 {
		offset = Offset(live[rapid.IntRange(0, len(live)-1).Draw(t, "batch")].BaseOffset()) + Offset(rapid.IntRange(-1, 4).Draw(t, "delta"))
	}
	return min(max(offset, m.log.Start()), m.log.End())
}

func (m *model) commit(t *rapid.T) {
	to, was := m.offset(t), m.log.HighWatermark()
	if to < was {
		m.retreatedFrom = max(m.retreatedFrom, was)
	}
	m.log.SetHighWatermark(to)
}

func (m *model) live() []batch.Batch { return m.liveFrom(m.log.Start()) }

func (m *model) lastOf(producer int64) []batch.Batch {
	sent := slices.DeleteFunc(slices.Clone(m.batches), func(b batch.Batch) bool { return b.ProducerID() != producer })
	return sent[max(0, len(sent)-5):]
}

func (m *model) draw(t *rapid.T, stride int64) batch.Batch {
	producer := 5 - rapid.Int64Range(0, 5).Draw(t, "producer")
	o := m.batches.next(producer)
	o.KeepOffsets, o.Transactional = true, producer > 2
	if o.Transactional && rapid.IntRange(0, 2).Draw(t, "marker") == 1 {
		marker, _ := m.batches.marker(producer, rapid.Bool().Draw(t, "commit"))
		m.clock++
		return marker.Build(time.UnixMilli(m.clock))
	}
	records := make([]batch.Record, rapid.IntRange(1, 3).Draw(t, "records"))
	for i := range records {
		m.clock++
		records[i] = batch.Record{Offset: int64(i) * stride, Timestamp: m.clock - rapid.Int64Range(0, 20).Draw(t, "lateness"), Value: bytes.Repeat([]byte{byte(m.clock)}, 100)}
	}
	m.epoch += metadata.LeaderEpoch(rapid.IntRange(0, 5).Draw(t, "election") / 5)
	return batch.Build(o, records...)
}

func (m *model) append(t *rapid.T) {
	for range rapid.IntRange(1, 10).Draw(t, "batches") {
		b, end := m.draw(t, 1), m.log.End()
		appended := m.lead(t, b)
		equal(t, "result", appended, Appended{end, end + Offset(b.RecordCount()), b.MaxTimestamp(), false})
		m.batches = append(m.batches, b)
	}
}

// lead appends a batch as a leader does.
func (m *model) lead(t *rapid.T, b batch.Batch) Appended {
	marker, isMarker := b.Marker()
	if !isMarker {
		return appendBatch(t, m.log, b, m.epoch)
	}
	_, version := m.batches.marker(marker.ProducerID, marker.Commit)
	appended, err := m.log.AppendMarker(marker, version, m.epoch, time.UnixMilli(b.MaxTimestamp()))
	ok(t, err)
	b.Assign(int64(appended.First), int32(m.epoch))
	return appended
}

func (m *model) replicate(t *rapid.T) {
	var data []byte
	next := int64(m.log.End())
	for range rapid.IntRange(1, 8).Draw(t, "batches") {
		b := m.draw(t, 2)
		b.Assign(next+rapid.SampledFrom([]int64{0, 0, 0, 0, 3, 3, 1 << 30, 1 << 33}).Draw(t, "gap"), int32(m.epoch))
		data, next, m.batches = append(data, b...), b.NextOffset(), append(m.batches, b)
	}
	ok(t, m.log.AppendReplicated(append(data, data[:70]...), m.epoch, time.Now()))
}

func (m *model) sync(t *rapid.T) {
	end, err := m.log.Sync()
	ok(t, err)
	equal(t, "synced end", end, m.log.End())
	m.synced = len(m.batches)
}

func (m *model) upkeep(t *rapid.T) {
	start, highWatermark := m.log.Start(), m.log.HighWatermark()
	work := rapid.SampledFrom([]func() error{
		m.dir().flushQueued, m.dir().checkpoint, m.dir().serveRequests,
		func() error { return cmp.Or(m.dir().flushQueued(), m.dir().checkpoint()) },
		func() error { return m.dir().enforceRetention(time.Now()) },
	}).Draw(t, "work")
	if m.crashDuring(t, work) {
		m.checkSurvivors(t)
	}
	if m.log.Start() > highWatermark || m.config.RetentionBytes < 0 && len(m.live()) < len(m.liveFrom(start)) {
		t.Fatalf("the start went from %d to %d, with the high watermark at %d", start, m.log.Start(), highWatermark)
	}
}

func (m *model) liveFrom(start Offset) []batch.Batch {
	return slices.DeleteFunc(slices.Clone(m.batches), func(b batch.Batch) bool { return Offset(b.NextOffset()) <= start })
}

func (m *model) truncate(t *rapid.T) {
	to := m.offset(t)
	kept := len(m.batches) - len(m.liveFrom(to))
	m.synced = min(m.synced, kept)
	if m.crashDuring(t, func() error { return m.log.Truncate(to) }) {
		m.checkSurvivors(t)
		return
	}
	m.batches = m.batches[:kept]
	if m.log.End() > to {
		t.Fatalf("the end is %d after a truncation to %d", m.log.End(), to)
	}
}

func (m *model) reset(t *rapid.T) {
	if rapid.IntRange(0, 3).Draw(t, "rarely") != 2 {
		return
	}
	start := Offset(rapid.IntRange(0, 100).Draw(t, "start"))
	ok(t, m.log.Reset(start, nil))
	equal(t, "offsets", [3]Offset{m.log.Start(), m.log.HighWatermark(), m.log.End()}, [3]Offset{start, start, start})
	m.batches, m.synced = nil, 0
}

// crashDuring runs an operation, and may restart from a power cut in the middle
// of it. Or descriptors run out there, which a retry must get over.
func (m *model) crashDuring(t *rapid.T, operation func() error) (crashed bool) {
	calls, starve := rapid.IntRange(0, 60).Draw(t, "calls before the fault"), rapid.Bool().Draw(t, "starve")
	rng := rand.New(rand.NewPCG(rapid.Uint64().Draw(t, "seed"), 0))
	var left *faultfs.FS
	m.disk.Intercept(func(op faultfs.Op, _ string) error {
		if calls--; starve && calls < 0 && op == faultfs.Open {
			return syscall.EMFILE
		} else if !starve && calls == -1 {
			left = m.crashCopy(rng)
		}
		return nil
	})
	err := operation()
	m.disk.Intercept(nil)
	if errors.Is(err, syscall.EMFILE) {
		err = operation()
	}
	ok(t, err)
	if left != nil {
		m.furthestStart = max(m.furthestStart, m.log.Start())
		m.abandon()
		m.open(left)
	}
	return left != nil
}

func (m *model) stop(t *rapid.T) {
	before := [3]Offset{m.log.Start(), m.log.HighWatermark(), m.log.End()}
	switch rapid.SampledFrom([]string{"clean", "kill", "power", "power"}).Draw(t, "how") {
	case "clean":
		m.restart(func() { m.spoilAborts(t) })
		m.synced = len(m.batches)
		equal(t, "clean epoch", m.store.CleanShutdownEpoch(), cleanEpoch)
		equal(t, "offsets", [3]Offset{m.log.Start(), m.log.HighWatermark(), m.log.End()}, before)
	case "kill":
		m.kill()
		equal(t, "end", m.log.End(), before[2])
	default:
		m.abandon()
		m.open(m.crashCopy(rand.New(rand.NewPCG(rapid.Uint64().Draw(t, "seed"), 0))))
		equal(t, "clean epoch", m.store.CleanShutdownEpoch(), metadata.NoBrokerEpoch)
		m.checkSurvivors(t)
	}
}

// spoilAborts may remove or garble abort indexes.
func (r *rig) spoilAborts(t *rapid.T) {
	for _, path := range r.files("*/*.txnindex") {
		switch rapid.IntRange(0, 2).Draw(t, "fate of an abort index") {
		case 1:
			ok(t, os.Remove(path))
		case 2:
			r.edit(path, flipByte(9))
		}
	}
}

// checkSurvivors expects a prefix that includes all that was synced, and adopts it.
func (m *model) checkSurvivors(t *rapid.T) {
	if m.log.Start() > m.furthestStart {
		t.Fatalf("a crash moved the start to %d, past %d", m.log.Start(), m.furthestStart)
	}
	kept := len(m.batches) - len(m.liveFrom(m.log.End()))
	if kept < m.synced {
		t.Fatalf("%d batches survived, of %d that were synced", kept, m.synced)
	}
	m.batches, m.synced = m.batches[:kept], kept
	if m.log.sizeBytes() == 0 {
		// If the start had passed all that survived, the producers went too.
		m.batches = slices.DeleteFunc(m.batches, func(batch.Batch) bool { return m.log.producers.Len() == 0 })
		m.synced = len(m.batches)
	}
}

func (m *model) check(t *rapid.T) {
	l, live := m.log, m.live()
	m.furthestStart = max(m.furthestStart, l.Start())
	if l.Start() > l.HighWatermark() || l.HighWatermark() > l.End() {
		t.Fatalf("start %d, high watermark %d, end %d", l.Start(), l.HighWatermark(), l.End())
	}
	if got := readAll(t, l); !slices.EqualFunc(got, live, func(a, b batch.Batch) bool { return bytes.Equal(a, b) }) {
		t.Fatalf("the log holds %d batches that are not the model's %d", len(got), len(live))
	}
	for _, b := range live {
		equal(t, "epoch", l.EpochAt(Offset(b.LastOffset())), metadata.LeaderEpoch(b.LeaderEpoch()))
	}
	if len(live) > 0 {
		equal(t, "last epoch", l.LastBatchEpoch(), metadata.LeaderEpoch(live[len(live)-1].LeaderEpoch()))
	}
	m.checkRead(t)
	m.checkTimes(t)
	m.checkTransactions(t)
	for _, b := range slices.Concat(m.lastOf(1), m.lastOf(2)) {
		equal(t, "a retry's result", appendBatch(t, l, slices.Clone(b), m.epoch), Appended{Offset(b.BaseOffset()), Offset(b.NextOffset()), b.MaxTimestamp(), true})
	}
}

func (m *model) checkTransactions(t *rapid.T) {
	l := m.log
	m.retreatedFrom = min(m.retreatedFrom, l.End())
	least, most := m.batches.lastStable(l, l.HighWatermark()), m.batches.lastStable(l, max(l.HighWatermark(), m.retreatedFrom))
	if got := lastStable(l); got < least || got > most {
		t.Fatalf("the last stable offset is %d, want %d to %d, of %+v", got, least, most, m.batches.transactions())
	}
	m.batches.checkCommitted(t, l, m.live(), rapid.SampledFrom([]int{1 << 20, 700}).Draw(t, "fetch bytes"))
}

func (m *model) checkRead(t *rapid.T) {
	from, upTo, maxBytes := m.offset(t), m.offset(t), rapid.IntRange(0, 3000).Draw(t, "max bytes")
	var want []byte
	for _, b := range m.liveFrom(from) {
		if from < upTo && Offset(b.NextOffset()) <= upTo {
			want = append(want, b...)
		}
	}
	got, first := read(t, m.log, from, upTo, maxBytes, true), 0
	if len(want) > 0 {
		first = batch.Batch(want).Size()
	}
	if !bytes.HasPrefix(want, got) || len(got) < first || len(got) > max(first, maxBytes) {
		t.Fatalf("read %d bytes from %d below %d; there are %d, the first batch has %d", len(got), from, upTo, len(want), first)
	}
}

func (m *model) checkTimes(t *rapid.T) {
	timestamp, upTo := rapid.Int64Range(980, m.clock+1).Draw(t, "time"), m.offset(t)
	var first, newest Found
	for _, b := range m.live() {
		for r, err := range b.Records(1 << 20) {
			ok(t, err)
			record := Found{Offset(r.Offset), r.Timestamp, metadata.LeaderEpoch(b.LeaderEpoch())}
			if record.Offset < m.log.Start() || record.Offset >= upTo {
				continue
			}
			if first == (Found{}) && r.Timestamp >= timestamp {
				first = record
			}
			if r.Timestamp > newest.Timestamp {
				newest = record
			}
		}
	}
	got, _, err := m.log.OffsetForTime(timestamp, upTo)
	ok(t, err)
	equal(t, "first record by time", got, first)
	got, _, err = m.log.MaxTimestamp(upTo)
	ok(t, err)
	equal(t, "newest record", got, newest)
}
