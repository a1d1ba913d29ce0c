// Package transport carries raft's RPCs between voters, on the port that also
// serves Kafka's protocol.
//
// On a secured port, Options.Dial and the caller of Receive see to TLS and the login first.
// A connection starts with a marker byte and an exchange of greetings, and only
// one within the same quorum ever reaches raft. A caller checks that the log which
// answers is the one that its configuration names, so a controller that has lost its
// disk is never counted as the voter that it was.
//
// Raft owns one goroutine for each accepted connection, and Close waits for
// them. No lock is held across a network call or a call to the Owner.
package transport
