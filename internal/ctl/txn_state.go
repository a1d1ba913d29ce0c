package ctl

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"maps"
	"slices"
	"time"

	"github.com/twmb/franz-go/pkg/kerr"
	"github.com/twmb/franz-go/pkg/kmsg"
)

const transactionsTopic = "__transaction_state"

// The states that kctl acts on. The last two are its own, for what is open on a partition
// although no coordinator says that it will end it.
const (
	txnOngoing    = "Ongoing"
	txnCommitting = "PrepareCommit"
	txnAborting   = "PrepareAbort"
	txnFencing    = "PrepareEpochFence"
	txnHanging    = "Hanging"
	txnUnknown    = "Unknown" // Some coordinator could not be asked.
)

var txnStates = []string{txnOngoing, txnCommitting, txnAborting, txnFencing, "CompleteCommit", "CompleteAbort", "Empty", txnHanging, txnUnknown}

// transaction is a transactional ID as its coordinator has it, or what hangs on one partition. It is the JSON of list.
type transaction struct {
	ID            *string        `json:"transactionalId"`
	State         string         `json:"state"`
	ProducerID    int64          `json:"producerId"`
	ProducerEpoch int16          `json:"producerEpoch"`
	Coordinator   *int32         `json:"coordinator"`
	TimeoutMillis *int32         `json:"timeoutMs"`
	AgeMillis     *int64         `json:"ageMs"`
	Partitions    []txnPartition `json:"partitions"`

	// Of one that hangs: its ID's state if a coordinator knows the producer, and the coordinator epoch that the partition has seen.
	owner            *transaction
	coordinatorEpoch int32
}

type txnPartition struct {
	topicPartition
	// FirstOffset is nil where the transaction has written nothing, or has ended.
	FirstOffset *int64 `json:"firstOffset"`
}

func (t *transaction) isEnding() bool {
	return t.State == txnCommitting || t.State == txnAborting || t.State == txnFencing
}

func (t *transaction) isOpen() bool { return t.State == txnOngoing || t.isEnding() }

func (t *transaction) partitionList() string {
	byTopic := make(selection)
	for _, p := range t.Partitions {
		byTopic[p.Topic] = append(byTopic[p.Topic], p.Partition)
	}
	return partitionList(byTopic)
}

// claim reports whether t's coordinator may yet end w, and if so notes w among its partitions. A coordinator
// drops each partition as its marker is written, so one that is ending is given the benefit of the doubt.
func (t *transaction) claim(w openWrite) bool {
	i, found := slices.BinarySearchFunc(t.Partitions, w.topicPartition, txnPartition.compare)
	if !t.isEnding() && (!found || t.State != txnOngoing) {
		return false
	}
	if !found {
		t.Partitions = slices.Insert(t.Partitions, i, txnPartition{topicPartition: w.topicPartition})
	}
	t.Partitions[i].FirstOffset = &w.firstOffset
	return true
}

// ageOf is never negative, although the clocks of kctl and of a broker or a producer may differ.
func ageOf(timestamp int64) *int64 {
	if timestamp < 0 {
		return nil
	}
	return new(max(time.Now().UnixMilli()-timestamp, 0))
}

// listTransactionalIDs returns the IDs of these producers, or all, in order. An error beside them says why some may be missing.
func (a admin) listTransactionalIDs(ctx context.Context, producers []int64) ([]string, error) {
	req := kmsg.NewPtrListTransactionsRequest()
	req.ProducerIDFilters = producers
	ids, err := list(ctx, a, ofTransactions, req, func(resp *kmsg.ListTransactionsResponse) (ids []string, code int16) {
		for _, t := range resp.TransactionStates {
			ids = append(ids, t.TransactionalID)
		}
		return ids, resp.ErrorCode
	})
	slices.Sort(ids)
	return slices.Compact(ids), err
}

// describeTransactions returns, in order, those of the IDs that a coordinator knows.
func (a admin) describeTransactions(ctx context.Context, ids []string) ([]*transaction, error) {
	if len(ids) == 0 {
		return nil, nil
	}
	found := make(map[string]*transaction)
	err := ofTransactions.outwait(ctx, func() (failure error) {
		for _, shard := range a.raw.RequestSharded(ctx, &kmsg.DescribeTransactionsRequest{TransactionalIDs: ids}) {
			if shard.Err != nil {
				failure = shard.Err
				continue
			}
			for _, t := range shard.Resp.(*kmsg.DescribeTransactionsResponse).TransactionStates {
				if err := kerr.ErrorForCode(t.ErrorCode); err == nil {
					found[t.TransactionalID] = newTransaction(t, shard.Meta.NodeID)
				} else if !errors.Is(err, kerr.TransactionalIDNotFound) {
					failure = err
				}
			}
		}
		return failure
	})
	if err != nil {
		err = fmt.Errorf("describing transactions: %w", err)
	}
	return slices.SortedFunc(maps.Values(found), func(a, b *transaction) int { return cmp.Compare(*a.ID, *b.ID) }), err
}

func newTransaction(d kmsg.DescribeTransactionsResponseTransactionState, coordinator int32) *transaction {
	t := &transaction{ID: &d.TransactionalID, State: d.State, ProducerID: d.ProducerID, ProducerEpoch: d.ProducerEpoch,
		Coordinator: &coordinator, TimeoutMillis: &d.TimeoutMillis, Partitions: []txnPartition{}}
	if !t.isOpen() {
		return t
	}
	t.AgeMillis = ageOf(d.StartTimestamp)
	for _, topic := range d.Topics {
		for _, p := range topic.Partitions {
			t.Partitions = append(t.Partitions, txnPartition{topicPartition: topicPartition{topic.Topic, p}})
		}
	}
	slices.SortFunc(t.Partitions, func(a, b txnPartition) int { return a.compare(b.topicPartition) })
	return t
}

// askCoordinators returns the transactional IDs of these producers, or all. Only without an error does
// it follow that no coordinator knows a producer that is missing.
//
// A broker that has yet to hear of its election lists nothing and no error. So each coordinator is
// first seen to serve, and none may change until the list is complete.
func (a admin) askCoordinators(ctx context.Context, producers []int64) ([]*transaction, error) {
	before, doubt := a.coordinatorEpochs(ctx, ofTransactions)
	if doubt == nil && before == nil {
		return nil, nil
	}
	if doubt == nil {
		_, doubt = a.describeTransactions(ctx, idForEachCoordinator(len(before)))
	}
	ids, unlisted := a.listTransactionalIDs(ctx, producers)
	known, undescribed := a.describeTransactions(ctx, ids)
	if doubt = cmp.Or(doubt, unlisted, undescribed); doubt != nil {
		return known, doubt
	}
	after, doubt := a.coordinatorEpochs(ctx, ofTransactions)
	if doubt == nil && !slices.Equal(before, after) {
		doubt = errors.New("transactions may be missing, since a coordinator has just moved; try again")
	}
	return known, doubt
}

// idForEachCoordinator relies on Kafka's placement: an ID's partition is its Java hash
// modulo the number of partitions, and the hash of one character is its code.
func idForEachCoordinator(partitions int) []string {
	ids := make([]string, partitions)
	for i := range ids {
		ids[i] = string(rune('0' + i))
	}
	return ids
}
