package wire

// The requests by which kctl stops nodes safely. The active controller serves
// them, and each may be repeated. Their replies are also kctl's JSON.
var (
	// DescribeNodes lists every node with its lease, and the unfinished roll.
	DescribeNodes = Own[struct{}, Nodes]{Key: 10020, Name: "DescribeNodes"}
	// CheckStop asks what stopping a node would put at risk.
	CheckStop = Own[NodeChoice, StopCheck]{Key: 10021, Name: "CheckStop"}
	// ChangeLease begins or ends maintenance, or abandons a lease.
	ChangeLease = Own[LeaseChange, StopCheck]{Key: 10022, Name: "ChangeLease"}
	// DriveRoll plans, advances or ends the roll.
	DriveRoll = Own[RollOrder, RollReply]{Key: 10023, Name: "DriveRoll"}
)

// Nodes is the reply to DescribeNodes.
type Nodes struct {
	Nodes []NodeState `cbor:"1,keyasint" json:"nodes"`
	Roll  *RollState  `cbor:"2,keyasint,omitempty" json:"roll"`
}

// The values of NodeState.State. A node with two roles has the worse of their states.
const (
	NodeUp       = "up"
	NodeLagging  = "lagging"
	NodeStarting = "starting"
	NodeStopping = "stopping"
	NodeDown     = "down"
)

// NodeState describes a broker, a controller, or both if they share a node ID.
type NodeState struct {
	ID int32 `cbor:"1,keyasint" json:"id"`
	// Role is "broker", "controller" or "broker,controller", as in process.roles.
	Role string `cbor:"2,keyasint" json:"role"`
	// Active marks the active controller.
	Active bool   `cbor:"3,keyasint,omitempty" json:"activeController"`
	Host   string `cbor:"4,keyasint" json:"host"`
	Rack   string `cbor:"5,keyasint,omitempty" json:"rack"`
	State  string `cbor:"6,keyasint" json:"state"`
	// These count partitions: those that it holds, is in sync for, leads, and is the preferred leader of.
	Replicas  int         `cbor:"7,keyasint,omitempty" json:"replicas"`
	InSync    int         `cbor:"8,keyasint,omitempty" json:"inSync"`
	Leads     int         `cbor:"9,keyasint,omitempty" json:"leads"`
	Preferred int         `cbor:"10,keyasint,omitempty" json:"preferred"`
	Lease     *LeaseState `cbor:"11,keyasint,omitempty" json:"lease"`
}

// The values of LeaseState.Kind.
const (
	LeaseRoll        = "roll"
	LeaseMaintenance = "maintenance"
	// LeaseReturning is maintenance that has been ended, on a node that is not back yet.
	LeaseReturning = "returning"
)

// LeaseState describes a stop lease.
type LeaseState struct {
	Kind        string `cbor:"1,keyasint" json:"kind"`
	Operator    string `cbor:"2,keyasint" json:"operator"`
	SinceMillis int64  `cbor:"3,keyasint" json:"startTimestamp"`
	// Awaits says, for people, what must happen before the lease ends.
	Awaits string `cbor:"4,keyasint" json:"awaits"`
	// Restarted says that a new incarnation of each of the node's roles is running.
	Restarted bool `cbor:"5,keyasint,omitempty" json:"restarted"`
}

// RollState describes the unfinished roll.
type RollState struct {
	Operator    string `cbor:"1,keyasint" json:"operator"`
	SinceMillis int64  `cbor:"2,keyasint" json:"startTimestamp"`
	// Halted says that no kctl is running it.
	Halted bool    `cbor:"3,keyasint,omitempty" json:"halted"`
	Done   []int32 `cbor:"4,keyasint" json:"done"`
}

// NodeChoice is the body of CheckStop.
type NodeChoice struct {
	Node int32 `cbor:"1,keyasint"`
}

// StopCheck says what a stop would mean. It is safe if there are no risks.
type StopCheck struct {
	Risks []string `cbor:"1,keyasint" json:"risks"`
	// Warnings are about what has too few replicas ever to be safe.
	Warnings []string `cbor:"2,keyasint" json:"warnings"`
}

// LeaseAction is what a ChangeLease asks for.
type LeaseAction int8

// The values of LeaseChange.Action.
const (
	BeginMaintenance LeaseAction = 1 + iota
	EndMaintenance
	AbandonLease
)

// LeaseChange is the body of ChangeLease. A reply with risks is a refusal.
type LeaseChange struct {
	Action   LeaseAction `cbor:"1,keyasint"`
	Node     int32       `cbor:"2,keyasint"`
	Operator string      `cbor:"3,keyasint,omitempty"`
}

// RollAction is what a DriveRoll asks for.
type RollAction int8

// The values of RollOrder.Action.
const (
	// PlanRoll returns the steps that remain, and changes nothing.
	PlanRoll RollAction = 1 + iota
	// ClaimRoll makes the sender the runner of the unfinished roll, or of a new one.
	ClaimRoll
	// KeepRoll tells the controller that the runner is alive.
	KeepRoll
	// AdvanceRoll returns the step whose leases the roll holds, granting the next if
	// it holds none. A step with risks is refused, and no step means that all are done.
	AdvanceRoll
	// ReleaseRoll halts the roll, or removes it if every node is done.
	ReleaseRoll
	// AbandonRoll removes the roll and its leases.
	AbandonRoll
)

// RollOrder is the body of DriveRoll.
type RollOrder struct {
	Action RollAction `cbor:"1,keyasint"`
	// Runner is drawn at random by each run of kctl.
	Runner   [16]byte `cbor:"2,keyasint"`
	Operator string   `cbor:"3,keyasint,omitempty"`
	ByRack   bool     `cbor:"4,keyasint,omitempty"`
}

// RollReply is the reply to DriveRoll.
type RollReply struct {
	Steps []RollStep `cbor:"1,keyasint,omitempty"`
	// Rival is the operator of another runner, whose claim stands. That one was last
	// heard RivalSilenceMillis ago.
	Rival              *string `cbor:"2,keyasint,omitempty"`
	RivalSilenceMillis int64   `cbor:"3,keyasint,omitempty"`
}

// RollStep is nodes that restart together.
type RollStep struct {
	Nodes []int32   `cbor:"1,keyasint"`
	Check StopCheck `cbor:"2,keyasint"`
}
