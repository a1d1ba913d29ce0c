package history

import (
	"fmt"
	"slices"
	"strings"
	"time"

	"github.com/kontiki-log/kontiki/internal/wire"
)

// Read asks the active controller for recent changes.
var Read = wire.Own[Query, Page]{Key: 10091, Name: "ReadHistory"}

// Event is one decision of a controller.
type Event struct {
	Offset     int64    `cbor:"1,keyasint" json:"offset"`
	TimeMillis int64    `cbor:"2,keyasint" json:"timestamp"`
	Cause      string   `cbor:"3,keyasint" json:"cause"`
	Changes    []Change `cbor:"4,keyasint" json:"changes"`
	// Truncated says that it changed more than one event has room for.
	Truncated bool `cbor:"5,keyasint,omitempty" json:"truncated,omitempty"`
}

// Time is by the clock of the controller that decided.
func (e Event) Time() time.Time { return time.UnixMilli(e.TimeMillis) }

// Change is one thing that happened, to each of its Topics if it has any.
type Change struct {
	Text   string   `cbor:"1,keyasint" json:"text"`
	Topics []Target `cbor:"2,keyasint,omitempty" json:"topics,omitempty"`
	// Nodes lists those whose state or part changed.
	Nodes []int32 `cbor:"3,keyasint,omitempty" json:"nodes,omitempty"`
}

// Target is some partitions of a topic, in order, or the whole topic if it lists none.
type Target struct {
	Topic      string  `cbor:"1,keyasint" json:"topic"`
	Partitions []int32 `cbor:"2,keyasint,omitempty" json:"partitions,omitempty"`
}

// A line names at most this many topics, and partitions of each.
const (
	shownTopics     = 4
	shownPartitions = 8
)

// String is the change as one line, such as "orders-0,3: leader moved from 1 to 2".
func (c Change) String() string {
	if len(c.Topics) == 0 {
		return c.Text
	}
	var names []string
	for _, t := range c.Topics[:min(len(c.Topics), shownTopics)] {
		if len(t.Partitions) == 0 {
			names = append(names, "topic "+t.Topic)
			continue
		}
		name := t.Topic + "-" + list(t.Partitions[:min(len(t.Partitions), shownPartitions)])
		if more := len(t.Partitions) - shownPartitions; more > 0 {
			name += fmt.Sprintf(" (+%d)", more)
		}
		names = append(names, name)
	}
	if more := len(c.Topics) - shownTopics; more > 0 {
		names = append(names, "and "+count(more, "other topic"))
	}
	return strings.Join(names, " ") + ": " + c.Text
}

// Query chooses the newest events that pass all its filters.
type Query struct {
	Topic string `cbor:"1,keyasint,omitempty"`
	// Partition narrows Topic.
	Partition *int32 `cbor:"2,keyasint,omitempty"`
	Node      *int32 `cbor:"3,keyasint,omitempty"`
	// Both times are included.
	SinceMillis *int64 `cbor:"4,keyasint,omitempty"`
	UntilMillis *int64 `cbor:"5,keyasint,omitempty"`
	// Limit is the most events wanted, or 0 for all.
	Limit int `cbor:"6,keyasint,omitempty"`
}

// Page is the answer to a Query, and kctl's JSON.
type Page struct {
	// Events has the oldest first.
	Events []Event `cbor:"1,keyasint" json:"events"`
	// More says that the limit left out earlier events that match.
	More bool `cbor:"2,keyasint,omitempty" json:"more"`
	// KeptSinceMillis is the time of the oldest event that the controller has, matching or not.
	KeptSinceMillis int64 `cbor:"3,keyasint" json:"keptSinceTimestamp"`
}

// narrow cuts e down to what q asks for, and reports whether e is wanted. A change that
// concerns no topic stays beside those that match, since it is usually their reason.
func (q Query) narrow(e *Event) bool {
	if q.SinceMillis != nil && e.TimeMillis < *q.SinceMillis || q.UntilMillis != nil && e.TimeMillis > *q.UntilMillis {
		return false
	}
	var kept []Change
	wanted := e.Truncated // What was cut off may have matched.
	for _, c := range e.Changes {
		background := len(c.Topics) == 0
		if q.Topic != "" {
			c.Topics = q.narrowTargets(c.Topics)
		}
		matches := (q.Topic == "" || len(c.Topics) > 0) && (q.Node == nil || slices.Contains(c.Nodes, *q.Node))
		if matches || background {
			kept, wanted = append(kept, c), wanted || matches
		}
	}
	e.Changes = append([]Change{}, kept...)
	return wanted
}

func (q Query) narrowTargets(targets []Target) []Target {
	i := slices.IndexFunc(targets, func(t Target) bool { return t.Topic == q.Topic })
	switch {
	case i < 0:
		return nil
	case q.Partition == nil || len(targets[i].Partitions) == 0:
		return targets[i : i+1]
	case slices.Contains(targets[i].Partitions, *q.Partition):
		return []Target{{q.Topic, []int32{*q.Partition}}}
	}
	return nil
}
