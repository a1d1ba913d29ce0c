package wire

const keyChangeVoters int16 = 10050

// ChangeVoters asks the active controller to add or remove one voter. REPLICA_NOT_AVAILABLE
// refuses a change that may be possible soon, when a controller has caught up.
var ChangeVoters = Own[VoterChange, VoterChanged]{Key: keyChangeVoters, Name: "ChangeVoters"}

// VoterChange is the body of ChangeVoters.
type VoterChange struct {
	Node int32 `cbor:"1,keyasint"`
	// Directory may be zero for whichever the node has.
	Directory [16]byte `cbor:"2,keyasint"`
	// Remove makes a running voter an observer, and forgets one that is down or an observer.
	Remove bool `cbor:"3,keyasint,omitempty"`
	// Replace lets an addition first remove the voter that has the node's ID.
	Replace bool `cbor:"4,keyasint,omitempty"`
	DryRun  bool `cbor:"5,keyasint,omitempty"`
}

// VoterChanged is the reply to ChangeVoters.
type VoterChanged struct {
	Directory [16]byte `cbor:"1,keyasint"`
	WasVoter  bool     `cbor:"2,keyasint,omitempty"`
	// Voters are those after the change.
	Voters   []int32  `cbor:"3,keyasint"`
	Warnings []string `cbor:"4,keyasint,omitempty"`
}
