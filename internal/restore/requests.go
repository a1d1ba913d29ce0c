package restore

import (
	"bytes"

	"github.com/twmb/franz-go/pkg/kerr"

	"github.com/kontiki-log/kontiki/internal/wire"
	"github.com/kontiki-log/kontiki/metadata"
)

// CopyImage asks a node for its whole image, as a snapshot.
var CopyImage = wire.Own[ImageWanted, []byte]{Key: 10060, Name: "CopyImage"}

// ImageWanted is the body of CopyImage.
type ImageWanted struct {
	// Any takes what the node has. Otherwise only the active controller answers.
	Any bool `cbor:"1,keyasint,omitempty"`
}

// Copy serves CopyImage. It refuses an image that would be no use as a backup.
func Copy(img *metadata.Image) ([]byte, error) {
	switch {
	case img.ClusterID() == "":
		return nil, wire.Errorf(kerr.InvalidRequest, "this node has no metadata: it has not heard from a leader since it started")
	case img.Generation().Pending:
		return nil, wire.Errorf(kerr.InvalidRequest, "a restore is pending: finish it with `kctl metadata recover` first")
	}
	var snapshot bytes.Buffer
	err := img.WriteSnapshot(&snapshot)
	return snapshot.Bytes(), err
}

// CompareGenerations opens each connection of a broker to a controller.
var CompareGenerations = wire.Own[Membership, Standing]{Key: 10061, Name: "CompareGenerations"}

// Membership is the generation that a broker has joined.
type Membership struct {
	ClusterID  string `cbor:"1,keyasint"`
	Generation int64  `cbor:"2,keyasint,omitempty"`
}

// Standing is a controller's generation, or the broker's own if they are of different clusters.
type Standing struct {
	Generation int64 `cbor:"1,keyasint,omitempty"`
	// Pending says that the controller does not know its restore to be finished.
	Pending bool `cbor:"2,keyasint,omitempty"`
	Active  bool `cbor:"3,keyasint,omitempty"`
}

// ReportInventory tells the controller of a later generation what a broker holds.
// The broker repeats it until it has joined.
var ReportInventory = wire.Own[InventoryPart, Receipt]{Key: 10062, Name: "ReportInventory"}

// InventoryPart is an Inventory with the logs from First on, or some of them.
type InventoryPart struct {
	ClusterID string    `cbor:"1,keyasint"`
	Inventory Inventory `cbor:"2,keyasint"`
	First     int       `cbor:"3,keyasint,omitempty"`
	Total     int       `cbor:"4,keyasint,omitempty"`
}

// Receipt is the reply to ReportInventory.
type Receipt struct {
	// Received counts the logs that the controller has, which a new one lacks.
	Received int `cbor:"1,keyasint,omitempty"`
	// Joined is set once the metadata accounts for them.
	Joined *metadata.Generation `cbor:"2,keyasint,omitempty"`
}

// Inventory is what a broker holds, measured while nothing writes to it.
type Inventory struct {
	// Broker has the ID, incarnation, rack, features, endpoints and working directories.
	Broker metadata.Broker `cbor:"1,keyasint"`
	// LastEpoch is the highest leader or partition epoch that the broker knows of.
	LastEpoch metadata.LeaderEpoch `cbor:"2,keyasint,omitempty"`
	// OffsetsPartitions and OffsetsConfig are how it would create the offsets topic.
	OffsetsPartitions int32             `cbor:"3,keyasint,omitempty"`
	OffsetsConfig     map[string]string `cbor:"4,keyasint,omitempty"`
	Logs              []Log             `cbor:"5,keyasint,omitempty"`
	// TransactionPartitions and TransactionConfig are how it would create the topic of transactions.
	TransactionPartitions int32             `cbor:"6,keyasint,omitempty"`
	TransactionConfig     map[string]string `cbor:"7,keyasint,omitempty"`
}

