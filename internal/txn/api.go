package txn

import (
	"cmp"
	"errors"
	"slices"
	"sync/atomic"
	"time"

	"github.com/twmb/franz-go/pkg/kerr"
	"github.com/twmb/franz-go/pkg/kmsg"

	"github.com/kontiki-log/kontiki/internal/config"
	"github.com/kontiki-log/kontiki/internal/coordinator"
	"github.com/kontiki-log/kontiki/internal/wire"
	"github.com/kontiki-log/kontiki/metadata"
)

// The first versions of requests in which something holds.
const (
	initKnowsFenced   = 4
	othersKnowFenced  = 2
	addBetweenBrokers = 4
	endBumps          = 5
)

// freshFor is how long after a transaction's last change a write is verified from memory. Most come
// that soon, which is too soon for a producer to give one up and have a new coordinator abort.
const freshFor = 100 * time.Millisecond

// codeFor gives clients from before PRODUCER_FENCED the code that they know.
func codeFor(err error, knowsFenced bool) int16 {
	if !knowsFenced && errors.Is(err, kerr.ProducerFenced) {
		return kerr.InvalidProducerEpoch.Code
	}
	return wire.Code(err)
}

// InitProducer serves InitProducerId for a request that has a transactional ID.
func (s *Service) InitProducer(c Caller, req *kmsg.InitProducerIDRequest) {
	name, claim := *req.TransactionalID, producer{req.ProducerID, req.ProducerEpoch}
	answer := func(p producer, err error) {
		s.explain(kmsg.InitProducerID, name, err)
		c.Reply(&kmsg.InitProducerIDResponse{ErrorCode: codeFor(err, req.Version >= initKnowsFenced), ProducerID: p.id, ProducerEpoch: p.epoch})
	}
	if err := cmp.Or(checkID(name), s.checkTimeout(req.TransactionTimeoutMillis)); err != nil {
		answer(nobody, err)
		return
	}
	s.serve(name, &request{patience: clientPatience, answer: answer, decide: func(m *machine, step *coordinator.Step, e *entry) (producer, error) {
		return m.initProducer(step, e, claim, req.TransactionTimeoutMillis)
	}})
}

func (s *Service) checkTimeout(millis int32) error {
	if limit := config.TransactionMaxTimeout.Get(s.config).Milliseconds(); millis <= 0 || int64(millis) > limit {
		return wire.Errorf(kerr.InvalidTransactionTimeout, "transaction.timeout.ms is %d; it must be from 1 to transaction.max.timeout.ms, which is %d", millis, limit)
	}
	return nil
}

// End serves EndTxn. The request's version tells the protocol, whatever the cluster's level is by now.
func (s *Service) End(c Caller, req *kmsg.EndTxnRequest) {
	p := producer{req.ProducerID, req.ProducerEpoch}
	s.serve(req.TransactionalID, &request{
		patience: clientPatience,
		decide: func(m *machine, step *coordinator.Step, e *entry) (producer, error) {
			if req.Version >= endBumps {
				return m.endBumping(step, e, p, req.Commit)
			}
			return nobody, m.endPlain(step, e, p, req.Commit)
		},
		answer: func(next producer, err error) {
			s.explain(kmsg.EndTxn, req.TransactionalID, err)
			c.Reply(&kmsg.EndTxnResponse{ErrorCode: codeFor(err, req.Version >= othersKnowFenced), ProducerID: next.id, ProducerEpoch: next.epoch})
		},
	})
}

// AddOffsets serves AddOffsetsToTxn, given the partition that holds the group's offsets.
func (s *Service) AddOffsets(c Caller, req *kmsg.AddOffsetsToTxnRequest, topic string, index int32) {
	s.serve(req.TransactionalID, &request{
		patience: clientPatience,
		decide: func(m *machine, step *coordinator.Step, e *entry) (producer, error) {
			return nobody, m.add(step, e, producer{req.ProducerID, req.ProducerEpoch}, partitionSet{{topic, index}}, 0)
		},
		answer: func(_ producer, err error) {
			s.explain(kmsg.AddOffsetsToTxn, req.TransactionalID, err)
			c.Reply(&kmsg.AddOffsetsToTxnResponse{ErrorCode: codeFor(err, req.Version >= othersKnowFenced)})
		},
	})
}

// An addition asks that partitions be, or become, part of a transaction.
type addition struct {
	name string
	producer
	partitions partitionSet
	verifyOnly bool
	// version is that of the transaction protocol.
	version int16
}

