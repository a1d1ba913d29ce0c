package logstore

import (
	"errors"

	"github.com/kontiki-log/kontiki/logstore/internal/producers"
	"github.com/kontiki-log/kontiki/logstore/internal/segment"
)

// Errors to test for with errors.Is.
var (
	// ErrOffsetOutOfRange refuses a read before a log's start or after its end.
	ErrOffsetOutOfRange = errors.New("offset out of range")
	// ErrOutOfOrderSequence refuses a batch that does not follow its producer's last.
	ErrOutOfOrderSequence = producers.ErrOutOfOrderSequence
	// ErrStaleProducerEpoch refuses a batch from a producer that has been superseded.
	ErrStaleProducerEpoch = producers.ErrStaleEpoch
	// ErrStaleCoordinator refuses a marker from a coordinator that has been superseded.
	ErrStaleCoordinator = producers.ErrStaleCoordinator
	// ErrInTransaction refuses a batch that is not transactional from a producer that has a transaction open.
	ErrInTransaction = producers.ErrInTransaction
	// ErrBatchLargerThanSegment refuses a batch that exceeds segment.bytes.
	ErrBatchLargerThanSegment = errors.New("batch is larger than a segment")
	// ErrDiskFull refuses a write for lack of space. Nothing was stored, and it may be tried again.
	ErrDiskFull = errors.New("disk full")
	// ErrDamaged refuses what needs records that this copy cannot give, until they are repaired.
	ErrDamaged = segment.ErrDamaged
	// ErrClosed says that the log was deleted or set aside, or its store closed.
	ErrClosed = errors.New("log is closed")
	// ErrOffline says that a log directory has failed.
	ErrOffline = errors.New("log directory is offline")
)

// errOutOfOrderBatch refuses a batch whose offsets or leader epoch go backwards.
var errOutOfOrderBatch = errors.New("batch does not continue the log")

// errBadRepair refuses batches that are corrupt, or do not belong where a log is damaged.
var errBadRepair = errors.New("the batches cannot repair the log")
