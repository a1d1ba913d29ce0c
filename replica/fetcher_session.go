package replica

import (
	"errors"
	"time"

	"github.com/twmb/franz-go/pkg/kerr"
	"github.com/twmb/franz-go/pkg/kmsg"
	"golang.org/x/sync/errgroup"

	"github.com/kontiki-log/kontiki/internal/config"
	"github.com/kontiki-log/kontiki/internal/wire"
	"github.com/kontiki-log/kontiki/logstore"
	"github.com/kontiki-log/kontiki/metadata"
)

// concurrentSyncs bounds the threads that one fetcher blocks in fsync.
const concurrentSyncs = 16

// joinsPerRequest is how many partitions enter a session at once. A leader closes a session that names
// more which it lacks, as of a new topic, and then all must be named again. And those that are in the
// session are not kept waiting while thousands join.
const joinsPerRequest = maxUnknownPartitions

// fullDiskRest is how often a partition that has no room to catch up asks for the leader's offsets.
const fullDiskRest = time.Second

// A fetcherSession is a fetcher's side of its fetch session: which partitions the
// leader knows of, and which must be named in the next request.
type fetcherSession struct {
	fetcher           *fetcher
	partitionMaxBytes int32
	maxWaitMillis     int32

	all       map[metadata.PartitionID]*followed
	resting   int
	joining   []*followed // resting until a request has room for them
	moved     []*followed
	forgotten []metadata.PartitionID
	charged   bool // the last reply counted against the throttle

	req        kmsg.FetchRequest
	partitions []kmsg.FetchRequestTopicPartition
}

// followed is one partition of a fetcherSession.
type followed struct {
	partition *partition
	asked     position
	moved     bool
	resting   bool // left out of the session until a retry is ordered
	joining   bool
	backoff   time.Duration
	starved   bool // it asked for as few records as it could, having no room for any

	// Kept only while it is throttled.
	goal    int64     // the leader's high watermark in the last reply
	levelAt time.Time // when it last reached its goal
}

func (s *fetcherSession) init(f *fetcher) {
	cfg := f.m.config
	s.fetcher = f
	s.partitionMaxBytes = int32(config.ReplicaFetchMaxBytes.Get(cfg))
	s.maxWaitMillis = int32(config.ReplicaFetchWaitMax.Get(cfg).Milliseconds())
	s.all = map[metadata.PartitionID]*followed{}
	s.req = kmsg.NewFetchRequest()
	s.req.ReplicaState.ID = int32(f.m.self)
	s.req.MinBytes = int32(config.ReplicaFetchMinBytes.Get(cfg))
	s.req.MaxBytes = int32(config.ReplicaFetchResponseMaxBytes.Get(cfg))
	s.req.SessionEpoch = openSession
}

func (s *fetcherSession) isIdle() bool { return len(s.all) == s.resting && len(s.joining) == 0 }

// loseSession makes the next request a full one, which closes the old session.
func (s *fetcherSession) loseSession() { s.req.SessionEpoch = openSession }

func (s *fetcherSession) obey(orders map[*partition]order) {
	for p, o := range orders {
		id := p.log.ID().Partition
		entry := s.all[id]
		known := entry != nil && entry.partition == p
		switch {
		case o.retry:
			// One from an earlier epoch counts: while it was queued, it kept out later ones.
			if known && entry.resting {
				s.join(entry)
			} else if known {
				s.move(entry)
			}
		case o.epoch == metadata.NoLeaderEpoch:
			if known {
				s.drop(id)
			}
		default:
			s.drop(id)
			entry = &followed{partition: p, asked: position{epoch: o.epoch}, resting: true}
			s.all[id] = entry
			s.resting++
			s.join(entry)
		}
	}
	s.admit()
}

func (s *fetcherSession) join(entry *followed) {
	if !entry.joining {
		entry.joining = true
		s.joining = append(s.joining, entry)
	}
}

