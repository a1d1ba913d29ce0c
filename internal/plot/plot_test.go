package plot

import (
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
