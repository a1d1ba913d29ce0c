package config

import (
	"math"

	"github.com/twmb/franz-go/pkg/kmsg"
)

// Transactions.
var (
	TransactionLogNumPartitions = declare(brokers, "transaction.state.log.num.partitions", "50", intFrom(1),
		"The partitions that __transaction_state is created with.")
	TransactionLogReplicationFactor = declare(brokers, "transaction.state.log.replication.factor", "3",
		kind[int]{wholeNumber(kmsg.ConfigTypeShort, 1, math.MaxInt16), intFrom(1).value},
		"The replicas that __transaction_state is created with. Transactions do not work until that many brokers are up.")
	TransactionLogMinISR = declare(brokers, "transaction.state.log.min.isr", "2", intFrom(1),
		"The min.insync.replicas that __transaction_state is created with.")
	TransactionLogSegmentBytes = declare(brokers, "transaction.state.log.segment.bytes", "104857600", intFrom(1<<20),
		"The segment.bytes that __transaction_state is created with.")
	TransactionMaxTimeout = declare(brokers, "transaction.max.timeout.ms", "900000", intMillisFrom(1),
		"The longest transaction.timeout.ms that a producer may ask for.")
	TransactionalIDExpiration = declare(brokers, "transactional.id.expiration.ms", "604800000", intMillisFrom(1),
		"How long a transactional ID is remembered after its last transaction.")
	TransactionVerification = declare(brokers, "transaction.partition.verification.enable", "true", boolean(),
		"Whether a write by a client of the older transaction protocol is checked with its coordinator. Without that, a late write can hold readers back for good.").live()
	AddPartitionsWait = declare(brokers, "add.partitions.to.txn.retry.backoff.max.ms", "100", intMillisFrom(0),
		"How long a transaction's first write to a partition waits for the previous transaction to complete, before the client is told to try again.")
)
