package metadata

import (
	"errors"
	"fmt"
	"iter"
	"slices"
)

// Plan is a drain or a rebalance: many moves, which the controller starts a few at a time.
// One that has ended stays, without its moves, until the next takes its place.
type Plan struct {
	ID    UUID      `cbor:"1,keyasint"`
	Stage PlanStage `cbor:"2,keyasint"`
	// Drains lists the brokers that it empties. A rebalance has none.
	Drains []BrokerID `cbor:"3,keyasint,omitempty"`
	// Operator tells people who asked for it.
	Operator    string `cbor:"4,keyasint,omitempty"`
	SinceMillis int64  `cbor:"5,keyasint"`
	// Throttle becomes the Partition.Throttle of each move.
	Throttle int64 `cbor:"6,keyasint,omitempty"`
	// Concurrency is how many moves may copy at a time.
	Concurrency int `cbor:"7,keyasint"`
	// Total is all its moves, of which Done have ended as planned and Skipped were overtaken by other changes.
	Total   MoveCount `cbor:"8,keyasint"`
	Done    MoveCount `cbor:"9,keyasint"`
	Skipped MoveCount `cbor:"10,keyasint"`
	// Running has left the queue, and is not counted as done or skipped yet.
	Running []PlannedMove `cbor:"11,keyasint,omitempty"`
}

// PlanStage is how far a plan has got.
type PlanStage int

// A plan is loading until its last move is in the queue, and nothing moves before that.
const (
	PlanLoading PlanStage = iota
	PlanRunning
	PlanFinished
	PlanCancelled
)

// IsRunning reports whether the plan is starting or waiting for moves. It is false for nil.
func (p *Plan) IsRunning() bool { return p != nil && p.Stage == PlanRunning }

// MoveCount counts moves, and the bytes that they were expected to copy.
type MoveCount struct {
	Moves int   `cbor:"1,keyasint,omitempty"`
	Bytes int64 `cbor:"2,keyasint,omitempty"`
}

// PlannedMove takes a partition to To, if it still has the replicas From when its turn comes.
type PlannedMove struct {
	Topic UUID       `cbor:"1,keyasint"`
	Index int32      `cbor:"2,keyasint"`
	From  []BrokerID `cbor:"3,keyasint"`
	To    []BrokerID `cbor:"4,keyasint"`
	// Bytes is what all its new replicas are expected to copy.
	Bytes int64 `cbor:"5,keyasint,omitempty"`
}

// Partition is the one that moves.
func (m PlannedMove) Partition() PartitionID { return PartitionID{m.Topic, m.Index} }

// moveQueue keeps each move at its position, so that taking one copies a byte for each and no more.
type moveQueue struct {
	moves []PlannedMove
	taken []bool
}

// Plan returns the latest plan, or nil.
func (img *Image) Plan() *Plan { return img.plan }

// QueuedMoves yields the plan's moves that have yet to start, with their positions.
func (img *Image) QueuedMoves() iter.Seq2[int, PlannedMove] {
	return func(yield func(int, PlannedMove) bool) {
		for i, taken := range img.queue.taken {
			if !taken && !yield(i, img.queue.moves[i]) {
				return
			}
		}
	}
}

// SetPlan gives the whole state of the plan but for its queue, which is emptied if the
// plan is another or has ended. A nil Plan removes it.
type SetPlan struct {
	Plan *Plan `cbor:"1,keyasint"`
}

func (SetPlan) kind() kind { return kindSetPlan }

func (r SetPlan) applyTo(b *builder) error {
	if r.Plan == nil || b.plan == nil || r.Plan.ID != b.plan.ID || r.Plan.Stage > PlanRunning {
		b.queue = moveQueue{}
	}
	b.plan = r.Plan
	return nil
}

// QueueMoves adds to the end of the plan's queue.
type QueueMoves struct {
	Moves []PlannedMove `cbor:"1,keyasint"`
}

func (QueueMoves) kind() kind { return kindQueueMoves }

func (r QueueMoves) applyTo(b *builder) error {
	if b.plan == nil || b.plan.Stage > PlanRunning {
		return errors.New("there is no plan to add moves to")
	}
	b.queue = moveQueue{slices.Concat(b.queue.moves, r.Moves), slices.Concat(b.queue.taken, make([]bool, len(r.Moves)))}
	return nil
}

// DequeueMoves takes moves out of the plan's queue. The others keep their positions.
type DequeueMoves struct {
	Positions []int `cbor:"1,keyasint"`
}

func (DequeueMoves) kind() kind { return kindDequeueMoves }

func (r DequeueMoves) applyTo(b *builder) error {
	taken := slices.Clone(b.queue.taken)
	for _, i := range r.Positions {
		if i < 0 || i >= len(taken) || taken[i] {
			return fmt.Errorf("no move is queued at position %d", i)
		}
		taken[i] = true
	}
	b.queue.taken = taken
	return nil
}

func (img *Image) planRecords() []Record {
	if img.plan == nil {
		return nil
	}
	if len(img.queue.moves) == 0 {
		return []Record{SetPlan{img.plan}}
	}
	var gone []int
	for i, taken := range img.queue.taken {
		if taken {
			gone = append(gone, i)
		}
	}
	return []Record{SetPlan{img.plan}, QueueMoves{img.queue.moves}, DequeueMoves{gone}}
}
