//go:build sim

package sim

import (
	"errors"
	"slices"
	"time"

	"github.com/twmb/franz-go/pkg/kerr"
	"github.com/twmb/franz-go/pkg/kmsg"

	"github.com/kontiki-log/kontiki/internal/batch"
	"github.com/kontiki-log/kontiki/internal/txn"
)

// A dialect is how a producer speaks.
type dialect int

const (
	// bumping is transaction version 2.
	bumping dialect = iota
	// careful is version 1 with a new epoch for each transaction, which is as safe.
	careful
	// exposed is version 1 as its clients speak it.
	exposed
)

var noProducer = producerEpoch{-1, -1}

// endings are the refusals after which a producer can only abort, or start again.
var endings = []*kerr.Error{kerr.ProducerFenced, kerr.InvalidProducerEpoch, kerr.InvalidTxnState, kerr.TransactionAbortable}

// A txnProducer is one process's use of a transactional ID.
type txnProducer struct {
	*coordinated
	c           *client
	id, process string
	dialect     dialect
	timeout     time.Duration

	producerEpoch
	sequences map[place]int32
	// aborted says that it has asked for an abort in this epoch, which may come again.
	aborted bool
}

func (x *coordinated) newProducer(c *client, id, process string, d dialect) *txnProducer {
	timeout := time.Second + x.w.upTo(2*time.Second)
	return &txnProducer{coordinated: x, c: c, id: id, process: process, dialect: d, timeout: timeout, producerEpoch: noProducer}
}

// version picks the version of a request.
func (p *txnProducer) version(older, newer int16) int16 {
	if p.dialect == bumping {
		return newer
	}
	return older
}

func (p *txnProducer) become(next producerEpoch, whole bool) {
	p.w.note("%s is producer %d in epoch %d", p.process, next.id, next.epoch)
	p.book.grant(p.process, next, whole)
	p.producerEpoch, p.sequences, p.aborted = next, map[place]int32{}, false
}

// initialize gets the next epoch, or reports that the producer is fenced.
func (p *txnProducer) initialize() bool {
	req := &kmsg.InitProducerIDRequest{
		Version: 5, TransactionalID: &p.id, TransactionTimeoutMillis: int32(p.timeout.Milliseconds()),
		ProducerID: p.producerEpoch.id, ProducerEpoch: p.epoch,
	}
	resp, err := insist(p.c, p.home(txn.Topic, p.id), req, func(r *kmsg.InitProducerIDResponse) int16 { return r.ErrorCode })
	if p.expect(req, err, kerr.ProducerFenced) {
		p.become(producerEpoch{resp.ProducerID, resp.ProducerEpoch}, true)
	} else {
		p.w.count("producer fenced")
		p.producerEpoch = noProducer
	}
	return err == nil
}

func (p *txnProducer) begin() *transaction {
	return &transaction{name: p.process, by: p.producerEpoch, exposed: p.dialect == exposed}
}

// write reports whether a record was acknowledged.
func (p *txnProducer) write(t *transaction, to place) bool {
	isNew := !slices.ContainsFunc(t.entries, func(e *entry) bool { return e.place == to })
	if p.dialect != bumping && isNew && !p.addPartition(to) {
		return false
	}
	e := p.book.newEntry(t, to)
	records := batch.Build(
		batch.BuildOptions{Transactional: true, ProducerID: t.by.id, ProducerEpoch: t.by.epoch, BaseSequence: p.sequences[to]},
		batch.Record{Timestamp: time.Now().UnixMilli(), Key: []byte{e.key()}, Value: []byte(e.label())})
	p.sequences[to]++
	req := &kmsg.ProduceRequest{
		Version: p.version(11, 12), TransactionID: &p.id, Acks: -1, TimeoutMillis: 1000,
		Topics: []kmsg.ProduceRequestTopic{{Topic: to.topic, Partitions: []kmsg.ProduceRequestTopicPartition{{Partition: to.index, Records: records}}}},
	}
	resp, err := try(p.c, to, req, func(r *kmsg.ProduceResponse) int16 { return r.Topics[0].Partitions[0].ErrorCode })
	if errors.Is(err, kerr.OutOfOrderSequenceNumber) && p.book.follow(to).ledger.deletable > 0 {
		return false // A replica that was filled after the deletion never saw the earlier batches.
	}
	if isAmong(err, endings) {
		p.w.count("write refused")
	}
	if !p.expect(req, err, endings...) {
		return false
	}
	p.book.acknowledged(e, resp.Topics[0].Partitions[0].BaseOffset)
	return true
}

