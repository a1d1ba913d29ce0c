package bank

import (
	"errors"
	"fmt"
	"maps"
	"slices"
)

// The kinds of fault.
var (
	errTotal       = errors.New("the total changed")
	errAudit       = errors.New("the reader did not see the ledger")
	errNotOnce     = errors.New("an order was not applied exactly once")
	errUncommitted = errors.New("a transaction that must not commit did")
	errLost        = errors.New("a committed transaction is missing")
)

// check returns every broken promise in h.
func check(h History) []error {
	return slices.Concat(checkTotal(h.Audit), checkAudit(h), checkOnce(h), checkOutcomes(h))
}

// checkTotal counts a transaction whole at its first entry, since the rest is then in transit.
func checkTotal(audit []Entry) (faults []error) {
	unseen := map[int]int{}
	for _, e := range audit {
		unseen[e.Transaction] += e.Amount
	}
	total := 0
	for _, e := range audit {
		if change := unseen[e.Transaction]; change != 0 {
			faults = append(faults, fmt.Errorf("%w from %d to %d at %+v", errTotal, total, total+change, e))
			total += change
		}
		delete(unseen, e.Transaction)
	}
	return faults
}

func checkAudit(h History) (faults []error) {
	seen, kept := byAccount(h.Audit), byAccount(h.Ledger)
	for account := range accounts {
		s, k := seen[account], kept[account]
		for len(s) > 0 && len(k) > 0 && s[0] == k[0] {
			s, k = s[1:], k[1:]
		}
		if len(s)+len(k) > 0 {
			faults = append(faults, fmt.Errorf("%w: it read %+v where there is %+v", errAudit, s[:min(1, len(s))], k[:min(1, len(k))]))
		}
	}
	return faults
}

func byAccount(entries []Entry) (split [accounts][]Entry) {
	for _, e := range entries {
		split[e.Account] = append(split[e.Account], e)
	}
	return split
}

func checkOnce(h History) (faults []error) {
	entries := map[int][]Entry{}
	for _, e := range h.Ledger {
		entries[e.Order] = append(entries[e.Order], e)
	}
	for _, o := range h.Orders {
		if !o.isAppliedBy(entries[o.ID]) {
			faults = append(faults, fmt.Errorf("%w: order %d, of %d from %d to %d, has the entries %+v", errNotOnce, o.ID, o.Amount, o.From, o.To, entries[o.ID]))
		}
		delete(entries, o.ID)
	}
	for _, id := range slices.Sorted(maps.Keys(entries)) {
		faults = append(faults, fmt.Errorf("%w: order %d was never placed, and has the entries %+v", errNotOnce, id, entries[id]))
	}
	return faults
}

func (o Order) isAppliedBy(entries []Entry) bool {
	has := func(account int32, amount int) bool {
		return slices.ContainsFunc(entries, func(e Entry) bool { return e.Account == account && e.Amount == amount })
	}
	return len(entries) == 2 && entries[0].Transaction == entries[1].Transaction && has(o.From, -o.Amount) && has(o.To, o.Amount)
}

// checkOutcomes compares what the writers did and were told with what can be read.
func checkOutcomes(h History) (faults []error) {
	inLedger, placed := map[int]bool{}, map[int]bool{}
	for _, e := range h.Ledger {
		inLedger[e.Transaction] = true
	}
	for _, o := range h.Orders {
		placed[o.ID] = true
	}
	for number, t := range h.Transactions {
		visible := inLedger[number] || slices.ContainsFunc(t.Orders, func(id int) bool { return placed[id] })
		partial := slices.ContainsFunc(t.Orders, func(id int) bool { return !placed[id] })
		switch {
		case !t.Allowed && (visible || t.Acknowledged):
			faults = append(faults, fmt.Errorf("%w: number %d, %+v", errUncommitted, number, t))
		case t.Acknowledged && !visible, visible && partial:
			faults = append(faults, fmt.Errorf("%w, or part of it: number %d, %+v", errLost, number, t))
		}
	}
	return faults
}
