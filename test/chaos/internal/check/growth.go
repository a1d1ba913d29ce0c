package check

import (
	"cmp"
	"fmt"
	"maps"
	"slices"
	"time"

	"github.com/kontiki-log/kontiki/test/chaos/internal/history"
)

const (
	// longLife is the least span over which growth can be told from warming up.
	longLife = 5 * time.Minute
	// leastSamples gives each of the compared parts a few.
	leastSamples = 12
	// tolerance is the factor, on top of a resource's slack, by which its use may rise.
	tolerance = 1.25
)

// Resource is something that a process must not use more and more of.
type Resource struct {
	Name string
	Of   func(history.Sample) float64
	// slack is a rise that a healthy process may show, as when it takes over from another.
	slack float64
}

// Resources are those that are sampled.
var Resources = []Resource{
	{"resident MiB", func(s history.Sample) float64 { return float64(s.RSS) / (1 << 20) }, 24},
	{"heap MiB", func(s history.Sample) float64 { return float64(s.Heap) / (1 << 20) }, 12},
	{"goroutines", func(s history.Sample) float64 { return float64(s.Goroutines) }, 25},
	{"descriptors", func(s history.Sample) float64 { return float64(s.Descriptors) }, 40},
}

// Trend is how a node, or one of its processes, changed.
type Trend struct {
	Of      string
	Span    time.Duration
	Changes []Change // One for each of Resources.
}

// Change holds the medians of the second and of the last quarter of the samples. The first is left for warming up.
type Change struct{ Early, Late float64 }

func (c Change) String() string { return fmt.Sprintf("%.0f → %.0f", c.Early, c.Late) }

// checkGrowth looks at each long-lived process for leaks, and at each node for state that outlives a restart.
// A run that is too short to judge still gets its figures.
func (c *checker) checkGrowth() {
	long, byNode := c.Length >= 4*longLife, map[int32][]history.Sample{}
	for _, f := range c.Faults { // These also name a node that never gave a sample.
		for _, node := range f.Nodes {
			byNode[node] = nil
		}
	}
	for _, s := range c.Samples {
		byNode[s.Node] = append(byNode[s.Node], s)
	}
	processes := 0
	for _, node := range slices.Sorted(maps.Keys(byNode)) {
		samples := byNode[node]
		if long && len(samples) < leastSamples {
			c.report(unchecked, "node %d has only %d samples", node, len(samples))
		}
		slices.SortStableFunc(samples, func(a, b history.Sample) int { return cmp.Compare(a.At, b.At) })
		c.checkTrend(fmt.Sprint("node ", node), samples)
		for len(samples) > 0 {
			n := slices.IndexFunc(samples, func(s history.Sample) bool { return s.PID != samples[0].PID })
			if n < 0 {
				n = len(samples)
			}
			if n >= leastSamples && samples[n-1].At-samples[0].At >= longLife {
				processes++
				c.checkTrend(fmt.Sprintf("node %d, process %d", node, samples[0].PID), samples[:n])
			}
			samples = samples[n:]
		}
	}
	c.require("samples of resources", len(c.Samples))
	if what := fmt.Sprint("processes that lived for ", longLife); long {
		c.require(what, processes)
	} else {
		c.count(what, processes)
	}
}

// checkTrend finds growth when most late samples are well above most early ones, which no spike brings about.
func (c *checker) checkTrend(of string, samples []history.Sample) {
	n := len(samples)
	if n < leastSamples {
		return
	}
	t := Trend{Of: of, Span: (samples[n-1].At - samples[0].At).Round(time.Second)}
	for _, r := range Resources {
		early, late := quartiles(r, samples[n/4:n/2]), quartiles(r, samples[n-n/4:])
		change := Change{early[1], late[1]}
		t.Changes = append(t.Changes, change)
		switch {
		case t.Span < longLife:
		case late[2] == 0:
			c.report(unchecked, "%s has no figures for %s", of, r.Name)
		case late[0] > early[2]*tolerance+r.slack:
			c.report(grew, "%s: %s %v over %v", of, r.Name, change, t.Span)
		}
	}
	c.result.Trends = append(c.result.Trends, t)
}

func quartiles(r Resource, samples []history.Sample) [3]float64 {
	values := make([]float64, len(samples))
	for i, s := range samples {
		values[i] = r.Of(s)
	}
	slices.Sort(values)
	return [3]float64{values[len(values)/4], values[len(values)/2], values[len(values)*3/4]}
}
