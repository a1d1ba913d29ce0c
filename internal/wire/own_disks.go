package wire

// ReportOffline tells the active controller which log directories a broker has
// lost, and which replicas with them. A broker repeats it until the metadata agrees.
var ReportOffline = Own[OfflineReport, struct{}]{Key: 10070, Name: "ReportOffline"}

// OfflineReport is the body of ReportOffline.
type OfflineReport struct {
	BrokerID    int32          `cbor:"1,keyasint"`
	BrokerEpoch int64          `cbor:"2,keyasint"`
	Dirs        []string       `cbor:"3,keyasint"`
	Topics      []OfflineTopic `cbor:"4,keyasint,omitempty"`
}

// OfflineTopic is the partitions of one topic whose replicas are offline.
type OfflineTopic struct {
	TopicID    [16]byte `cbor:"1,keyasint"`
	Partitions []int32  `cbor:"2,keyasint"`
}
