// Package peer is the client with which one node talks to another: Conn is one
// connection, Client a pool of them to one address, and Quorum follows the active
// controller.
//
// A Conn carries one request at a time and is closed by any failure in transit,
// so a late reply is never taken for the next one's. A request's version is set
// when it is sent, so one request value must not be in two calls at once.
//
// A Conn whose SASL session expires logs in again before the first request that it
// sends after half of the session's life (KIP-368).
//
// Client and Quorum may send a request more than once. Quorum.Send says when an
// earlier copy may have taken effect, and Quorum.Forward then hides refusals.
//
// Client.mu and Quorum.mu are never held together, nor across I/O. The only
// goroutines are a Quorum's probes of silent controllers; its Close waits for them.
package peer
