package report

import (
	"fmt"
	"maps"
	"math"
	"slices"
	"strconv"
	"strings"

	"github.com/kontiki-log/kontiki/bench/internal/stats"
)

const dateLayout = "2006-01-02 15:04 MST"

// Markdown gives the conditions of the run, then a table for each race and rival.
func (r *Report) Markdown() string {
	var page strings.Builder
	r.writeConditions(&page)
	for _, race := range r.Races {
		hasRival := false
		for _, system := range r.Systems {
			if system.Name != Kontiki {
				hasRival = true
				race.writeTable(&page, system.Name)
			}
		}
		if !hasRival {
			race.writeTable(&page, "kafka")
		}
	}
	return page.String()
}

func (r *Report) writeConditions(page *strings.Builder) {
	fmt.Fprintf(page, "- Date: %s\n- Machine: %s\n- Client: %s\n", r.Began.UTC().Format(dateLayout), r.Machine, r.Client)
	for _, system := range r.Systems {
		fmt.Fprintf(page, "- %s: %s\n", system.Name, system.Description)
		if !system.ReusedFrom.IsZero() {
			fmt.Fprintf(page, "- **For tuning only:** the figures for %s are reused from the run of %s. Only a ratio from one run counts.\n",
				system.Name, system.ReusedFrom.UTC().Format(dateLayout))
		}
	}
	if r.Scale != 1 {
		fmt.Fprintf(page, "- **For tuning only:** sizes and durations are %v times those stated.\n", r.Scale)
	}
	for _, name := range slices.Sorted(maps.Keys(r.Properties)) {
		fmt.Fprintf(page, "- Changed on every system that ran: `%s=%s`\n", name, r.Properties[name])
	}
}

func (race Race) writeTable(page *strings.Builder, rival string) {
	fmt.Fprintf(page, "\n### %s: %s and %s\n\n", race.Title, Kontiki, rival)
	fmt.Fprintf(page, "| workload | figure | %s | %s | times better | target | met |\n|---|---|--:|--:|--:|--:|---|\n", Kontiki, rival)
	previous := ""
	for _, line := range race.Lines {
		title := line.Title
		if line.Workload == previous {
			title = ""
		}
		previous = line.Workload
		ours, theirs := line.Results[Kontiki], line.Results[rival]
		ratio, verdict := line.compare(ours, theirs)
		fmt.Fprintf(page, "| %s | %s | %s | %s | %s | %v | %s |\n",
			title, line.Name, ours.cell(line.Unit), theirs.cell(line.Unit), ratio, line.Target, verdict)
	}
	var warmUps []string
	for _, system := range []string{Kontiki, rival} {
		if warmUp, ok := race.WarmUps[system]; ok {
			warmUps = append(warmUps, system+" "+warmUp.String())
		}
	}
	if len(warmUps) > 0 {
		fmt.Fprintf(page, "\nWarm-up: %s.\n", strings.Join(warmUps, "; "))
	}
}

func (w WarmUp) String() string {
	if w.Settled {
		return fmt.Sprintf("%.0f s, until its rate stopped improving", w.Seconds)
	}
	return fmt.Sprintf("%.0f s, **cut off while its rate was still improving**", w.Seconds)
}

func (f Figure) compare(ours, theirs Result) (ratio, verdict string) {
	if ours.Failure != "" {
		return "", "**no**"
	}
	if !ours.measured() || !theirs.measured() {
		return "", ""
	}
	times := stats.Median(theirs.Trials) / stats.Median(ours.Trials)
	if f.HigherIsBetter {
		times = stats.Median(ours.Trials) / stats.Median(theirs.Trials)
	}
	switch {
	case times >= f.Target:
		verdict = "yes"
	case times >= 1:
		verdict = "no"
	default:
		verdict = "**no: behind**"
	}
	// Rounded down, so that a ratio just short of its target never reads as the target.
	return digits(times, math.Floor), verdict
}

func (r Result) measured() bool { return r.Failure == "" && len(r.Trials) > 0 }

func (r Result) cell(unit string) string {
	switch {
	case r.Failure != "":
		reason, _, _ := strings.Cut(r.Failure, "\n")
		return fmt.Sprintf("failed: `%.100s`", strings.NewReplacer("|", `\|`, "`", "'").Replace(reason))
	case len(r.Trials) == 0:
		return "not run"
	}
	return Quantity(stats.Median(r.Trials), unit)
}

// Quantity writes a value and its unit as the tables do.
func Quantity(value float64, unit string) string {
	return strings.TrimSpace(digits(value, math.Round) + " " + unit)
}

// digits writes three significant digits, or the whole part if that has more, and never an exponent.
func digits(value float64, round func(float64) float64) string {
	decimals := 0
	if 0 < value && value < 100 {
		decimals = 2 - int(math.Floor(math.Log10(value)))
	}
	shift := math.Pow10(decimals)
	return strconv.FormatFloat(round(value*shift)/shift, 'f', decimals, 64)
}
