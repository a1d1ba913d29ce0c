package replica

import (
	"errors"

	"github.com/twmb/franz-go/pkg/kerr"

	"github.com/kontiki-log/kontiki/internal/batch"
	"github.com/kontiki-log/kontiki/logstore"
)

var batchCodes = map[batch.Kind]*kerr.Error{
	batch.Corrupt:          kerr.CorruptMessage,
	batch.InvalidRecord:    kerr.InvalidRecord,
	batch.TooLarge:         kerr.MessageTooLarge,
	batch.InvalidTimestamp: kerr.InvalidTimestamp,
	batch.UnsupportedCodec: kerr.UnsupportedCompressionType,
}

var logCodes = []struct {
	cause error
	kind  *kerr.Error
}{
	{logstore.ErrOffsetOutOfRange, kerr.OffsetOutOfRange},
	{logstore.ErrOutOfOrderSequence, kerr.OutOfOrderSequenceNumber},
	{logstore.ErrStaleProducerEpoch, kerr.InvalidProducerEpoch},
	{logstore.ErrStaleCoordinator, kerr.TransactionCoordinatorFenced},
	{logstore.ErrInTransaction, kerr.InvalidTxnState},
	{logstore.ErrBatchLargerThanSegment, kerr.RecordListTooLarge},
	{logstore.ErrClosed, kerr.NotLeaderForPartition},
	{logstore.ErrUnknownDir, kerr.LogDirNotFound},
	{logstore.ErrCordoned, kerr.InvalidReplicaAssignment},
}

// coded gives an error a Kafka code, and keeps its text and its cause.
type coded struct {
	error
	kind *kerr.Error
}

func (c coded) Unwrap() []error { return []error{c.kind, c.error} }

// translate gives a Kafka code to an error from batch or logstore, which know none.
func translate(err error) error {
	if _, ok := errors.AsType[*kerr.Error](err); ok || err == nil {
		return err
	}
	if invalid, ok := errors.AsType[*batch.Error](err); ok {
		return coded{err, batchCodes[invalid.Kind]}
	}
	for _, c := range logCodes {
		if errors.Is(err, c.cause) {
			return coded{err, c.kind}
		}
	}
	return coded{err, kerr.KafkaStorageError}
}

func isRefusal(err error) bool {
	_, refused := errors.AsType[*kerr.Error](err)
	return refused
}
