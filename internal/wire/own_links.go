package wire

// ReportLinks tells the active controller which leaders a follower cannot reach.
// A broker repeats it for as long as there are any, and then sends one without.
var ReportLinks = Own[LinkReport, struct{}]{Key: 10110, Name: "ReportLinks"}

// LinkReport is the body of ReportLinks. It replaces the sender's last one.
type LinkReport struct {
	From Registration `cbor:"1,keyasint"`
	// TimeoutMillis is how long the sender waits before it calls a leader unreachable.
	TimeoutMillis int32          `cbor:"2,keyasint"`
	Unreachable   []Registration `cbor:"3,keyasint,omitempty"`
	// Reached are the brokers that have just answered the sender.
	Reached []Registration `cbor:"4,keyasint,omitempty"`
}

// Registration is one process of a broker.
type Registration struct {
	ID    int32 `cbor:"1,keyasint"`
	Epoch int64 `cbor:"2,keyasint"`
}
