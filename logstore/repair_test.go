package logstore

import (
	"bytes"
	"context"
	"fmt"
	"maps"
	"math/rand/v2"
	"os"
	"slices"
	"strings"
	"sync"
	"syscall"
	"testing"
	"testing/synctest"
	"time"

	"github.com/kontiki-log/kontiki/internal/batch"
	"github.com/kontiki-log/kontiki/internal/config"
	"github.com/kontiki-log/kontiki/internal/vfs"
	"github.com/kontiki-log/kontiki/internal/vfs/faultfs"
	"github.com/kontiki-log/kontiki/logstore/internal/segment"
	"github.com/kontiki-log/kontiki/metadata"
)

// twins returns a flushed log and a peer that has the same.
func twins(t *testing.T, c config.Topic, write func(*rig)) (r, peer *rig) {
	r = memoryRig(t, c, faultfs.InMemory("/logs"))
	write(r)
	r.log.SetHighWatermark(r.log.End())
	r.flush()
	peer = memoryRig(t, c, r.disk.Clone())
	t.Cleanup(func() { r.abandon(); peer.abandon() })
	return r, peer
}

func thirty(r *rig) { fill(r.t, r.log, 30, 0) }

func (r *rig) segmentPath(base int64) string { return r.log.pathAt(base, segment.LogSuffix) }

// spoil changes a segment in place, as a disk would.
func (r *rig) spoil(base int64, change func([]byte) []byte) {
	r.t.Helper()
	data := change(contentsOn(r.disk, r.segmentPath(base)))
	f, err := r.disk.OpenFile(r.segmentPath(base), os.O_WRONLY)
	ok(r.t, err)
	defer f.Close()
	_, err = f.WriteAt(data, 0)
	ok(r.t, err)
	ok(r.t, f.Truncate(int64(len(data))))
	ok(r.t, f.Sync())
}

func (r *rig) reopen() {
	r.t.Helper()
	disk := r.disk.Clone()
	r.abandon()
	r.open(disk)
}

func ranges(l *Log) string {
	var words []string
	for _, d := range l.Damage() {
		words = append(words, fmt.Sprintf("%d-%d", d.From, d.To-1))
	}
	return strings.Join(words, " ")
}

func TestR21LargerDamageIsFoundAndRepaired(t *testing.T) {
	size := len(plain(1))
	remove := func(base int64) func(*rig) { return func(r *rig) { ok(r.t, r.disk.Remove(r.segmentPath(base))) } }
	shorten := func(to int) func(*rig) {
		return func(r *rig) { r.spoil(perSegment, func(data []byte) []byte { return data[:to] }) }
	}
	for name, c := range map[string]struct {
		spoil func(*rig)
		want  string
	}{
		"a lost sector":         {func(r *rig) { r.spoil(0, zeroed(512, 1024)) }, "3-5"},
		"a lost header":         {func(r *rig) { r.spoil(22, zeroed(0, batch.HeaderBytes)) }, "22-22"},
		"two flips":             {func(r *rig) { r.spoil(0, flipByte(size+10)); r.spoil(0, flipByte(5*size+90)) }, "1-1 5-5"},
		"the first segment":     {remove(0), "0-10"},
		"a middle segment":      {remove(perSegment), "11-21"},
		"half a batch":          {shorten(3*size + 70), "14-21"},
		"some whole batches":    {shorten(3 * size), "14-21"},
		"a segment's last byte": {func(r *rig) { r.spoil(0, flipByte(-1)) }, "10-10"},
	} {
		for _, restart := range []bool{false, true} {
			t.Run(fmt.Sprint(name, "/restart=", restart), func(t *testing.T) {
				r, peer := twins(t, smallSegments(), thirty)
				if c.spoil(r); restart {
					r.reopen()
				}
				r.scrub()
				equal(t, "damage", ranges(r.log), c.want)
				fill(t, r.log, 1, 0)
				fill(t, peer.log, 1, 0)
				r.flush()
				if restart {
					r.reopen()
					equal(t, "damage that a restart remembers", ranges(r.log), c.want)
				}
				first := r.log.Damage()[0]
				_, _, err := r.log.OffsetForTime(1000+int64(first.From), 31)
				wantError(t, err, ErrDamaged)
				_, _, err = r.log.MaxTimestamp(31)
				wantError(t, err, ErrDamaged)
				_, _, err = r.log.ReadVerified(nil, first.From, first.To, 1)
				wantError(t, err, ErrDamaged)
				if first.From > 0 && first.From < perSegment {
					equal(t, "bytes before the damage", len(read(t, r.log, 0, 31, 1<<20, true)), int(first.From)*size)
				}
				repairFrom(t, r.log, peer.log, 2*size)
				checkFilled(t, r.log, 0, 31)
				equal(t, "same bytes", maps.EqualFunc(segmentsOn(r.disk), segmentsOn(peer.disk), bytes.Equal), true)
			})
		}
	}
}

