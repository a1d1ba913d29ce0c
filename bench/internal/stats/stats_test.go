package stats

import (
	"slices"
	"testing"

	"pgregory.net/rapid"
)

func TestMedian(t *testing.T) {
	for want, samples := range map[float64][]float64{7: {7}, 3: {4, 2}, 5: {900, 1, 5}, 2.5: {3, 100, 1, 2}} {
		if got := Median(samples); got != want {
			t.Errorf("Median(%v) = %v, want %v", samples, got, want)
		}
	}
}

func TestPercentileIsTheSmallestSampleThatCoversItsShare(t *testing.T) {
	rapid.Check(t, func(t *rapid.T) {
		samples := rapid.SliceOfN(rapid.Float64Range(0, 1000), 1, 300).Draw(t, "samples")
		percent := rapid.IntRange(1, 100).Draw(t, "percent")
		before := slices.Clone(samples)
		got := Percentile(samples, float64(percent))
		var below, atOrBelow int
		for _, sample := range samples {
			if sample < got {
				below++
			}
			if sample <= got {
				atOrBelow++
			}
		}
		if share := percent * len(samples); 100*atOrBelow < share || 100*below >= share {
			t.Errorf("p%d = %v has %d samples below it and %d at or below, of %d", percent, got, below, atOrBelow, len(samples))
		}
		if !slices.Equal(samples, before) {
			t.Error("the samples were reordered")
		}
	})
}

func TestStoppedImproving(t *testing.T) {
	for name, tc := range map[string]struct {
		rates []float64
		want  bool
	}{
		"nothing yet":                {nil, false},
		"too few to tell":            {[]float64{100, 100, 100}, false},
		"flat":                       {[]float64{100, 101, 100, 102}, true},
		"falling":                    {[]float64{100, 100, 90, 80}, true},
		"a climb with one bad round": {[]float64{100, 120, 150, 115}, false},
		"a climb of 1% a round":      {[]float64{100, 101, 102, 103, 104, 105, 106, 107, 108, 109, 110, 111}, false},
		"a climb, then flat":         {[]float64{10, 50, 90, 100, 99, 101, 100, 102, 99}, true},
	} {
		if got := StoppedImproving(tc.rates); got != tc.want {
			t.Errorf("%s: got %v, want %v", name, got, tc.want)
		}
	}
}
