//go:build interop

package differential

import (
	"reflect"
	"slices"
	"strings"

	"github.com/twmb/franz-go/pkg/kmsg"

	"github.com/kontiki-log/kontiki/internal/batch"
)

const (
	offsetsTopic      = "__consumer_offsets"
	transactionsTopic = "__transaction_state"
)

// txnScenario registers a scenario, and afterwards compares what it made the coordinators store.
func txnScenario(name string, play func(session)) {
	scenario(name, func(s session) {
		play(s)
		for node := int32(1); node <= brokerCount; node++ {
			s := s.on(node).about("stored")
			c := comparison{s, fetchRequest(12)}
			c.values(transactionsTopic, reflect.ValueOf(s.storedTransactions(s.kafka)), reflect.ValueOf(s.storedTransactions(s.kontiki)))
			c.values(offsetsTopic, reflect.ValueOf(s.storedTxnOffsets(s.kafka)), reflect.ValueOf(s.storedTxnOffsets(s.kontiki)))
		}
	})
}

// eachStored visits the records in the session's broker's partition of an internal topic.
func (s session) eachStored(c client, name string, visit func(batch.Batch, batch.Record)) {
	for offset := int64(0); ; {
		fetched := poll(s, c, fetchRequest(12, fetchTopic(topic{name: name}, fetchPartition(s.node-1, offset))), func(r *kmsg.FetchResponse) bool {
			return r.Topics[0].Partitions[0].ErrorCode == 0
		}).Topics[0].Partitions[0]
		if offset >= fetched.HighWatermark {
			return
		}
		for b, rest, err := batch.Next(fetched.RecordBatches); err == nil; b, rest, err = batch.Next(rest) {
			for record, err := range b.Records(1 << 24) {
				must(s.t, err)
				visit(b, record)
			}
			offset = b.NextOffset()
		}
	}
}

// A storedTransaction is a record of __transaction_state. Those of one ID are compared in order.
type storedTransaction struct {
	kmsg.TxnMetadataKey
	Value kmsg.TxnMetadataValue
	// Canonical says that the value's bytes are just those that its fields encode to.
	Canonical bool
}

func (s session) storedTransactions(c client) []storedTransaction {
	all := []storedTransaction{}
	s.eachStored(c, transactionsTopic, func(_ batch.Batch, record batch.Record) {
		var stored storedTransaction
		must(s.t, stored.ReadFrom(record.Key))
		if strings.HasSuffix(stored.TransactionalID, s.suffix) {
			must(s.t, stored.Value.ReadFrom(record.Value))
			stored.Canonical = slices.Equal(stored.Value.AppendTo(nil), record.Value)
			all = append(all, stored)
		}
	})
	return all
}

// A storedTxnOffset is an offset that was committed in a transaction, or the marker after it.
type storedTxnOffset struct {
	ProducerID    int64
	ProducerEpoch int16
	Attributes    int16
	Of            kmsg.OffsetCommitKey
	Value         kmsg.OffsetCommitValue
	Marker        []byte
}

func (s session) storedTxnOffsets(c client) []storedTxnOffset {
	all, own := []storedTxnOffset{}, map[int64]bool{}
	s.eachStored(c, offsetsTopic, func(b batch.Batch, record batch.Record) {
		if !b.IsTransactional() {
			return
		}
		var header kmsg.RecordBatch
		must(s.t, header.ReadFrom(b))
		stored := storedTxnOffset{ProducerID: header.ProducerID, ProducerEpoch: header.ProducerEpoch, Attributes: header.Attributes}
		if b.IsControl() {
			stored.Marker = slices.Concat(record.Key, record.Value)
		} else if stored.Of.ReadFrom(record.Key) == nil && strings.HasSuffix(stored.Of.Group, s.suffix) {
			must(s.t, stored.Value.ReadFrom(record.Value))
			own[stored.ProducerID] = true
		}
		if own[stored.ProducerID] {
			all = append(all, stored)
		}
	})
	return all
}