// badPage is a disk on which the second page of one file cannot be read.
type badPage struct {
	*faultfs.FS
	file os.FileInfo
}

type badPageFile struct{ vfs.File }

func (d badPage) OpenFile(path string, flag int) (vfs.File, error) {
	f, err := d.FS.OpenFile(path, flag)
	if info, _ := d.Stat(path); err == nil && vfs.SameFile(info, d.file) {
		return badPageFile{f}, nil
	}
	return f, err
}

func (f badPageFile) ReadAt(p []byte, offset int64) (int, error) {
	if offset < 8192 && offset+int64(len(p)) > 4096 {
		return 0, syscall.EIO
	}
	return f.File.ReadAt(p, offset)
}

func TestR21AnUnreadableSectorIsDamageAndItsFileIsReplaced(t *testing.T) {
	c := smallSegments()
	c.SegmentBytes = 1 << 20
	r, peer := twins(t, c, func(r *rig) { fill(t, r.log, 100, 0) })
	info, err := r.disk.Stat(r.segmentPath(0))
	ok(t, err)
	r.abandon()
	r.options.FS = badPage{r.disk, info}
	r.store, err = open(r.options)
	ok(t, err)
	r.log = r.store.Logs()[0]
	r.scrub()
	size := len(plain(1))
	equal(t, "damage", ranges(r.log), fmt.Sprintf("%d-%d", 4096/size, 8191/size))
	repairFrom(t, r.log, peer.log, 1000)
	checkFilled(t, r.log, 0, 100)
	equal(t, "offline directories", len(r.store.OfflineDirs()), 0)
}

func TestR21ABatchInsideAValueIsNotTakenForTheLogs(t *testing.T) {
	forged := plain(666)
	forged.Assign(2, 0)
	for name, spoil := range map[string]func(data []byte, at int){
		"the whole header": func(data []byte, at int) { clear(data[at : at+batch.HeaderBytes]) },
		"length and CRC":   func(data []byte, at int) { copy(data[at+8:], "garbage garbage") },
	} {
		t.Run(name, func(t *testing.T) {
			r, _ := twins(t, smallSegments(), func(r *rig) {
				fill(t, r.log, 1, 0)
				// The record's count of headers completes the forgery, which then ends where its host does.
				appendBatch(t, r.log, batch.Build(batch.BuildOptions{}, batch.Record{}, batch.Record{Value: forged[:len(forged)-1]}), 0)
				fill(t, r.log, 3, 0)
			})
			r.spoil(0, func(data []byte) []byte { spoil(data, len(plain(1))); return data })
			r.scrub()
			equal(t, "damage", ranges(r.log), "1-2")
		})
	}
}

func TestR21ACrashDuringARepairLeavesTheDamageKnownOrRepaired(t *testing.T) {
	for name, spoil := range map[string]func(*rig){
		"in place":  func(r *rig) { r.spoil(22, zeroed(400, 900)) },
		"by a copy": func(r *rig) { r.spoil(perSegment, func(data []byte) []byte { return data[:1300] }) },
	} {
		t.Run(name, func(t *testing.T) {
			r, peer := twins(t, smallSegments(), thirty)
			spoil(r)
			r.scrub()
			r.flush()
			rng := rand.New(rand.NewPCG(7, 21))
			var crashes []*faultfs.FS
			r.disk.Intercept(func(op faultfs.Op, _ string) error {
				if op == faultfs.Sync || op == faultfs.Rename {
					crashes = append(crashes, r.disk.Crash(rng), r.disk.Crash(rng))
				}
				return nil
			})
			repairFrom(t, r.log, peer.log, 400)
			equal(t, "there were crashes", len(crashes) > 10, true)
			for _, disk := range crashes {
				crashed := memoryRig(t, r.config, disk)
				repairFrom(t, crashed.log, peer.log, 1<<20)
				checkFilled(t, crashed.log, 0, 30)
				crashed.abandon()
			}
		})
	}
}

