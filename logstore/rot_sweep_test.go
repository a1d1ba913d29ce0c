package logstore

import (
	"bytes"
	"context"
	"errors"
	"flag"
	"fmt"
	"maps"
	"slices"
	"strings"
	"testing"
	"time"

	"golang.org/x/time/rate"

	"github.com/kontiki-log/kontiki/internal/batch"
	"github.com/kontiki-log/kontiki/internal/config"
	"github.com/kontiki-log/kontiki/internal/vfs/faultfs"
	"github.com/kontiki-log/kontiki/logstore/internal/segment"
	"github.com/kontiki-log/kontiki/metadata"
)

var everyBit = flag.Bool("every-bit", false, "flip every bit in TestR21FlippedBitSweep, not a sample")

// memoryRig is a rig on a disk in memory.
func memoryRig(t tester, c config.Topic, disk *faultfs.FS) *rig {
	t.Helper()
	r := &rig{t: t, config: c}
	r.options.RecoveryThreads = 1
	r.open(disk)
	return r
}

// scrub makes one whole pass.
func (r *rig) scrub() {
	p := &scrubPass{scrubber: r.store.scrubber, limiter: rate.NewLimiter(rate.Inf, 0), saved: time.Now()}
	p.run(context.Background())
	r.store.scrubber.serve(context.Background())
}

// repairFrom asks a peer for all damage, in pieces of some size.
func repairFrom(t tester, l, peer *Log, pieceBytes int) {
	t.Helper()
	for round := 0; len(l.Damage()) > 0; round++ {
		d := l.Damage()[0]
		equal(t, "the repair goes on for ever", round > 1000, false)
		data, covered, err := peer.ReadVerified(nil, d.From, d.To, pieceBytes)
		ok(t, err)
		ok(t, l.Repair(Damage{From: d.From, To: covered}, data))
	}
}

// original is a small log with all that a log can hold, and what it says before any bit flips.
type original struct {
	peer                       *Log
	config                     config.Topic
	stopped, flushed, unsynced *faultfs.FS // After a clean shutdown; killed just after a flush; killed before any.
	batches                    []batch.Batch
	state                      string
}

func newOriginal(t *testing.T) *original {
	o := &original{config: smallSegments()}
	o.config.SegmentBytes, o.config.IndexIntervalBytes = 420, 100
	r := memoryRig(t, o.config, faultfs.InMemory("/logs"))
	t.Cleanup(r.abandon)
	inner := batch.Build(batch.BuildOptions{}, batch.Record{Timestamp: 5, Value: []byte("forged")})
	inner.Assign(3, 0)
	add := func(b batch.Batch, epoch metadata.LeaderEpoch) { appendBatch(t, r.log, b, epoch) }
	add(keyed(batch.BuildOptions{ProducerID: 7}, 1000, "a=1 b=1"), 0)
	add(batch.Build(batch.BuildOptions{}, batch.Record{Timestamp: 1002, Value: inner}, batch.Record{Timestamp: 1003, Value: inner[:len(inner)-1]}), 0)
	add(keyed(batch.BuildOptions{ProducerID: 8, Transactional: true}, 1004, "x=aborted"), 0)
	add(keyed(batch.BuildOptions{Codec: batch.Gzip}, 1005, "c=1 d=1 e=1"), 2)
	ok(t, mark(r.log, batch.Marker{ProducerID: 8}, 1))
	add(keyed(batch.BuildOptions{ProducerID: 8, Transactional: true, BaseSequence: 1}, 1009, "y=committed"), 2)
	add(keyed(batch.BuildOptions{ProducerID: 7, BaseSequence: 2}, 1010, "f=1"), 2)
	ok(t, mark(r.log, batch.Marker{ProducerID: 8, Commit: true}, 1))
	add(keyed(batch.BuildOptions{}, 1012, "g=1"), 5)
	add(keyed(batch.BuildOptions{ProducerID: 7, BaseSequence: 3}, 1013, "h=1 i=1"), 5)
	add(keyed(batch.BuildOptions{}, 1015, "j=1"), 5)
	r.log.SetHighWatermark(r.log.End())
	ok(t, r.dir().checkpoint())
	o.unsynced = r.disk.Clone()
	r.flush()
	o.flushed = r.disk.Clone()
	stopping := memoryRig(t, o.config, r.disk.Clone())
	ok(t, stopping.store.Close(cleanEpoch))
	o.stopped, o.peer, o.batches, o.state = stopping.disk, r.log, readAll(t, r.log), stateOf(t, r.log)
	return o
}

// stateOf is all that a log tells about its records, beside their bytes.
func stateOf(t tester, l *Log) string {
	t.Helper()
	l.SetHighWatermark(l.End())
	text := fmt.Sprintln(l.Start(), l.End(), l.Epochs(), lastStable(l), showCommitted(t, l))
	for _, p := range l.Producers() {
		text += fmt.Sprintln(p.ProducerID, p.Epoch, p.LastSequence, p.Open)
	}
	for timestamp := int64(1000); timestamp < 1017; timestamp += 4 {
		found, _, err := l.OffsetForTime(timestamp, l.End())
		ok(t, err)
		text += fmt.Sprint(found)
	}
	return text
}

