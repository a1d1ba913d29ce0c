package tier

import (
	"bytes"
	"context"
	"io"
	"slices"
	"strings"
	"testing"
	"testing/synctest"
	"time"

	"pgregory.net/rapid"

	"github.com/kontiki-log/kontiki/internal/batch"
	"github.com/kontiki-log/kontiki/logstore"
	"github.com/kontiki-log/kontiki/metadata"
)

// write gives each log the same random transactions, times and epochs.
func write(t *rapid.T, r *rig, logs ...*logstore.Log) {
	sequences, open := map[int64]int32{}, map[int64]bool{}
	for range rapid.IntRange(20, 80).Draw(t, "steps") {
		producer := rapid.Int64Range(0, 3).Draw(t, "producer")
		o := batch.BuildOptions{ProducerID: producer, BaseSequence: sequences[producer], Idempotent: true, Transactional: producer > 0}
		var records []batch.Record
		for _, timestamp := range rapid.SliceOfN(rapid.Int64Range(0, 200), 1, 3).Draw(t, "times") {
			records = append(records, batch.Record{Timestamp: timestamp})
		}
		ends, commit := open[producer] && rapid.Bool().Draw(t, "ends"), rapid.Bool().Draw(t, "commit")
		if rapid.IntRange(0, 9).Draw(t, "election") == 0 {
			r.elect()
		}
		for _, log := range logs {
			if ends {
				must(log.AppendMarker(batch.Marker{ProducerID: producer, Commit: commit}, 0, r.epoch, time.UnixMilli(records[0].Timestamp)))
			} else {
				must(log.Append(batch.Build(o, records...), 0, r.epoch, time.Now()))
			}
			log.SetHighWatermark(log.End())
		}
		if open[producer] = !ends && producer > 0; !ends {
			sequences[producer] += int32(len(records))
		}
	}
}

func TestTheStoreAnswersAsALocalLogDoes(t *testing.T) {
	rapid.Check(t, func(t *rapid.T) {
		r := newRig(t, rapid.Int64Range(200, 1000).Draw(t, "segment bytes"))
		local := r.newLog("local")
		write(t, r, r.log, local)
		if r.offload(); r.remote.End == 0 {
			t.Skip("a transaction holds it all back")
		}
		start, end := logstore.Offset(rapid.Int64Range(0, r.remote.End-1).Draw(t, "start")), logstore.Offset(r.remote.End)
		r.ok(r.DeleteBefore(context.Background(), start))
		r.ok(local.AdvanceStart(start))
		if rapid.Bool().Draw(t, "upkeep") {
			r.upkeepPass()
		}
		r.elect()

		for from := start; from < end; from++ {
			data, aborted, err := r.read(from, 1)
			r.ok(err)
			want, wantAborted, err := local.ReadCommitted(from, logstore.Offset(batch.Batch(data).NextOffset()), 1<<20, true)
			r.ok(err)
			if !bytes.Equal(data, must(io.ReadAll(io.NewSectionReader(want.Source, want.Offset, int64(want.Length))))) || !slices.Equal(aborted, wantAborted) {
				t.Fatalf("offset %d: other bytes, or the aborts %v and not %v", from, aborted, wantAborted)
			}
			want.Release()
		}
		type answer struct {
			logstore.Found
			ok bool
		}
		answerOf := func(found logstore.Found, ok bool, err error) answer {
			if r.ok(err); !ok {
				return answer{}
			}
			return answer{found, ok}
		}
		upTo, timestamp := logstore.Offset(rapid.Int64Range(int64(start), int64(end)).Draw(t, "up to")), rapid.Int64Range(0, 201).Draw(t, "time")
		if got, want := answerOf(r.OffsetForTime(context.Background(), timestamp, upTo)), answerOf(local.OffsetForTime(timestamp, upTo)); got != want {
			t.Fatalf("by time: got %v, want %v", got, want)
		}
		if got, want := answerOf(r.MaxTimestamp(context.Background(), 0, upTo)), answerOf(local.MaxTimestamp(upTo)); got != want {
			t.Fatalf("the largest time: got %v, want %v", got, want)
		}
		for asked := range r.remote.LastEpoch {
			epoch, at, ok := r.EndOfEpoch(context.Background(), asked)
			if wantEpoch, wantAt := local.EndOfEpoch(asked); !ok || at != wantAt || at > start && epoch != wantEpoch {
				t.Fatalf("epoch %d: got %d and %d, want %d and %d", asked, epoch, at, wantEpoch, wantAt)
			}
		}
	})
}

func TestR22AnyChangeToAnObjectIsAnErrorForItsRangeAlone(t *testing.T) {
	rapid.Check(t, func(t *rapid.T) {
		r := newRig(t, tenBatches)
		r.fill(35, smallValue)
		r.offload()
		names := r.bucket.names(rapid.SampledFrom([]string{logSuffix, indexSuffix}).Draw(t, "kind"))
		name := names[1]
		data := r.bucket.objects[name]
		switch at := rapid.IntRange(0, len(data)-1).Draw(t, "at"); rapid.SampledFrom([]string{"flip", "cut", "swap", "lose"}).Draw(t, "harm") {
		case "flip":
			data[at] ^= 1 << rapid.IntRange(0, 7).Draw(t, "bit")
		case "cut":
			r.bucket.objects[name] = data[:at]
		case "swap":
			r.bucket.objects[name] = r.bucket.objects[names[0]]
		case "lose":
			delete(r.bucket.objects, name)
		}
		_, _, err := r.read(logstore.Offset(rapid.IntRange(10, 19).Draw(t, "offset")), blockBytes)
		if status, _ := r.status(); !isLoss(err) || !strings.Contains(status.Unreadable, name) {
			t.Fatalf("got %v, and the status says %q", err, status.Unreadable)
		}
		r.wantFilled(20, 30)
		r.wantFilled(0, 10)
	})
}

