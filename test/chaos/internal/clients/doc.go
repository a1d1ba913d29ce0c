// Package clients runs franz-go clients of every kind against a cluster that is being abused, and
// notes in a history what they did and saw. It judges nothing.
//
// Each role has a goroutine, which makes its client anew whenever that has failed or grown old. The
// roles share one lock, which is never held across a call to a client. Operations are noted in
// no order among the roles; their times say what came first.
package clients
