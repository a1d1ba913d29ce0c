package wire

// ReportLogs tells the active controller what a broker holds of partitions that
// have no leader, no ISR and no eligible replica, so that the most complete log
// can be elected. A broker repeats it for as long as there are such partitions.
var ReportLogs = Own[LogReports, struct{}]{Key: KeyReportLogs, Name: "ReportLogs"}

// LogReports is the body of ReportLogs.
type LogReports struct {
	BrokerID    int32       `cbor:"1,keyasint"`
	BrokerEpoch int64       `cbor:"2,keyasint"`
	Logs        []LogReport `cbor:"3,keyasint"`
}

// LogReport describes one replica's log.
type LogReport struct {
	TopicID   [16]byte `cbor:"1,keyasint"`
	Partition int32    `cbor:"2,keyasint"`
	// LeaderEpoch is the leaderless epoch in which the log was measured.
	LeaderEpoch int32 `cbor:"3,keyasint"`
	EndOffset   int64 `cbor:"4,keyasint"`
	// Epochs lists the epochs that have batches in the log, oldest first.
	Epochs []EpochStart `cbor:"5,keyasint"`
	// Damaged says that recovery cut away bytes that may have been acknowledged.
	Damaged bool `cbor:"6,keyasint,omitempty"`
	// Unreadable counts the offsets below EndOffset that await repair from another replica.
	Unreadable int64 `cbor:"7,keyasint,omitempty"`
	// StartOffset is where deletions have left the log's start.
	StartOffset int64 `cbor:"8,keyasint,omitempty"`
}

// EpochStart is the first offset written in a leader epoch.
type EpochStart struct {
	Epoch  int32 `cbor:"1,keyasint"`
	Offset int64 `cbor:"2,keyasint"`
}

// WakeFetch ends the long poll of a follower's fetch session, or its next one,
// so that the follower can add a partition without waiting.
var WakeFetch = Own[FetchSession, struct{}]{Key: KeyWakeFetch, Name: "WakeFetch"}

// FetchSession is the body of WakeFetch.
type FetchSession struct {
	ID int32 `cbor:"1,keyasint"`
}
