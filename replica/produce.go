package replica

import (
	"cmp"
	"errors"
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
	Offset logstore.Offset
	// LogStart is the first offset that a consumer can read.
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
	// Timeout bounds the wait for replicas and for the disk.
	Timeout time.Duration
	// AllowZstd is false before version 7 of Produce (KIP-110).
	AllowZstd bool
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

// A pendingWrite is one Write of a produce. While it waits it is among its leader's waiters.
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

// write validates a batch with no lock held, and then stores it or holds it for its transaction's coordinator.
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