func TestR21RepairRefusesWhatDoesNotBelong(t *testing.T) {
	r, peer := twins(t, smallSegments(), thirty)
	r.spoil(0, flipByte(3*len(plain(1))+100))
	r.scrub()
	good := func() batch.Batch { return read(t, peer.log, 3, 4, 1, true) }
	otherEpoch, tooLong := good(), plain(1, 2)
	otherEpoch.Assign(3, 1)
	tooLong.Assign(3, 0)
	for _, data := range [][]byte{otherEpoch, tooLong, flipByte(-1)(good()), good()[:80]} {
		wantError(t, r.log.Repair(r.log.Damage()[0], data), errBadRepair)
		equal(t, "damage", ranges(r.log), "3-3")
	}
	d := r.log.Damage()[0]
	ok(t, r.log.Repair(d, good()))
	ok(t, r.log.Repair(d, otherEpoch)) // It has gone.
	checkFilled(t, r.log, 0, 30)
}

func overwrites(r *rig) {
	r.segmentOf("a=1", "b=1", "c=1", "d=1", "e=1")
	r.segmentOf("b=2", "c=2", "e=2")
}

func TestR21RepairWorksWhicheverCopyIsCompacted(t *testing.T) {
	t.Run("the peer", func(t *testing.T) {
		c := compacted()
		r, peer := twins(t, c, overwrites)
		peer.clean(time.Now())
		r.spoil(0, func(data []byte) []byte { return zeroed(100, len(data))(data) })
		r.scrub()
		equal(t, "damage", ranges(r.log), "1-4")
		repairFrom(t, r.log, peer.log, 1)
		r.reopen()
		r.scrub()
		equal(t, "records", show(t, r.log), "0:a=1 3:d=1 5:b=2 6:c=2 7:e=2")
	})
	t.Run("this one", func(t *testing.T) {
		r, peer := twins(t, compacted(), overwrites)
		r.clean(time.Now())
		r.spoil(0, flipByte(100))
		r.scrub()
		repairFrom(t, r.log, peer.log, 1)
		equal(t, "records", show(t, r.log), show(t, peer.log))
		r.clean(time.Now())
		equal(t, "records once compacted again", show(t, r.log), "0:a=1 3:d=1 5:b=2 6:c=2 7:e=2")
	})
}

func TestR25TheCleanerNeitherLaundersNorDropsDamage(t *testing.T) {
	size := len(keyed(batch.BuildOptions{}, 0, "a=1"))
	for name, at := range map[string]int{"a value": 2*size - 2, "a base offset": size + 7, "an epoch": size + 15} {
		t.Run(name, func(t *testing.T) {
			r, peer := twins(t, compacted(), overwrites)
			r.spoil(0, func(data []byte) []byte { data[at] ^= 2; return data })
			before := segmentsOn(r.disk)
			r.clean(time.Now())
			equal(t, "damage", ranges(r.log), "1-1")
			equal(t, "untouched", maps.EqualFunc(segmentsOn(r.disk), before, bytes.Equal), true)
			repairFrom(t, r.log, peer.log, 1)
			r.clean(time.Now())
			equal(t, "records", show(t, r.log), "0:a=1 3:d=1 5:b=2 6:c=2 7:e=2")
		})
	}
}

func TestDeletingDamagedRecordsFreesTheLog(t *testing.T) {
	r, _ := twins(t, compacted(), overwrites)
	r.spoil(0, flipByte(100))
	r.scrub()
	ok(t, r.log.AdvanceStart(2))
	equal(t, "damage", ranges(r.log), "")
	r.clean(time.Now())
	equal(t, "records", show(t, r.log), "3:d=1 5:b=2 6:c=2 7:e=2")
}

func TestTruncationTakesADamagedRangeAsAWhole(t *testing.T) {
	for to, end := range map[Offset]Offset{2: 2, 3: 3, 5: 3, 6: 6, 9: 9} {
		r, peer := twins(t, smallSegments(), thirty)
		r.spoil(0, zeroed(512, 1024)) // Offsets 3 to 5, which the truncation has to find for itself.
		ok(t, r.log.Truncate(to))
		equal(t, fmt.Sprint("end after a cut at ", to), r.log.End(), end)
		fill(t, r.log, 3, 1)
		r.reopen()
		r.scrub()
		repairFrom(t, r.log, peer.log, 1)
		checkFilled(t, r.log, 0, end+3)
	}
}

