package report

import (
	"strings"
	"testing"
)

func TestAnUnevenRaceIsCalledSo(t *testing.T) {
	for theirs, want := range map[float64]string{
		60: "",
		42: "",
		75: "50% longer for kafka than for kontiki, so the ratios may flatter kontiki.",
		40: "25% longer for kontiki than for kafka, so the ratios may flatter kafka.",
	} {
		r := sample()
		r.Races[0].Gauges = map[string][]Gauge{
			Kontiki: {{Millis: 40}, {Millis: 50}, {Millis: 90}, {Millis: 500, Alone: true}},
			"kafka": {{Millis: theirs}},
		}
		page := r.Markdown()
		if !strings.Contains(page, "took 50.0 ms (40.0 to 90.0) for kontiki and "+Quantity(theirs, "ms")+" for kafka.") {
			t.Errorf("the gauges are not stated in\n%s", page)
		}
		// Once under its table, and once at the end.
		if want == "" && strings.Contains(page, "uneven") || want != "" && strings.Count(page, want) != 2 {
			t.Errorf("with %v ms for kafka, want the warning %q in\n%s", theirs, want, page)
		}
	}
}

func TestGaugesAreReusedWithTheirFigures(t *testing.T) {
	earlier, r := sample(), sample()
	earlier.Races[0].Gauges = map[string][]Gauge{"kafka": {{Millis: 70}}}
	r.Systems, r.Races[0].Gauges = r.Systems[:1], map[string][]Gauge{Kontiki: {{Millis: 35}}}
	if err := r.Reuse(earlier, "kafka"); err != nil {
		t.Fatal(err)
	}
	if page := r.Markdown(); !strings.Contains(page, "100% longer for kafka") {
		t.Errorf("no warning in\n%s", page)
	}
}
