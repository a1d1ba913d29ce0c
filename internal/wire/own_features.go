package wire

// DescribeFeatures asks the active controller for the feature levels in force, and what each node supports.
var DescribeFeatures = Own[struct{}, Features]{Key: 10090, Name: "DescribeFeatures"}

// Features is the reply to DescribeFeatures, and kctl's JSON.
type Features struct {
	Epoch    int64     `cbor:"1,keyasint" json:"epoch"`
	Features []Feature `cbor:"2,keyasint" json:"features"`
	// SilentControllers did not say what they support, so no level can be raised.
	SilentControllers []int32 `cbor:"3,keyasint" json:"silentControllers"`
}

// Feature is one feature that is in force or that some node knows.
type Feature struct {
	Name  string `cbor:"1,keyasint" json:"name"`
	Level int16  `cbor:"2,keyasint" json:"level"`
	// Min and Max bound the levels that every node supports.
	Min int16 `cbor:"3,keyasint" json:"min"`
	Max int16 `cbor:"4,keyasint" json:"max"`
	// Newest is the highest level that any node supports, and HeldBackBy names
	// those that do not, as in "broker 2".
	Newest     int16    `cbor:"5,keyasint" json:"newest"`
	HeldBackBy []string `cbor:"6,keyasint" json:"heldBackBy"`
}
