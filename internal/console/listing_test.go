package console

import (
	"bytes"
	"context"
	"errors"
	"fmt"
	"net/http"
	"slices"
	"strings"
	"testing"
	"testing/synctest"
	"time"

	"github.com/google/go-cmp/cmp"
	"github.com/google/go-cmp/cmp/cmpopts"
	"pgregory.net/rapid"

	"github.com/kontiki-log/kontiki/internal/batch"
)

// drawLog has the gaps of compaction, timestamps in no order, and now and then a record that uses up a reader's budget.
func drawLog(t *rapid.T) (log []batch.Batch, offsets []int64) {
	next := rapid.SampledFrom([]int64{0, 1<<53 - 20}).Draw(t, "start")
	for range rapid.IntRange(0, 12).Draw(t, "batches") {
		records := make([]batch.Record, rapid.SampledFrom([]int{1, 3, 70}).Draw(t, "records"))
		gap := rapid.SampledFrom([]int64{1, 1, 1, 40}).Draw(t, "gap")
		for i := range records {
			records[i] = batch.Record{Offset: next, Timestamp: rapid.Int64Range(0, 100).Draw(t, "time")}
			offsets, next = append(offsets, next), next+gap
		}
		records[0].Value = make([]byte, rapid.SampledFrom([]int{0, 0, 0, 0, 0, 0, 0, 0, 0, 0, 0, 200 << 10}).Draw(t, "size"))
		log = append(log, batchOf(records...))
	}
	return log, offsets
}

func TestPagingShowsEveryRecordOnce(t *testing.T) {
	rapid.Check(t, func(t *rapid.T) {
		f, want := newFakeCluster(), map[int32][]int64{}
		f.logs = map[int32][]batch.Batch{}
		for p := range int32(3) {
			f.logs[p], want[p] = drawLog(t)
		}
		c := newConsole(t.Context(), f)
		for _, s := range []search{{timestamp: Earliest}, {timestamp: Latest, backward: true}} {
			s.topic = evenTopic("t", listedPartitions)
			got := map[int32][]int64{0: nil, 1: nil, 2: nil}
			for pages := 0; pages == 0 || s.cursor != nil; pages++ {
				l, err := c.list(t.Context(), s)
				if err != nil || len(l.Notes) > 0 || len(l.Records) > listedRecords || pages > 1000 {
					t.Fatalf("page %d: %v, %+v", pages, err, l)
				}
				for _, r := range l.Records {
					got[r.Partition] = append(got[r.Partition], r.Offset)
				}
				if s.cursor = l.Newer; s.backward {
					s.cursor = l.Older
				}
			}
			for _, offsets := range got {
				if s.backward {
					slices.Reverse(offsets)
				}
			}
			if diff := cmp.Diff(want, got, cmpopts.EquateEmpty()); diff != "" {
				t.Fatalf("backward %t:\n%s", s.backward, diff)
			}
		}
	})
}

func TestRecordsFromAnOffsetATimeAndTheEnd(t *testing.T) {
	const first = 1<<53 + 1
	f := newFakeCluster(evenTopic("t", 2))
	f.layout.Topics[0].Partitions[1].Leader = NoLeader
	var log []batch.Batch
	for i := range int64(120) {
		log = append(log, batchOf(batch.Record{Offset: first + i, Timestamp: 1000 * i, Value: fmt.Appendf(nil, "value %d.", i)}))
	}
	marker := batch.Marker{}.Build(time.Unix(120, 0))
	marker.Assign(first+120, 0)
	f.logs = map[int32][]batch.Batch{0: append(log, marker)}
	c := sampled(t, f)

	live := c.get(t, recordsURL("t"), http.StatusOK)
	live.want("transaction aborted", "value 119.", "value 71.", "No leader answered for partition 1")
	live.wantNo("value 70.")
	c.get(t, live.link("Older"), http.StatusOK).want("value 70.", "value 21.")

	fromOffset := c.get(t, link("/records", "topic", "t", "partition", 0, "from", " 9007199254740995 "), http.StatusOK)
	fromOffset.want("0:9007199254740995", "value 2.")
	fromOffset.wantNo("value 1.")

	fromTime := c.get(t, link("/records", "topic", "t", "from", "1970-01-01T00:00:10Z"), http.StatusOK)
	fromTime.want("value 10.", "value 59.")
	fromTime.wantNo("value 9.", "value 60.")
	c.get(t, fromTime.link("Newer"), http.StatusOK).want("value 60.")
	c.get(t, link("/records", "topic", "t", "from", "2020-01-01T00:00:00Z"), http.StatusOK).want("No records here")
}

