package replica

import (
	"context"
	"time"

	"github.com/twmb/franz-go/pkg/kerr"
	"github.com/twmb/franz-go/pkg/kmsg"

	"github.com/kontiki-log/kontiki/internal/vfs"
	"github.com/kontiki-log/kontiki/logstore"
	"github.com/kontiki-log/kontiki/metadata"
)

const (
	// The session epochs of a full fetch.
	openSession int32 = 0
	noSession   int32 = -1

	readCommitted int8 = 1

	// The replica ID of tools that may read any replica.
	debuggingReplica metadata.BrokerID = -2

	// A session that names more partitions than this which the broker lacks is
	// closed, or a client could make it grow without end.
	maxUnknownPartitions = 1000
	// A longer name, which no topic can have, counts as several.
	ordinaryNameBytes = 256

	// How often a long poll checks that its reader is still there. A hook on the
	// connection would cost every fetch an allocation.
	readerCheckInterval = 2 * time.Second
)

// Reader is where the answer to a fetch goes.
type Reader interface {
	// Context ends when nobody waits for the answer any more.
	Context() context.Context
	// ListenerName is the listener on which the request arrived. Its client is sent only to brokers that have it too.
	ListenerName() string
	// ReplyFetch takes over records, one for each partition of resp, and must have
	// finished with resp and the slice when it returns.
	ReplyFetch(resp *kmsg.FetchResponse, records []vfs.Range)
}

// fetch is one request to a session.
type fetch struct {
	reader      Reader
	guard       GuardedReader // the reader, if it is one
	version     int16
	full        bool
	leaderOnly  bool
	stableOnly  bool   // read_committed
	rack        string // of a consumer that may be sent to a follower
	brokerEpoch metadata.BrokerEpoch
	minBytes    int
	maxBytes    int
	arrivedAt   time.Time
	deadline    time.Time
}

// Fetch serves a consumer or a follower. If there is too little to send it returns
// at once, and the answer follows from another goroutine.
func (m *Manager) Fetch(req *kmsg.FetchRequest, reader Reader) {
	now := time.Now()
	replica, brokerEpoch := metadata.BrokerID(req.ReplicaID), metadata.NoBrokerEpoch
	if req.Version >= 15 {
		replica, brokerEpoch = metadata.BrokerID(req.ReplicaState.ID), metadata.BrokerEpoch(req.ReplicaState.Epoch)
	}
	f := &fetch{
		reader:  reader,
		version: req.Version,
		full:    req.SessionEpoch == openSession || req.SessionEpoch == noSession,
		// From version 11 a consumer may read a follower (KIP-392).
		leaderOnly:  replica >= 0 || req.Version < 11 && replica != debuggingReplica,
		stableOnly:  replica < 0 && req.IsolationLevel == readCommitted,
		brokerEpoch: brokerEpoch,
		minBytes:    min(int(req.MinBytes), int(req.MaxBytes), m.maxFetchBytes),
		maxBytes:    min(int(req.MaxBytes), m.maxFetchBytes),
		arrivedAt:   now,
		deadline:    now.Add(time.Duration(req.MaxWaitMillis) * time.Millisecond),
	}
	if m.rackAware && replica < 0 {
		f.rack = req.Rack
	}
	f.guard, _ = reader.(GuardedReader)

	s := m.sessionOf(f, req.SessionID, replica >= 0)
	if f.full {
		m.sessions.remove(s)
		s = newSession(m, replica, req.Version >= 13, now)
		if f.guard != nil {
			s.owner = f.guard.Owner()
		}
		if req.SessionEpoch == openSession {
			m.sessions.admit(s, now, s.isFollower() && m.image.Load().Broker(replica) != nil)
		}
	}
	if s == nil || s.replica != replica {
		f.refuse(kerr.FetchSessionIDNotFound)
		return
	}
	s.exclusively(func(w *wakeups) { s.begin(w, f, req) })
}

// NeedsLookup reports whether Fetch is likely to read the disk, since the request names an offset far behind a log's end.
func (m *Manager) NeedsLookup(req *kmsg.FetchRequest) bool {
	img := m.image.Load()
	for i := range req.Topics {
		asked := &req.Topics[i]
		topic := TopicPartition{Topic: asked.Topic, TopicID: asked.TopicID, ByID: req.Version >= 13}.topicIn(img)
		for j := 0; topic != nil && j < len(asked.Partitions); j++ {
			p := m.hostedAs(metadata.PartitionID{Topic: topic.ID, Index: asked.Partitions[j].Partition})
			if p != nil && p.log.NeedsLookup(logstore.Offset(asked.Partitions[j].FetchOffset)) {
				return true
			}
		}
	}
	return false
}

func (f *fetch) refuse(kind *kerr.Error) {
	resp := kmsg.NewPtrFetchResponse()
	resp.Version, resp.ErrorCode = f.version, kind.Code
	f.reader.ReplyFetch(resp, nil)
}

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