// AddPartitions serves AddPartitionsToTxn: a client's up to version 3, and a broker's from then on.
func (s *Service) AddPartitions(c Caller, req *kmsg.AddPartitionsToTxnRequest) {
	if req.Version < addBetweenBrokers {
		a := addition{name: req.TransactionalID, producer: producer{req.ProducerID, req.ProducerEpoch}, partitions: flatten(req.Topics)}
		s.addPartitions(a, func(errs []error) {
			c.Reply(&kmsg.AddPartitionsToTxnResponse{Topics: clientResults(a.partitions, errs, req.Version >= othersKnowFenced)})
		})
		return
	}
	resp := &kmsg.AddPartitionsToTxnResponse{Transactions: make([]kmsg.AddPartitionsToTxnResponseTransaction, len(req.Transactions))}
	if len(req.Transactions) == 0 {
		c.Reply(resp)
	}
	var open atomic.Int64
	open.Store(int64(len(req.Transactions)))
	for i, t := range req.Transactions {
		a := addition{t.TransactionalID, producer{t.ProducerID, t.ProducerEpoch}, flatten(t.Topics), t.VerifyOnly, bumping}
		s.addPartitions(a, func(errs []error) {
			resp.Transactions[i] = kmsg.AddPartitionsToTxnResponseTransaction{TransactionalID: a.name, Topics: brokerResults(a.partitions, errs)}
			if open.Add(-1) == 0 {
				c.Reply(resp)
			}
		})
	}
}

func clientResults(partitions partitionSet, errs []error, knowsFenced bool) (topics []kmsg.AddPartitionsToTxnResponseTopic) {
	for i, p := range partitions {
		if i == 0 || p.topic != partitions[i-1].topic {
			topics = append(topics, kmsg.AddPartitionsToTxnResponseTopic{Topic: p.topic})
		}
		t := &topics[len(topics)-1]
		t.Partitions = append(t.Partitions, kmsg.AddPartitionsToTxnResponseTopicPartition{Partition: p.index, ErrorCode: codeFor(errs[i], knowsFenced)})
	}
	return topics
}

func brokerResults(partitions partitionSet, errs []error) (topics []kmsg.AddPartitionsToTxnResponseTransactionTopic) {
	for _, t := range clientResults(partitions, errs, true) {
		results := make([]kmsg.AddPartitionsToTxnResponseTransactionTopicPartition, len(t.Partitions))
		for i, p := range t.Partitions {
			results[i] = kmsg.AddPartitionsToTxnResponseTransactionTopicPartition(p)
		}
		topics = append(topics, kmsg.AddPartitionsToTxnResponseTransactionTopic{Topic: t.Topic, Partitions: results})
	}
	return topics
}

// addPartitions calls done with an error or nil for each partition, maybe under the runtime's locks.
func (s *Service) addPartitions(a addition, done func([]error)) {
	if errs := unknownIn(s.courier.image.Load(), a.partitions); errs != nil {
		done(errs)
		return
	}
	var included partitionSet
	var age time.Duration
	s.serve(a.name, &request{
		patience: s.patienceFor(a),
		routine: func() bool {
			return len(included) > 0 && age.Abs() < freshFor && len(a.partitions.without(included)) == 0
		},
		decide: func(m *machine, step *coordinator.Step, e *entry) (_ producer, err error) {
			if a.verifyOnly {
				included, err = e.verify(a.producer)
				age = step.Now.Sub(time.UnixMilli(e.updated))
				return nobody, err
			}
			return nobody, m.add(step, e, a.producer, a.partitions, a.version)
		},
		answer: func(_ producer, err error) {
			s.explain(kmsg.AddPartitionsToTxn, a.name, err)
			errs := make([]error, len(a.partitions))
			for i, p := range a.partitions {
				if errs[i] = err; err == nil && a.verifyOnly && !included.has(p) {
					errs[i] = kerr.TransactionAbortable
				}
			}
			done(errs)
		},
	})
}

// patienceFor is short for a broker, whose request may carry those of other producers.
func (s *Service) patienceFor(a addition) time.Duration {
	if a.version >= bumping {
		return config.AddPartitionsWait.Get(s.config)
	}
	return clientPatience
}

// unknownIn returns nil if all partitions exist. Otherwise none is added, and it says why for each.
func unknownIn(img *metadata.Image, partitions partitionSet) []error {
	if !slices.ContainsFunc(partitions, func(p partition) bool { return p.in(img) == nil }) {
		return nil
	}
	errs := make([]error, len(partitions))
	for i, p := range partitions {
		if errs[i] = kerr.OperationNotAttempted; p.in(img) == nil {
			errs[i] = kerr.UnknownTopicOrPartition
		}
	}
	return errs
}
