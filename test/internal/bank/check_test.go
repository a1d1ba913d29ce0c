package bank

import (
	"errors"
	"slices"
	"testing"
)

// soundHistory has an aborted order, a transfer that was aborted and then repeated, and a reader
// that is a whole account ahead of the other.
func soundHistory() History {
	ledger := []Entry{
		{Account: 0, Offset: 2, Transaction: 3, Order: 0, Amount: -5},
		{Account: 0, Offset: 4, Transaction: 4, Order: 1, Amount: 7},
		{Account: 1, Offset: 0, Transaction: 3, Order: 0, Amount: 5},
		{Account: 1, Offset: 2, Transaction: 4, Order: 1, Amount: -7},
	}
	return History{
		Transactions: []Transaction{
			{Allowed: true, Acknowledged: true, Orders: []int{0, 1}},
			{Orders: []int{2}},
			{},
			{Allowed: true, Acknowledged: true},
			{Allowed: true},
			{Allowed: true},
		},
		Orders: []Order{{ID: 0, From: 0, To: 1, Amount: 5}, {ID: 1, From: 1, To: 0, Amount: 7}},
		Ledger: ledger, Audit: slices.Clone(ledger),
	}
}

func TestCheckFindsEachFault(t *testing.T) {
	commit := func(h *History, entries ...Entry) {
		h.Ledger, h.Audit = append(h.Ledger, entries...), append(h.Audit, entries...)
	}
	transfer := func(transaction, order int) []Entry {
		return []Entry{{0, 6, transaction, order, -5}, {1, 4, transaction, order, 5}}
	}
	for name, c := range map[string]struct {
		spoil func(*History)
		want  []error
	}{
		"nothing":                   {func(*History) {}, nil},
		"an aborted debit is read":  {func(h *History) { h.Audit = slices.Insert(h.Audit, 0, Entry{0, 0, 2, 0, -5}) }, []error{errTotal, errAudit}},
		"a credit is skipped":       {func(h *History) { h.Audit = slices.Delete(h.Audit, 2, 3) }, []error{errTotal, errAudit}},
		"a whole abort is read":     {func(h *History) { h.Audit = append(h.Audit, transfer(5, 0)...) }, []error{errAudit}},
		"half commits":              {func(h *History) { h.Ledger, h.Audit = h.Ledger[:3], h.Audit[:3] }, []error{errTotal, errNotOnce}},
		"an order is applied twice": {func(h *History) { commit(h, transfer(5, 0)...) }, []error{errNotOnce}},
		"an aborted order is paid":  {func(h *History) { commit(h, transfer(5, 2)...) }, []error{errNotOnce}},
		"an order is passed over":   {func(h *History) { h.Transactions[1].Allowed, h.Orders = true, append(h.Orders, Order{ID: 2}) }, []error{errNotOnce}},
		"the wrong account":         {func(h *History) { h.Orders[0].To = 2 }, []error{errNotOnce}},
		"a zombie commits":          {func(h *History) { h.Transactions[4].Allowed = false }, []error{errUncommitted}},
		"a zombie is acknowledged":  {func(h *History) { h.Transactions[2].Acknowledged = true }, []error{errUncommitted}},
		"a commit vanishes":         {func(h *History) { h.Transactions[5].Acknowledged = true }, []error{errLost}},
		"some orders vanish":        {func(h *History) { h.Transactions[0].Orders = []int{0, 1, 3} }, []error{errLost}},
	} {
		t.Run(name, func(t *testing.T) {
			h := soundHistory()
			c.spoil(&h)
			faults := errors.Join(check(h)...)
			for _, kind := range []error{errTotal, errAudit, errNotOnce, errUncommitted, errLost} {
				if want := slices.Contains(c.want, kind); errors.Is(faults, kind) != want {
					t.Errorf("want %q to be %t, got: %v", kind, want, faults)
				}
			}
		})
	}
}
