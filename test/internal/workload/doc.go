// Package workload puts a cluster under load, and checks that it kept its promises.
//
// A Load writes to one topic and reads it as it grows, and notes both in a History.
// Check compares that with what the topic holds in the end; it does no I/O.
// CompareReplicas compares the copies on disk. The topic must start empty, have no
// other writer, and lose nothing to retention.
//
// A Load has one goroutine for its consumer and one for each producer. Its one
// lock is never held across a call to a client.
package workload
