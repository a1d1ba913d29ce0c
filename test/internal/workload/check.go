package workload

import "fmt"

// Kind names a broken promise.
type Kind string

// The faults that Check finds.
const (
	Lost      Kind = "lost"      // An acknowledged record is gone.
	Moved     Kind = "moved"     // A record is not where it was sent or acknowledged.
	Doubled   Kind = "doubled"   // A record is there twice.
	Reordered Kind = "reordered" // A producer's records have changed places.
	Changed   Kind = "changed"   // An offset no longer holds what a consumer read there.
	Skipped   Kind = "skipped"   // A reader's offsets have a gap or go back.
	Invented  Kind = "invented"  // A record is there that was refused or never sent.
	Alarmed   Kind = "alarmed"   // A client noticed something itself.
)

// Fault is one broken promise.
type Fault struct {
	Kind   Kind
	Detail string
}

func (f Fault) String() string { return string(f.Kind) + ": " + f.Detail }

// Check returns every fault in h.
func Check(h History) []Fault {
	c := checker{History: h}
	c.checkContinuity("the final read", h.Final)
	c.checkContinuity("the live consumer", h.Seen)
	c.checkWrites(c.indexFinal())
	c.checkSeen()
	for _, alarm := range h.Alarms {
		c.report(Alarmed, "%v", alarm)
	}
	return c.faults
}

// CheckWrites returns the faults that show when writes are compared with the records that a topic holds.
func CheckWrites(writes []Write, final []Record) []Fault {
	c := checker{History: History{Writes: writes, Final: final}}
	c.checkWrites(c.indexFinal())
	return c.faults
}

type checker struct {
	History
	faults []Fault
}

func (c *checker) report(kind Kind, format string, args ...any) {
	c.faults = append(c.faults, Fault{kind, fmt.Sprintf(format, args...)})
}

func (c *checker) checkContinuity(reader string, records []Record) {
	next := map[int32]int64{}
	for _, r := range records {
		if r.Offset != next[r.Partition] {
			c.report(Skipped, "%s expected offset %d and got %v", reader, next[r.Partition], r)
		}
		next[r.Partition] = r.Offset + 1
	}
}

// indexFinal returns the first copy of each value, and reports those that should not be there.
func (c *checker) indexFinal() map[string]Record {
	allowed := make(map[string]bool, len(c.Writes))
	for _, w := range c.Writes {
		allowed[w.Value] = w.Outcome != Refused
	}
	stored := make(map[string]Record, len(c.Final))
	for _, r := range c.Final {
		if first, twice := stored[r.Value]; twice {
			c.report(Doubled, "%v repeats %v", r, first)
			continue
		}
		stored[r.Value] = r
		if !allowed[r.Value] {
			c.report(Invented, "%v was refused or never sent", r)
		}
	}
	return stored
}

func (c *checker) checkWrites(stored map[string]Record) {
	type stream struct {
		producer  int
		partition int32
	}
	latest := map[stream]Record{}
	for _, w := range c.Writes {
		r, found := stored[w.Value]
		switch {
		case !found && w.Outcome == Acknowledged:
			c.report(Lost, "%v was acknowledged", w.Record)
		case !found:
		case r.Partition != w.Partition, w.Outcome == Acknowledged && r.Offset != w.Offset:
			c.report(Moved, "%v is now %v", w.Record, r)
		default:
			s := stream{w.Producer, w.Partition}
			if before, ok := latest[s]; ok && before.Offset > r.Offset {
				c.report(Reordered, "%v was sent after %v", r, before)
			}
			latest[s] = r
		}
	}
}

func (c *checker) checkSeen() {
	final := make(map[Record]bool, len(c.Final))
	for _, r := range c.Final {
		final[r] = true
	}
	for _, r := range c.Seen {
		if !final[r] {
			c.report(Changed, "the live consumer read %v, which is no longer there", r)
		}
	}
}
