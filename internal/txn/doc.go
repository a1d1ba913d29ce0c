// Package txn coordinates transactions, and keeps their state in the topic
// __transaction_state.
//
// A Service turns requests into steps of a coordinator.Runtime. Each partition's
// machine holds an entry for each transactional ID. The Service also carries this
// broker's side of the talk between brokers: markers to the leaders of partitions,
// and a leader's question to the coordinator before a transaction's first write.
//
// A transaction goes through init.go, add.go and end.go, each request by way of request.go.
// The courier then takes its markers to the partitions' leaders. It and enlist.go send
// through lanes, which batch what goes to one broker.
//
// Invariants:
//
//   - An entry's stored state changes only in machine.store, which writes all of it. A
//     reply waits for the last record of its own ID, and for no other.
//   - A final answer to a request that stores nothing waits for a record written after the
//     request came, which proves that this broker still coordinates. Only a verification
//     that succeeds goes without, and only just after its transaction's last record.
//   - No marker leaves before the prepare record has committed, and the complete record
//     is written only when every partition that still exists has confirmed its marker.
//   - Between those two records nothing else changes the entry. Requests that belong
//     after the transaction are parked, and run in order in the step that completes it.
//     A repeated EndTxn or a late write is never parked, as it could reach the next one.
//   - A partitionSet never changes, so replies and markers may share it with a machine.
//   - What a step writes is bounded. Only ListTransactions walks all entries.
//
// Goroutines: one for each request in flight to a broker, and short-lived ones that
// carry results out from under the runtime's locks. Close waits for them all. A timer
// that fires after that finds nothing to do.
//
// Lock order: the runtime's locks, then one of courier.mu, lanes.mu or ending.mu, then
// crew.mu. None of ours is held while the runtime is called.
package txn
