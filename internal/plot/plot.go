// Package plot draws charts as SVG, with no script, font or style from outside. Text stays text. In an
// HTML page a chart takes the page's colour and font; as a file it brings its own, and a background.
package plot

import (
	"embed"
	"fmt"
	"html/template"
	"math"
	"strings"
)

// Chart is some series over one pair of axes, which are fitted to them.
type Chart struct {
	Title  string
	X, Y   Axis
	Series []Series
	// Spans are shown beneath the series, in a row for each lane, in the order of their first appearance.
	Spans []Span
}

// Point is a pair of values. One that an axis cannot show, such as NaN, breaks the line.
type Point struct{ X, Y float64 }

// Series is one line.
type Series struct {
	Name   string
	Points []Point
}

// Span marks a stretch of the X axis. Its label is written if there is room, and shown on hover in any case.
type Span struct {
	Lane, Label string
	From, To    float64
}

// The layout, in pixels.
const (
	top, bottom  = 40, 280
	rightMargin  = 20
	legendIndent = 24
	axisHeight   = 44
	laneHeight   = 18
	letterWidth  = 6.5

	pageWidth, pageLeft = 1200, 170
	// A file is as wide as a column of text, so that it is shown at its own size.
	fileWidth, fileLeft = 880, 130
	titleHeight         = 30
)

// palette is Okabe and Ito's, whose colours stay apart for the colour-blind.
var palette = []string{"#0072b2", "#d55e00", "#009e73", "#cc79a7", "#e69f00", "#56b4e9", "#000000", "#999999"}

//go:embed *.svg
var sources embed.FS

var templates = template.Must(template.ParseFS(sources, "*.svg"))

func render(name string, data any) (template.HTML, error) {
	var out strings.Builder
	err := templates.ExecuteTemplate(&out, name, data)
	return template.HTML(out.String()), err
}

// file puts a drawing under its title on a white card, which reads the same on a light page and a dark one.
func file(title, name string, drawing any, height int) ([]byte, error) {
	body, err := render(name, drawing)
	if err != nil {
		return nil, err
	}
	whole, err := render("file.svg", map[string]any{
		"Title": title, "Body": body, "Width": fileWidth, "Height": titleHeight + height, "Top": titleHeight, "BodyHeight": height,
	})
	return []byte(whole), err
}

// mark is anything with a place in the picture.
type mark struct {
	X, Y, Width              float64
	Text, Hint, Path, Colour string
}

// picture is what the template is given.
type picture struct {
	Chart
	Width, Height, Left, Right, Top, Bottom, PlotHeight int
	XTicks, YTicks, Lines, Lanes, Bars                  []mark
}

// SVG returns the chart as an element of an HTML page.
func (c Chart) SVG() (template.HTML, error) {
	return render("chart.svg", c.layOut(pageWidth, pageLeft))
}

// File returns the chart as an image that stands alone.
func (c Chart) File() ([]byte, error) {
	p := c.layOut(fileWidth, fileLeft)
	return file(c.Title, "chart.svg", p, p.Height)
}

func (c Chart) layOut(width, left int) picture {
	right := width - rightMargin
	var xs, ys []float64
	for _, s := range c.Series {
		for _, p := range s.Points {
			xs, ys = append(xs, p.X), append(ys, p.Y)
		}
	}
	for _, s := range c.Spans {
		xs = append(xs, s.From, s.To)
	}
	x, y := c.X.fit(xs, float64(left), float64(right)), c.Y.fit(ys, bottom, top)
	p := picture{Chart: c, Width: width, Left: left, Right: right, Top: top, Bottom: bottom, PlotHeight: bottom - top}
	for _, tick := range x.ticks {
		p.XTicks = append(p.XTicks, mark{X: x.place(tick), Text: x.name(tick)})
	}
	for _, tick := range y.ticks {
		p.YTicks = append(p.YTicks, mark{Y: y.place(tick), Text: y.name(tick)})
	}
	legend := float64(left + legendIndent)
	for i, s := range c.Series {
		p.Lines = append(p.Lines, mark{X: legend, Text: s.Name, Path: path(s.Points, x, y), Colour: palette[i%len(palette)]})
		legend += 40 + math.Ceil(letterWidth*float64(len(s.Name)))
	}
	p.placeSpans(x)
	p.Height = bottom + axisHeight + laneHeight*len(p.Lanes)
	return p
}

// path begins each piece with a line of no length, so that a lone point shows as a dot.
func path(points []Point, x, y scale) string {
	var d strings.Builder
	drawing := false
	for _, p := range points {
		switch {
		case !x.shows(p.X) || !y.shows(p.Y):
			drawing = false
		case drawing:
			fmt.Fprintf(&d, "L%g %g", x.place(p.X), y.place(p.Y))
		default:
			fmt.Fprintf(&d, "M%g %gh0", x.place(p.X), y.place(p.Y))
			drawing = true
		}
	}
	return d.String()
}

func (p *picture) placeSpans(x scale) {
	lanes := map[string]float64{}
	written := map[string]float64{} // Where each lane's last label ends.
	for _, s := range p.Spans {
		if _, known := lanes[s.Lane]; !known {
			lanes[s.Lane] = float64(bottom + axisHeight + laneHeight*len(lanes))
			p.Lanes = append(p.Lanes, mark{Y: lanes[s.Lane], Text: s.Lane})
		}
		bar := mark{X: x.place(s.From), Y: lanes[s.Lane], Width: max(1, math.Round(x.place(s.To)-x.place(s.From))), Hint: s.Lane + ": " + s.Label}
		if end := bar.X + letterWidth*float64(len(s.Label)+1); bar.X >= written[s.Lane] && end <= float64(p.Width) {
			bar.Text, written[s.Lane] = s.Label, end
		}
		p.Bars = append(p.Bars, bar)
	}
}
