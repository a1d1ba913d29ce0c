package report

import (
	"fmt"
	"os"
	"path/filepath"
	"slices"

	"github.com/kontiki-log/kontiki/internal/plot"
)

// Draw writes each plot that the run has figures for into dir, and returns the files' names.
func (r *Report) Draw(dir string) (names []string, err error) {
	if err := os.MkdirAll(dir, 0o755); err != nil {
		return nil, err
	}
	for _, d := range r.drawings() {
		image, err := d.chart.File()
		if err == nil {
			err = os.WriteFile(filepath.Join(dir, d.name+".svg"), image, 0o644)
		}
		if err != nil {
			return names, fmt.Errorf("drawing %s: %w", d.name, err)
		}
		names = append(names, d.name+".svg")
	}
	return names, nil
}

type drawing struct {
	name  string
	chart interface{ File() ([]byte, error) }
}

func (r *Report) drawings() (all []drawing) {
	for _, race := range r.Races {
		setting := race.Title
		if r.Scale != 1 || r.Profiled || slices.ContainsFunc(r.Systems, func(s System) bool { return !s.ReusedFrom.IsZero() }) {
			setting += " (for tuning only)"
		}
		for _, rival := range r.rivals() {
			if chart := race.ratios(rival, setting); len(chart.Bars) > 0 {
				all = append(all, drawing{race.Name + "-ratios-" + rival, chart})
			}
		}
		if chart := race.latencies(r.Systems, setting); len(chart.Series) > 0 {
			all = append(all, drawing{race.Name + "-latency", chart})
		}
		if chart := race.warmUps(r.Systems, setting); len(chart.Series) > 0 {
			all = append(all, drawing{race.Name + "-warm-up", chart})
		}
	}
	return all
}

func (race Race) ratios(rival, setting string) plot.Ratios {
	chart := plot.Ratios{Title: setting, Label: fmt.Sprintf("how many times better %s is than %s", Kontiki, rival)}
	for _, line := range race.Lines {
		bar := plot.Ratio{Group: line.Workload, Name: line.Name, Target: line.Target}
		if times, known := line.timesBetter(rival); known {
			bar.Value, bar.Text = times, ratioText(times)
		} else if !line.Alone && line.against(rival) == failed {
			bar.Text = "failed"
		} else {
			continue
		}
		chart.Bars = append(chart.Bars, bar)
	}
	return chart
}

// latencies stretches the tail: each step along the axis leaves a tenth as many records beyond it.
func (race Race) latencies(systems []System, setting string) plot.Chart {
	chart := plot.Chart{
		Title: "Latency from producer to consumer. " + setting,
		X:     plot.Axis{Label: "percentile", Log: true, Name: func(oneIn float64) string { return fmt.Sprintf("%.6g", 100-100/oneIn) }},
		Y:     plot.Axis{Label: "milliseconds", Log: true},
	}
	for _, system := range systems {
		series := plot.Series{Name: system.Name}
		for _, p := range race.Latencies[system.Name] {
			// Rounded, or 99.9 would land a hair past its tick and add another.
			series.Points = append(series.Points, plot.Point{X: float64(float32(100 / (100 - p.Percent))), Y: p.Millis})
		}
		if len(series.Points) > 0 {
			chart.Series = append(chart.Series, series)
		}
	}
	return chart
}

func (race Race) warmUps(systems []System, setting string) plot.Chart {
	chart := plot.Chart{Title: "Warm-up. " + setting, X: plot.Axis{Label: "seconds of load"}, Y: plot.Axis{Label: "writes a second"}}
	for _, system := range systems {
		warmUp, series := race.WarmUps[system.Name], plot.Series{Name: system.Name}
		for i, rate := range warmUp.Rates {
			series.Points = append(series.Points, plot.Point{X: warmUp.Seconds * float64(i+1) / float64(len(warmUp.Rates)), Y: rate})
		}
		if len(series.Points) > 0 {
			chart.Series = append(chart.Series, series)
		}
	}
	return chart
}
