// Package consumer is the membership of a group under the consumer protocol
// (KIP-848), as a state machine that changes only in a coordinator.Step.
//
// The group epoch rises when members, subscriptions or topics change. The next
// heartbeat computes a target assignment for that epoch, and each member then moves
// towards its part of the target through its own heartbeats. Always:
//
//	member epoch <= assignment epoch <= group epoch
//
// A member holds a partition from the step that gives it until it reports that it no
// longer owns it, or is removed. A partition that is held is given to nobody else.
//
// Members that speak the classic protocol can belong too, which lets a running group
// change protocol. Their generation is their member epoch.
//
// Every request is checked before anything changes, so a refused one leaves no trace.
// No request is ever parked. There are no locks and no goroutines.
package consumer
