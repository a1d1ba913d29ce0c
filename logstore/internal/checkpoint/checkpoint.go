// Package checkpoint encodes the small files that describe logs. It does no I/O.
//
// Kafka's checkpoints are text with no checksum, keyed by topic name: one wrong
// digit would hide records, and a re-created topic would inherit its namesake's
// offsets. So recovery believes only State, and Kafka's files are derived from it.
package checkpoint

import "github.com/kontiki-log/kontiki/metadata"

// StateFile holds a directory's State.
const StateFile = "kontiki-checkpoint"

// State is what is known to be true of the logs in one directory.
type State struct {
	_ struct{} `cbor:",toarray"`
	// CleanEpoch repeats the clean-shutdown marker, and StoreLogs then counts the
	// logs of all directories, so that the loss of a whole one is noticed.
	CleanEpoch metadata.BrokerEpoch
	StoreLogs  int
	Logs       []Log
}

// Log describes one log.
type Log struct {
	_             struct{} `cbor:",toarray"`
	Name          string
	Topic         metadata.UUID
	Partition     int32
	Start         int64
	HighWatermark int64
	// RecoveryPoint is the end of what is synced. Segments and Epochs stop there.
	RecoveryPoint int64
	Segments      []Segment
	Epochs        []Epoch
	// CleanedTo is the end of what is compacted. DeleteHorizon is when the first
	// of its tombstones or markers may go, in Unix milliseconds, or 0.
	CleanedTo, DeleteHorizon int64
	// Ending says that a marker at or past HighWatermark has ended a transaction.
	Ending bool
	// Unseen is nil unless the log's state was rebuilt without damaged batches.
	Unseen *Unseen
}

// Unseen bounds the batches that a log's state has missed.
type Unseen struct {
	_        struct{} `cbor:",toarray"`
	From, To int64
	// Doubt is the start of the oldest transaction that was open at From, or From.
	Doubt int64
	// Epochs says that the leader epochs were worked out without some of them too.
	Epochs bool
}

// Hole is the offsets and bytes of a segment that are known to be damaged.
type Hole struct {
	_                       struct{} `cbor:",toarray"`
	From, To, Position, End int64
	Cause                   string
	Unreadable              bool
}

// Segment is a segment and its synced bytes.
type Segment struct {
	_          struct{} `cbor:",toarray"`
	Base, Size int64
	// Aborts counts the transactions that markers in those bytes have aborted. AbortsCRC is
	// that of their entries in the abort index, and OldestAborted where the first of them began.
	Aborts        int
	AbortsCRC     uint32
	OldestAborted int64
	Holes         []Hole
}

// Epoch is a leader epoch and its first offset.
type Epoch struct {
	_      struct{} `cbor:",toarray"`
	Epoch  metadata.LeaderEpoch
	Offset int64
}

// Encode returns the contents of StateFile.
func (s State) Encode() []byte { return seal(s) }

// Decode reads what Encode wrote.
func Decode(data []byte) (State, error) { return unseal[State](data) }
