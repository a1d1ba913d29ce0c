// Package moveapi holds the requests by which kctl has the active controller move
// partitions. Each may be repeated, and each is accepted or refused whole.
package moveapi

import (
	"github.com/kontiki-log/kontiki/internal/wire"
	"github.com/kontiki-log/kontiki/metadata"
)

// The limits on one request, which bound the entries of the metadata log.
const (
	MaxMoves       = 10_000
	MaxPartMoves   = 2000
	MaxConcurrency = 1000
	MaxPlanMoves   = 1_000_000
	MaxFrameBytes  = 4 << 20
)

var (
	// DescribePlan reports the latest plan, and the brokers as a planner needs them.
	DescribePlan = wire.Own[struct{}, Status]{Key: 10030, Name: "DescribePlan"}
	// LoadPlan hands over one part of a plan, which starts with its last.
	LoadPlan = wire.Own[Part, struct{}]{Key: 10031, Name: "LoadPlan"}
	// CancelPlan ends a plan, and takes back those of its moves under way that it safely can.
	CancelPlan = wire.Own[PlanChoice, struct{}]{Key: 10032, Name: "CancelPlan"}
	// Cordon closes a broker to new replicas, or opens it.
	Cordon = wire.Own[CordonOrder, struct{}]{Key: 10033, Name: "Cordon"}
	// StartMoves starts or redirects moves at once.
	StartMoves = wire.Own[Moves, struct{}]{Key: 10034, Name: "StartMoves"}
	// ThrottleMoves changes the throttle of the plan and of every move under way.
	ThrottleMoves = wire.Own[Throttle, struct{}]{Key: 10035, Name: "ThrottleMoves"}
)

// Status is the reply to DescribePlan.
type Status struct {
	Plan *metadata.Plan `cbor:"1,keyasint,omitempty"`
	// Running names the partitions of Plan.Running. One that has been deleted has no name.
	Running []string `cbor:"2,keyasint,omitempty"`
	// Holdups says why moves of the plan cannot start or end.
	Holdups []Holdup `cbor:"3,keyasint,omitempty"`
	Brokers []Broker `cbor:"4,keyasint,omitempty"`
	// BrokersLag holds if no plan runs, and a live broker has yet to learn of all that this status reflects.
	BrokersLag bool `cbor:"5,keyasint,omitempty"`
}

// Holdup counts the moves that wait for one reason.
type Holdup struct {
	Reason string `cbor:"1,keyasint" json:"reason"`
	Moves  int    `cbor:"2,keyasint" json:"moves"`
}

// Broker is a registered broker.
type Broker struct {
	ID       metadata.BrokerID `cbor:"1,keyasint"`
	Rack     string            `cbor:"2,keyasint,omitempty"`
	Up       bool              `cbor:"3,keyasint,omitempty"`
	Cordoned bool              `cbor:"4,keyasint,omitempty"`
	Replicas int               `cbor:"5,keyasint,omitempty"`
}

// Part is the body of LoadPlan.
type Part struct {
	// Plan is the same in every part. Its stage, time and progress are ignored.
	Plan metadata.Plan `cbor:"1,keyasint"`
	// First is how many moves came before these.
	First int                    `cbor:"2,keyasint,omitempty"`
	Moves []metadata.PlannedMove `cbor:"3,keyasint"`
}

// PlanChoice names a plan, so that a late request cannot hit the next.
type PlanChoice struct {
	ID metadata.UUID `cbor:"1,keyasint"`
}

// CordonOrder is the body of Cordon.
type CordonOrder struct {
	Broker metadata.BrokerID `cbor:"1,keyasint"`
	Closed bool              `cbor:"2,keyasint,omitempty"`
}

// Moves is the body of StartMoves.
type Moves struct {
	Targets []Target `cbor:"1,keyasint"`
	// Throttle is 0 for none, or for the one that a redirected move has.
	Throttle     int64 `cbor:"2,keyasint,omitempty"`
	ValidateOnly bool  `cbor:"3,keyasint,omitempty"`
}

// Target is the replicas that a partition is to have.
type Target struct {
	Topic    string  `cbor:"1,keyasint"`
	Index    int32   `cbor:"2,keyasint"`
	Replicas []int32 `cbor:"3,keyasint"`
}

// Throttle is the body of ThrottleMoves.
type Throttle struct {
	// BytesPerSecond is 0 for no limit.
	BytesPerSecond int64 `cbor:"1,keyasint,omitempty"`
}
