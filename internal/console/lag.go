package console

import (
	"cmp"
	"slices"
)

// lags is the groups, furthest behind first.
type lags struct {
	Groups              []*groupLag
	Incomplete, Undated error
}

// groupLag sums a group up. Records and Seconds are lower bounds if any partition is Silent, and Seconds also if any is Undated.
type groupLag struct {
	Group
	Topics  []string
	Records int64
	// Seconds is the age of the oldest unread record.
	Seconds float64
	// These count partitions: with an offset, whose end is not known, and with a lag whose age is or is not known.
	Committed, Silent, Dated, Undated int
}

func sumLags(groups Groups) *lags {
	l := &lags{Incomplete: groups.Incomplete, Undated: groups.Undated}
	for _, group := range groups.List {
		g := &groupLag{Group: group}
		for _, p := range group.Partitions {
			g.add(p)
		}
		l.Groups = append(l.Groups, g)
	}
	slices.SortStableFunc(l.Groups, func(a, b *groupLag) int {
		return cmp.Or(cmp.Compare(b.Seconds, a.Seconds), cmp.Compare(b.Records, a.Records))
	})
	return l
}

// add is given the partitions in order of topic.
func (g *groupLag) add(p Position) {
	if len(g.Topics) == 0 || g.Topics[len(g.Topics)-1] != p.Topic {
		g.Topics = append(g.Topics, p.Topic)
	}
	if p.Committed == nil {
		return
	}
	g.Committed++
	switch {
	case p.Lag == nil:
		g.Silent++
		return
	case *p.Lag == 0:
	case p.Age == nil:
		g.Undated++
	default:
		g.Dated++
		g.Seconds = max(g.Seconds, p.Age.Seconds())
	}
	g.Records += *p.Lag
}

// plotted leaves a gap where a lower bound would look like progress.
func (g *groupLag) plotted() (records, seconds float64) {
	switch {
	case g.Silent > 0 || g.Committed == 0:
		return unknown, unknown
	case g.Undated > 0 && g.Dated == 0:
		return float64(g.Records), unknown
	}
	return float64(g.Records), g.Seconds
}

// RecordsText is the lag in records, with what is uncertain about it.
func (g *groupLag) RecordsText() string {
	return g.bound(number(g.Records), g.Silent > 0, g.Records > 0)
}

// SecondsText is the lag in time, likewise.
func (g *groupLag) SecondsText() string {
	return g.bound(span(g.Seconds), g.Silent+g.Undated > 0, g.Dated > 0)
}

func (g *groupLag) bound(text string, partial, informative bool) string {
	switch {
	case g.Committed == 0:
		return absent
	case partial && informative:
		return "≥ " + text
	case partial:
		return unknownText
	}
	return text
}

// Partial reports whether some group may be further behind than the first.
func (l *lags) Partial() bool {
	return l.Incomplete != nil || slices.ContainsFunc(l.Groups, func(g *groupLag) bool { return g.Silent+g.Undated > 0 })
}

func (l *lags) find(name string) *groupLag {
	if i := slices.IndexFunc(l.Groups, func(g *groupLag) bool { return g.Name == name }); i >= 0 {
		return l.Groups[i]
	}
	return nil
}
