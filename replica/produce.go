package replica

import (
	"cmp"
	"errors"
	"slices"
	"sync/atomic"
	"time"

	"github.com/twmb/franz-go/pkg/kerr"

	"github.com/kontiki-log/kontiki/internal/batch"
	"github.com/kontiki-log/kontiki/internal/config"
	"github.com/kontiki-log/kontiki/internal/reactor"
	"github.com/kontiki-log/kontiki/internal/wire"
	"github.com/kontiki-log/kontiki/logstore"
	"github.com/kontiki-log/kontiki/metadata"
)

// Write is one batch for one partition and, once it is settled, what became of it.
type Write struct {
	TopicPartition
	// Records is the client's batch. It is changed in place, and is not needed
	// after ProduceOptions.Appended has been called.
	Records []byte

	// Err is the refusal. After a timeout or a change of leader, the batch may
	// have been stored all the same.
	Err error
	// Offset is that of the first record.
	Offset   logstore.Offset
	LogStart logstore.Offset
	// AppendTime is -1 unless the topic stamps records with the broker's time.
	AppendTime int64
}

// ProduceOptions apply to all writes of one request.
type ProduceOptions struct {
	// Replicated waits for every in-sync replica (acks=all), not the leader alone.
	Replicated bool
	// Unanswered says that the producer is told nothing (acks=0).
	Unanswered bool
	Timeout    time.Duration
	AllowZstd  bool
	// Transaction is set for a request with a transactional ID.
	Transaction Transaction
	// Appended is called, from any goroutine, once every batch is in its log or refused, before Done.
	Appended func()
	// Done is called once, from any goroutine, when every Write is settled.
	Done func()
	// Then, if set, is given the answering of the fetches that the writes end, so that other writes can join them.
	Then func(reactor.Sequel)
}

// A request's batches may expand to the limit for one batch, and beyond that to
// ordinaryExpansion times their size.
const ordinaryExpansion = 32

// produce is a request that waits for replicas or for the disk.
type produce struct {
	ProduceOptions
	writes    []pendingWrite
	pending   atomic.Int32
	timer     *time.Timer
	allowance int // bytes that its batches may still expand to
	held      []heldWrite
	doubted   bool // it asks for the leader's word alone, and the metadata is old
}

type pendingWrite struct {
	request   *produce
	result    *Write
	partition *partition
	next      logstore.Offset // the offset after the batch
}

func newProduce(results []Write, o ProduceOptions) *produce {
	request := &produce{ProduceOptions: o, writes: make([]pendingWrite, len(results))}
	// The extra one keeps the request from completing before it is set up.
	request.pending.Store(int32(len(results)) + 1)
	for i := range results {
		request.writes[i].request, request.writes[i].result = request, &results[i]
	}
	return request
}

// Produce appends each batch to the partition that this broker leads. It does not
// wait for replication, or for a transaction's coordinator.
func (m *Manager) Produce(writes []Write, o ProduceOptions) {
	w, now := newWakeups(), time.Now()
	request := newProduce(writes, o)
	request.doubted = !o.Replicated && !o.Unanswered && m.inDoubt(now)
	request.allowance = m.maxExpandedBytes
	refused := o.Transaction.checkProducers(writes)
	for i := range writes {
		request.allowance += ordinaryExpansion * len(writes[i].Records)
		write, err := &request.writes[i], refused
		if err == nil {
			err = m.write(w, write, now)
		}
		if err != nil {
			w.finish(write, translate(err))
		}
	}
	if len(request.held) == 0 {
		request.await(w)
		w.runBy(o.Then)
		return
	}
	w.run()
	request.enlist()
}

// await follows the request's last append.
func (r *produce) await(w *wakeups) {
	r.Appended()
	if r.pending.Load() > 1 {
		r.timer = time.AfterFunc(r.Timeout, r.expire)
	}
	w.release(r)
}

func (m *Manager) write(w *wakeups, write *pendingWrite, now time.Time) error {
	p, err := m.find(write.result.TopicPartition)
	if err != nil {
		return err
	}
	if name := p.log.ID().Name; metadata.IsInternalTopic(name) {
		return wire.Errorf(kerr.InvalidTopicException, "%s is an internal topic, which clients cannot write to", name)
	}
	settings := p.settings.Load()
	compression, recompress := compressionOf(settings)
	valid, invalid := batch.Validate(write.result.Records, batch.Rules{
		MaxRecordBytes:     settings.MaxDecompressedMessageBytes,
		RequireKeys:        settings.Compact,
		Recompress:         recompress,
		Compression:        compression,
		MaxBytes:           settings.MaxMessageBytes,
		MaxExpandedBytes:   m.maxExpandedBytes,
		Now:                now,
		LogAppendTime:      settings.LogAppendTime,
		TimestampBeforeMax: settings.TimestampBeforeMax,
		TimestampAfterMax:  settings.TimestampAfterMax,
		AllowZstd:          write.request.AllowZstd,
		Allowance:          &write.request.allowance,
	})

	p.mu.Lock()
	defer p.mu.Unlock()
	if invalid != nil {
		return cmp.Or(p.acceptsWrites(write.request.Replicated), invalid)
	}
	if valid.IsTransactional() && p.leader != nil {
		if held, err := p.hold(write, valid, now); held || err != nil {
			return err
		}
	}
	return p.store(w, write, valid, now)
}

