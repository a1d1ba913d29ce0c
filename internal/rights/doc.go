// Package rights has the rule of each API: which operations on which resources a request needs, as
// Kafka has them, what a listing hides, and what the audit log is told of a change. The tables of
// broker and controller name one for each route.
//
// A rule takes what is denied out of the request, so a handler sees only what it may act on. A topic
// that is forbidden gets the same answer whether it exists or not, and its name is never given for its ID.
// An ID that is not in the rule's image is refused here, since the handler's image may be newer.
//
// A rule that denies nothing takes no lock, and those of Produce and Fetch allocate nothing.
package rights