// admit ends the rest of those that the next request has room for.
func (s *fetcherSession) admit() {
	n := min(len(s.joining), joinsPerRequest)
	for _, entry := range s.joining[:n] {
		if entry.joining {
			entry.joining, entry.resting = false, false
			s.resting--
			s.move(entry)
		}
	}
	if s.joining = s.joining[n:]; len(s.joining) == 0 {
		s.joining = nil
	}
}

func (s *fetcherSession) drop(id metadata.PartitionID) {
	entry := s.all[id]
	if entry == nil {
		return
	}
	if entry.resting {
		s.resting--
	}
	entry.resting, entry.joining = true, false
	delete(s.all, id)
	s.forgotten = append(s.forgotten, id)
}

func (s *fetcherSession) move(entry *followed) {
	if !entry.moved {
		entry.moved = true
		s.moved = append(s.moved, entry)
	}
}

// rest takes a failing partition out of the session, so that the rest go on.
func (s *fetcherSession) rest(entry *followed, err error) {
	f, p := s.fetcher, entry.partition
	if errors.Is(err, logstore.ErrDiskFull) {
		entry.backoff = fullDiskRest // The store has logged it, once for all partitions.
	} else if next := f.slower(entry.backoff); next != entry.backoff {
		if entry.backoff = next; next == f.maxBackoff && !isElectionNoise(err) {
			f.m.log.Warn("cannot copy a partition; will keep trying", "partition", p, "leader", f.id.source, "error", err)
		}
	}
	s.leaveOut(entry)
	epoch := entry.asked.epoch
	time.AfterFunc(entry.backoff, func() { f.askAgain(p, epoch) })
}

func (s *fetcherSession) leaveOut(entry *followed) {
	entry.resting = true
	s.resting++
	s.forgotten = append(s.forgotten, entry.partition.log.ID().Partition)
}

// isElectionNoise holds for what two brokers say while one has newer metadata.
func isElectionNoise(err error) bool {
	return errors.Is(err, kerr.NotLeaderForPartition) || errors.Is(err, kerr.FencedLeaderEpoch) ||
		errors.Is(err, kerr.UnknownLeaderEpoch) || errors.Is(err, kerr.UnknownTopicID) ||
		errors.Is(err, kerr.UnknownTopicOrPartition)
}

// request is valid until the next call.
func (s *fetcherSession) request() *kmsg.FetchRequest {
	req := &s.req
	if req.SessionEpoch == openSession {
		for _, entry := range s.all {
			s.move(entry)
		}
	}
	s.syncMoved()
	req.ReplicaState.Epoch, req.MaxWaitMillis = int64(s.fetcher.m.brokerEpoch()), s.maxWaitMillis
	if len(s.joining) > 0 {
		req.MaxWaitMillis = 0
	}
	s.nameMoved()
	s.nameForgotten()
	return req
}

func (s *fetcherSession) nameForgotten() {
	req := &s.req
	req.ForgottenTopics = nil
	for _, id := range s.forgotten {
		if entry := s.all[id]; req.SessionEpoch == openSession || entry != nil && !entry.resting {
			continue
		}
		if n := len(req.ForgottenTopics); n == 0 || req.ForgottenTopics[n-1].TopicID != id.Topic {
			req.ForgottenTopics = append(req.ForgottenTopics, kmsg.FetchRequestForgottenTopic{TopicID: id.Topic})
		}
		topic := &req.ForgottenTopics[len(req.ForgottenTopics)-1]
		topic.Partitions = append(topic.Partitions, id.Index)
	}
	s.forgotten = nil
}

// syncMoved syncs the logs whose flush settings ask for it. A fetch offset is the
// follower's acknowledgement of all that is below it.
func (s *fetcherSession) syncMoved() {
	var due []*followed
	for _, entry := range s.moved {
		if !entry.resting && entry.partition.log.SyncDue() {
			due = append(due, entry)
		}
	}
	if len(due) == 0 {
		return
	}
	s.fetcher.guest.Leave()
	failures := make([]error, len(due))
	var group errgroup.Group
	group.SetLimit(concurrentSyncs)
	for i, entry := range due {
		group.Go(func() error {
			_, failures[i] = entry.partition.log.Sync()
			return failures[i]
		})
	}
	if group.Wait() == nil {
		return
	}
	for i, err := range failures {
		if err != nil {
			s.rest(due[i], err)
		}
	}
}

