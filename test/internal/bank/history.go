package bank

import "fmt"

const accounts = 6

// Order asks for a transfer.
type Order struct {
	ID       int
	From, To int32
	Amount   int
}

func (o Order) String() string { return fmt.Sprint(o.ID, o.From, o.To, o.Amount) }

func parseOrder(value []byte) (o Order, err error) {
	if _, err = fmt.Sscan(string(value), &o.ID, &o.From, &o.To, &o.Amount); err != nil {
		err = fmt.Errorf("the order %q: %w", value, err)
	}
	return o, err
}

// Entry is a record of the ledger: a debit if its amount is negative, else a credit.
type Entry struct {
	Account            int32
	Offset             int64
	Transaction, Order int
	Amount             int
}

func parseEntry(line string) (e Entry, err error) {
	if _, err = fmt.Sscan(line, &e.Account, &e.Offset, &e.Transaction, &e.Order, &e.Amount); err != nil {
		err = fmt.Errorf("the entry %q: %w", line, err)
	}
	return e, err
}

// Transaction is what is known of one from its writer's side. One that was allowed but not
// acknowledged may have ended either way.
type Transaction struct {
	Writer       string
	Allowed      bool  // The writer was let commit, and the transaction was not known to be aborted by then.
	Acknowledged bool  // The writer was told that it had committed.
	Orders       []int // Those that the clerk wrote in it.
}

// History is all that Check needs.
type History struct {
	Transactions []Transaction // By number.
	Orders       []Order       // What read_committed gives in the end, and likewise:
	Ledger       []Entry
	Audit        []Entry // What a reader was given, in that order, until it had reached the end.
}