// store appends a valid batch, and leaves its write waiting. It needs the lock.
func (p *partition) store(w *wakeups, write *pendingWrite, valid batch.Batch, now time.Time) error {
	if err := p.acceptsWrites(write.request.Replicated); err != nil {
		return err
	}
	if valid.ProducerID() >= 0 {
		if err := p.checkSequencesKnown(); err != nil {
			return err
		}
	}
	appended, err := p.log.Append(valid, write.request.Transaction.Version, p.epoch, now)
	if errors.Is(err, logstore.ErrOutOfOrderSequence) {
		return cmp.Or(p.doubtLoss(now), err)
	} else if err != nil {
		return err
	}
	if !appended.Duplicate {
		p.traffic.produced(valid)
	}
	write.result.Offset, write.result.LogStart, write.result.AppendTime = appended.First, p.first(), -1
	if valid.IsLogAppendTime() {
		write.result.AppendTime = appended.Timestamp
	}
	// A duplicate waits too: the original may be on this broker alone.
	p.awaitReplicas(w, write, appended.Next, now)
	return nil
}

// awaitReplicas leaves a write waiting for the offsets below next.
func (p *partition) awaitReplicas(w *wakeups, write *pendingWrite, next logstore.Offset, now time.Time) {
	write.partition, write.next = p, next
	p.leader.waiters = append(p.leader.waiters, write)
	if write.request.doubted {
		p.m.doubted.Store(p.log.ID().Partition, p)
	}
	p.notify(w, grew)
	p.noteAppend(w, now)
}

// compressionOf is how a topic stores batches, unless it leaves that to the producer.
func compressionOf(settings *config.Topic) (c batch.Compression, imposed bool) {
	switch settings.Compression {
	case "uncompressed":
		return batch.Compression{Codec: batch.None}, true
	case "gzip":
		return batch.Compression{Codec: batch.Gzip, Level: settings.GzipLevel}, true
	case "snappy":
		return batch.Compression{Codec: batch.Snappy}, true
	case "lz4":
		return batch.Compression{Codec: batch.LZ4, Level: settings.LZ4Level}, true
	case "zstd":
		return batch.Compression{Codec: batch.Zstd, Level: settings.ZstdLevel}, true
	}
	return c, false
}

func (p *partition) acceptsWrites(replicated bool) error {
	if err := p.checkRole(metadata.NoLeaderEpoch, true); err != nil {
		return err
	}
	if replicated && p.leader.UnderMinISR() {
		return p.tooFewReplicas(kerr.NotEnoughReplicas)
	}
	return nil
}

func (p *partition) tooFewReplicas(kind *kerr.Error) error {
	size, minimum := p.leader.InSync()
	return wire.Errorf(kind, "%v has %d in-sync replicas, and min.insync.replicas is %d", p, size, minimum)
}

// noteAppend tells the leader's state of the log's end, and starts a sync if the
// topic's flush settings ask for one.
func (p *partition) noteAppend(w *wakeups, now time.Time) {
	p.carryOut(w, p.leader.Appended(now, p.log.End(), p.log.SyncDue()))
	p.startSync()
}

func (p *partition) startSync() {
	if leader := p.leader; leader.AwaitsSync() && !leader.syncing {
		leader.syncing = true
		p.m.workers.Go(func() { p.syncFor(leader) })
	}
}

// syncFor syncs until no append waits. All that arrive during one sync share the next.
func (p *partition) syncFor(leader *leadership) {
	for again := true; again; {
		synced, err := p.log.Sync()
		p.locked(func(w *wakeups) {
			if again = false; p.leader != leader {
				return
			}
			if err != nil {
				for _, write := range leader.waiters {
					w.finish(write, translate(err))
				}
				leader.waiters = nil
			} else {
				p.carryOut(w, leader.Synced(time.Now(), synced))
				again = leader.AwaitsSync()
			}
			leader.syncing = again
		})
	}
}

// releaseWaiters settles the writes whose fate is known. The high watermark
// stands still below the minimum ISR, so passing a batch proves enough copies.
func (p *partition) releaseWaiters(w *wakeups) {
	leader := p.leader
	leader.waiters = slices.DeleteFunc(leader.waiters, func(write *pendingWrite) bool {
		replicated := write.request.Replicated
		switch {
		case write.next <= leader.HighWatermark(), !replicated && write.next <= leader.Stored() && p.standsBy(write):
			w.finish(write, nil)
		case replicated && leader.UnderMinISR():
			w.finish(write, p.tooFewReplicas(kerr.NotEnoughReplicasAfterAppend))
		default:
			return false
		}
		return true
	})
}

func (r *produce) expire() {
	for i := range r.writes {
		write := &r.writes[i]
		p := write.partition
		if p == nil {
			continue
		}
		p.locked(func(w *wakeups) {
			if p.leader == nil {
				return
			}
			if at := slices.Index(p.leader.waiters, write); at >= 0 {
				p.leader.waiters = slices.Delete(p.leader.waiters, at, at+1)
				w.finish(write, wire.Errorf(kerr.RequestTimedOut,
					"%v: the batch is in the leader's log, but was not confirmed within %v", p, r.Timeout))
			}
		})
	}
}

func (r *produce) complete() {
	if r.timer != nil {
		r.timer.Stop()
	}
	r.Done()
}
