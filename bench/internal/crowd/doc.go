// Package crowd simulates many brokers in one process, for loading real controllers.
//
// Each has a port and connections of its own. It registers, sends heartbeats and follows the
// metadata log with the product's observer, but holds no partition and drops what it fetches.
// One more observer, the witness, keeps the only image: outcomes are checked against it, and
// leaders propose changes of ISR from it.
//
// One goroutine at a time uses a Crowd. Close waits for all that it has started.
package crowd
