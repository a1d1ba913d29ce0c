package group

import (
	"cmp"

	"github.com/twmb/franz-go/pkg/kerr"
	"github.com/twmb/franz-go/pkg/kmsg"

	"github.com/kontiki-log/kontiki/internal/batch"
	"github.com/kontiki-log/kontiki/internal/config"
	"github.com/kontiki-log/kontiki/internal/coordinator"
	"github.com/kontiki-log/kontiki/internal/wire"
	"github.com/kontiki-log/kontiki/metadata"
)

// The first versions of TxnOffsetCommit that do or understand something.
const (
	txnCommitLoadingVersion   = 2 // COORDINATOR_LOAD_IN_PROGRESS
	txnCommitAbortableVersion = 4 // TRANSACTION_ABORTABLE
	txnCommitAddingVersion    = 5 // adds the partition to the transaction (KIP-890)
	txnCommitTopicIDsVersion  = 6 // also GROUP_ID_NOT_FOUND and STALE_MEMBER_EPOCH
)

// Transaction names a producer's present transaction.
type Transaction struct {
	ID            string
	ProducerID    int64
	ProducerEpoch int16
}

// A txnCommit is one TxnOffsetCommit on its way. It is checked as an OffsetCommit is.
type txnCommit struct {
	commit
	service *Service
	client  Caller
	version int16
	txn     Transaction

	// guard is good only for the machine that gave it.
	guard   coordinator.Guard
	machine *machine
}

// CommitInTransaction serves TxnOffsetCommit. Unlike the other requests, it may take effect after it returns.
func (s *Service) CommitInTransaction(caller Caller, req *kmsg.TxnOffsetCommitRequest) {
	c := &txnCommit{service: s, client: caller, version: req.Version, txn: Transaction{req.TransactionalID, req.ProducerID, req.ProducerEpoch}}
	c.commit = commit{caller: c, req: asPlainCommit(req)}
	var unverified *metadata.PartitionID
	c.do(func(m *machine, step *coordinator.Step, g *group) {
		var open bool
		c.machine = m
		if c.guard, open = step.Guard(req.ProducerID, req.ProducerEpoch); open {
			c.store(m, step, g)
			return
		}
		topic := step.Image.Topic(Topic)
		unverified = &metadata.PartitionID{Topic: topic.ID, Index: coordinator.PartitionFor(g.id, topic.PartitionCount())}
	})
	if unverified != nil {
		s.enlist(c.txn, *unverified, req.Version >= txnCommitAddingVersion, c.enlisted)
	}
}

// asPlainCommit picks the version of OffsetCommit that names topics and missing groups in the same way.
func asPlainCommit(req *kmsg.TxnOffsetCommitRequest) *kmsg.OffsetCommitRequest {
	plain := &kmsg.OffsetCommitRequest{
		Version: 8, Group: req.Group, Generation: req.Generation, MemberID: req.MemberID, InstanceID: req.InstanceID,
		Topics: make([]kmsg.OffsetCommitRequestTopic, len(req.Topics)),
	}
	if req.Version >= txnCommitTopicIDsVersion {
		plain.Version = 10
	}
	for i, topic := range req.Topics {
		partitions := make([]kmsg.OffsetCommitRequestTopicPartition, len(topic.Partitions))
		for j, p := range topic.Partitions {
			partitions[j] = kmsg.OffsetCommitRequestTopicPartition{Partition: p.Partition, Offset: p.Offset, LeaderEpoch: p.LeaderEpoch, Metadata: p.Metadata}
		}
		plain.Topics[i] = kmsg.OffsetCommitRequestTopic{Topic: topic.Topic, TopicID: topic.TopicID, Partitions: partitions}
	}
	return plain
}

// do runs f as a step in which some of the partitions exist, or else answers.
func (c *txnCommit) do(f func(*machine, *coordinator.Step, *group)) {
	err := c.service.doNamed(c.req.Group, func(m *machine, step *coordinator.Step, g *group) {
		if c.resolve(step.Image) == 0 {
			step.ReplyAfter(0, c.answer)
		} else {
			f(m, step, g)
		}
	})
	if err != nil {
		c.fail(err)
	}
}

func (c *txnCommit) fail(err error) {
	c.service.explain(kmsg.TxnOffsetCommit, c.req.Group, err)
	c.resolve(c.service.image.Load())
	c.answer(err)
}

func (c *txnCommit) enlisted(err error) {
	switch {
	case err != nil:
		c.fail(err)
	case c.txn.ProducerID < 0 || c.txn.ProducerEpoch < 0:
		c.fail(kerr.InvalidProducerIDMapping) // With verification off, nobody else has looked.
	default:
		c.do(c.store)
	}
}