// Log is one replica in an Inventory.
type Log struct {
	Topic     string        `cbor:"1,keyasint"`
	TopicID   metadata.UUID `cbor:"2,keyasint"`
	Partition int32         `cbor:"3,keyasint,omitempty"`
	End       int64         `cbor:"4,keyasint,omitempty"`
	// Committed is the high watermark, and CommittedEpoch that of the record before it.
	Committed      int64 `cbor:"5,keyasint,omitempty"`
	CommittedEpoch int32 `cbor:"6,keyasint,omitempty"`
	// Later lists the epochs that follow CommittedEpoch.
	Later []wire.EpochStart `cbor:"7,keyasint,omitempty"`
}

// Recover shows what finishing the pending restore would do, or does it.
var Recover = wire.Own[Recovery, Plan]{Key: 10063, Name: "Recover"}

// Recovery is the body of Recover.
type Recovery struct {
	// Brokers must all have reported. Only the operator knows of those newer than the backup.
	Brokers []int32 `cbor:"1,keyasint,omitempty"`
	Commit  bool    `cbor:"2,keyasint,omitempty"`
}

// Plan is the reply to Recover. While a broker is awaited, it lists only brokers.
type Plan struct {
	Generation int64 `cbor:"1,keyasint" json:"generation"`
	// Finished is all that is said of a restore that was finished before the request.
	Finished bool    `cbor:"2,keyasint,omitempty" json:"finished"`
	Reported []int32 `cbor:"3,keyasint,omitempty" json:"reportedBrokers,omitempty"`
	Awaited  []int32 `cbor:"4,keyasint,omitempty" json:"awaitedBrokers,omitempty"`
	// Absent brokers are in the backup, and neither reported nor awaited.
	Absent     []int32 `cbor:"5,keyasint,omitempty" json:"absentBrokers,omitempty"`
	Topics     int     `cbor:"6,keyasint,omitempty" json:"topics"`
	Partitions int     `cbor:"7,keyasint,omitempty" json:"partitions"`
	// Changes lists how the result differs from the backup, by topic.
	Changes []Change `cbor:"8,keyasint,omitempty" json:"changes,omitempty"`
}

// Change is one way in which a topic differs from the backup.
type Change struct {
	Topic      string     `cbor:"1,keyasint" json:"topic"`
	Kind       ChangeKind `cbor:"2,keyasint" json:"kind"`
	Partitions int        `cbor:"3,keyasint" json:"partitions"`
}

// ChangeKind names a Change for scripts.
type ChangeKind string

// The kinds of Change.
const (
	// Adopted is a topic that is newer than the backup.
	Adopted ChangeKind = "adopted"
	// Superseded is a topic whose name a newer one has taken.
	Superseded ChangeKind = "superseded"
	// Dropped is a topic that no broker holds, though none has lost a disk or is absent.
	Dropped ChangeKind = "dropped"
	// Grown counts partitions that are newer than the backup.
	Grown ChangeKind = "grown"
	// Moved counts partitions that are on other brokers than in the backup.
	Moved ChangeKind = "moved"
	// Incomplete counts partitions that have a log, and a replica on an absent broker.
	Incomplete ChangeKind = "incomplete"
	// Offline counts partitions that have no log, and wait for absent brokers.
	Offline ChangeKind = "offline"
	// Lost counts partitions that have no log and nobody to wait for, so start empty.
	Lost ChangeKind = "lost"
)

// ConfirmTopics lets retention and compaction work on restored topics again. Its
// reply lists those of them that were unconfirmed.
var ConfirmTopics = wire.Own[Confirmation, []UnconfirmedTopic]{Key: 10064, Name: "ConfirmTopics"}

// Confirmation is the body of ConfirmTopics.
type Confirmation struct {
	// Topics is empty for all of them.
	Topics []string `cbor:"1,keyasint,omitempty"`
	Commit bool     `cbor:"2,keyasint,omitempty"`
}

// UnconfirmedTopic is a topic with the settings that it overrides.
type UnconfirmedTopic struct {
	Name   string            `cbor:"1,keyasint" json:"name"`
	Config map[string]string `cbor:"2,keyasint,omitempty" json:"config,omitempty"`
}
