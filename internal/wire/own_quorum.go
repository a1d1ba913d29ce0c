package wire

// VoterStatus asks a node what it knows of the quorum. A controller answers
// with or without a quorum; a broker answers with the voters that it last heard of.
var VoterStatus = Own[struct{}, VoterState]{Key: KeyVoterStatus, Name: "VoterStatus"}

// The values of VoterState.Role.
const (
	RoleLeader    = "Leader"
	RoleFollower  = "Follower"
	RoleCandidate = "Candidate"
	RoleObserver  = "Observer"
)

// VoterState is the reply to VoterStatus.
type VoterState struct {
	NodeID    int32  `cbor:"1,keyasint"`
	ClusterID string `cbor:"2,keyasint"`
	Role      string `cbor:"3,keyasint"`
	Epoch     int32  `cbor:"4,keyasint"`
	// LeaderID is -1 while the node knows of no leader.
	LeaderID     int32          `cbor:"5,keyasint"`
	LogEndOffset int64          `cbor:"6,keyasint"`
	Voters       []VoterAddress `cbor:"7,keyasint"`
	// Observers and Directory are given only by a controller.
	Observers []VoterAddress `cbor:"8,keyasint,omitempty"`
	Directory [16]byte       `cbor:"9,keyasint,omitzero"`
}

// VoterAddress is one controller of the quorum.
type VoterAddress struct {
	ID      int32  `cbor:"1,keyasint"`
	Address string `cbor:"2,keyasint"`
	// Directory is zero for a founder that no leader has met.
	Directory [16]byte `cbor:"3,keyasint,omitzero"`
}

// FetchMetadata long-polls the active controller for the metadata log.
var FetchMetadata = Own[MetadataPosition, MetadataEntries]{Key: KeyFetchMetadata, Name: "FetchMetadata"}

// MetadataPosition is the body of FetchMetadata.
type MetadataPosition struct {
	ClusterID   string   `cbor:"1,keyasint"`
	BrokerID    int32    `cbor:"2,keyasint"`
	DirectoryID [16]byte `cbor:"3,keyasint"`
	// Offset is the next one wanted: the broker has published all before it.
	Offset        int64 `cbor:"4,keyasint"`
	MaxWaitMillis int32 `cbor:"5,keyasint"`
	// Silent is that of the last reply. The poll ends when it changes.
	Silent []int32 `cbor:"6,keyasint,omitempty"`
}

// MetadataEntries is the reply to FetchMetadata.
type MetadataEntries struct {
	Entries []MetadataEntry `cbor:"1,keyasint,omitempty"`
	// NextOffset is where to fetch next. Offsets have gaps, so it may move
	// without any entry.
	NextOffset int64 `cbor:"2,keyasint"`
	// NeedSnapshot says that the controller no longer holds the wanted offset.
	NeedSnapshot bool `cbor:"3,keyasint,omitempty"`
	// More says that further entries did not fit.
	More bool `cbor:"4,keyasint,omitempty"`
	// Silent lists, in order, the brokers whose heartbeats are overdue.
	Silent []int32 `cbor:"5,keyasint,omitempty"`
}

// MetadataEntry is one applied entry of the metadata log, as it is stored.
type MetadataEntry struct {
	Offset int64  `cbor:"1,keyasint"`
	Data   []byte `cbor:"2,keyasint"`
}

// FetchMetadataSnapshot reads one chunk of an image from the active controller.
var FetchMetadataSnapshot = Own[SnapshotPosition, SnapshotChunk]{Key: KeyFetchMetadataSnapshot, Name: "FetchMetadataSnapshot"}

// SnapshotPosition is the body of FetchMetadataSnapshot.
type SnapshotPosition struct {
	ClusterID string `cbor:"1,keyasint"`
	// ID repeats that of the first chunk. It is ignored at position 0.
	ID       [16]byte `cbor:"2,keyasint"`
	Position int64    `cbor:"3,keyasint"`
}

// SnapshotChunk is the reply to FetchMetadataSnapshot.
type SnapshotChunk struct {
	ID [16]byte `cbor:"1,keyasint"`
	// Size is that of the whole snapshot.
	Size int64  `cbor:"2,keyasint"`
	Data []byte `cbor:"3,keyasint"`
}