func (c *txnCommit) store(m *machine, step *coordinator.Step, g *group) {
	c.refusal = c.apply(m, step, g)
	after := g.membersEnd
	if c.refusal == nil {
		after = max(after, g.pendingEnd)
	}
	c.service.explain(kmsg.TxnOffsetCommit, g.id, c.refusal)
	step.ReplyAfter(after, c.answer)
}

// apply makes the offsets pending, or returns an error and changes nothing.
func (c *txnCommit) apply(m *machine, step *coordinator.Step, g *group) error {
	if m != c.machine {
		return kerr.NotCoordinator
	}
	limit := config.OffsetMetadataMaxBytes.Get(step.Config)
	size, err := c.check(m, step, g, limit, true)
	if err != nil {
		return err
	}
	type write struct {
		key   topicPartition
		value committed
	}
	var writes []write
	c.write(step, g, make([]byte, 0, size), limit, func(key topicPartition, value committed) { writes = append(writes, write{key, value}) })
	if err := step.Transact(c.guard); err != nil || len(writes) == 0 {
		return err
	}
	for _, w := range writes {
		m.putPending(c.txn.ProducerID, g, w.key, w.value)
	}
	m.noteOffsets(step, g, &g.pendingEnd)
	return nil
}

// Reply turns the answer to the plain commit into the one that the client expects.
func (c *txnCommit) Reply(kmsg.Response) {
	resp := &kmsg.TxnOffsetCommitResponse{Topics: make([]kmsg.TxnOffsetCommitResponseTopic, len(c.resp.Topics))}
	for i, topic := range c.resp.Topics {
		partitions := make([]kmsg.TxnOffsetCommitResponseTopicPartition, len(topic.Partitions))
		for j, p := range topic.Partitions {
			partitions[j] = kmsg.TxnOffsetCommitResponseTopicPartition{Partition: p.Partition, ErrorCode: p.ErrorCode}
		}
		resp.Topics[i] = kmsg.TxnOffsetCommitResponseTopic{Topic: topic.Topic, TopicID: topic.TopicID, Partitions: partitions}
	}
	c.client.Reply(resp)
}

func (c *txnCommit) answer(lost error) {
	err := cmp.Or(lost, c.refusal)
	c.refusal = nil
	c.commit.answer(txnCommitError(err, c.version))
}

// txnCommitError is what a version of TxnOffsetCommit says for an error of the group, of
// the log or of the transaction's coordinator.
func txnCommitError(err error, version int16) error {
	switch wire.Code(err) {
	case kerr.ProducerFenced.Code:
		return kerr.InvalidProducerEpoch
	case kerr.UnknownTopicOrPartition.Code, kerr.NotEnoughReplicas.Code, kerr.RequestTimedOut.Code:
		return kerr.CoordinatorNotAvailable
	case kerr.NotLeaderForPartition.Code, kerr.KafkaStorageError.Code:
		return kerr.NotCoordinator
	case kerr.NetworkException.Code, kerr.CoordinatorLoadInProgress.Code:
		if version < txnCommitLoadingVersion {
			return kerr.CoordinatorNotAvailable
		}
		return kerr.CoordinatorLoadInProgress
	case kerr.TransactionAbortable.Code:
		if version < txnCommitAbortableVersion {
			return kerr.InvalidTxnState
		}
	case kerr.StaleMemberEpoch.Code:
		if version < txnCommitTopicIDsVersion {
			return kerr.IllegalGeneration
		}
	}
	return err
}

// EndTransaction writes a marker to a partition of the topic, and calls done once it has
// committed, or with the error for WriteTxnMarkers. Like a Caller, done must not call the Service.
func (s *Service) EndTransaction(partition int32, marker batch.Marker, version int16, done func(error)) {
	finish := func(err error) {
		switch wire.Code(err) {
		case kerr.NotCoordinator.Code, kerr.CoordinatorNotAvailable.Code, kerr.CoordinatorLoadInProgress.Code:
			err = kerr.NotLeaderForPartition // Its sender tries again.
		}
		done(err)
	}
	err := s.runtime.DoAt(partition, func(m *machine, step *coordinator.Step) {
		refusal := step.Stalled
		if refusal == nil {
			refusal = step.Mark(marker, version)
		}
		if refusal == nil {
			m.endTransaction(marker, func(g *group) {
				if g.pendingEnd = step.End; marker.Commit {
					g.offsetsEnd = step.End
				}
			})
		}
		// A refusal waits too: its sender gives up, so the marker that caused it must last.
		step.Reply(func(lost error) { finish(cmp.Or(lost, refusal)) })
	})
	if err != nil {
		finish(err)
	}
}
