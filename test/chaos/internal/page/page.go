// Package page writes a run of chaos and its judgement as one HTML file that needs no other.
package page

import (
	"cmp"
	_ "embed"
	"fmt"
	"html/template"
	"io"
	"maps"
	"math"
	"slices"
	"strings"
	"time"

	"github.com/kontiki-log/kontiki/internal/plot"
	"github.com/kontiki-log/kontiki/test/chaos/internal/check"
	"github.com/kontiki-log/kontiki/test/chaos/internal/history"
	"github.com/kontiki-log/kontiki/test/internal/workload"
)

// mostPoints bounds each line, and so the page's size, however long the run.
const mostPoints = 240

//go:embed page.html
var source string

var page = template.Must(template.New("page").Funcs(template.FuncMap{
	"nodes": nodes,
	"time":  func(d time.Duration) time.Duration { return d.Round(100 * time.Millisecond) },
}).Parse(source))

// Write writes the page.
func Write(w io.Writer, h *history.History, r check.Result) error {
	t := newTimeline(h.Length)
	charts := []plot.Chart{t.latency(h)}
	for _, resource := range check.Resources {
		charts = append(charts, t.usage(h, resource))
	}
	return page.Execute(w, map[string]any{"History": h, "Result": r, "Charts": charts, "Resources": check.Resources})
}

func nodes(ids []int32) string {
	return strings.ReplaceAll(strings.Trim(fmt.Sprint(ids), "[]"), " ", ",")
}

// timeline divides a run into equal steps.
type timeline struct {
	length, step, unit time.Duration
	axis               plot.Axis
}

func newTimeline(length time.Duration) timeline {
	t := timeline{length, max(time.Second, length/mostPoints), time.Second, plot.Axis{Label: "seconds"}}
	if length > 10*time.Minute {
		t.unit, t.axis.Label = time.Minute, "minutes"
	}
	return t
}

func (t timeline) x(at time.Duration) float64 { return float64(min(at, t.length)) / float64(t.unit) }

// steps holds values by the start of their step.
type steps map[time.Duration][]float64

func (t timeline) add(s steps, at time.Duration, value float64) {
	s[at.Truncate(t.step)] = append(s[at.Truncate(t.step)], value)
}

// series gives one quantile of each step. The line breaks where nothing was noted for longer than gap.
func (t timeline) series(name string, s steps, quantile float64, gap time.Duration) plot.Series {
	line := plot.Series{Name: name}
	var last time.Duration
	for _, at := range slices.Sorted(maps.Keys(s)) {
		if at-last > t.step+gap {
			line.Points = append(line.Points, plot.Point{Y: math.NaN()})
		}
		last = at
		slices.Sort(s[at])
		line.Points = append(line.Points, plot.Point{X: t.x(at), Y: s[at][int(quantile*float64(len(s[at])-1))]})
	}
	return line
}

func (t timeline) latency(h *history.History) plot.Chart {
	writes, transactions, commits := steps{}, steps{}, steps{}
	add := func(s steps, call history.Call) {
		if call.Outcome == workload.Acknowledged {
			t.add(s, call.Sent, float64(call.Done-call.Sent)/float64(time.Millisecond))
		}
	}
	for _, w := range h.Writes {
		add(writes, w.Call)
	}
	for _, txn := range h.Transactions {
		add(transactions, txn.Call)
	}
	for _, commit := range h.Commits {
		add(commits, commit.Call)
	}
	chart := plot.Chart{Title: "Latency and faults", X: t.axis, Y: plot.Axis{Label: "milliseconds", Log: true}, Series: []plot.Series{
		t.series("median write", writes, 0.5, 0), t.series("slowest write", writes, 1, 0),
		t.series("median commit of a transaction", transactions, 0.5, 0), t.series("median commit of an offset", commits, 0.5, 0),
	}}
	for _, f := range h.Faults {
		chart.Spans = append(chart.Spans, plot.Span{Lane: f.Kind, Label: nodes(f.Nodes), From: t.x(f.From), To: t.x(f.To)})
	}
	slices.SortFunc(chart.Spans, func(a, b plot.Span) int { return cmp.Or(cmp.Compare(a.Lane, b.Lane), cmp.Compare(a.From, b.From)) })
	return chart
}

func (t timeline) usage(h *history.History, r check.Resource) plot.Chart {
	byNode := map[int32]steps{}
	for _, s := range h.Samples {
		if byNode[s.Node] == nil {
			byNode[s.Node] = steps{}
		}
		t.add(byNode[s.Node], s.At, r.Of(s))
	}
	chart := plot.Chart{Title: strings.ToUpper(r.Name[:1]) + r.Name[1:], X: t.axis, Y: plot.Axis{Label: r.Name}}
	for _, node := range slices.Sorted(maps.Keys(byNode)) {
		chart.Series = append(chart.Series, t.series(fmt.Sprint("node ", node), byNode[node], 0.5, 10*time.Second))
	}
	return chart
}
