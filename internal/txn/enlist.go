package txn

import (
	"context"
	"errors"
	"slices"

	"github.com/twmb/franz-go/pkg/kerr"
	"github.com/twmb/franz-go/pkg/kmsg"

	"github.com/kontiki-log/kontiki/internal/coordinator"
	"github.com/kontiki-log/kontiki/internal/wire"
	"github.com/kontiki-log/kontiki/metadata"
)

// An enlistment is a partition leader's question to a transaction's coordinator.
type enlistment struct {
	addition
	// home is the partition that holds the transaction's state.
	home partition
	// done takes a result for each of the addition's partitions.
	done func([]error)
}

func (e *enlistment) transactionalID() string { return e.name }
func (e *enlistment) awaits() partitionSet    { return partitionSet{e.home} }
func (e *enlistment) bytes() int {
	return coordinator.RecordOverhead + len(e.name) + e.partitions.storedBytes()
}

func (e *enlistment) fail(err error) { e.done(slices.Repeat([]error{err}, len(e.partitions))) }

func unreachable(cause error) error {
	return wire.Errorf(kerr.CoordinatorNotAvailable, "the transaction's coordinator cannot be asked: %v", cause)
}

// Enlist asks the coordinator of a transactional ID, on whichever broker, to add
// partitions to the producer's transaction or, unless add, whether they are in it (KIP-890).
// It calls done once, under no lock and maybe before it returns, with a result for each partition.
// It must not be called from a coordinator's step or reply.
func (s *Service) Enlist(name string, producerID int64, epoch int16, ids []metadata.PartitionID, add bool, done func([]error)) {
	if !add && !s.verifying.Load() {
		done(make([]error, len(ids)))
		return
	}
	img := s.courier.image.Load()
	asked := make([]partition, len(ids))
	for i, id := range ids {
		// One that has just been created or deleted stays nameless, and so unknown to the coordinator.
		if topic := img.TopicByID(id.Topic); topic != nil {
			asked[i] = partition{topic.Name, id.Index}
		}
	}
	e := &enlistment{addition: addition{name, producer{producerID, epoch}, setOf(slices.Clone(asked)), !add, bumping}}
	e.done = func(results []error) {
		errs := make([]error, len(asked))
		for i, p := range asked {
			at, _ := slices.BinarySearchFunc(e.partitions, p, comparePartitions)
			if errs[i] = results[at]; errors.Is(errs[i], kerr.OperationNotAttempted) {
				errs[i] = kerr.UnknownTopicOrPartition // A producer retries this one.
			}
		}
		done(errs)
	}
	if err := s.sendToCoordinator(img, e); err != nil {
		e.fail(err)
	}
}

func (s *Service) sendToCoordinator(img *metadata.Image, e *enlistment) error {
	if err := checkID(e.name); err != nil {
		return err
	}
	topic := img.Topic(Topic)
	if topic == nil {
		return unreachable(errors.New(Topic + " does not exist"))
	}
	e.home = partition{Topic, coordinator.PartitionFor(e.name, topic.PartitionCount())}
	switch leader := topic.Partition(e.home.index).Leader; leader {
	case metadata.NoBroker:
		return unreachable(errors.New("its partition of " + Topic + " has no leader"))
	case metadata.BrokerID(s.config.NodeID):
		s.addPartitions(e.addition, func(errs []error) {
			// Once the Service has closed there are no more steps, and so no locks to get away from.
			if !s.crew.start(func() { e.done(errs) }) {
				e.done(errs)
			}
		})
	default:
		if err := s.askers.post(leader, e); err != nil {
			return unreachable(err)
		}
	}
	return nil
}

func ask(ctx context.Context, to Peer, batch []*enlistment) {
	req := &kmsg.AddPartitionsToTxnRequest{Transactions: make([]kmsg.AddPartitionsToTxnRequestTransaction, len(batch))}
	for i, e := range batch {
		req.Transactions[i] = kmsg.AddPartitionsToTxnRequestTransaction{
			TransactionalID: e.name, ProducerID: e.id, ProducerEpoch: e.epoch, VerifyOnly: e.verifyOnly,
			Topics: byTopic[kmsg.AddPartitionsToTxnRequestTransactionTopic](e.partitions),
		}
	}
	answer, err := to.Do(ctx, req)
	results := map[string][]kmsg.AddPartitionsToTxnResponseTransactionTopic{}
	if err == nil {
		resp := answer.(*kmsg.AddPartitionsToTxnResponse)
		err = wire.ErrorFor(resp.ErrorCode, nil)
		for _, t := range resp.Transactions {
			results[t.TransactionalID] = t.Topics
		}
	}
	for _, e := range batch {
		if err != nil {
			e.fail(unreachable(err))
		} else {
			e.done(e.read(results[e.name]))
		}
	}
}

var errLeftOut = unreachable(errNotAnswered)

func (e *enlistment) read(topics []kmsg.AddPartitionsToTxnResponseTransactionTopic) []error {
	errs := slices.Repeat([]error{errLeftOut}, len(e.partitions))
	for _, t := range topics {
		for _, p := range t.Partitions {
			if at, asked := slices.BinarySearchFunc(e.partitions, partition{t.Topic, p.Partition}, comparePartitions); asked {
				errs[at] = wire.ErrorFor(p.ErrorCode, nil)
			}
		}
	}
	return errs
}