func TestR36ATransactionWhoseMarkerIsUnseenStaysHidden(t *testing.T) {
	r := memoryRig(t, smallSegments(), faultfs.InMemory("/logs"))
	put(t, r.log, "a=1")
	transact(t, r.log, 8, "x=aborted")
	conclude(t, r.log, 8, false)
	marker := r.log.sizeBytes() - 1
	transact(t, r.log, 8, "y=committed")
	conclude(t, r.log, 8, true)
	peer := memoryRig(t, r.config, r.disk.Clone())
	r.spoil(0, flipByte(int(marker)))
	for range 2 {
		r.reopen()
		r.log.SetHighWatermark(5)
		equal(t, "damage", ranges(r.log), "2-2")
		_, _, next := fetchCommitted(t, r.log, 0, 1<<20)
		equal(t, "where a committed read stops", next, 1)
		_, _, err := r.log.ReadCommitted(1, 5, 1<<20, true)
		wantError(t, err, ErrDamaged)
	}
	repairFrom(t, r.log, peer.log, 1)
	r.reopen()
	equal(t, "committed", showCommitted(t, r.log), "0:a=1 3:y=committed")
}

func TestASuspectIsCheckedAndAnnounced(t *testing.T) {
	r, _ := twins(t, smallSegments(), thirty)
	var heard []string
	r.store.options.OnDamage = func(l *Log) { heard = append(heard, ranges(l)) }
	r.spoil(perSegment, flipByte(100))
	r.log.Suspect(15)
	r.store.scrubber.serve(context.Background())
	r.store.scrubber.serve(context.Background())
	equal(t, "heard", fmt.Sprint(heard), "[11-11]")
}

func TestTheScrubIsPacedAndOutlastsRestarts(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		r, _ := twins(t, smallSegments(), func(r *rig) { fill(t, r.log, 10*perSegment, 0) })
		r.spoil(8*perSegment, flipByte(100))
		ok(t, r.store.Close(cleanEpoch))
		// A segment takes a second, so no run is long enough for a pass.
		options := ScrubOptions{Interval: time.Hour, BytesPerSecond: scrubVisitBytes}
		run := func(o ScrubOptions, d time.Duration) (damage string, bytes int64) {
			s, err := Open(r.options)
			ok(t, err)
			s.setScrub(o)
			time.Sleep(d)
			damage, bytes = ranges(s.Logs()[0]), s.scrubber.bytes.Load()
			ok(t, s.Close(cleanEpoch))
			return damage, bytes
		}
		_, bytes := run(ScrubOptions{}, time.Minute)
		equal(t, "bytes read while it is off", bytes, 0)
		var found []string
		for range 5 {
			damage, _ := run(options, scrubDelay+2500*time.Millisecond)
			found = append(found, damage)
		}
		equal(t, fmt.Sprintf("%q ends with the damage alone", found), slices.Equal(slices.Compact(found), []string{"", "88-88"}), true)
		_, bytes = run(options, 50*time.Minute)
		equal(t, "bytes read before the next pass is due", bytes, 0)
		_, bytes = run(options, 15*time.Minute)
		equal(t, "the next pass has read the log", bytes >= int64(10*perSegment*len(plain(1))), true)
	})
}

func TestTheScrubReadsARealDiskDirectly(t *testing.T) {
	c := smallSegments()
	c.SegmentBytes = 1 << 20
	r := newRig(t, c)
	fill(t, r.log, 2000, 0)
	r.scrub()
	equal(t, "damage", ranges(r.log), "")
	r.edit(r.files("*/*.log")[0], flipByte(-1))
	r.scrub()
	equal(t, "damage", ranges(r.log), "1999-1999")
}

func TestTheScrubFindsNothingInALogThatChangesUnderIt(t *testing.T) {
	c := compacted()
	c.Delete, c.RetentionBytes = true, 6000
	var complaints bytes.Buffer
	r := &rig{t: t, config: c}
	logTo(&complaints)(&r.options)
	r.open(faultfs.InMemory("/logs"))
	defer r.abandon()
	ctx, stop := context.WithCancel(t.Context())
	var scrubbing sync.WaitGroup
	defer scrubbing.Wait()
	defer stop()
	scrubbing.Go(func() {
		for ctx.Err() == nil {
			r.scrub()
		}
	})
	rng := rand.New(rand.NewPCG(1, 2))
	for i := range 150 {
		for range 12 {
			appendBatch(t, r.log, keyed(batch.BuildOptions{}, time.Now().UnixMilli(), fmt.Sprintf("k%d=v", rng.IntN(200))), metadata.LeaderEpoch(i))
		}
		ok(t, r.log.Truncate(r.log.End()-Offset(rng.IntN(6))))
		r.log.SetHighWatermark(r.log.End())
		r.clean(time.Now())
		r.retain(time.Now())
	}
	stop()
	scrubbing.Wait()
	equal(t, "complaints", complaints.String(), "")
}
