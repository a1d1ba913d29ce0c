// Package check judges the history of a run of chaos by the promises of docs/guarantees.md. It does no I/O.
//
// One loss is allowed. After a fault that loses unsynced data everywhere, a log without flush.messages=1 may
// lack what was above the last record that it kept of those acknowledged before the fault. So a hole below that
// record is a finding, and so is any loss of what was acknowledged or read after the fault.
package check

import (
	"fmt"
	"slices"
	"sort"
	"time"

	"github.com/kontiki-log/kontiki/test/chaos/internal/history"
	"github.com/kontiki-log/kontiki/test/internal/workload"
)

// The kinds of finding, beside those of workload.
const (
	Altered     workload.Kind = "altered"      // A record's bytes are not those that were sent.
	AbortedRead workload.Kind = "aborted read" // read_committed gave a record of a transaction that did not commit.
	Torn        workload.Kind = "torn"         // read_committed gives part of a transaction.
	LostCommit  workload.Kind = "lost commit"  // read_committed gives nothing of a transaction whose commit was acknowledged.
	Hanging     workload.Kind = "hanging"      // A transaction never ended.
	Miscopied   workload.Kind = "miscopied"    // A record was not copied exactly once by the time that its offset was committed.
	WentBack    workload.Kind = "went back"    // An offset is lower than one that was known before.
	Diverged    workload.Kind = "diverged"     // A partition's replicas differ.
	Grew        workload.Kind = "grew"         // A process uses more and more.
	Unchecked   workload.Kind = "unchecked"    // A check had nothing to look at.
	Trouble     workload.Kind = "trouble"      // The harness saw something go wrong.
)

const (
	// examples bounds the findings of one kind that are spelled out.
	examples = 10
	// transit is how long an answer that was given before a fault may take to reach its client after the fault has ended.
	transit = 3 * time.Second
	forever = time.Duration(1 << 62)
)

type checker struct {
	*history.History
	result Result
	// visible says, by ID, whether the final read_committed gave the record.
	visible []bool
	last    map[keyed]int64
	losses  [][]loss // By log.
}

// loss allows a log to lose its records from an offset on.
type loss struct {
	history.Fault
	offset int64
}

// History returns all that is wrong in h, and figures of what was looked at.
func History(h *history.History) Result {
	c := &checker{History: h, result: Result{Totals: map[workload.Kind]int{}}}
	for _, trouble := range h.Troubles {
		c.report(Trouble, "%s", trouble)
	}
	c.last = c.lastOffsets()
	c.findLosses()
	c.checkLogs()
	c.checkWrites()
	c.checkTransactions()
	c.checkReads()
	c.checkAlarms()
	c.checkEnds()
	c.checkCommitted()
	c.checkGroups()
	c.checkReplicas()
	c.checkGrowth()
	c.count("faults", len(h.Faults))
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
		c.report(Unchecked, "there are no %s", what)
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

func (c *checker) findLosses() {
	c.losses = make([][]loss, len(c.Logs))
	for _, fault := range c.Faults {
		for id, log := range c.Logs {
			if !fault.LosesUnsynced || log.Flushed {
				continue
			}
			allowed := loss{Fault: fault}
			for _, e := range slices.Backward(log.All) {
				if w := c.write(e.ID); w != nil && w.Outcome == workload.Acknowledged && w.Done < fault.From {
					allowed.offset = e.Offset + 1
					break
				}
			}
			c.losses[id] = append(c.losses[id], allowed)
		}
	}
}

// mayLose says whether a record that a log had at an offset at one time may be gone at a later one.
func (c *checker) mayLose(log history.LogID, offset int64, had, gone time.Duration) bool {
	return slices.ContainsFunc(c.losses[log], func(l loss) bool { return offset >= l.offset && had < l.To+transit && l.From < gone })
}

func (c *checker) checkAlarms() {
	excused := 0
	for _, a := range c.Alarms {
		if a.Truncation && c.mayLose(a.Log, c.Logs[a.Log].End, a.Since, a.At) {
			excused++
		} else {
			c.report(workload.Alarmed, "%v at %v: %s", c.Logs[a.Log], stamp(a.At), a.Text)
		}
	}
	c.count("allowed losses that a client noticed", excused)
}

func (c *checker) checkReplicas() {
	compared := 0
	for _, r := range c.Replicas {
		if compared += max(0, len(r.Copies)-1); !r.Agree() {
			c.report(Diverged, "%s has the copies %+v", r.Partition, r.Copies)
		}
	}
	c.require("replicas compared with another", compared)
}
