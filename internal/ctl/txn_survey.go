package ctl

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"maps"
	"slices"
	"time"

	"github.com/twmb/franz-go/pkg/kmsg"
)

// openWrite names the part of a transaction that is open on one partition.
type openWrite struct {
	topicPartition
	producerID, firstOffset int64
}

func (w openWrite) compare(other openWrite) int {
	return cmp.Or(w.topicPartition.compare(other.topicPartition), cmp.Compare(w.firstOffset, other.firstOffset))
}

// openWrites has what each partition's leader says of the producer.
type openWrites map[openWrite]kmsg.DescribeProducersResponseTopicPartitionActiveProducer

func (o openWrites) selection() selection {
	s := make(selection)
	for w := range o {
		s[w.Topic] = append(s[w.Topic], w.Partition)
	}
	return s
}

// findOpenWrites asks the leaders of the chosen partitions, or of all, each of which may be silent for patience.
// An error beside the result names those that did not answer.
func (a admin) findOpenWrites(ctx context.Context, chosen selection, patience time.Duration) (openWrites, error) {
	topics, err := a.describeTopics(ctx, slices.Collect(maps.Keys(chosen))...)
	if err != nil {
		return nil, err
	}
	silent := make(map[topicPartition]bool)
	req := kmsg.NewPtrDescribeProducersRequest()
	for _, t := range topics {
		topic := kmsg.DescribeProducersRequestTopic{Topic: t.Name}
		for _, p := range t.Partitions {
			if tp := (topicPartition{t.Name, p.Partition}); len(chosen) == 0 || chosen.has(tp) {
				if silent[tp] = true; p.Leader != nil { // The client would wait for a missing leader.
					topic.Partitions = append(topic.Partitions, p.Partition)
				}
			}
		}
		if len(topic.Partitions) > 0 {
			req.Topics = append(req.Topics, topic)
		}
	}
	open := make(openWrites)
	ctx, cancel := context.WithTimeout(ctx, patience)
	defer cancel()
	for _, shard := range a.raw.RequestSharded(ctx, req) {
		if shard.Err == nil {
			open.add(shard.Resp.(*kmsg.DescribeProducersResponse), silent)
		}
	}
	if len(silent) > 0 {
		first := slices.MinFunc(slices.Collect(maps.Keys(silent)), topicPartition.compare)
		err = fmt.Errorf("transactions may hang unseen on %s whose leader did not answer, such as %s; see `kctl cluster health`",
			count(len(silent), "partition"), first.name())
	}
	return open, err
}

func (o openWrites) add(resp *kmsg.DescribeProducersResponse, silent map[topicPartition]bool) {
	for _, t := range resp.Topics {
		for _, p := range t.Partitions {
			tp := topicPartition{t.Topic, p.Partition}
			if p.ErrorCode == 0 {
				delete(silent, tp)
			}
			for _, producer := range p.ActiveProducers {
				if producer.CurrentTxnStartOffset >= 0 {
					o[openWrite{tp, producer.ProducerID, producer.CurrentTxnStartOffset}] = producer
				}
			}
		}
	}
}

// txnSurvey sets what the coordinators say beside what the partitions do.
type txnSurvey struct {
	// known are the transactional IDs in order, and stray what no coordinator was found to claim, a partition each.
	known, stray []*transaction
	// incomplete says what could not be learned.
	incomplete error
}

// surveyTransactions looks at every partition and every transactional ID.
func (a admin) surveyTransactions(ctx context.Context, patience time.Duration) txnSurvey {
	open, unseen := a.findOpenWrites(ctx, nil, patience)
	s := a.attribute(ctx, open, nil, patience)
	s.incomplete = cmp.Or(s.incomplete, unseen)
	return s
}

// attribute finds whose the writes are, among the IDs of these producers or among all. A write hangs (KIP-664) if its
// coordinator does not claim it, and it is open both before and after the coordinator is asked. Age is no part of the test.
func (a admin) attribute(ctx context.Context, open openWrites, producers []int64, patience time.Duration) (s txnSurvey) {
	s.known, s.incomplete = a.askCoordinators(ctx, producers)
	owners := make(map[int64]*transaction)
	for _, t := range s.known {
		owners[t.ProducerID] = t
	}
	suspects := make(openWrites)
	for w, producer := range open {
		if owner := owners[w.producerID]; owner == nil || !owner.claim(w) {
			suspects[w] = producer
		}
	}
	if len(suspects) == 0 {
		return s
	}
	// A coordinator that was silent may have used up the time.
	ctx, cancel := context.WithTimeout(context.WithoutCancel(ctx), patience)
	defer cancel()
	still, unseen := a.findOpenWrites(ctx, suspects.selection(), patience)
	for _, w := range slices.SortedFunc(maps.Keys(suspects), openWrite.compare) {
		producer, isOpen := still[w]
		if !isOpen {
			continue
		}
		t := &transaction{State: txnHanging, ProducerID: w.producerID, ProducerEpoch: int16(suspects[w].ProducerEpoch), AgeMillis: ageOf(producer.LastTimestamp),
			Partitions: []txnPartition{{w.topicPartition, &w.firstOffset}}, owner: owners[w.producerID], coordinatorEpoch: producer.CoordinatorEpoch}
		if t.owner != nil {
			t.ID = t.owner.ID
		} else if s.incomplete != nil {
			t.State = txnUnknown
		}
		s.stray = append(s.stray, t)
	}
	s.incomplete = cmp.Or(s.incomplete, unseen)
	return s
}

var errEmptyTransactionalID = errors.New("the transactional ID is empty")

// of returns an ID's state, followed by whatever of its producer hangs.
func (s txnSurvey) of(id string) ([]*transaction, error) {
	found := slices.DeleteFunc(slices.Concat(s.known, s.stray), func(t *transaction) bool { return t.ID == nil || *t.ID != id })
	switch {
	case id == "":
		return nil, errEmptyTransactionalID
	case len(found) > 0:
		return found, nil
	case s.incomplete != nil:
		return nil, fmt.Errorf("transactional ID %q was not found: %w", id, s.incomplete)
	}
	return nil, fmt.Errorf("transactional ID %q does not exist; see `kctl txn list`", id)
}
