// Package bank proves exactly-once processing with real processes: money moves between
// partitions while tellers and brokers die, and none is made or lost.
//
// A clerk writes orders, and aborts some. Tellers consume the orders as one group. In one
// transaction a teller writes a debit and a credit for each to the ledger, where every account
// is a partition, and commits its offsets. An auditor follows the ledger with read_committed.
// Tellers and auditor are programs of one Client; a teller asks before each Step, so that a
// fault can be put at a known point of a transaction. A Bank notes it all in a History, which
// Check judges without I/O.
//
// # The total
//
// A transaction's markers reach its partitions one by one, and a reader takes the partitions
// at different speeds, so the plain sum of what it has read moves even on a faultless cluster.
// Its total is that sum plus the money in transit: the entries that it is yet to read of the
// transactions that it has begun to read. The total must be zero after every entry. Tellers
// abort, pause and die between the debits and the credits, so it is not for a reader that sees
// what was not committed.
//
// A Bank has a goroutine for its clerk and one for each process. They share one lock, which is
// never held across a wait. Its methods end the test when they fail, so they belong on the
// test's own goroutine.
package bank
