package metadata

import (
	"crypto/rand"
	"encoding/base64"
	"fmt"
)

type (
	// BrokerID is a node.id.
	BrokerID int32
	// BrokerEpoch numbers one registration of a broker.
	BrokerEpoch int64
	// LeaderEpoch numbers the terms of a partition's leaders.
	LeaderEpoch int32
)

// The values that Kafka's protocol uses for "none".
const (
	NoBroker      BrokerID    = -1
	NoBrokerEpoch BrokerEpoch = -1
	NoLeaderEpoch LeaderEpoch = -1
)

// UUID identifies a topic, a directory or an incarnation of a process.
type UUID [16]byte

// NewUUID draws a UUID whose text cannot be mistaken for a command-line flag.
func NewUUID() UUID {
	for {
		var id UUID
		_, _ = rand.Read(id[:]) // Never fails.
		if id.String()[0] != '-' {
			return id
		}
	}
}

// ParseUUID reads the form that String writes.
func ParseUUID(text string) (UUID, error) {
	raw, err := base64.RawURLEncoding.DecodeString(text)
	if err != nil || len(raw) != len(UUID{}) {
		return UUID{}, fmt.Errorf("%q is not a UUID: want 22 characters of URL-safe base64", text)
	}
	return UUID(raw), nil
}

// String is Kafka's form of a UUID: 22 characters of URL-safe base64.
func (id UUID) String() string { return base64.RawURLEncoding.EncodeToString(id[:]) }

// PartitionID names a partition for all time: a topic that is deleted and
// created again has another ID.
type PartitionID struct {
	Topic UUID
	Index int32
}
