package console

import (
	"cmp"
	"fmt"
	"math"
	"slices"
	"strconv"
	"strings"
	"time"
)

const (
	// chartLines is how many styles of line the style sheet has.
	chartLines = 6
	// A line has at most chartPoints, a sparkline sparkPoints, and the pointer finds hoverColumns.
	chartPoints, sparkPoints, hoverColumns = 200, 40, 30
	// Paths are drawn in a box of this size, which the page stretches.
	boxWidth, boxHeight = 1000, 100
	gridLines           = 4
)

// window is the stretch of time that a page's plots show.
type window struct {
	Name   string
	length time.Duration
	now    time.Time
}

var windows = []window{{Name: "5m", length: 5 * time.Minute}, {Name: "15m", length: 15 * time.Minute}, {Name: "1h", length: time.Hour}}

func (w window) since() time.Time { return w.now.Add(-w.length) }

// fitted shortens the window while the console has not been running for all of it.
func (w window) fitted(traces ...trace) window {
	var longest time.Duration
	for _, t := range traces {
		if len(t.points) > 0 {
			longest = max(longest, w.now.Sub(t.points[0].at))
		}
	}
	w.length = min(w.length, max(longest, 30*time.Second))
	return w
}

// across is where a time lies, from 0 to 1.
func (w window) across(at time.Time) float64 {
	return min(1, 1-float64(w.now.Sub(at))/float64(w.length))
}

// unit says how to write a quantity, and where to rule the grid.
type unit struct {
	format func(float64) string
	step   func(least float64) float64
}

var (
	inRecords = unit{compact, decimalStep}
	inBytes   = unit{size, binaryStep}
	inSeconds = unit{span, clockStep}
)

// decimalStep returns 1, 2 or 5 times a power of ten, and no less than least.
func decimalStep(least float64) float64 {
	for power := 1.0; ; power *= 10 {
		for _, factor := range []float64{1, 2, 5} {
			if factor*power >= least {
				return factor * power
			}
		}
	}
}

// binaryStep returns a power of two, which is a round number of KiB or MiB.
func binaryStep(least float64) float64 { return math.Exp2(math.Ceil(math.Log2(max(least, 1)))) }

func clockStep(least float64) float64 {
	for _, seconds := range []float64{1, 2, 5, 10, 15, 30, minute, 2 * minute, 5 * minute, 15 * minute, 30 * minute, hour, 2 * hour, 6 * hour, 12 * hour} {
		if seconds >= least {
			return seconds
		}
	}
	return day * decimalStep(least/day)
}

// chart is a plot and its legend, ready for the template. Places are percentages.
type chart struct {
	Title          string
	Lines          []line
	XTicks, YTicks []mark
	Columns        []mark
	ColumnWidth    float64
	// Of is how many series there were to choose from.
	Of int
}

type line struct{ Name, URL, Path, Now, Mean, Peak string }

type mark struct {
	At   float64
	Text string
}

// plot is how to draw the series of one past.
type plot struct {
	title string
	past  *past
	unit  unit
	// label gives a series its name in the legend, and its page if it has one.
	label func(series string) (name, url string)
}

// ofLargest draws as many series as can be told apart. They are in order of name, so that each keeps its style as they cross.
func (p plot) ofLargest(w window) chart {
	names, of := p.past.largest(chartLines, w.since())
	slices.SortFunc(names, func(a, b string) int {
		numberA, _ := strconv.Atoi(a) // Brokers' names are numbers, and others count as 0.
		numberB, _ := strconv.Atoi(b)
		return cmp.Or(cmp.Compare(numberA, numberB), internalLast(a, b), cmp.Compare(a, b))
	})
	c := p.of(w, names...)
	c.Of = of
	return c
}

func (p plot) of(w window, names ...string) chart {
	c := chart{Title: p.title, ColumnWidth: round(100.0 / hoverColumns)}
	var traces []trace
	highest := 0.0
	for _, name := range names {
		t := p.past.trace(name, w.since())
		if _, _, peak := t.summary(); !math.IsNaN(peak) {
			traces, highest = append(traces, t), max(highest, peak)
		}
	}
	w = w.fitted(traces...)
	step := p.unit.step(highest / gridLines)
	top := step * max(1, math.Ceil(highest/step))
	for i := range int(math.Round(top/step)) + 1 {
		c.YTicks = append(c.YTicks, mark{round(100 - 100*float64(i)*step/top), p.unit.format(float64(i) * step)})
	}
	c.XTicks = append(c.XTicks, mark{100, "now"})
	for tick := clockStep(w.length.Seconds() / 4); float64(len(c.XTicks))*tick <= w.length.Seconds(); {
		ago := float64(len(c.XTicks)) * tick
		c.XTicks = append(c.XTicks, mark{round(100 - 100*ago/w.length.Seconds()), "−" + span(ago)})
	}
	for _, t := range traces {
		now, mean, peak := t.summary()
		l := line{Path: t.path(w, top, chartPoints), Now: p.unit.format(now), Mean: p.unit.format(mean), Peak: p.unit.format(peak)}
		l.Name, l.URL = p.label(t.name)
		c.Lines = append(c.Lines, l)
	}
	for i := range hoverColumns {
		c.Columns = append(c.Columns, mark{round(100 * float64(i) / hoverColumns), p.hint(w, traces, i)})
	}
	return c
}

// hint gives the values in one column.
func (p plot) hint(w window, traces []trace, column int) string {
	width := w.length / hoverColumns
	end := w.since().Add(time.Duration(column+1) * width)
	lines := []string{end.UTC().Format("15:04:05 UTC")}
	for _, t := range traces {
		i, _ := slices.BinarySearchFunc(t.points, end, func(p point, end time.Time) int { return p.at.Compare(end) })
		if name, _ := p.label(t.name); i > 0 {
			lines = append(lines, plain(name)+": "+p.unit.format(t.points[i-1].value))
		}
	}
	return strings.Join(lines, "\n")
}

// sparkline is the path of one series, on a scale of its own.
func sparkline(p *past, name string, w window) string {
	t := p.trace(name, w.since())
	_, _, peak := t.summary()
	return t.path(w.fitted(t), max(orZero(peak), 1), sparkPoints)
}

// summary is unknown in each part for which there is no value.
func (t trace) summary() (last, mean, peak float64) {
	last, peak = unknown, unknown
	var sum, n float64
	for _, p := range t.points {
		if last = p.value; !math.IsNaN(last) {
			sum, n, peak = sum+last, n+1, max(orZero(peak), last)
		}
	}
	return last, sum / n, peak
}

// path averages the points of each of so many steps, and breaks at a gap. Each piece begins with a line of no length,
// so that a lone point shows as a dot.
func (t trace) path(w window, top float64, steps int) string {
	var d strings.Builder
	width, drawing := (w.length / time.Duration(steps)).Round(time.Second), false
	for rest := t.points; len(rest) > 0; {
		n := 1
		for n < len(rest) && rest[n].at.Truncate(width).Equal(rest[0].at.Truncate(width)) {
			n++
		}
		_, mean, _ := trace{points: rest[:n]}.summary()
		switch x, y := round(boxWidth*w.across(rest[n-1].at)), round(boxHeight*(1-mean/top)); {
		case math.IsNaN(mean):
		case drawing:
			fmt.Fprintf(&d, "L%g %g", x, y)
		default:
			fmt.Fprintf(&d, "M%g %gh0", x, y)
		}
		drawing, rest = !math.IsNaN(mean), rest[n:]
	}
	return d.String()
}

// round keeps a page small.
func round(place float64) float64 { return math.Round(10*place) / 10 }