func TestHugeRecordsAreCutAndTheNewestIsStillFound(t *testing.T) {
	f := newFakeCluster(evenTopic("t", 1))
	f.logs = map[int32][]batch.Batch{}
	for i := range int64(8) {
		f.logs[0] = append(f.logs[0], batchOf(batch.Record{Offset: i, Value: bytes.Repeat([]byte("x"), 2<<20), Headers: make([]batch.Header, 1000)}))
	}
	c := sampled(t, f)
	page := c.get(t, recordsURL("t"), http.StatusOK)
	page.want("0:7", "the first 8.0 KiB of 2.0 MiB", "and 984 more")
	if len(page.source) > 30<<10 || f.fetches.Load() > 2 {
		t.Errorf("the page has %d bytes, and took %d fetches", len(page.source), f.fetches.Load())
	}
	c.get(t, page.link("Show more of this record"), http.StatusOK).want("the first 512.0 KiB of 2.0 MiB", "kctl consume")
}

func TestADamagedBatchIsReported(t *testing.T) {
	f := newFakeCluster(evenTopic("t", 1))
	damaged := batchOf(batch.Record{Offset: 1, Value: []byte("bad")})
	damaged[len(damaged)-2]++
	f.logs = map[int32][]batch.Batch{0: {batchOf(batch.Record{Value: []byte("sound")}), damaged}}
	sampled(t, f).get(t, "/records?topic=t&from=earliest", http.StatusOK).want("sound", "Partition 0 could not be read: at offset 1")
}

func TestRecordsThatDidNotComeAreNotCalledAbsent(t *testing.T) {
	f := newFakeCluster(evenTopic("t", 1))
	f.logs, f.cold = map[int32][]batch.Batch{0: {batchOf(batch.Record{Value: []byte("old")})}}, true
	page := sampled(t, f).get(t, "/records?topic=t&from=earliest", http.StatusOK)
	page.want("sent nothing in time")
	if !strings.Contains(page.source, `data-source="/records?`) || !strings.Contains(page.link("Newer"), "at=0%3A0") {
		t.Errorf("the page does not try again, or has moved on:\n%s", page.source)
	}
}

func TestAPageExpandsOnlySoMuch(t *testing.T) {
	f := newFakeCluster()
	f.logs = map[int32][]batch.Batch{}
	for i := range int64(10) {
		f.logs[0] = append(f.logs[0], batch.Build(batch.BuildOptions{KeepOffsets: true, Codec: batch.Zstd}, batch.Record{Offset: i, Value: make([]byte, 1<<20)}))
	}
	l, err := newConsole(t.Context(), f).list(t.Context(), search{topic: evenTopic("t", listedPartitions), timestamp: Earliest})
	if err != nil || len(l.Records) != 2 || l.Newer[0] != 2 {
		t.Fatalf("%+v, %v; want two records, and the way to the rest", l, err)
	}
}

func TestADenialIsNotAskedForAgainAtOnce(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		a, asked := newAnswers(t.Context()), 0
		for _, step := range []struct {
			after time.Duration
			want  int
		}{{0, 1}, {DeniedRest - time.Second, 1}, {2 * time.Second, 2}} {
			time.Sleep(step.after)
			if ask(a, "q", func(context.Context) (int, error) { asked++; return 0, ErrDenied }); asked != step.want {
				t.Errorf("asked %d times, want %d", asked, step.want)
			}
		}
	})
}

func TestTheFurthestBehindSaysWhenOthersAreNotKnown(t *testing.T) {
	f := newFakeCluster(evenTopic("t", 1))
	sampled(t, f).get(t, "/", http.StatusOK).wantNo("not all is known")
	f.groups.Incomplete = errors.New("a coordinator is down")
	sampled(t, f).get(t, "/", http.StatusOK).want("not all is known")
	sampled(t, f).get(t, topicURL("t"), http.StatusOK).wantNo("No group.")
}

func FuzzCursor(f *testing.F) {
	f.Add("0:9007199254740993,7:0")
	f.Add("1:-1")
	f.Fuzz(func(t *testing.T, text string) {
		if c, err := parseCursor(text); err == nil {
			if again, err := parseCursor(c.String()); err != nil || !cmp.Equal(c, again) || len(c) > listedPartitions {
				t.Errorf("%v came back as %v, %v", c, again, err)
			}
		}
	})
}