// flip is one bit, and the batch that has it if it is in a segment.
type flip struct {
	path     string
	position int64
	bit      int
	victim   batch.Batch
	within   int // Its place in the victim.
}

// mayShareBlame is for an epoch that no history covers, when either of two batches may be the wrong one.
func (f flip) mayShareBlame(unsynced bool) bool { return unsynced && 12 <= f.within && f.within < 16 }

func (o *original) flips(disk *faultfs.FS) (flips []flip) {
	for _, path := range disk.Files() {
		data := contentsOn(disk, path)
		var victim batch.Batch
		start := 0
		for i := range data {
			if strings.HasSuffix(path, segment.LogSuffix) && i == start+len(victim) {
				start = i
				victim, _, _ = batch.Next(data[i:])
			}
			for bit := range 8 {
				// The sample has a bit of each byte that no CRC covers, and of every seventh other byte.
				// It also has the small changes to an epoch or a last offset, which are the hardest to see.
				subtle := victim != nil && (i-start == 15 && bit == 1 || i-start == 26 && bit == 0)
				if *everyBit || subtle || bit == (i+start/7)%8 && (victim != nil && i-start <= 16 || i%7 == 0) {
					flips = append(flips, flip{path, int64(i), bit, victim, i - start})
				}
			}
		}
	}
	return flips
}

func contentsOn(disk *faultfs.FS, path string) []byte {
	data, _ := disk.Contents(path) // Nil if there is no such file.
	return data
}

func segmentsOn(disk *faultfs.FS) map[string][]byte {
	segments := map[string][]byte{}
	for _, path := range disk.Files() {
		if strings.HasSuffix(path, segment.LogSuffix) {
			segments[path] = contentsOn(disk, path)
		}
	}
	return segments
}

// blaming names the flip in a failure.
type blaming struct {
	*testing.T
	what string
}

func (b blaming) Fatalf(format string, args ...any) {
	b.Helper()
	b.T.Fatalf("%s: %s", b.what, fmt.Sprintf(format, args...))
}

func TestR21FlippedBitSweep(t *testing.T) {
	o := newOriginal(t)
	for _, mode := range []struct {
		name    string
		disk    *faultfs.FS
		running bool
	}{{"clean restart", o.stopped, false}, {"crash restart", o.flushed, false}, {"crash before a flush", o.unsynced, false}, {"running", o.stopped, true}} {
		t.Run(mode.name, func(t *testing.T) {
			flips := o.flips(mode.disk)
			for _, f := range flips {
				t := blaming{t, fmt.Sprintf("bit %d of byte %d of %s (%d in its batch)", f.bit, f.position, f.path, f.within)}
				disk, unsynced := mode.disk.Clone(), mode.disk == o.unsynced
				var r *rig
				if mode.running {
					r = memoryRig(t, o.config, disk)
				}
				if int64(len(contentsOn(disk, f.path))) > f.position { // Open removes the clean-shutdown marker, and rewrites the checkpoint.
					ok(t, disk.FlipBit(f.path, f.position, f.bit))
				}
				if !mode.running {
					if !unsynced || !o.onlyRecoveryKnows(f) {
						o.checkVerify(t, disk, f, unsynced)
					}
					r = memoryRig(t, o.config, disk)
				}
				o.check(t, r, f, unsynced)
				r.abandon()
			}
			t.Logf("%d flips", len(flips))
		})
	}
}

// onlyRecoveryKnows is a rise in the last batch's base offset or epoch, which Verify does not see past the recovery point.
func (o *original) onlyRecoveryKnows(f flip) bool {
	if !bytes.Equal(f.victim, o.batches[len(o.batches)-1]) {
		return false
	}
	flipped := slices.Clone(f.victim)
	flipped[f.within] ^= 1 << f.bit
	return flipped.BaseOffset() > f.victim.BaseOffset() || flipped.LeaderEpoch() > f.victim.LeaderEpoch()
}

func (o *original) checkVerify(t tester, disk *faultfs.FS, f flip, unsynced bool) {
	t.Helper()
	found, err := Verify(context.Background(), disk, disk.Dir())
	ok(t, err)
	faults := slices.DeleteFunc(found.Faults, func(f Fault) bool { return f.Kind == FaultRebuildable })
	switch {
	case f.victim == nil && len(faults) == 0:
	case f.victim != nil && (len(faults) == 1 || f.mayShareBlame(unsynced)) && slices.ContainsFunc(faults, func(found Fault) bool {
		return found.File == f.path && found.Kind == FaultRot && (found.Position == f.position-int64(f.within) || f.mayShareBlame(unsynced))
	}):
	default:
		t.Fatalf("Verify finds %+v", faults)
	}
}

