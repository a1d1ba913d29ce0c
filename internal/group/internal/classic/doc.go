// Package classic is a group's membership under Kafka's classic protocol, in which
// the members agree on a generation and their leader decides who gets what.
//
//	Empty ─▶ PreparingRebalance ─▶ CompletingRebalance ─▶ Stable
//	  ▲        │  ▲ all have joined       │ the leader syncs │
//	  └────────┘  └───────────────────────┴──────────────────┘ a member comes, goes or changes
//
// A Group has no I/O, clock or lock: it changes only in a coordinator.Step. As in
// Kafka, it is stored when it becomes Stable or Empty and when a static member is
// replaced in a Stable group, so a failover undoes a rebalance that is under way.
// No assignment is given out before it is stored.
//
// Every JoinGroup and SyncGroup is answered exactly once. A member has at most one
// of them parked, and its session does not run out meanwhile.
package classic
