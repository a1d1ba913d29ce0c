package bank

import (
	"os/exec"
	"testing"
	"time"
)

// The names that the programs of every client use.
const (
	ordersTopic = "orders" // Values are "ORDER FROM TO AMOUNT".
	LedgerTopic = "ledger" // Values are "TRANSACTION ORDER AMOUNT", in the partition of the account.
	Group       = "tellers"
)

// The pace of the tellers' group.
const (
	Heartbeat = 100 * time.Millisecond
	Session   = 3 * time.Second
)

// Client is the programs of one client library.
type Client struct {
	// Teller prepares a program that prints each Step on a line, and reads a line in answer.
	Teller func(testing.TB, Desk) *exec.Cmd
	// Auditor prepares a program that follows the ledger from its beginning with read_committed,
	// and prints "PARTITION OFFSET VALUE" for each record.
	Auditor func(t testing.TB, bootstrap []string) *exec.Cmd
}

// Desk is a teller's place.
type Desk struct {
	Bootstrap []string
	Name      string        // The transactional ID and, under the classic protocol, the group instance ID.
	Timeout   time.Duration // Of a transaction.
}

// Step is what a teller has just done. The answer is "go" unless another is named.
type Step string

// The steps, in their order.
const (
	ready     Step = "ready"     // It has its producer ID, and has fenced its predecessors.
	begun     Step = "begun"     // It has orders. The answer is the transaction's number.
	Debited   Step = "debited"   // It has flushed the debits. The answer may be "abort".
	Credited  Step = "credited"  // It has flushed the credits. The answer may be "abort".
	Offered   Step = "offered"   // It has sent its offsets, and will commit.
	committed Step = "committed" // The commit was acknowledged.
	aborted   Step = "aborted"   // It has given the transaction up, and will read the orders again.
	failed    Step = "failed"    // It will start over with new clients. The reason follows on the line.
)

const (
	answerGo    = "go"
	answerAbort = "abort"
)
