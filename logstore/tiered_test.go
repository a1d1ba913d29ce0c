package logstore

import (
	"testing"
	"time"

	"github.com/kontiki-log/kontiki/internal/batch"
)

func TestR43RetentionKeepsWhatIsNotCopiedAndClosesItsSegment(t *testing.T) {
	c := smallSegments()
	c.RetentionAge = time.Hour
	r := newRig(t, c)
	fill(t, r.log, 2*perSegment+1, 0)
	r.log.SetHighWatermark(r.log.End())
	for _, step := range []struct {
		copied, start Offset
		waiting       int
	}{{0, 0, 2}, {perSegment + 1, perSegment, 1}, {2 * perSegment, 2 * perSegment, 1}, {2*perSegment + 1, 2*perSegment + 1, 0}} {
		r.log.SetConfigKeeping(c, step.copied)
		r.retain(time.Now())
		equal(t, "start", r.log.Start(), step.start)
		equal(t, "segments that wait", r.log.Backlog(step.copied).Segments, step.waiting)
	}
}

func TestR44ALogThatStartsPastItsProducersStillKnowsThem(t *testing.T) {
	leader, follower := newRig(t, smallSegments()), newRig(t, smallSegments())
	sent := func() batch.Batch { return build(batch.BuildOptions{ProducerID: 7, Transactional: true}, 1) }
	appendBatch(t, leader.log, sent(), 0)
	fill(t, leader.log, 2*perSegment, 0)
	leader.log.SetHighWatermark(leader.log.End())
	ok(t, leader.log.AdvanceStart(perSegment+1))
	leader.retain(time.Now())

	start, producers, err := leader.log.ProducersAtStart()
	ok(t, err)
	fill(t, follower.log, 3, 0)
	ok(t, follower.log.Reset(start, producers))
	for range 2 {
		checkFilled(t, follower.log, perSegment+1, perSegment+1)
		equal(t, "the retry", appendBatch(t, follower.log, sent(), 1), Appended{First: 0, Next: 1, Timestamp: 1, Duplicate: true})
		equal(t, "open transactions", len(follower.log.OpenTransactions()), 1)
		follower.powerCut()
	}
	if producers[len(producers)-1] ^= 1; follower.log.Reset(start+5, producers) == nil {
		t.Error("a garbled snapshot was taken")
	}
	equal(t, "start", follower.log.Start(), start)
}