func (s *fetcherSession) nameMoved() {
	req := &s.req
	req.Topics, s.partitions = req.Topics[:0], s.partitions[:0]
	if cap(s.partitions) < len(s.moved) || cap(s.partitions) > 4*len(s.moved)+keptFindings {
		req.Topics, s.partitions = nil, make([]kmsg.FetchRequestTopicPartition, 0, len(s.moved))
	}
	for _, entry := range s.moved {
		if entry.moved = false; entry.resting {
			continue
		}
		log := entry.partition.log
		id := log.ID().Partition
		entry.asked.offset = log.End()
		asked := kmsg.NewFetchRequestTopicPartition()
		asked.Partition, asked.PartitionMaxBytes = id.Index, s.partitionMaxBytes
		if entry.starved = log.Full() != nil; entry.starved {
			asked.PartitionMaxBytes = 1
		}
		asked.CurrentLeaderEpoch, asked.LastFetchedEpoch = int32(entry.asked.epoch), int32(log.LastBatchEpoch())
		asked.FetchOffset, asked.LogStartOffset = int64(entry.asked.offset), entry.partition.syncedStart.Load()
		s.partitions = append(s.partitions, asked)
		if len(req.Topics) == 0 || req.Topics[len(req.Topics)-1].TopicID != id.Topic {
			req.Topics = append(req.Topics, kmsg.FetchRequestTopic{TopicID: id.Topic})
		}
		topic := &req.Topics[len(req.Topics)-1]
		topic.Partitions = s.partitions[len(s.partitions)-len(topic.Partitions)-1:]
	}
	clear(s.moved)
	s.moved = s.moved[:0]
}

// apply hands each partition its part of the leader's reply.
func (s *fetcherSession) apply(resp *kmsg.FetchResponse) error {
	if err := wire.ErrorFor(resp.ErrorCode, nil); err != nil {
		return err
	}
	if s.req.SessionID = resp.SessionID; resp.SessionID != 0 {
		s.req.SessionEpoch = nextSessionEpoch(s.req.SessionEpoch)
	}
	w, now := newWakeups(), time.Now()
	defer w.run()
	for i := range resp.Topics {
		topic := &resp.Topics[i]
		for j := range topic.Partitions {
			reply := &topic.Partitions[j]
			entry := s.all[metadata.PartitionID{Topic: topic.TopicID, Index: reply.Partition}]
			if entry == nil || entry.resting {
				continue
			}
			if err := s.applyTo(w, entry, reply, now); errors.Is(err, errLeaderSilent) {
				return err
			} else if err != nil {
				s.rest(entry, err)
			}
		}
	}
	return nil
}

// applyTo gives one partition its reply, and has the next request name it if it has moved.
func (s *fetcherSession) applyTo(w *wakeups, entry *followed, reply *kmsg.FetchResponseTopicPartition, now time.Time) error {
	p := entry.partition
	err := p.replicate(w, entry.asked, reply, now)
	if errors.Is(err, errDoubtful) {
		err = p.replicateVouched(w, entry.asked, reply, s.fetcher.askForBatches)
	} else if errors.Is(err, kerr.OffsetMovedToTieredStorage) {
		err = p.restartAtTail(entry.asked, s.fetcher)
	}
	if err != nil {
		return err
	}
	entry.backoff = 0
	if p.throttled.Load() {
		s.account(entry, now, reply)
	}
	if p.log.End() != entry.asked.offset || reply.DivergingEpoch.EndOffset >= 0 || entry.starved && p.log.Full() == nil {
		s.move(entry)
	}
	return nil
}
