package batch

import (
	"errors"
	"fmt"
)

// ErrCorrupt matches, by errors.Is, every Error of kind Corrupt.
var ErrCorrupt = errors.New("corrupt record batch")

// Kind sorts faults as Kafka's error codes do.
type Kind int8

// The kinds of fault. A producer retries only Corrupt, and splits a batch that is TooLarge.
const (
	Corrupt          Kind = iota + 1 // CORRUPT_MESSAGE: the bytes changed after they were written
	InvalidRecord                    // INVALID_RECORD: the producer wrote them wrongly
	TooLarge                         // MESSAGE_TOO_LARGE
	InvalidTimestamp                 // INVALID_TIMESTAMP
	UnsupportedCodec                 // UNSUPPORTED_COMPRESSION_TYPE
)

// Error says what is wrong with a batch.
type Error struct {
	Kind    Kind
	Message string
	// Records names the first of the records at fault, if single records are (KIP-467).
	Records []RecordError
}

// RecordError says what is wrong with the record at Index in its batch.
type RecordError struct {
	Index   int32
	Message string
}

func (e *Error) Error() string { return e.Message }

// Is makes a fault of kind Corrupt match ErrCorrupt.
func (e *Error) Is(target error) bool { return target == ErrCorrupt && e.Kind == Corrupt }

func errorf(kind Kind, format string, args ...any) error {
	return &Error{Kind: kind, Message: fmt.Sprintf(format, args...)}
}
