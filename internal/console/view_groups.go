package console

import (
	"cmp"
	"slices"
)

const (
	shownMembers    = 200
	assignmentBytes = 200
)

type groupsPage struct {
	Request          request
	Lags             reading[*lags]
	Records, Seconds chart
	Rows             []groupRow
	Pager            pager
}

type groupRow struct {
	*groupLag
	Spark string
}

func (c *console) lagPlots() (records, seconds plot) {
	label := func(name string) (string, string) { return name, groupURL(name) }
	return plot{"Lag in records", &c.lagRecords, inRecords, label}, plot{"Lag in time: the age of the oldest unread record", &c.lagSeconds, inSeconds, label}
}

func (c *console) groupsView(r request) (view, error) {
	p := groupsPage{Request: r, Lags: c.lags.read()}
	if !p.Lags.OK() {
		return absence("Groups", p.Lags), nil
	}
	records, seconds := c.lagPlots()
	p.Records, p.Seconds = records.ofLargest(r.Window), seconds.ofLargest(r.Window)
	shown, pager, err := paginate(r, matching(r, p.Lags.Value.Groups, func(g *groupLag) string { return g.Name }))
	for _, g := range shown {
		p.Rows = append(p.Rows, groupRow{g, sparkline(&c.lagRecords, g.Name, r.Window)})
	}
	p.Pager = pager
	return view{title: "Groups", template: "groups", data: p}, err
}

type groupPage struct {
	Request          request
	Lags             reading[*lags]
	Group            *groupLag
	Records, Seconds chart
	Members          []Member
	Rows             []positionRow
	Pager            pager
}

type positionRow struct {
	Position
	Records, Seconds string
	// Share is the lag as a percentage of the group's largest.
	Share float64
}

func (c *console) groupView(r request) (view, error) {
	name := r.Get("name")
	p := groupPage{Request: r, Lags: c.lags.read()}
	if !p.Lags.OK() {
		return absence(name, p.Lags), nil
	}
	if p.Group = p.Lags.Value.find(name); p.Group == nil {
		if why := p.Lags.Value.Incomplete; why != nil {
			return view{}, notFound("Group %q is not among those that could be described: %v.", name, why)
		}
		return view{}, notFound("There is no group %q, or these credentials may not describe it.", name)
	}
	records, seconds := c.lagPlots()
	p.Records, p.Seconds = records.of(r.Window, name), seconds.of(r.Window, name)
	for _, m := range p.Group.Members[:min(len(p.Group.Members), shownMembers)] {
		if len(m.Assignment) > assignmentBytes {
			m.Assignment = string(cutText([]byte(m.Assignment), assignmentBytes)) + "…"
		}
		p.Members = append(p.Members, m)
	}

	lagOf := func(p Position) int64 { return *cmp.Or(p.Lag, new(int64)) }
	positions := slices.Clone(p.Group.Partitions)
	slices.SortStableFunc(positions, func(a, b Position) int { return cmp.Compare(lagOf(b), lagOf(a)) })
	shown, pager, err := paginate(r, positions)
	for _, position := range shown {
		var alone groupLag
		alone.add(position)
		p.Rows = append(p.Rows, positionRow{position, alone.RecordsText(), alone.SecondsText(), percent(lagOf(position), lagOf(positions[0]))})
	}
	p.Pager = pager
	return view{title: name, template: "group", data: p}, err
}
