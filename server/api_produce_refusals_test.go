package server

import (
	"testing"

	"github.com/twmb/franz-go/pkg/kerr"

	"github.com/kontiki-log/kontiki/internal/wire"
)

func TestACoordinatorsRefusalInEachVersionOfProduce(t *testing.T) {
	retry := kerr.NotEnoughReplicas
	for cause, wanted := range map[*kerr.Error][3]*kerr.Error{
		kerr.ProducerFenced:            {kerr.InvalidProducerEpoch, kerr.InvalidProducerEpoch, kerr.InvalidProducerEpoch},
		kerr.TransactionAbortable:      {kerr.InvalidTxnState, kerr.TransactionAbortable, kerr.TransactionAbortable},
		kerr.ConcurrentTransactions:    {retry, retry, kerr.ConcurrentTransactions},
		kerr.NotCoordinator:            {retry, retry, retry},
		kerr.CoordinatorNotAvailable:   {retry, retry, retry},
		kerr.CoordinatorLoadInProgress: {retry, retry, retry},
	} {
		for i, version := range []int16{10, 11, 12} {
			if got := wire.Code(enlistRefusal(cause, version)); got != wanted[i].Code {
				t.Errorf("%s in version %d: got code %d, want %s", cause.Message, version, got, wanted[i].Message)
			}
		}
	}
}
