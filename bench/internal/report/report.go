// Package report holds the results of a benchmark run, and writes them as Markdown, as plots and as JSON.
package report

import (
	"encoding/json"
	"fmt"
	"os"
	"slices"
	"time"
)

// Report is one run of the benchmark.
type Report struct {
	Began      time.Time         `json:"began"`
	Machine    string            `json:"machine"`
	Client     string            `json:"client"`
	Scale      float64           `json:"scale"`
	Properties map[string]string `json:"properties,omitempty"` // given to every system, beyond the standard ones
	Profiled   bool              `json:"profiled,omitempty"`
	Systems    []System          `json:"systems"`
	Races      []Race            `json:"races"`
}

// System is a contestant. The others are compared with the one named Kontiki.
type System struct {
	Name        string `json:"name"`
	Description string `json:"description"`
	// ReusedFrom is when the figures were measured, if they were copied from another run.
	ReusedFrom time.Time `json:"reused_from,omitzero"`
}

// Kontiki is the name of the system that ratios are about.
const Kontiki = "kontiki"

// Race is the results on one shape of cluster.
type Race struct {
	Name    string            `json:"name"`
	Title   string            `json:"title"`
	Lines   []Line            `json:"lines"`
	WarmUps map[string]WarmUp `json:"warm_ups,omitempty"` // by system
	// Latencies is the distribution behind the latency workload's figures, by system.
	Latencies map[string][]Percentile `json:"latencies,omitempty"`
	Gauges    map[string][]Gauge      `json:"gauges,omitempty"` // by system
}

// Percentile is a latency that a share of the records did not exceed.
type Percentile struct {
	Percent float64 `json:"percent"`
	Millis  float64 `json:"ms"`
}

// WarmUp is the load that a system had before it was measured.
type WarmUp struct {
	Seconds float64   `json:"seconds"`
	Rates   []float64 `json:"rates"`   // writes a second, round by round
	Settled bool      `json:"settled"` // false if the time ran out first
}

// Figure is a quantity that a workload measures.
type Figure struct {
	Name           string  `json:"figure"`
	Unit           string  `json:"unit"`
	HigherIsBetter bool    `json:"higher_is_better,omitempty"`
	Target         float64 `json:"target"` // how many times better than Kafka; without one, the ratio only informs
	// Limit is the worst value allowed of a figure that Kafka is not asked for. Without one, such a figure only informs.
	Limit float64 `json:"limit,omitempty"`
}

// Line is one figure of one workload.
type Line struct {
	Workload string `json:"workload"`
	Title    string `json:"title"`
	Alone    bool   `json:"alone,omitempty"` // measured of Kontiki only
	Figure
	Results map[string]Result `json:"results"` // by system
}

// Result is a figure's value in each trial, or why there is none.
type Result struct {
	Trials  []float64 `json:"trials,omitempty"`
	Failure string    `json:"failure,omitempty"`
}

// Load reads what Save wrote.
func Load(path string) (*Report, error) {
	data, err := os.ReadFile(path)
	if err != nil {
		return nil, err
	}
	var r Report
	if err := json.Unmarshal(data, &r); err != nil {
		return nil, fmt.Errorf("%s is not a benchmark's JSON: %w", path, err)
	}
	return &r, nil
}

// Save writes the report as JSON.
func (r *Report) Save(path string) error {
	data, err := json.MarshalIndent(r, "", "  ")
	if err != nil {
		return err
	}
	return os.WriteFile(path, append(data, '\n'), 0o644)
}

// Reuse copies one system's results from an earlier run into the lines that r already has.
func (r *Report) Reuse(earlier *Report, name string) error {
	at := slices.IndexFunc(earlier.Systems, func(s System) bool { return s.Name == name })
	if at < 0 {
		return fmt.Errorf("the earlier run has no results for %s", name)
	}
	if earlier.Scale != r.Scale {
		return fmt.Errorf("the earlier run was at scale %v, and this one is at %v", earlier.Scale, r.Scale)
	}
	system := earlier.Systems[at]
	if system.ReusedFrom.IsZero() {
		system.ReusedFrom = earlier.Began
	}
	r.Systems = append(r.Systems, system)
	for _, race := range r.Races {
		for _, old := range earlier.Races {
			if old.Name == race.Name {
				race.copyResults(old, name)
			}
		}
	}
	return nil
}

func (race Race) copyResults(from Race, system string) {
	if warmUp, ok := from.WarmUps[system]; ok {
		race.WarmUps[system] = warmUp
	}
	if latencies, ok := from.Latencies[system]; ok {
		race.Latencies[system] = latencies
	}
	if gauges, ok := from.Gauges[system]; ok {
		race.Gauges[system] = gauges
	}
	for _, line := range race.Lines {
		for _, old := range from.Lines {
			result, measured := old.Results[system]
			if measured && old.Workload == line.Workload && old.Name == line.Name && old.Unit == line.Unit {
				line.Results[system] = result
			}
		}
	}
}
