package logstore

import (
	"context"
	"strings"
	"sync/atomic"
	"syscall"
	"testing"
	"testing/synctest"
	"time"

	"github.com/kontiki-log/kontiki/internal/batch"
	"github.com/kontiki-log/kontiki/internal/vfs/faultfs"
	"github.com/kontiki-log/kontiki/logstore/internal/checkpoint"
	"github.com/kontiki-log/kontiki/logstore/internal/segment"
)

func TestAGapOfABillionOffsetsInACompactedSegmentIsNoDamage(t *testing.T) {
	r, _ := twins(t, compacted(), func(r *rig) {
		for i, text := range []string{"a=1", "b=1", "b=2"} {
			b := keyed(batch.BuildOptions{}, time.Now().UnixMilli(), text)
			b.Assign(int64(i)*700_000_000, 0)
			ok(t, r.log.AppendReplicated(b, 0, time.Now()))
		}
		closeSegment(t, r.log)
	})
	r.clean(time.Now())
	r.scrub()
	equal(t, "damage", ranges(r.log), "")
	ok(t, r.disk.Remove("/logs/"+checkpoint.StateFile))
	r.reopen()
	equal(t, "damage after a check of the whole log", ranges(r.log), "")
	equal(t, "records", show(t, r.log), "0:a=1 1400000000:b=2")
}

func TestWhatADiskRefusedForAWhileIsServedAgain(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		r, _ := twins(t, smallSegments(), thirty)
		var away atomic.Bool
		r.disk.Intercept(func(op faultfs.Op, path string) error {
			if away.Load() && op == faultfs.Read && strings.HasSuffix(path, segment.LogSuffix) {
				return syscall.EIO
			}
			return nil
		})
		away.Store(true)
		_, err := r.log.Read(3, 30, 1<<20, true)
		wantError(t, err, ErrDamaged)
		for _, wait := range reviewWaits[:2] {
			r.store.scrubber.serve(t.Context())
			equal(t, "damage while the disk is away", ranges(r.log), "0-10")
			time.Sleep(wait)
			synctest.Wait()
		}
		away.Store(false)
		r.store.scrubber.serve(t.Context())
		checkFilled(t, r.log, 0, 30)
	})
}

func TestASegmentIsReviewedOnceHoweverManyHolesItHas(t *testing.T) {
	opens := func(spoiled ...int) int {
		r, _ := twins(t, smallSegments(), thirty)
		for _, offset := range spoiled {
			r.spoil(0, flipByte(offset*len(plain(1))+100))
		}
		r.scrub()
		r.flush()
		r.reopen()
		equal(t, "holes", len(r.log.Damage()), len(spoiled))
		return r.count(func() { r.store.scrubber.serve(t.Context()) })[faultfs.Open]
	}
	equal(t, "files opened", opens(1, 3, 5, 7), opens(1))
}

func TestAnInterruptedScrubBlamesNoGoodBatch(t *testing.T) {
	c := smallSegments()
	c.SegmentBytes, c.IndexIntervalBytes = 1<<20, 1<<20
	r, _ := twins(t, c, func(r *rig) {
		for range 4 {
			appendBatch(t, r.log, batch.Build(batch.BuildOptions{}, batch.Record{Value: make([]byte, 200<<10)}), 0)
		}
	})
	r.spoil(0, flipByte(100))
	for refused := 1; len(r.log.Damage()) == 0; refused++ {
		reads := 0
		err := r.log.scrubSegment(0, true, func(int) error {
			if reads++; reads == refused {
				return context.Canceled
			}
			return nil
		})
		equal(t, "the check failed", err != nil, reads >= refused)
		equal(t, "the damage is still unknown after an uninterrupted check", err == nil && len(r.log.Damage()) == 0, false)
	}
	equal(t, "damage", ranges(r.log), "0-0")
}

func TestR36TrimmingTheLastDamageEndsTheDoubtAboutTransactions(t *testing.T) {
	r, _ := twins(t, smallSegments(), thirty)
	r.spoil(0, flipByte(100))
	r.scrub()
	r.flush()
	transact(t, r.log, 8, "x=aborted")
	conclude(t, r.log, 8, false)
	put(t, r.log, "a=1")
	data, _, err := r.log.ReadVerified(nil, 31, 32, 1)
	ok(t, err)
	r.spoil(r.log.segments[r.log.segmentAt(31)].base, func(all []byte) []byte {
		all[strings.Index(string(all), string(data))+len(data)-2] ^= 1
		return all
	})
	r.reopen()
	r.log.SetHighWatermark(33)
	ok(t, r.log.Repair(Damage{From: 31, To: 32}, data))
	r.store.scrubber.serve(t.Context())
	_, _, err = r.log.ReadCommitted(30, 33, 1<<20, true)
	wantError(t, err, ErrDamaged)
	ok(t, r.log.AdvanceStart(30))
	r.store.scrubber.serve(t.Context())
	equal(t, "committed", showCommitted(t, r.log), "32:a=1")
}
