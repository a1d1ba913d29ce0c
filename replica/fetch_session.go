package replica

import (
	"math"
	"sync"
	"sync/atomic"
	"time"

	"github.com/twmb/franz-go/pkg/kmsg"

	"github.com/kontiki-log/kontiki/logstore"
	"github.com/kontiki-log/kontiki/metadata"
)

// A session is a reader's set of partitions (KIP-227). A fetch that asks for none
// gets one all the same, with ID 0, which ends with its reply.
type session struct {
	m         *Manager
	id        int32
	replica   metadata.BrokerID // negative for a consumer
	owner     string            // empty unless its reader is guarded
	byID      bool
	created   time.Time
	lastFetch atomic.Int64 // since created, so that it stays monotonic
	sentAfter atomic.Int64 // by Manager.clock, when the fetch before the last arrived, or 0

	serving       sync.Mutex
	closed        bool
	stableOnly    bool // as the last fetch asked
	rightsVersion any  // by which the watches were last checked
	nextEpoch     int32
	watches       map[TopicPartition]*watch
	candidates    []*watch // may have something to tell, longest unserved first
	waiting       *fetch
	timer         *time.Timer
	reply         replyBuilder

	mu     sync.Mutex
	marks  []*watch
	urgent bool // a mark since the last look is worth ending a long poll for
	parked bool // the next urgent mark must resume the waiting fetch
	woken  bool // the reader wants its poll back at once
}

func newSession(m *Manager, replica metadata.BrokerID, byID bool, now time.Time) *session {
	return &session{m: m, replica: replica, byID: byID, created: now, watches: map[TopicPartition]*watch{}}
}

func (s *session) isFollower() bool { return s.replica >= 0 }

// LastFetch implements isr.Session.
func (s *session) LastFetch() time.Time { return s.created.Add(time.Duration(s.lastFetch.Load())) }

// nextSessionEpoch skips 0 and -1, which ask for a full fetch.
func nextSessionEpoch(epoch int32) int32 {
	if epoch == math.MaxInt32 {
		return 1
	}
	return epoch + 1
}

// update takes in the partitions that a request adds, moves and forgets.
func (s *session) update(req *kmsg.FetchRequest) {
	for i := range req.Topics {
		topic := &req.Topics[i]
		for j := range topic.Partitions {
			asked := &topic.Partitions[j]
			name := TopicPartition{Topic: topic.Topic, TopicID: topic.TopicID, ByID: s.byID, Index: asked.Partition}
			a := s.watches[name]
			if a == nil {
				a = &watch{session: s, name: name, toldHighWatermark: -1, toldStart: -1}
				s.watches[name] = a
			}
			a.offset, a.maxBytes = logstore.Offset(asked.FetchOffset), int(asked.PartitionMaxBytes)
			a.start = logstore.Offset(asked.LogStartOffset)
			if epoch := max(metadata.LeaderEpoch(asked.CurrentLeaderEpoch), metadata.NoLeaderEpoch); epoch != a.leaderEpoch {
				// A follower drops what it was told under the epoch before.
				a.leaderEpoch, a.toldHighWatermark, a.toldStart = epoch, -1, -1
			}
			a.lastEpoch = max(metadata.LeaderEpoch(asked.LastFetchedEpoch), metadata.NoLeaderEpoch)
			s.enqueue(a)
		}
	}
	for _, topic := range req.ForgottenTopics {
		for _, index := range topic.Partitions {
			s.forget(s.watches[TopicPartition{Topic: topic.Topic, TopicID: topic.TopicID, ByID: s.byID, Index: index}])
		}
	}
}

// isolate looks again at every partition if the reader may now go past the last stable offset.
func (s *session) isolate(stableOnly bool) {
	if s.stableOnly && !stableOnly {
		for _, a := range s.watches {
			s.enqueue(a)
		}
	}
	s.stableOnly = stableOnly
}

func (s *session) enqueue(a *watch) {
	if !a.queued {
		a.queued = true
		s.candidates = append(s.candidates, a)
	}
}

func (s *session) forget(a *watch) {
	if a != nil {
		a.detach()
		a.forgotten = true
		delete(s.watches, a.name)
	}
}

// mark is called by a partition, under its lock.
func (s *session) mark(w *wakeups, a *watch, urgent bool) {
	s.mu.Lock()
	defer s.mu.Unlock()
	if !a.marked {
		a.marked = true
		s.marks = append(s.marks, a)
	}
	if urgent {
		s.alert(w)
	}
}

func (s *session) alert(w *wakeups) {
	s.urgent = true
	if s.parked {
		s.parked = false
		w.sessions = append(w.sessions, s)
	}
}

// wake ends the waiting fetch, or else the next one, without delay.
func (s *session) wake() {
	w := newWakeups()
	s.mu.Lock()
	s.woken = true
	s.alert(w)
	s.mu.Unlock()
	w.run()
}

// takeMarks makes candidates of the marked watches, and reports a call of wake.
func (s *session) takeMarks() (woken bool) {
	s.mu.Lock()
	defer s.mu.Unlock()
	for _, a := range s.marks {
		a.marked = false
		s.enqueue(a)
	}
	clear(s.marks)
	woken = s.woken
	s.marks, s.urgent, s.parked, s.woken = s.marks[:0], false, false, false
	return woken
}

// park fails if something urgent has happened since takeMarks.
func (s *session) park() bool {
	s.mu.Lock()
	defer s.mu.Unlock()
	s.parked = !s.urgent
	return s.parked
}

// exclusively runs f with s.serving held, and then whatever f set off.
func (s *session) exclusively(f func(*wakeups)) {
	w := newWakeups()
	s.serving.Lock()
	f(w)
	s.serving.Unlock()
	w.run()
}

// close answers a waiting fetch and lets go of every partition.
func (s *session) close() {
	s.exclusively(func(w *wakeups) {
		s.answerNow(w)
		s.release()
	})
}

func (s *session) release() {
	s.closed = true
	for _, a := range s.watches {
		a.detach()
	}
	s.watches, s.candidates = nil, nil
}
