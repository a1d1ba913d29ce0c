package plot

import (
	"math"
	"slices"
	"strconv"
)

// Axis is linear and includes zero, unless Log is set. Then it spans whole powers of ten.
type Axis struct {
	Label string
	Log   bool
	// Name, if set, gives the text at a tick in place of its value.
	Name func(tick float64) string
}

func (a Axis) name(tick float64) string {
	if a.Name != nil {
		return a.Name(tick)
	}
	return label(tick)
}

// scale maps an axis's first and last tick to two places.
type scale struct {
	Axis
	ticks    []float64
	from, to float64
}

func (a Axis) shows(v float64) bool { return !math.IsNaN(v) && !math.IsInf(v, 0) && (v > 0 || !a.Log) }

func (a Axis) fit(values []float64, from, to float64) scale {
	values = slices.DeleteFunc(values, func(v float64) bool { return !a.shows(v) })
	if len(values) == 0 {
		values = []float64{1}
	}
	s := scale{Axis: a, from: from, to: to}
	low, high := slices.Min(values), slices.Max(values)
	if a.Log {
		for power := math.Floor(math.Log10(low)); len(s.ticks) < 2 || s.ticks[len(s.ticks)-1] < high; power++ {
			s.ticks = append(s.ticks, math.Pow10(int(power)))
		}
		return s
	}
	low, high = min(low, 0), max(high, 0)
	step := roundStep((high - low) / 12)
	for i := math.Floor(low / step); len(s.ticks) < 2 || s.ticks[len(s.ticks)-1] < high; i++ {
		s.ticks = append(s.ticks, i*step)
	}
	return s
}

// roundStep returns 1, 2 or 5 times a power of ten, and no less than least.
func roundStep(least float64) float64 {
	if least == 0 {
		return 1
	}
	power := math.Pow10(int(math.Floor(math.Log10(least))))
	for _, factor := range []float64{1, 2, 5} {
		if factor*power >= least {
			return factor * power
		}
	}
	return 10 * power
}

// place rounds to a tenth of a pixel, which keeps a page small.
func (s scale) place(v float64) float64 {
	low, high := s.ticks[0], s.ticks[len(s.ticks)-1]
	if s.Log {
		v, low, high = math.Log10(v), math.Log10(low), math.Log10(high)
	}
	return math.Round(10*(s.from+(s.to-s.from)*(v-low)/(high-low))) / 10
}

func label(tick float64) string { return strconv.FormatFloat(tick, 'g', 9, 64) }
