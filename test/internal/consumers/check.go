package consumers

import (
	"fmt"
	"slices"

	"github.com/kontiki-log/kontiki/test/internal/workload"
)

// The faults that Check finds.
const (
	unread    workload.Kind = "unread"    // No member read a record.
	misread   workload.Kind = "misread"   // A member read what the topic does not hold.
	reread    workload.Kind = "reread"    // A member began below an offset that was committed before it started.
	forgotten workload.Kind = "forgotten" // The coordinator lost a commit that it had acknowledged or shown.
	rewound   workload.Kind = "rewound"   // The coordinator lost nothing, but stored a member's stale commit.
)

// History is all that a group did and saw.
type History struct {
	Lives []*Life
	// Polls were made one after the other, the last when all members had gone.
	Polls []Poll
	// Topic is the whole topic at the end.
	Topic []workload.Record
	// Stored are the group's commits in __consumer_offsets at the end, in order.
	Stored []Commit
}

// Life is what one run of a member reported.
type Life struct {
	Name      string
	DropsLast bool
	Floor     Offsets // Committed before it started.
	Report
}

// position returns one past the offset that the member read last in a partition, or -1.
func (l *Life) position(partition int32) int64 {
	for _, r := range slices.Backward(l.Reads) {
		if r.Partition == partition {
			return r.Offset + 1
		}
	}
	return -1
}

// Poll is an answer to OffsetFetch.
type Poll struct {
	Acknowledged Offsets // To members, before the request was sent.
	Fetched      Offsets
}

// check returns every fault in h.
func check(h History) []workload.Fault {
	c := checker{History: h}
	c.checkReads()
	for p := range int32(partitions) {
		stored := []int64{0}
		for _, commit := range h.Stored {
			if commit.Partition == p {
				stored = append(stored, commit.Offset)
			}
		}
		c.checkStored(p, stored)
		c.checkPolls(p, stored)
	}
	return c.faults
}

type checker struct {
	History
	faults []workload.Fault
}

func (c *checker) report(kind workload.Kind, format string, args ...any) {
	c.faults = append(c.faults, workload.Fault{Kind: kind, Detail: fmt.Sprintf(format, args...)})
}

func (c *checker) checkReads() {
	read := make(map[workload.Record]bool, len(c.Topic))
	for _, r := range c.Topic {
		read[r] = false
	}
	for _, l := range c.Lives {
		for _, r := range l.Reads {
			if _, exists := read[r]; !exists {
				c.report(misread, "%s read %v", l.Name, r)
			}
			if r.Offset < l.Floor[r.Partition] {
				c.report(reread, "%s read %v, though %d was committed before it started", l.Name, r, l.Floor[r.Partition])
			}
			read[r] = true
		}
	}
	excuses := slices.DeleteFunc(slices.Clone(c.Lives), func(l *Life) bool { return !l.DropsLast })
	for _, r := range c.Topic {
		if read[r] {
			continue
		}
		if i := slices.IndexFunc(excuses, func(l *Life) bool { return l.position(r.Partition) == r.Offset }); i >= 0 {
			excuses = slices.Delete(excuses, i, i+1)
		} else {
			c.report(unread, "%v", r)
		}
	}
}

func (c *checker) checkStored(p int32, stored []int64) {
	for i := 1; i < len(stored); i++ {
		if stored[i] < stored[i-1] {
			c.report(rewound, "a commit of %d follows one of %d in partition %d", stored[i], stored[i-1], p)
		}
	}
	for _, l := range c.Lives {
		for _, commit := range l.Commits {
			if commit.Partition == p && !slices.Contains(stored, commit.Offset) {
				c.report(forgotten, "%s was told that %d is committed in partition %d, and that is not stored", l.Name, commit.Offset, p)
			}
		}
	}
}

// checkPolls requires that the answers walk forward through the stored commits, and reach the last.
// An answer that goes back because a stale commit was stored is then no fault of this kind.
func (c *checker) checkPolls(p int32, stored []int64) {
	at := 0
	for i, poll := range c.Polls {
		if i == len(c.Polls)-1 {
			at = len(stored) - 1
		}
		at = max(at, slices.Index(stored, poll.Acknowledged[p]))
		ahead := slices.Index(stored[at:], poll.Fetched[p])
		if ahead < 0 {
			c.report(forgotten, "OffsetFetch gave %d for partition %d, which is not the commit of %d nor any stored after it", poll.Fetched[p], p, stored[at])
			return
		}
		at += ahead
	}
}
