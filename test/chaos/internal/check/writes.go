package check

import (
	"fmt"
	"slices"

	"github.com/kontiki-log/kontiki/test/chaos/internal/history"
	"github.com/kontiki-log/kontiki/test/internal/workload"
)

// checkLogs looks at the final reads by themselves.
func (c *checker) checkLogs() {
	c.visible = make([]bool, len(c.Writes)+1)
	for _, log := range c.Logs {
		next := int64(0)
		for _, e := range log.All {
			if e.Offset < next || e.Offset > next && !log.Compacted {
				c.report(workload.Skipped, "the final read of %v expected offset %d and got %d", log, next, e.Offset)
			}
			next = e.Offset + 1
			if e.ID == history.Garbled {
				c.report(altered, "%v holds at offset %d what was never sent", log, e.Offset)
			}
		}
		for _, e := range log.Committed {
			// Compaction only takes away, so the later read gives nothing that the earlier did not.
			if first, _ := find(log.All, e.Offset); first.ID != e.ID {
				c.report(workload.Changed, "offset %d of %v is write %d for read_committed and write %d for read_uncommitted", e.Offset, log, e.ID, first.ID)
			}
			if c.write(e.ID) != nil {
				c.visible[e.ID] = true
			}
		}
		for _, e := range log.All {
			if w := c.write(e.ID); w != nil && w.Transaction == 0 && !log.Compacted && e.Offset < log.Stable && !c.visible[e.ID] {
				c.report(workload.Skipped, "the final read_committed of %v left out offset %d, which is in no transaction", log, e.Offset)
			}
		}
	}
}

// keyed is a key in one log.
type keyed struct {
	log history.LogID
	key int32
}

func (c *checker) lastOffsets() map[keyed]int64 {
	last := map[keyed]int64{}
	for id, log := range c.Logs {
		for _, e := range log.All {
			if w := c.write(e.ID); w != nil && log.Compacted {
				last[keyed{history.LogID(id), w.Key}] = e.Offset
			}
		}
	}
	return last
}

// checkWrites compares the writes with the final read. A record that a later one of its key has replaced
// counts as one that was never acknowledged.
func (c *checker) checkWrites() {
	compacted := 0
	outcomes := map[workload.Outcome]int{}
	acknowledged := make([]int, len(c.Logs))
	for log := range history.LogID(len(c.Logs)) {
		var writes []workload.Write
		for i, w := range c.Writes {
			if w.Log != log {
				continue
			}
			id := history.ID(i + 1)
			outcomes[w.Outcome]++
			if w.Outcome == workload.Acknowledged {
				acknowledged[log]++
				if _, occupied := find(c.Logs[log].All, w.Offset); !occupied && w.Offset >= 0 && c.last[keyed{log, w.Key}] > w.Offset {
					w.Outcome, compacted = workload.MayBeWritten, compacted+1
				}
			}
			writes = append(writes, workload.Write{Record: c.record(log, w.Offset, id), Producer: int(w.Producer), Outcome: w.Outcome})
		}
		var final []workload.Record
		for _, e := range c.Logs[log].All {
			if e.ID != history.Marker && e.ID != history.Garbled {
				final = append(final, c.record(log, e.Offset, e.ID))
			}
		}
		for _, fault := range workload.CheckWrites(writes, final) {
			c.report(fault.Kind, "%s: %s", c.Logs[log].Topic, fault.Detail)
		}
	}
	if idle := slices.Index(acknowledged, 0); idle >= 0 {
		c.report(unchecked, "%v acknowledged no write", c.Logs[idle])
	}
	c.require("acknowledged writes", outcomes[workload.Acknowledged])
	c.count("writes refused for certain", outcomes[workload.Refused])
	c.count("writes of unknown outcome", outcomes[workload.MayBeWritten])
	c.count("records that compaction replaced", compacted)
}

// record puts the time of a write in its value, so that a finding can be set beside the faults.
func (c *checker) record(log history.LogID, offset int64, id history.ID) workload.Record {
	r := workload.Record{Partition: c.Logs[log].Partition, Offset: offset}
	if w := c.write(id); w != nil {
		r.Value = fmt.Sprintf("write %d at %v", id, stamp(w.Sent))
	} else {
		r.Value = fmt.Sprint("write ", id)
	}
	return r
}

func (c *checker) checkTransactions() {
	type tally struct{ shown, hidden []history.ID }
	tallies := make([]tally, len(c.Transactions)+1)
	for i, w := range c.Writes {
		switch id, t := history.ID(i+1), &tallies[w.Transaction]; {
		case w.Transaction == 0:
		case c.visible[id]:
			t.shown = append(t.shown, id)
		case w.Offset < c.Logs[w.Log].Stable: // What a hanging transaction holds back is that one's fault.
			t.hidden = append(t.hidden, id)
		}
	}
	outcomes := map[workload.Outcome]int{}
	for i, txn := range c.Transactions {
		outcomes[txn.Outcome]++
		report := func(kind workload.Kind, ids []history.ID, what string) {
			w := c.write(ids[0])
			c.report(kind, "transaction %d of %s at %v %s, such as offset %d of %v", i+1, txn.Name, stamp(w.Sent), what, w.Offset, c.Logs[w.Log])
		}
		switch t := tallies[i+1]; {
		case txn.Outcome == workload.Refused && len(t.shown) > 0:
			report(abortedRead, t.shown, "was not committed, and shows records")
		case len(t.shown) > 0 && len(t.hidden) > 0:
			report(torn, t.hidden, "shows some records and hides others")
		case txn.Outcome == workload.Acknowledged && len(t.hidden) > 0:
			report(lostCommit, t.hidden, "was committed, and hides its records")
		}
	}
	for _, name := range c.Unfinished {
		c.report(hanging, "the coordinator of %s never ended its transaction", name)
	}
	for _, log := range c.Logs {
		if log.Stable < log.End {
			c.report(hanging, "%v ends at offset %d and is stable only up to %d", log, log.End, log.Stable)
		}
	}
	c.require("committed transactions", outcomes[workload.Acknowledged])
	c.require("aborted transactions", outcomes[workload.Refused])
	c.count("transactions of unknown outcome", outcomes[workload.MayBeWritten])
}
