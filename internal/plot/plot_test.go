package plot

import (
	"encoding/xml"
	"math"
	"strings"
	"testing"
)

func TestTicksAreRoundAndCoverTheValues(t *testing.T) {
	for _, c := range []struct {
		axis   Axis
		values []float64
		want   string
	}{
		{Axis{}, []float64{20, 31}, "0 5 10 15 20 25 30 35"},
		{Axis{}, []float64{-0.1, 0.7}, "-0.1 0 0.1 0.2 0.3 0.4 0.5 0.6 0.7"},
		{Axis{}, []float64{0}, "0 1"},
		{Axis{Log: true}, []float64{0.3, 250, 0, math.NaN(), math.Inf(1)}, "0.1 1 10 100 1000"},
		{Axis{Log: true}, nil, "1 10"},
	} {
		var labels []string
		for _, tick := range c.axis.fit(c.values, 0, 1).ticks {
			labels = append(labels, label(tick))
		}
		if got := strings.Join(labels, " "); got != c.want {
			t.Errorf("got the ticks %s, want %s", got, c.want)
		}
	}
}

func TestALineBreaksWhereTheAxisCannotShowIt(t *testing.T) {
	x, y := Axis{}.fit([]float64{10}, 0, 100), Axis{Log: true}.fit([]float64{1, 100}, 200, 0)
	if got, want := path([]Point{{0, 1}, {1, 10}, {2, 0}, {3, 100}}, x, y), "M0 200h0L10 100M30 0h0"; got != want {
		t.Errorf("got %s, want %s", got, want)
	}
}

func TestCrowdedLabelsAreLeftToTheHover(t *testing.T) {
	svg, err := Chart{Spans: []Span{{"a&b", "first", 0, 1}, {"a&b", "second", 1, 2}, {"a&b", "third", 900, 1000}}}.SVG()
	if err != nil {
		t.Fatal(err)
	}
	for text, want := range map[string]bool{">first<": true, ">second<": false, ">a&amp;b: second<": true, ">third<": true} {
		if strings.Contains(string(svg), text) != want {
			t.Errorf("want %q to be there: %v\n%s", text, want, svg)
		}
	}
}

func TestBarsStartAtOneAndAreColouredByTheirTarget(t *testing.T) {
	x := Axis{Log: true}.fit([]float64{0.1, 100}, 0, 300)
	for bar, want := range map[Ratio]row{
		{Value: 10, Target: 10}:  {mark: mark{X: 100, Width: 100, Colour: metColour}, Target: 200, End: 200},
		{Value: 10, Target: 100}: {mark: mark{X: 100, Width: 100, Colour: missedColour}, Target: 300, End: 300},
		{Value: 0.1}:             {mark: mark{X: 0, Width: 100, Colour: plainColour}, End: 100},
		{Target: 10}:             {mark: mark{X: 100, Colour: missedColour}, Target: 200, End: 200},
	} {
		if got := bar.row(x, 0); got != want {
			t.Errorf("%+v: got %+v, want %+v", bar, got, want)
		}
	}
}

func TestFilesAreSVGDocuments(t *testing.T) {
	const title = "a < b & c"
	for _, draw := range []func() ([]byte, error){
		Chart{Title: title, Series: []Series{{title, []Point{{1, 2}}}}}.File,
		Ratios{Title: title, Bars: []Ratio{{Group: title, Name: title, Value: math.Inf(1), Target: 3}}}.File,
	} {
		image, err := draw()
		if err != nil {
			t.Fatal(err)
		}
		var document struct {
			XMLName xml.Name `xml:"http://www.w3.org/2000/svg svg"`
			Title   string   `xml:"title"`
		}
		if err := xml.Unmarshal(image, &document); err != nil || document.Title != title {
			t.Errorf("read the title %q (%v) from\n%s", document.Title, err, image)
		}
	}
}