func TestAnObjectThatIsPutBackIsNoticedWithoutAReader(t *testing.T) {
	for _, suffix := range []string{catalogSuffix, indexSuffix, logSuffix} {
		r := newRig(t, tenBatches)
		r.fill(15, smallValue)
		r.offload()
		r.elect()
		data := r.bucket.objects[r.bucket.names(suffix)[0]]
		data[20] ^= 1
		_, _, err := r.read(0, blockBytes)
		if status, _ := r.status(); err == nil || status.Unreadable == "" {
			t.Fatalf("%s: got %v and %+v", suffix, err, status)
		}
		r.s.cache.running.Wait()
		data[20] ^= 1
		for _, e := range r.s.cache.entries {
			e.usedAt = e.usedAt.Add(-2 * failureLife)
		}
		r.upkeepPass()
		r.s.cache.running.Wait()
		if status, _ := r.status(); status.Unreadable != "" {
			t.Errorf("%s: the status still says %s", suffix, status.Unreadable)
		}
	}
}

func TestAScanIsReadAheadInFewRequestsAndBoundedMemory(t *testing.T) {
	const blocks, value = 64, blockBytes - 1000
	r := newRig(t, blocks/2*blockBytes)
	r.fill(blocks+1, value)
	r.offload()
	for offset := range logstore.Offset(blocks) {
		r.wantFilled(offset, offset+1)
		r.s.cache.running.Wait()
		if used := r.s.cache.bytes(); used > r.s.cache.limit {
			t.Fatalf("the cache holds %d bytes", used)
		}
	}
	if r.bucket.gets > blocks/3 || r.s.Counts().DownloadedBytes > r.remote.Bytes*101/100 {
		t.Errorf("%d requests took %d bytes for %d", r.bucket.gets, r.s.Counts().DownloadedBytes, r.remote.Bytes)
	}
}

func TestRepliesThatAreStillBeingSentKeepTheirBytesAndCountAgainstTheCache(t *testing.T) {
	const blocks = 40
	r := newRig(t, blocks*blockBytes)
	r.fill(blocks+1, blockBytes-1000)
	r.offload()
	var held []Records
	for tries := 0; len(held) < blocks && tries < 4; tries++ {
		got, err := r.Read(Wanted{From: logstore.Offset(len(held)), UpTo: blocks, MaxBytes: blockBytes, Waiter: make(waker, 1)})
		r.ok(err)
		if r.s.cache.running.Wait(); got.Length > 0 {
			held, tries = append(held, got), 0
		}
	}
	if most := int(r.s.cache.limit / blockBytes); len(held) != most {
		t.Errorf("%d blocks are held, want %d", len(held), most)
	}
	for offset, got := range held {
		if b := batch.Batch(got.Source.(*entry).Bytes()); b.BaseOffset() != int64(offset) || b.CheckCRC() != nil {
			t.Errorf("the block of offset %d has changed", offset)
		}
		got.Release()
	}
	r.wantFilled(logstore.Offset(len(held)), blocks)
}

// A mute is a store that never answers.
type mute struct{ *bucket }

func (mute) Get(ctx context.Context, _ string, _, _ int64) (io.ReadCloser, error) {
	<-ctx.Done()
	return nil, ctx.Err()
}

func TestTransfersKeepToTheirRatesWhichAreNoStall(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		const size, rate = 8 << 20, 128 << 10
		b := &bucket{objects: map[string][]byte{}}
		s := newStore(b, time.Second)
		setRate(s.uploads, rate)
		setRate(s.downloads, 2*rate)
		began := time.Now()
		took := func(what string, err error, want time.Duration) {
			if got := time.Since(began); err != nil || got > want || got < want*9/10 {
				t.Errorf("the %s took %v, want %v: %v", what, got, want, err)
			}
			began = time.Now()
		}
		took("upload", s.putBytes(t.Context(), "x", make([]byte, size)), size/rate*time.Second)
		keep := func(data []byte) ([]byte, error) { return data, nil }
		_, err := load(t.Context(), s, "x", size, keep)
		took("download", err, size/rate/2*time.Second)

		if _, err = load(t.Context(), newStore(mute{b}, time.Second), "x", size, keep); err == nil || !strings.Contains(err.Error(), "no progress for 1s") {
			t.Errorf("of a store that hangs: %v", err)
		}
	})
}

func TestRecentTimesAreLookedUpWithoutTheStore(t *testing.T) {
	r := newRig(t, tenBatches)
	r.fill(35, smallValue)
	r.offload()
	r.elect()
	r.bucket.fail(func(string, string) error { return errInjected })
	if _, ok, err := r.OffsetForTime(t.Context(), 30, 30); ok || err != nil {
		t.Errorf("a time after all that is remote: %v, %v", ok, err)
	}
	if _, _, err := r.OffsetForTime(t.Context(), 29, 30); err == nil {
		t.Error("an earlier time is not an error")
	}
	if _, _, ok := r.EndOfEpoch(t.Context(), metadata.LeaderEpoch(0)); ok {
		t.Error("the last epoch is for the log to answer")
	}
}
