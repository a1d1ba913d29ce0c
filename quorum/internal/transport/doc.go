// Package transport carries raft's RPCs between voters, on the port that also
// serves Kafka's protocol.
//
// A connection starts with a marker byte and an exchange of greetings, and only
// one between two members of the same quorum ever reaches raft. Raft knows a
// voter by its node ID alone, which serves as its address too; where a voter
// listens comes from the properties file and may change between runs.
//
// Raft owns one goroutine for each accepted connection, and Close waits for
// them. No lock is held across a network call or a call to the Owner.
package transport
