package ctl

import (
	"encoding/binary"

	"github.com/twmb/franz-go/pkg/kmsg"

	"github.com/kontiki-log/kontiki/internal/batch"
)

// The decoders return nil for a record that they do not know, which is then shown as it is.

type decodedMarker struct {
	Kind             string `json:"kind"`
	CoordinatorEpoch int32  `json:"coordinatorEpoch"`
}

func decodeMarker(r batch.Record) any {
	// The key is a version and a type of two bytes each.
	kind, known := map[string]string{"\x00\x00\x00\x00": "abort", "\x00\x00\x00\x01": "commit"}[string(r.Key)]
	var value kmsg.EndTxnMarker
	if !known || value.ReadFrom(r.Value) != nil {
		return nil
	}
	return decodedMarker{kind, value.CoordinatorEpoch}
}

// decodedOffset and decodedGroup have only the fields of the key if the record is a tombstone.
type decodedOffset struct {
	Kind  string `json:"kind"`
	Group string `json:"group"`
	topicPartition
	Deleted bool `json:"deleted,omitempty"`
	*offsetValue
}

type offsetValue struct {
	Offset          int64  `json:"offset"`
	LeaderEpoch     int32  `json:"leaderEpoch"`
	Metadata        string `json:"metadata"`
	CommitTimestamp int64  `json:"commitTimestamp"`
}

type decodedGroup struct {
	Kind    string `json:"kind"`
	Group   string `json:"group"`
	Deleted bool   `json:"deleted,omitempty"`
	*groupValue
}

type groupValue struct {
	ProtocolType string        `json:"protocolType"`
	Protocol     *string       `json:"protocol"`
	Generation   int32         `json:"generation"`
	Leader       *string       `json:"leader"`
	Members      []groupMember `json:"members"`
}

// decodeGroupRecord reads a record of __consumer_offsets, whose key starts with its type.
func decodeGroupRecord(r batch.Record) any {
	if len(r.Key) < 2 {
		return nil
	}
	switch binary.BigEndian.Uint16(r.Key) {
	case 0, 1:
		return decodeOffset(r)
	case 2:
		return decodeGroup(r)
	}
	return nil
}

func decodeOffset(r batch.Record) any {
	var key kmsg.OffsetCommitKey
	var value kmsg.OffsetCommitValue
	if key.ReadFrom(r.Key) != nil || r.Value != nil && value.ReadFrom(r.Value) != nil {
		return nil
	}
	decoded := decodedOffset{Kind: "offset", Group: key.Group, topicPartition: topicPartition{key.Topic, key.Partition}, Deleted: r.Value == nil}
	if value.Version < 3 {
		value.LeaderEpoch = -1
	}
	if !decoded.Deleted {
		decoded.offsetValue = &offsetValue{value.Offset, value.LeaderEpoch, value.Metadata, value.CommitTimestamp}
	}
	return decoded
}

func decodeGroup(r batch.Record) any {
	var key kmsg.GroupMetadataKey
	var value kmsg.GroupMetadataValue
	if key.ReadFrom(r.Key) != nil || r.Value != nil && value.ReadFrom(r.Value) != nil {
		return nil
	}
	decoded := decodedGroup{Kind: "group", Group: key.Group, Deleted: r.Value == nil}
	if decoded.Deleted {
		return decoded
	}
	decoded.groupValue = &groupValue{value.ProtocolType, value.Protocol, value.Generation, value.Leader, []groupMember{}}
	for _, m := range value.Members {
		decoded.Members = append(decoded.Members, groupMember{
			ID: m.MemberID, InstanceID: m.InstanceID, ClientID: m.ClientID, Host: m.ClientHost,
			Assignment: decodeAssignment(value.ProtocolType, m.Assignment),
		})
	}
	return decoded
}

type decodedTransaction struct {
	Kind    string `json:"kind"`
	ID      string `json:"transactionalId"`
	Deleted bool   `json:"deleted,omitempty"`
	*transactionValue
}

type transactionValue struct {
	State              string    `json:"state"`
	ProducerID         int64     `json:"producerId"`
	ProducerEpoch      int16     `json:"producerEpoch"`
	TimeoutMillis      int32     `json:"timeoutMs"`
	Partitions         selection `json:"partitions"`
	StartTimestamp     int64     `json:"startTimestamp"`
	UpdateTimestamp    int64     `json:"updateTimestamp"`
	TransactionVersion int16     `json:"transactionVersion"`
	PreviousProducerID int64     `json:"previousProducerId"`
	NextProducerID     int64     `json:"nextProducerId"`
}

// decodeTransaction reads a record of __transaction_state.
func decodeTransaction(r batch.Record) any {
	var key kmsg.TxnMetadataKey
	var v kmsg.TxnMetadataValue
	if key.ReadFrom(r.Key) != nil || key.Version != 0 || r.Value != nil && (v.ReadFrom(r.Value) != nil || v.Version < 0 || v.Version > 1) {
		return nil
	}
	decoded := decodedTransaction{Kind: "transaction", ID: key.TransactionalID, Deleted: r.Value == nil}
	if decoded.Deleted {
		return decoded
	}
	decoded.transactionValue = &transactionValue{v.State.String(), v.ProducerID, v.ProducerEpoch, v.TimeoutMillis, selection{},
		v.StartTimestamp, v.LastUpdateTimestamp, v.ClientTransactionVersion, v.PreviousProducerID, v.NextProducerID}
	for _, t := range v.Topics {
		decoded.Partitions[t.Topic] = t.Partitions
	}
	return decoded
}
