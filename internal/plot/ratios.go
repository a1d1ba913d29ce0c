package plot

import "math"

// Ratios is a bar for each ratio, on a logarithmic axis. Bars start at 1, so one that is below it points left.
type Ratios struct {
	Title, Label string
	Bars         []Ratio
}

// Ratio is one bar. Its group is written where it differs from that of the bar above.
type Ratio struct {
	Group, Name string
	Value       float64
	// Text is written after the bar.
	Text string
	// Target is marked across the bar, and decides its colour. Zero is none.
	Target float64
}

const (
	barsLeft, barsRight = 440, 820
	barsTop             = 46
	rowHeight           = 18

	metColour, missedColour, plainColour = "#56b4e9", "#d55e00", "#999999"
)

type row struct {
	mark
	Name        string
	Target, End float64
}

// File returns the chart as an image that stands alone.
func (r Ratios) File() ([]byte, error) {
	values := []float64{1}
	for _, bar := range r.Bars {
		values = append(values, bar.Value, bar.Target)
	}
	x := Axis{Log: true}.fit(values, barsLeft, barsRight)
	var ticks, groups []mark
	for _, tick := range x.ticks {
		ticks = append(ticks, mark{X: x.place(tick), Text: label(tick)})
	}
	var rows []row
	for i, bar := range r.Bars {
		y := float64(barsTop + i*rowHeight)
		if i == 0 || bar.Group != r.Bars[i-1].Group {
			groups = append(groups, mark{Y: y, Text: bar.Group})
		}
		rows = append(rows, bar.row(x, y))
	}
	end := barsTop + len(rows)*rowHeight
	return file(r.Title, "ratios.svg", map[string]any{
		"Label": r.Label, "Ticks": ticks, "Groups": groups, "Rows": rows,
		"Top": barsTop, "Bottom": end, "NamesEnd": barsLeft - 10, "Right": fileWidth - rightMargin,
		"Legend":    []mark{{X: barsLeft, Text: "met", Colour: metColour}, {X: barsLeft + 70, Text: "missed", Colour: missedColour}},
		"TargetKey": barsLeft + 160,
	}, end+axisHeight)
}

func (bar Ratio) row(x scale, y float64) row {
	from, to := x.place(1), x.place(1)
	if x.shows(bar.Value) {
		to = x.place(bar.Value)
	}
	r := row{Name: bar.Name, End: max(from, to)}
	r.mark = mark{X: min(from, to), Y: y, Width: math.Round(10*math.Abs(to-from)) / 10, Text: bar.Text, Colour: plainColour}
	if x.shows(bar.Target) {
		r.Target, r.Colour = x.place(bar.Target), missedColour
		r.End = max(r.End, r.Target)
		if bar.Value >= bar.Target {
			r.Colour = metColour
		}
	}
	return r
}
