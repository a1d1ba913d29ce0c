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
	guarded     GuardedReader // the reader, if it is one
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
	f.guarded, _ = reader.(GuardedReader)

	s := m.sessionOf(f, req.SessionID, replica >= 0)
	if f.full {
		m.sessions.remove(s)
		s = newSession(m, replica, req.Version >= 13, now)
		if f.guarded != nil {
			s.owner = f.guarded.Owner()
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

// WakeFetch ends the long poll of a follower's fetch session, or its next one. A guarded reader's session is woken only by its owner.
func (m *Manager) WakeFetch(sessionID int32, principal string) {
	if s := m.sessions.find(sessionID); s != nil && s.isFollower() && (s.owner == "" || s.owner == principal) {
		s.wake()
	}
}

func (f *fetch) refuse(kind *kerr.Error) {
	resp := kmsg.NewPtrFetchResponse()
	resp.Version, resp.ErrorCode = f.version, kind.Code
	f.reader.ReplyFetch(resp, nil)
}
