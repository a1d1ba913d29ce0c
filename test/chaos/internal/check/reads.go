package check

import (
	"fmt"

	"github.com/kontiki-log/kontiki/test/chaos/internal/history"
	"github.com/kontiki-log/kontiki/test/internal/workload"
)

// checkReads compares what the live readers were given with the final reads.
func (c *checker) checkReads() {
	records := map[bool]int{}
	erased := map[place]history.ID{}
	for _, read := range c.Reads {
		records[c.Readers[read.Reader].ReadCommitted] += len(read.Entries)
		next := read.From
		for _, e := range read.Entries {
			if next >= 0 && e.Offset != next {
				c.checkStep(read, next, e.Offset)
			}
			c.checkEntry(read, e, erased)
			next = e.Offset + 1
		}
	}
	c.require("records read live with read_uncommitted", records[false])
	c.require("records read live with read_committed", records[true])
}

type place struct {
	log    history.LogID
	offset int64
}

func (c *checker) describe(read history.Read) string {
	return fmt.Sprintf("%s, reading %v at %v,", c.Readers[read.Reader].Name, c.Logs[read.Log], stamp(read.At))
}

// checkStep judges a reader that was at one offset and was given another.
func (c *checker) checkStep(read history.Read, position, got int64) {
	if got < position {
		c.report(wentBack, "%s was at offset %d and got %d", c.describe(read), position, got)
		return
	}
	due := c.Logs[read.Log].All
	if c.Readers[read.Reader].ReadCommitted {
		due = c.Logs[read.Log].Committed
	}
	for _, e := range from(due, position) {
		if e.Offset >= got {
			return
		}
		if e.ID != history.Marker {
			c.report(workload.Skipped, "%s went from offset %d to %d, over the record at %d", c.describe(read), position, got, e.Offset)
			return
		}
	}
}

// checkEntry judges one record. erased holds what was first read at the offsets that compaction has emptied.
func (c *checker) checkEntry(read history.Read, e history.Entry, erased map[place]history.ID) {
	log, w := c.Logs[read.Log], c.write(e.ID)
	final, kept := find(log.All, e.Offset)
	switch {
	case e.ID == history.Garbled:
		c.report(altered, "%s got at offset %d what was never sent", c.describe(read), e.Offset)
	case w == nil || w.Log != read.Log || w.Outcome == workload.Refused || w.Sent > read.At:
		c.report(workload.Invented, "%s got write %d at offset %d, which was refused or not sent there", c.describe(read), e.ID, e.Offset)
	case final.ID == e.ID:
		if w.Transaction != 0 && c.Readers[read.Reader].ReadCommitted && !c.visible[e.ID] {
			c.report(abortedRead, "%s got offset %d, of transaction %d", c.describe(read), e.Offset, w.Transaction)
		}
	case kept:
		c.report(workload.Changed, "%s got write %d at offset %d, where write %d is now", c.describe(read), e.ID, e.Offset, final.ID)
	case c.last[keyed{read.Log, w.Key}] <= e.Offset:
		c.report(workload.Changed, "%s got write %d at offset %d, which is no longer there", c.describe(read), e.ID, e.Offset)
	case w.Outcome == workload.Acknowledged && w.Offset != e.Offset:
		c.report(workload.Moved, "%s got at offset %d write %d, which was acknowledged at %d", c.describe(read), e.Offset, e.ID, w.Offset)
	default:
		at := place{read.Log, e.Offset}
		if first, seen := erased[at]; seen && first != e.ID {
			c.report(workload.Changed, "%s got write %d at offset %d, where write %d was before", c.describe(read), e.ID, e.Offset, first)
		}
		erased[at] = e.ID
	}
}

// checkGroups requires that a group has read every record below its last committed offset. One that copies
// must have copied each of them once, and none of the others.
func (c *checker) checkGroups() {
	read, readers := map[string][]bool{}, map[string]history.Reader{}
	for _, r := range c.Readers {
		if r.Group != "" && read[r.Group] == nil {
			read[r.Group], readers[r.Group] = make([]bool, len(c.visible)), r
		}
	}
	for _, r := range c.Reads {
		for _, e := range r.Entries {
			if group := c.Readers[r.Reader].Group; group != "" && c.write(e.ID) != nil {
				read[group][e.ID] = true
			}
		}
	}
	copies := map[history.ID]int{}
	for i, w := range c.Writes {
		if w.Source != 0 && c.visible[i+1] {
			copies[w.Source]++
		}
	}
	var consumed, copied int
	for _, polls := range c.pollsOf(history.Committed) {
		last := polls[len(polls)-1]
		for _, e := range c.Logs[last.Log].Committed {
			if c.write(e.ID) == nil {
				continue
			}
			want := 0
			if e.Offset < last.Offset {
				want, consumed = 1, consumed+1
				if read[last.Group] == nil || !read[last.Group][e.ID] {
					c.report(workload.Skipped, "%s committed offset %d of %v, and no member read %d", last.Group, last.Offset, c.Logs[last.Log], e.Offset)
				}
			}
			if !readers[last.Group].Copies {
				continue
			}
			if copied += want; copies[e.ID] != want {
				c.report(miscopied, "offset %d of %v, sent at %v, has %d copies, and %s has committed %d",
					e.Offset, c.Logs[last.Log], stamp(c.write(e.ID).Sent), copies[e.ID], last.Group, last.Offset)
			}
		}
	}
	c.require("records that a group has committed", consumed)
	c.require("records to be copied exactly once", copied)
}
