package console

import (
	"cmp"
	"maps"
	"math"
	"net"
	"slices"
	"strconv"

	"github.com/kontiki-log/kontiki/internal/health"
	"github.com/kontiki-log/kontiki/internal/history"
	"github.com/kontiki-log/kontiki/internal/wire"
	"github.com/kontiki-log/kontiki/metadata"
)

const (
	shownFindings = 12
	shownMoves    = 8
	// shownLines are those of one decision.
	shownLines = 3
)

type healthPage struct {
	Verdict verdict
	Health  reading[Health]
	Nodes   reading[Nodes]
	Moves   reading[Moves]
	Changes reading[[]history.Event]
	Load    reading[*load]
	Lags    reading[*lags]

	Findings                                []health.Finding
	VotersUp, BrokersUp, BrokersDown, Short int
	Spark                                   string
	Voters                                  []voterRow
	Racks                                   []rack
	Leased                                  []wire.NodeState
	Running                                 []Move
	Decisions                               []decision
}

// nodeRow is what the controller says of a node. Counts is nil if it has said nothing.
type nodeRow struct {
	ID                   int32
	Address, State, Tone string
	Counts               *wire.NodeState
	Stop                 *wire.StopCheck
}

type voterRow struct {
	nodeRow
	Entries, Behind string
}

type rack struct {
	Name    string
	Brokers []brokerCard
}

type brokerCard struct {
	nodeRow
	Cordoned    bool
	Disks       []disk
	FailedDisks []string
}

type disk struct {
	health.Space
	Used float64
}

type decision struct {
	history.Event
	Lines, Rest []string
}

func (c *console) healthView(r request) (view, error) {
	p := healthPage{Health: c.health.read(), Nodes: c.nodes.read(), Moves: c.moves.read(), Changes: c.changes.read(), Load: c.load.read(), Lags: c.lags.read()}
	p.Verdict, p.Spark = verdictOf(p.Health), sparkline(&c.totalRate, totalSeries, r.Window)
	if h := p.Health.Value; p.Health.OK() {
		p.Findings = h.Findings[:min(len(h.Findings), shownFindings)]
		for _, t := range h.Census.Troubles {
			p.Short += t.Partitions.Count
		}
		p.addVoters(h)
		p.addBrokers(h)
	}
	p.Leased = slices.DeleteFunc(slices.Clone(p.Nodes.Value.Nodes.Nodes), func(n wire.NodeState) bool { return n.Lease == nil })
	p.Running = p.Moves.Value.Running[:min(len(p.Moves.Value.Running), shownMoves)]
	for _, e := range slices.Backward(p.Changes.Value) {
		p.Decisions = append(p.Decisions, newDecision(e))
	}
	return view{title: "Health", template: "health", data: p}, nil
}

func newDecision(e history.Event) decision {
	const mostLines = 50
	var lines []string
	for _, change := range e.Changes[:min(len(e.Changes), mostLines)] {
		lines = append(lines, change.String())
	}
	if e.Truncated || len(e.Changes) > mostLines {
		lines = append(lines, "and more; see `kctl metadata log`")
	}
	shown := min(len(lines), shownLines)
	return decision{e, lines[:shown], lines[shown:]}
}

func (p *healthPage) node(id metadata.BrokerID, address string) nodeRow {
	row, nodes := nodeRow{ID: int32(id), Address: address}, p.Nodes.Value.Nodes.Nodes
	if i := slices.IndexFunc(nodes, func(n wire.NodeState) bool { return n.ID == row.ID }); i >= 0 {
		row.Counts = &nodes[i]
	}
	// Without a leader the checks are from before its loss, until their probe has timed out.
	if stop, checked := p.Nodes.Value.Stops[row.ID]; checked && p.Health.Value.Leader != metadata.NoBroker {
		row.Stop = &stop
	}
	return row
}

func (p *healthPage) addVoters(h Health) {
	for _, v := range h.Voters {
		row := voterRow{p.node(v.ID, v.Address), absent, absent}
		if lag, known := h.VoterLag[row.ID]; known {
			if row.Entries, row.Behind = number(lag), span(v.Behind.Seconds()); v.Behind == math.MaxInt64 {
				row.Behind = unknownText
			}
		}
		lags := slices.ContainsFunc(h.Findings, func(f health.Finding) bool { return f.Code == "voter-lagging" && slices.Contains(f.Nodes, v.ID) })
		switch row.State, row.Tone = v.Report.Status.Role, "good"; {
		case v.Rebuffed:
			row.State, row.Tone, row.Stop = "Refuses", "warn", nil
		case v.Failure != "":
			row.State, row.Tone, row.Stop = "Down", "bad", nil
		case lags:
			row.State, row.Tone = "Lagging", "warn"
		case h.Leader == metadata.NoBroker:
			row.Tone = "warn"
		}
		if v.Failure == "" {
			p.VotersUp++
		}
		p.Voters = append(p.Voters, row)
	}
}

func (p *healthPage) addBrokers(h Health) {
	racks := map[string][]brokerCard{}
	for _, b := range h.Census.Brokers {
		contact := health.Contact{Failure: "fenced"}
		if i := slices.IndexFunc(h.Brokers, func(c health.Contact) bool { return c.ID == b.ID }); i >= 0 {
			contact = h.Brokers[i]
		}
		card := brokerCard{nodeRow: p.node(b.ID, contact.Address), Cordoned: slices.Contains(h.Census.Cordoned, b.ID), FailedDisks: b.OfflineDirs}
		if card.Address == "" && len(b.Endpoints) > 0 {
			card.Address = net.JoinHostPort(b.Endpoints[0].Host, strconv.Itoa(b.Endpoints[0].Port))
		}
		switch card.State, card.Tone = "Up", "good"; {
		case b.Fenced:
			card.State, card.Tone, card.Stop = "Down", "bad", nil
		case b.ShuttingDown:
			card.State, card.Tone = "Stopping", "warn"
		case contact.Failure != "":
			card.State, card.Tone, card.Stop = "No answer", "bad", nil
		case card.Counts != nil && card.Counts.InSync < card.Counts.Replicas:
			card.State, card.Tone = "Catching up", "warn"
		}
		if contact.Failure == "" {
			p.BrokersUp++
		} else {
			p.BrokersDown++
		}
		for _, space := range contact.Report.Space {
			card.Disks = append(card.Disks, disk{space, percent(space.TotalBytes-space.UsableBytes, space.TotalBytes)})
		}
		racks[b.Rack] = append(racks[b.Rack], card)
	}
	for _, name := range slices.Sorted(maps.Keys(racks)) {
		slices.SortFunc(racks[name], func(a, b brokerCard) int { return cmp.Compare(a.ID, b.ID) })
		p.Racks = append(p.Racks, rack{name, racks[name]})
	}
}
