package workload

import (
	"errors"
	"fmt"

	"github.com/twmb/franz-go/pkg/kerr"
)

// Outcome is what the cluster promised of a write.
type Outcome int

const (
	// MayBeWritten allows the record to appear once, or not at all.
	MayBeWritten Outcome = iota
	// Acknowledged requires the record at the offset that its producer was given.
	Acknowledged
	// Refused forbids the record to appear.
	Refused
)

// OutcomeOf judges the answer to a write that was sent just once. Only an error
// that is given before the append rules the record out: a timeout or a lost
// leadership does not (KAFKA-13574). Nor does acks=1 promise that it stays.
func OutcomeOf(acks int16, err error) Outcome {
	switch {
	case err == nil && acks == -1:
		return Acknowledged
	case errors.Is(err, kerr.NotEnoughReplicas):
		return Refused
	}
	return MayBeWritten
}

// Record is a value at a place in the topic.
type Record struct {
	Partition int32
	Offset    int64
	Value     string
}

func (r Record) String() string {
	return fmt.Sprintf("%.32q at offset %d of partition %d", r.Value, r.Offset, r.Partition)
}

// Write is a record that was sent. Its value is unique, and its offset is the one
// in the answer, or -1.
type Write struct {
	Record
	Producer int
	Outcome  Outcome
}

// History is all that the clients of a topic did and saw.
type History struct {
	// Writes has each producer's writes in the order in which it sent them.
	Writes []Write
	// Seen is what the live consumer read, in order.
	Seen []Record
	// Alarms are the clients' own reports of lost data or a bad fetch.
	Alarms []error
	// Final is the whole topic at the end, each partition in order.
	Final []Record
}