func (o *original) check(t tester, r *rig, f flip, unsynced bool) {
	t.Helper()
	l := r.log
	o.checkReads(t, l, false)
	r.scrub()
	damage := l.Damage()
	switch {
	case f.victim == nil:
		equal(t, "damage", fmt.Sprint(damage, l.MayLackEnd()), "[] false")
	case unsynced && bytes.Equal(f.victim, o.batches[len(o.batches)-1]):
		// Nothing says where it ended, so it is cut, and fetched again.
		equal(t, "end", l.End(), Offset(f.victim.BaseOffset()))
		ok(t, l.AppendReplicated(f.victim, 9, time.Now()))
	default:
		equal(t, "the flip is found", len(damage) > 0, true)
		from, to := Offset(f.victim.BaseOffset()), Offset(f.victim.NextOffset())
		d := Damage{From: damage[0].From, To: damage[len(damage)-1].To}
		if d.From > from || d.To < to || d.To-d.From > to-from && !f.mayShareBlame(unsynced) {
			t.Fatalf("the damage is %+v, not offsets %d to %d", d, from, to)
		}
		o.checkReads(t, l, true)
		repairFrom(t, l, o.peer, 1)
	}
	equal(t, "state", stateOf(t, l), o.state)
	equal(t, "the segments are as they were", maps.EqualFunc(segmentsOn(r.disk), segmentsOn(o.stopped), bytes.Equal), true)
	ok(t, r.store.Close(cleanEpoch))
	found, err := Verify(context.Background(), r.disk, r.disk.Dir())
	ok(t, err)
	equal(t, "what Verify finds in the end", fmt.Sprint(found.Faults), "[]")
}

// checkReads asks for each offset. Until the damage is known a read may give the flipped batch
// if its CRC says so, but never another offset or epoch. From then on it must fail.
func (o *original) checkReads(t tester, l *Log, known bool) {
	t.Helper()
	for _, want := range o.batches {
		offset := Offset(want.LastOffset())
		if offset >= l.End() {
			continue
		}
		r, err := l.Read(offset, l.End(), 1, true)
		damaged := slices.ContainsFunc(l.Damage(), func(d Damage) bool { return d.From <= offset && offset < d.To })
		if damaged && errors.Is(err, ErrDamaged) {
			continue
		}
		ok(t, err)
		got := make(batch.Batch, r.Length)
		_, err = r.Source.ReadAt(got, r.Offset)
		r.Release()
		ok(t, err)
		if damaged || !bytes.Equal(got, want) && (known || len(got) >= batch.HeaderBytes && got.CheckCRC() == nil) {
			t.Fatalf("offset %d reads as %x", offset, got)
		}
	}
}

// A base offset that moves within a gap cannot be known. It must be found if it moves any further.
func TestR21FlippedBaseOffsetsInACompactedLog(t *testing.T) {
	clean, _ := twins(t, compacted(), func(r *rig) {
		r.segmentOf("a=1", "b=1", "b=1", "b=1", "c=1 d=1", "e=1", "b=1", "b=1", "f=1", "b=1", "b=1", "g=1")
		r.segmentOf("b=2")
		r.clean(time.Now())
	})
	batches, position := readAll(t, clean.log), 0
	equal(t, "batches", outline(t, clean.log), "0-0#1 4-5#2 6-6#1 9-9#1 12-12#1 13-13#1")
	for i, b := range batches {
		for bit := range 8 {
			t := blaming{t, fmt.Sprintf("bit %d of base offset %d", bit, b.BaseOffset())}
			r := memoryRig(t, clean.config, clean.disk.Clone())
			ok(t, r.disk.FlipBit(r.segmentPath(0), int64(position+7), bit))
			r.scrub()
			moved := b.BaseOffset() ^ 1<<bit
			inGap := i+1 < len(batches) && (i == 0 || moved >= batches[i-1].NextOffset()) &&
				moved+b.NextOffset()-b.BaseOffset() <= batches[i+1].BaseOffset()
			if equal(t, "found", len(r.log.Damage()) > 0, !inGap); !inGap {
				repairFrom(t, r.log, clean.log, 1)
				equal(t, "repaired", bytes.Equal(contentsOn(r.disk, r.segmentPath(0)), contentsOn(clean.disk, r.segmentPath(0))), true)
			}
			r.abandon()
		}
		position += len(b)
	}
}

func TestR21ARaisedLastOffsetHidesNoLaterBatch(t *testing.T) {
	const inLastOffset, kept = 25, 12
	// An index leads the search for the cut past the damage, and leaves it for the replay of the producers to meet.
	for name, indexInterval := range map[string]int{"from the search": 2000, "from the replay": 100} {
		t.Run(name, func(t *testing.T) {
			settings := smallSegments()
			settings.IndexIntervalBytes = indexInterval
			r, _ := twins(t, settings, func(r *rig) {
				for sequence := range int32(2 * kept) {
					appendBatch(t, r.log, keyed(batch.BuildOptions{ProducerID: 7, BaseSequence: sequence}, 1000+int64(sequence), "a=1"), 0)
				}
			})
			ok(t, r.disk.FlipBit(r.segmentPath(0), int64(len(readAll(t, r.log)[0])+inLastOffset), 0))
			ok(t, r.log.Truncate(kept))
			equal(t, "end", r.log.End(), kept)
			equal(t, "last sequence", r.log.Producers()[0].LastSequence, kept-1)
			equal(t, "damage", ranges(r.log), "1-1")
		})
	}
}
