// Package group coordinates consumer groups and keeps their offsets, in the topic
// __consumer_offsets.
//
// A Service turns requests into steps of a coordinator.Runtime. Each partition's
// machine holds groups by ID, and a group is its committed offsets plus a
// membership of one protocol, which is a state machine in a package of its own.
//
// Invariants:
//
//   - All that changes a group goes through machine.change or machine.changeOffsets.
//     They note where its last records are, so a reply waits for the writes of its own
//     group only, and a heartbeat not even for that group's commits.
//   - An offset belongs to a topic's ID. Once the image lacks that topic the offset is
//     never shown, though its tombstone may come a few steps later.
//   - No request walks all groups but ListGroups. Timers are in a heap.
//   - What a step writes is bounded. Longer work goes on in the next step.
//   - A reply shares no memory with a machine that a later step may change.
//
// The package has no goroutine. Its only lock guards the parts of a ListGroups reply,
// and none is taken under it.
package group
