// Package consumers runs a consumer group of real processes on a cluster under load,
// and checks that the group kept its promises.
//
// A Client says how to start a member and how to read what it prints, so one scenario
// serves every client library. A Group notes in a History what its members read and
// committed, and what OffsetFetch answered meanwhile. Check judges that against the
// topic and __consumer_offsets; it does no I/O.
//
// A Group has one goroutine for each member and one that polls offsets. They share one
// lock, which is never held across I/O. Its methods end the test when they fail, so
// they belong on the test's own goroutine.
package consumers