func (p *txnProducer) addPartition(to place) bool {
	req := &kmsg.AddPartitionsToTxnRequest{
		Version: 3, TransactionalID: p.id, ProducerID: p.producerEpoch.id, ProducerEpoch: p.epoch,
		Topics: []kmsg.AddPartitionsToTxnRequestTopic{{Topic: to.topic, Partitions: []int32{to.index}}},
	}
	_, err := try(p.c, p.home(txn.Topic, p.id), req, func(r *kmsg.AddPartitionsToTxnResponse) int16 { return r.Topics[0].Partitions[0].ErrorCode })
	return p.expect(req, err, kerr.ProducerFenced)
}

// sendOffset reports whether a member's offset is pending in the transaction.
func (p *txnProducer) sendOffset(m *member, e *entry) bool {
	if p.dialect != bumping {
		req := &kmsg.AddOffsetsToTxnRequest{Version: 3, TransactionalID: p.id, ProducerID: p.producerEpoch.id, ProducerEpoch: p.epoch, Group: m.group.name}
		_, err := try(p.c, p.home(txn.Topic, p.id), req, func(r *kmsg.AddOffsetsToTxnResponse) int16 { return r.ErrorCode })
		if !p.expect(req, err, kerr.ProducerFenced) {
			return false
		}
	}
	req := &kmsg.TxnOffsetCommitRequest{
		Version: p.version(4, 5), TransactionalID: p.id, ProducerID: p.producerEpoch.id, ProducerEpoch: p.epoch,
		Group: m.group.name, MemberID: m.id, InstanceID: m.instance, Generation: m.epoch,
		Topics: []kmsg.TxnOffsetCommitRequestTopic{{Topic: txnTopic, Partitions: []kmsg.TxnOffsetCommitRequestTopicPartition{
			{Partition: e.tenure.index, Offset: e.position, LeaderEpoch: -1, Metadata: new(e.label())},
		}}},
	}
	_, err := try(p.c, e.place, req, func(r *kmsg.TxnOffsetCommitResponse) int16 { return r.Topics[0].Partitions[0].ErrorCode })
	if !p.expect(req, err, slices.Concat(endings, evictions)...) {
		m.noteRefusal(err)
		return false
	}
	p.book.acknowledged(e, -1)
	return true
}

// end asks for an outcome, and leaves the producer ready for another transaction unless it is
// fenced. A transaction that is not whole has a write that was not acknowledged.
func (p *txnProducer) end(t *transaction, commit, whole bool) (acknowledged bool) {
	t.askedCommit = commit
	p.ambush(p.home(txn.Topic, p.id))
	req := &kmsg.EndTxnRequest{Version: p.version(4, 5), TransactionalID: p.id, ProducerID: t.by.id, ProducerEpoch: t.by.epoch, Commit: commit}
	resp, err := insist(p.c, p.home(txn.Topic, p.id), req, func(r *kmsg.EndTxnResponse) int16 { return r.ErrorCode })
	if acknowledged = p.expect(req, err, kerr.ProducerFenced, kerr.InvalidTxnState); acknowledged {
		p.w.note("%v is %s", t, fateOf(commit))
		p.w.count("transaction " + string(fateOf(commit)))
		p.book.decide(t, fateOf(commit), "the reply to EndTxn")
	}
	if p.aborted = p.aborted || !commit; acknowledged && !p.aborted {
		p.book.mustCommit(t)
	}
	switch {
	case acknowledged && p.dialect == bumping:
		p.become(producerEpoch{resp.ProducerID, resp.ProducerEpoch}, false)
	case !acknowledged || !whole || p.dialect == careful:
		p.initialize()
	}
	return acknowledged
}

// dawdle sometimes waits until the coordinator has given up on the transaction.
func (p *txnProducer) dawdle() {
	if p.rarely(3) {
		p.w.count("transaction left to time out")
		p.c.sleep(p.w.upTo(p.timeout/2) + p.timeout/2)
	}
}

// runProducer is a process that makes transactions until one commits in the calm. In the middle
// of one it may die, or go on as a zombie beside its successor.
func (x *coordinated) runProducer(s *seat, c *client, process string) {
	p := x.newProducer(c, s.name, process, dialect(x.w.rand.IntN(3)))
	for c.sleep(x.w.upTo(x.pace)) {
		if p.producerEpoch == noProducer && (s.process != process || !p.initialize()) {
			return
		}
		t, whole, calm := p.begin(), true, x.w.calm
		for range 1 + x.w.rand.IntN(3) {
			if whole = p.write(t, x.anyPlace()); !whole {
				break
			}
			if p.dawdle(); s.process == process && x.rarely(6) && x.replace(s) {
				return
			}
		}
		commit := whole && !x.rarely(25)
		if p.end(t, commit, whole) && commit && calm {
			return
		}
	}
}
