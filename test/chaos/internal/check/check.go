// Package check judges the history of a run of chaos by the promises of docs/guarantees.md. It does no I/O.
// No fault excuses a loss.
package check

import (
	"fmt"
	"sort"
	"time"

	"github.com/kontiki-log/kontiki/test/chaos/internal/history"
	"github.com/kontiki-log/kontiki/test/internal/workload"
)

// The kinds of finding, beside those of workload.
const (
	altered     workload.Kind = "altered"      // A record's bytes are not those that were sent.
	abortedRead workload.Kind = "aborted read" // read_committed gave a record of a transaction that did not commit.
	torn        workload.Kind = "torn"         // read_committed gives part of a transaction.
	lostCommit  workload.Kind = "lost commit"  // read_committed gives nothing of a transaction whose commit was acknowledged.
	hanging     workload.Kind = "hanging"      // A transaction never ended.
	miscopied   workload.Kind = "miscopied"    // A record was not copied exactly once by the time that its offset was committed.
	wentBack    workload.Kind = "went back"    // An offset is lower than one that was known before.
	diverged    workload.Kind = "diverged"     // A partition's replicas differ.
	grew        workload.Kind = "grew"         // A process uses more and more.
	unchecked   workload.Kind = "unchecked"    // A check had nothing to look at.
	Trouble     workload.Kind = "trouble"      // The harness saw something go wrong.
)

// examples bounds the findings of one kind that are spelled out.
const examples = 10

type checker struct {
	*history.History
	result Result
	// visible says, by ID, whether the final read_committed gave the record.
	visible []bool
	// last is where the last record of each key is in the compacted logs.
	last map[keyed]int64
}

// History returns all that is wrong in h, and figures of what was looked at.
func History(h *history.History) Result {
	c := &checker{History: h, result: Result{Totals: map[workload.Kind]int{}}}
	for _, trouble := range h.Troubles {
		c.report(Trouble, "%s", trouble)
	}
	c.last = c.lastOffsets()
	c.checkLogs()
	c.checkWrites()
	c.checkTransactions()
	c.checkReads()
	c.checkAlarms()
	c.checkEnds()
	c.checkCommitted()
	c.checkGroups()
	c.checkReplicas()
	c.checkTiers()
	c.checkGrowth()
	c.require("faults", len(h.Faults))
	return c.result
}

func (c *checker) report(kind workload.Kind, format string, args ...any) {
	if c.result.Totals[kind]++; c.result.Totals[kind] <= examples {
		c.result.Findings = append(c.result.Findings, workload.Fault{Kind: kind, Detail: fmt.Sprintf(format, args...)})
	}
}

func (c *checker) count(what string, n int) {
	c.result.Counts = append(c.result.Counts, Count{what, n})
}

// require counts what a check looked at, which must be something.
func (c *checker) require(what string, n int) {
	if c.count(what, n); n == 0 {
		c.report(unchecked, "there are no %s", what)
	}
}

func stamp(d time.Duration) time.Duration { return d.Round(time.Millisecond) }

// write returns nil for an ID that no write has.
func (c *checker) write(id history.ID) *history.Write {
	if id < 1 || int(id) > len(c.Writes) {
		return nil
	}
	return &c.Writes[id-1]
}

// from returns the entries at or above an offset.
func from(entries []history.Entry, offset int64) []history.Entry {
	return entries[sort.Search(len(entries), func(i int) bool { return entries[i].Offset >= offset }):]
}

func find(entries []history.Entry, offset int64) (history.Entry, bool) {
	if rest := from(entries, offset); len(rest) > 0 && rest[0].Offset == offset {
		return rest[0], true
	}
	return history.Entry{}, false
}

func (c *checker) checkAlarms() {
	for _, a := range c.Alarms {
		var where any = "a client"
		if a.Log >= 0 {
			where = c.Logs[a.Log]
		}
		c.report(workload.Alarmed, "%v at %v: %s", where, stamp(a.At), a.Text)
	}
}

// checkTiers requires that the final read of each tiered log began in the store. checkLogs has judged what it gave.
func (c *checker) checkTiers() {
	tiered, remote := false, 0
	for _, log := range c.Logs {
		if !log.Tiered {
			continue
		}
		n := len(log.All) - len(from(log.All, log.LocalStart))
		if tiered, remote = true, remote+n; n == 0 {
			c.report(unchecked, "nothing of %v was read back from the store; its local start is %d", log, log.LocalStart)
		}
	}
	if tiered {
		c.count("records read back from the store", remote)
	}
}

func (c *checker) checkReplicas() {
	compared := 0
	for _, r := range c.Replicas {
		if compared += max(0, len(r.Copies)-1); !r.Agree() {
			c.report(diverged, "%s has the copies %+v", r.Partition, r.Copies)
		}
	}
	c.require("replicas compared with another", compared)
}
