package report

import (
	"fmt"
	"iter"
	"maps"
	"math"
	"slices"
	"strconv"
	"strings"

	"github.com/kontiki-log/kontiki/bench/internal/stats"
)

const dateLayout = "2006-01-02 15:04 MST"

// Markdown gives the conditions of the run; for each race, a table for each rival and one of the lines
// that Kontiki runs alone; and the count of what was met.
func (r *Report) Markdown() string {
	var page strings.Builder
	r.writeConditions(&page)
	for _, race := range r.Races {
		for _, rival := range r.rivals() {
			race.writeRatios(&page, rival)
		}
		race.writeLimits(&page)
	}
	page.WriteString("\n### In all\n\n")
	for _, rival := range r.rivals() {
		r.writeCount(&page, "Targets against "+rival, func(l Line) (bool, verdict) { return !l.Alone && l.Target != 0, l.against(rival) })
	}
	r.writeCount(&page, "Limits", func(l Line) (bool, verdict) { return l.Alone && l.Limit != 0, l.withinLimit() })
	for _, race := range r.Races {
		for _, rival := range r.rivals() {
			if warning := race.unevenSpeed(rival); warning != "" {
				fmt.Fprintf(&page, "- %s: %s\n", race.Name, warning)
			}
		}
	}
	return page.String()
}

// writeCount sums up the lines that judge says count, and names those that were missed.
func (r *Report) writeCount(page *strings.Builder, kind string, judge func(Line) (counts bool, v verdict)) {
	var metCount, open int
	var misses []string
	for _, race := range r.Races {
		for _, line := range race.Lines {
			switch counts, v := judge(line); {
			case !counts:
			case v == met:
				metCount++
			case v == undecided:
				open++
			default:
				misses = append(misses, fmt.Sprintf("  - %s, `%s`: %s\n", race.Name, line.Workload, line.Name))
			}
		}
	}
	if metCount+open+len(misses) == 0 {
		return
	}
	fmt.Fprintf(page, "- %s: %d met, %d missed", kind, metCount, len(misses))
	if open > 0 {
		fmt.Fprintf(page, ", %d not measured", open)
	}
	fmt.Fprintf(page, "\n%s", strings.Join(misses, ""))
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
	if r.Profiled {
		fmt.Fprintf(page, "- **For tuning only:** %s and the client were being profiled.\n", Kontiki)
	}
	for _, name := range slices.Sorted(maps.Keys(r.Properties)) {
		fmt.Fprintf(page, "- Changed on every system that ran: `%s=%s`\n", name, r.Properties[name])
	}
}

// rows yields the lines of one kind, each with its title unless the line above has the same workload.
func (race Race) rows(alone bool) iter.Seq2[string, Line] {
	return func(yield func(string, Line) bool) {
		previous := ""
		for _, line := range race.Lines {
			if line.Alone != alone {
				continue
			}
			title := line.Title
			if line.Workload == previous {
				title = ""
			}
			previous = line.Workload
			if !yield(title, line) {
				return
			}
		}
	}
}

func (race Race) has(alone bool) bool {
	return slices.ContainsFunc(race.Lines, func(l Line) bool { return l.Alone == alone })
}

func (race Race) writeLimits(page *strings.Builder) {
	if !race.has(true) {
		return
	}
	fmt.Fprintf(page, "\n### %s: %s alone\n\n", race.Title, Kontiki)
	page.WriteString("| workload | figure | value | limit | met |\n|---|---|--:|--:|---|\n")
	for title, line := range race.rows(true) {
		v, result := line.withinLimit(), line.Results[Kontiki]
		bound, away := "at most", math.Ceil
		if line.HigherIsBetter {
			bound, away = "at least", math.Floor
		}
		value, limit := result.cell(line.Unit), ""
		if v == missed { // A value just past its limit must not read as the limit.
			value = withUnit(digits(stats.Median(result.Trials), away), line.Unit)
		}
		if line.Limit != 0 {
			limit = withUnit(bound+" "+strconv.FormatFloat(line.Limit, 'f', -1, 64), line.Unit)
		}
		fmt.Fprintf(page, "| %s | %s | %s | %s | %s |\n", title, line.Name, value, limit, v)
	}
	race.writeGauges(page, true, Kontiki)
}

func (race Race) writeRatios(page *strings.Builder, rival string) {
	if !race.has(false) {
		return
	}
	fmt.Fprintf(page, "\n### %s: %s and %s\n\n", race.Title, Kontiki, rival)
	fmt.Fprintf(page, "| workload | figure | %s | %s | times better | target | met |\n|---|---|--:|--:|--:|--:|---|\n", Kontiki, rival)
	for title, line := range race.rows(false) {
		ratio, target := "", ""
		if times, ok := line.timesBetter(rival); ok {
			ratio = ratioText(times)
		}
		if line.Target != 0 {
			target = fmt.Sprint(line.Target)
		}
		fmt.Fprintf(page, "| %s | %s | %s | %s | %s | %s | %s |\n",
			title, line.Name, line.Results[Kontiki].cell(line.Unit), line.Results[rival].cell(line.Unit), ratio, target, line.against(rival))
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
	race.writeGauges(page, false, Kontiki, rival)
	if warning := race.unevenSpeed(rival); warning != "" {
		fmt.Fprintln(page, warning)
	}
}

func (w WarmUp) String() string {
	if w.Settled {
		return fmt.Sprintf("%.0f s, until its rate stopped improving", w.Seconds)
	}
	return fmt.Sprintf("%.0f s, **cut off while its rate was still improving**", w.Seconds)
}

// ratioText rounds down, so that a ratio just short of its target never reads as the target.
func ratioText(times float64) string { return digits(times, math.Floor) }

func (r Result) cell(unit string) string {
	switch {
	case r.Failure != "":
		reason, _, _ := strings.Cut(r.Failure, "\n")
		return fmt.Sprintf("failed: `%.100s`", strings.NewReplacer("|", `\|`, "`", "'").Replace(reason))
	case len(r.Trials) == 0:
		return "not run"
	}
	median := Quantity(stats.Median(r.Trials), unit)
	if len(r.Trials) == 1 {
		return median
	}
	return fmt.Sprintf("%s (%s to %s)", median, digits(slices.Min(r.Trials), math.Round), digits(slices.Max(r.Trials), math.Round))
}

// Quantity writes a value and its unit as the tables do.
func Quantity(value float64, unit string) string {
	return withUnit(digits(value, math.Round), unit)
}

func withUnit(number, unit string) string { return strings.TrimSpace(number + " " + unit) }

// digits writes three significant digits, or the whole part if that has more, and never an exponent.
func digits(value float64, round func(float64) float64) string {
	decimals := 0
	if 0 < value && value < 100 {
		decimals = 2 - int(math.Floor(math.Log10(value)))
	}
	shift := math.Pow10(decimals)
	return strconv.FormatFloat(round(value*shift)/shift, 'f', decimals, 64)
}
