package check

import (
	"cmp"
	"slices"
	"time"

	"github.com/kontiki-log/kontiki/test/chaos/internal/history"
	"github.com/kontiki-log/kontiki/test/internal/workload"
)

// subject is what a poll asks about.
type subject struct {
	group string
	log   history.LogID
}

// pollsOf returns the polls of each subject. They were made one after the other.
func (c *checker) pollsOf(mark history.Mark) (polls [][]history.Poll) {
	index := map[subject]int{}
	for _, p := range c.Polls {
		if p.Mark != mark {
			continue
		}
		if _, known := index[subject{p.Group, p.Log}]; !known {
			index[subject{p.Group, p.Log}], polls = len(polls), append(polls, nil)
		}
		i := index[subject{p.Group, p.Log}]
		polls[i] = append(polls[i], p)
	}
	return polls
}

// bound is knowledge, from a moment on, that a log had reached an offset under the leader of an epoch.
type bound struct {
	at     time.Duration
	offset int64
	epoch  int32
	source string
}

// checkEnds requires that no answer to ListOffsets is below what was known when it was asked for. A deposed
// leader cannot know what a later one has done, so an answer is held only to its own epoch and earlier ones.
func (c *checker) checkEnds() {
	stale := 0
	for _, mark := range []history.Mark{history.Latest, history.Stable} {
		checked := 0
		for _, polls := range c.pollsOf(mark) {
			checked += len(polls)
			stale += c.checkEndsOf(polls)
		}
		c.require("polls of "+mark.String()+" offsets", checked)
	}
	c.count("old offsets from deposed leaders", stale)
}

func (c *checker) checkEndsOf(polls []history.Poll) (stale int) {
	id, mark := polls[0].Log, polls[0].Mark
	bounds := c.boundsOf(polls)
	// highest has the highest bound of each epoch.
	highest := map[int32]bound{}
	for _, p := range polls {
		for ; len(bounds) > 0 && bounds[0].at < p.Sent; bounds = bounds[1:] {
			if b := bounds[0]; b.offset > highest[b.epoch].offset {
				highest[b.epoch] = b
			}
		}
		var broken bound
		behind := false
		for _, b := range highest {
			switch {
			case b.offset <= p.Offset:
			case b.epoch > p.Epoch:
				behind = true
			case b.offset > broken.offset || b.offset == broken.offset && b.epoch > broken.epoch:
				broken = b
			}
		}
		switch {
		case broken.offset > 0:
			c.report(wentBack, "the %v offset of %v was %d at %v in epoch %d, though %s had shown %d at %v in epoch %d",
				mark, c.Logs[id], p.Offset, stamp(p.Sent), p.Epoch, broken.source, broken.offset, stamp(broken.at), broken.epoch)
		case p.Offset > c.Logs[id].End:
			c.report(wentBack, "the %v offset of %v was %d at %v, and the log ends at %d", mark, c.Logs[id], p.Offset, stamp(p.Sent), c.Logs[id].End)
		case behind:
			stale++
		}
	}
	return stale
}

// boundsOf returns, in the order of time, what the polls of one subject are held to. A record bears the epoch
// of its append, and a later leader may have been the one to acknowledge or serve it. So it binds only the
// leaders from the epoch on that the next poll to show it had.
func (c *checker) boundsOf(polls []history.Poll) (bounds []bound) {
	id, mark := polls[0].Log, polls[0].Mark
	for _, p := range polls {
		bounds = append(bounds, bound{p.Done, p.Offset, p.Epoch, "a poll"})
	}
	add := func(at time.Duration, offset int64, source string) {
		next, _ := slices.BinarySearchFunc(polls, at, func(p history.Poll, at time.Duration) int { return cmp.Compare(p.Sent, at) })
		for _, p := range polls[next:min(next+lookAhead, len(polls))] {
			if p.Offset > offset {
				bounds = append(bounds, bound{at, offset + 1, p.Epoch, source})
				return
			}
		}
	}
	for _, w := range c.Writes {
		if w.Log == id && w.Outcome == workload.Acknowledged && mark == history.Latest {
			add(w.Done, w.Offset, "an acknowledgement")
		}
	}
	for _, r := range c.Reads {
		if r.Log == id && (mark == history.Latest || c.Readers[r.Reader].ReadCommitted) {
			add(r.At, r.Entries[len(r.Entries)-1].Offset, "a read")
		}
	}
	slices.SortStableFunc(bounds, func(a, b bound) int { return cmp.Compare(a.at, b.at) })
	return bounds
}

// lookAhead bounds the search for a poll that shows a record, which finds none for one that was lost.
const lookAhead = 100

// checkCommitted treats a committed offset as a register: a poll must show a commit that no other, known by
// then, had begun after. Commits may lower it, as a member does that is given back a partition.
func (c *checker) checkCommitted() {
	commits := map[subject][]history.Commit{}
	acknowledged, checked := 0, 0
	for _, commit := range c.Commits {
		if commit.Outcome != workload.Refused {
			commits[subject{commit.Group, commit.Log}] = append(commits[subject{commit.Group, commit.Log}], commit)
		}
		if commit.Outcome == workload.Acknowledged {
			acknowledged++
		}
	}
	for _, polls := range c.pollsOf(history.Committed) {
		checked += len(polls)
		c.checkRegister(polls, commits[subject{polls[0].Group, polls[0].Log}])
	}
	c.require("acknowledged commits of offsets", acknowledged)
	c.require("polls of committed offsets", checked)
}

func (c *checker) checkRegister(polls []history.Poll, commits []history.Commit) {
	none := history.Commit{Call: history.Call{Outcome: workload.Acknowledged}, Offset: -1}
	byOffset := map[int64][]history.Commit{-1: {none}}
	for _, commit := range commits {
		byOffset[commit.Offset] = append(byOffset[commit.Offset], commit)
	}
	slices.SortStableFunc(commits, func(a, b history.Commit) int { return cmp.Compare(a.Done, b.Done) })
	newest := none // Of the commits that are known to have taken effect, the one that began last.
	for _, p := range polls {
		for ; len(commits) > 0 && commits[0].Done < p.Sent; commits = commits[1:] {
			if commits[0].Outcome == workload.Acknowledged && commits[0].Sent > newest.Sent {
				newest = commits[0]
			}
		}
		sent := slices.DeleteFunc(slices.Clone(byOffset[p.Offset]), func(commit history.Commit) bool { return commit.Sent > p.Done })
		if len(sent) == 0 {
			c.report(workload.Invented, "%s had offset %d of %v at %v, which was refused or never committed", p.Group, p.Offset, c.Logs[p.Log], stamp(p.Sent))
			continue
		}
		current := slices.DeleteFunc(sent, func(commit history.Commit) bool {
			return commit.Outcome == workload.Acknowledged && !commit.Straggles && commit.Done < newest.Sent
		})
		if len(current) == 0 {
			c.report(wentBack, "%s had offset %d of %v at %v, after it had committed %d at %v", p.Group, p.Offset, c.Logs[p.Log], stamp(p.Sent), newest.Offset, stamp(newest.Sent))
		} else if shown := slices.MinFunc(current, func(a, b history.Commit) int { return cmp.Compare(a.Sent, b.Sent) }); shown.Sent > newest.Sent {
			newest = shown
		}
	}
}
