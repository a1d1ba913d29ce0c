package console

import (
	"cmp"
	"maps"
	"math"
	"slices"
	"sync"
	"time"
)

const (
	// keptSamples is an hour at the usual interval. With keptSeries it bounds a past at about 4 MiB.
	keptSamples = 1800
	keptSeries  = 500
	// fading is how much of its standing a series keeps from one sample to the next.
	fading = 0.99
)

// past is the recent values of some named series, sampled together. Of more than
// keptSeries it keeps those that have lately been largest. Its zero value is empty.
type past struct {
	mu     sync.Mutex
	times  []time.Time
	series map[string]*series
}

type series struct {
	values   []float32 // The last belongs to the last of the times.
	standing float64
	absences int // How many samples in a row have lacked it.
}

// add takes one sample. A series that it lacks gets a gap.
func (p *past) add(at time.Time, values map[string]float64) {
	p.mu.Lock()
	defer p.mu.Unlock()
	p.times = appendKept(p.times, at)
	p.admit(values)
	for name, s := range p.series {
		value, present := values[name]
		if s.absences++; present {
			s.absences = 0
		} else {
			value = unknown
		}
		s.values, s.standing = appendKept(s.values, float32(value)), max(s.standing*fading, orZero(value))
		if s.absences >= keptSamples {
			delete(p.series, name)
		}
	}
}

// admit lets in a new series if there is room, or if it is well above the least, so that equals do not take turns.
func (p *past) admit(values map[string]float64) {
	if p.series == nil {
		p.series = map[string]*series{}
	}
	var newcomers []string
	for name := range values {
		if p.series[name] == nil {
			newcomers = append(newcomers, name)
		}
	}
	if len(newcomers) == 0 {
		return
	}
	slices.SortFunc(newcomers, func(a, b string) int { return cmp.Or(cmp.Compare(values[b], values[a]), cmp.Compare(a, b)) })
	weakest := slices.SortedFunc(maps.Keys(p.series), func(a, b string) int { return cmp.Compare(p.series[a].standing, p.series[b].standing) })
	for _, name := range newcomers {
		if len(p.series) == keptSeries {
			if len(weakest) == 0 || orZero(values[name]) <= 2*p.series[weakest[0]].standing {
				return
			}
			delete(p.series, weakest[0])
			weakest = weakest[1:]
		}
		p.series[name] = &series{}
	}
}

func appendKept[T any](kept []T, next T) []T {
	return append(slices.Delete(kept, 0, max(0, len(kept)+1-keptSamples)), next)
}

func orZero(v float64) float64 {
	if math.IsNaN(v) {
		return 0
	}
	return v
}

// trace is a stretch of one series.
type trace struct {
	name   string
	points []point
}

type point struct {
	at    time.Time
	value float64
}

// trace has no points if the series is not kept.
func (p *past) trace(name string, since time.Time) trace {
	p.mu.Lock()
	defer p.mu.Unlock()
	t := trace{name: name}
	if s := p.series[name]; s != nil {
		times := p.times[len(p.times)-len(s.values):]
		first, _ := slices.BinarySearchFunc(times, since, time.Time.Compare)
		for i := first; i < len(times); i++ {
			t.points = append(t.points, point{times[i], float64(s.values[i])})
		}
	}
	return t
}

// largest names the n series with the greatest sums since a time, and counts those that have a value in it.
func (p *past) largest(n int, since time.Time) (names []string, of int) {
	p.mu.Lock()
	defer p.mu.Unlock()
	first, _ := slices.BinarySearchFunc(p.times, since, time.Time.Compare)
	sums := map[string]float64{}
	for name, s := range p.series {
		sum, known := 0.0, false
		for _, v := range s.values[max(0, len(s.values)-len(p.times[first:])):] {
			if !math.IsNaN(float64(v)) {
				sum, known = sum+float64(v), true
			}
		}
		if known {
			sums[name] = sum
		}
	}
	names = slices.SortedFunc(maps.Keys(sums), func(a, b string) int { return cmp.Or(cmp.Compare(sums[b], sums[a]), cmp.Compare(a, b)) })
	return names[:min(n, len(names))], len(names)
}
