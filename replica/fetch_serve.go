package replica

import (
	"time"

	"github.com/twmb/franz-go/pkg/kerr"
	"github.com/twmb/franz-go/pkg/kmsg"
)

// begin takes a request into its session, and answers or parks it. Everything in this file needs s.serving,
// but resume and checkDeadline, which take it.
func (s *session) begin(w *wakeups, f *fetch, req *kmsg.FetchRequest) {
	// A reader that gave up on a fetch may send the next on another connection.
	s.answerNow(w)
	switch {
	case s.closed:
		f.refuse(kerr.FetchSessionIDNotFound)
		return
	case !f.full && req.SessionEpoch != s.nextEpoch:
		f.refuse(kerr.InvalidFetchSessionEpoch)
		return
	case s.byID != (req.Version >= 13):
		f.refuse(kerr.FetchSessionTopicIDError)
		return
	}
	s.nextEpoch = nextSessionEpoch(req.SessionEpoch)
	previous := s.LastFetch()
	s.lastFetch.Store(int64(f.arrivedAt.Sub(s.created)))
	s.update(req)
	if !f.full {
		s.sentAfter.Store(int64(s.m.clockAt(previous)))
	}
	s.isolate(f.stableOnly)
	s.review(f)
	if !f.full && len(s.watches) == 0 && !s.isFollower() {
		// As in Kafka, a consumer that forgets its last partition ends its session.
		s.m.sessions.drop(s)
		s.release()
		f.reader.ReplyFetch(&kmsg.FetchResponse{Version: f.version}, nil)
		return
	}
	s.waiting = f
	s.serve(w, true, !f.deadline.After(f.arrivedAt) || len(s.watches) == 0)
	if s.waiting != nil {
		s.setTimer(f.deadline.Sub(f.arrivedAt))
	}
}

// serve answers the waiting fetch if it must or there is enough, and else parks it.
func (s *session) serve(w *wakeups, arrived, must bool) {
	for {
		must = s.takeMarks() || must
		if enough := s.gather(w, arrived); enough || must {
			s.answer()
			return
		}
		s.holdBack()
		if s.park() {
			return
		}
		arrived = false
	}
}

// gather looks at every candidate, and reports whether that is worth a reply.
func (s *session) gather(w *wakeups, arrived bool) (enough bool) {
	f, bytes := s.waiting, 0
	for _, a := range s.candidates {
		if a.forgotten {
			continue
		}
		v := a.look(w, f, arrived)
		// The first batch is sent whatever its size, or the reader could be stuck.
		if v.throttled {
			a.readThrottled(&v, f.maxBytes-bytes, bytes == 0)
			enough = enough || v.records.Length > 0 // They are paid for.
		} else {
			a.read(&v, f.maxBytes-bytes, bytes == 0)
		}
		bytes += v.records.Length
		enough = enough || v.turnsAway() || a.isAwaited(&v) ||
			// A read ends with its segment or remote block, so waiting would not add to it.
			bytes < f.minBytes && v.records.Length > 0 && (v.remote || a.partition.log.SpansSegments(a.offset, v.readable))
		if f.full || a.isNews(&v) || a.unread(&v) || v.overruled {
			s.reply.found = append(s.reply.found, finding{a, v})
		} else {
			a.queued = false
		}
	}
	clear(s.candidates)
	s.candidates = s.candidates[:0]
	return enough || bytes >= f.minBytes
}

// holdBack keeps what gather found for the next look, without pinning its files.
func (s *session) holdBack() {
	for i := range s.reply.found {
		found := &s.reply.found[i]
		found.records.Release()
		s.candidates = append(s.candidates, found.watch)
	}
	s.reply.reset()
}

// answer sends what gather has found.
func (s *session) answer() {
	f := s.waiting
	s.waiting = nil
	if s.timer != nil {
		s.timer.Stop()
	}
	f.reader.ReplyFetch(s.reply.build(s, f))

	// A reader that does not move on is told the same again. Partitions that the
	// size limit left out go first next time.
	unknown := 0
	for _, served := range []bool{false, true} {
		for i := range s.reply.found {
			found := &s.reply.found[i]
			if served != (found.records.Length > 0) {
				continue
			}
			found.watch.queued = false
			if found.watch.partition == nil {
				unknown += 1 + len(found.watch.name.Topic)/ordinaryNameBytes
			}
			if found.turnsAway() || found.watch.unread(&found.view) || found.overruled {
				s.enqueue(found.watch)
			}
		}
	}
	s.reply.reset()
	if s.id == 0 || unknown > maxUnknownPartitions {
		s.release()
	}
}

func (s *session) answerNow(w *wakeups) {
	if s.waiting != nil {
		s.serve(w, false, true)
	}
}

// resume takes up the waiting fetch after an urgent mark.
func (s *session) resume() {
	s.exclusively(func(w *wakeups) {
		if s.waiting != nil {
			s.serve(w, false, false)
		}
	})
}

func (s *session) setTimer(left time.Duration) {
	if left = min(left, readerCheckInterval); s.timer == nil {
		s.timer = time.AfterFunc(left, s.checkDeadline)
	} else {
		s.timer.Reset(left)
	}
}

func (s *session) checkDeadline() {
	s.exclusively(func(w *wakeups) {
		if s.waiting == nil {
			return
		}
		if left := time.Until(s.waiting.deadline); left > 0 && s.waiting.reader.Context().Err() == nil {
			s.setTimer(left)
			return
		}
		s.answerNow(w)
	})
}
