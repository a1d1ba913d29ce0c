// Package group coordinates consumer groups and keeps their offsets, in the topic
// __consumer_offsets.
//
// A Service turns requests into steps of a coordinator.Runtime. Each partition's
// machine holds groups by ID, and a group is its committed offsets plus a
// membership of one protocol, which is a state machine in a package of its own.
//
// A rebalance enters at members.go, and runs in internal/classic. Under the consumer
// protocol (KIP-848) it enters at consumer.go, and runs in internal/consumer, which has
// internal/assign share out the partitions.
//
// Invariants:
//
//   - All that changes a group notes where its last records are: machine.change,
//     machine.noteOffsets, or a marker. So a reply waits for the writes of its own
//     group only, and a heartbeat not even for that group's commits.
//   - An offset belongs to a topic's ID. Once the image lacks that topic the offset is
//     never shown, though its tombstone may come a few steps later.
//   - A transaction's offsets are pending until its marker. Of two records for a partition
//     the later wins, whenever their markers come, as that is the one compaction keeps.
//   - With an authorizer, an expression brings a group only topics that one of its members could describe.
//   - No request walks all groups but ListGroups. Timers are in a heap.
//   - A batch is bounded. Longer work goes on in the next step, or in the next batch.
//   - The order of records never depends on that of a map.
//   - A reply shares no memory with a machine that a later step may change.
//
// The package has no goroutine. Its only lock guards the parts of a ListGroups reply,
// and none is taken under it.
package group
