// Package stats summarises the benchmark's samples. No function changes its argument.
package stats

import (
	"math"
	"slices"
)

// Mean is the average of one or more samples.
func Mean(samples []float64) float64 {
	var sum float64
	for _, sample := range samples {
		sum += sample
	}
	return sum / float64(len(samples))
}

// Median is the middle of one or more samples, or the mean of the middle two.
func Median(samples []float64) float64 {
	sorted := slices.Sorted(slices.Values(samples))
	return Mean(sorted[(len(sorted)-1)/2 : len(sorted)/2+1])
}

// Percentile is the smallest sample that at least the given percentage of one or more samples do not exceed.
func Percentile(samples []float64, percent float64) float64 {
	sorted := slices.Sorted(slices.Values(samples))
	rank := int(math.Ceil(percent * float64(len(sorted)) / 100))
	return sorted[max(rank, 1)-1]
}

// StoppedImproving reports whether the last third of a series of rates is within 3% of the third
// before it, or lower. Comparing thirds keeps a slow climb from hiding in the noise of single rounds.
// It takes at least two rates on each side.
func StoppedImproving(rates []float64) bool {
	const tolerance = 1.03
	n := len(rates)
	window := max(n/3, 2)
	return n >= 2*window && Mean(rates[n-window:]) <= tolerance*Mean(rates[n-2*window:n-window])
}
