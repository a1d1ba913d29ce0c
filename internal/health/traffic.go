package health

import "github.com/kontiki-log/kontiki/metadata"

// Traffic is what a broker has counted since it started. A rate is the difference of two that have the same Started.
type Traffic struct {
	// Started is in Unix nanoseconds. ElapsedMicros is by a clock that is never set.
	Started       int64 `cbor:"1,keyasint"`
	ElapsedMicros int64 `cbor:"2,keyasint"`
	// Topics has those that the caller may describe, idle ones too, so that one which comes into view is not taken to have begun at zero.
	Topics []TopicBytes `cbor:"3,keyasint,omitempty"`
	// Others sums up the topics that came after the broker's limit on counters. It has no ID.
	Others TopicBytes `cbor:"4,keyasint"`
}

// TopicBytes counts batches as they are stored: In those produced, and Out those sent to consumers.
type TopicBytes struct {
	ID  metadata.UUID `cbor:"1,keyasint"`
	In  int64         `cbor:"2,keyasint,omitempty"`
	Out int64         `cbor:"3,keyasint,omitempty"`
}
