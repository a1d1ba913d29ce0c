package report

import (
	"fmt"
	"math"
	"strings"

	"github.com/kontiki-log/kontiki/bench/internal/stats"
)

// unevenness is the ratio of two systems' median gauges above which their race is called into doubt.
const unevenness = 1.2

// Gauge is how long a fixed task, which involves no server, took just before a trial.
type Gauge struct {
	Workload string  `json:"workload"`
	Alone    bool    `json:"alone,omitempty"` // so it has no part in a race
	Millis   float64 `json:"ms"`
}

func (race Race) gauges(system string, alone bool) (r Result) {
	for _, g := range race.Gauges[system] {
		if g.Alone == alone {
			r.Trials = append(r.Trials, g.Millis)
		}
	}
	return r
}

// writeGauges gives each system's median and range.
func (race Race) writeGauges(page *strings.Builder, alone bool, systems ...string) {
	var times []string
	for _, system := range systems {
		if gauges := race.gauges(system, alone); gauges.measured() {
			times = append(times, gauges.cell("ms")+" for "+system)
		}
	}
	if len(times) > 0 {
		fmt.Fprintf(page, "\nThe machine's speed: before each trial a fixed task took %s.\n", strings.Join(times, " and "))
	}
}

// unevenSpeed returns a warning if the machine was much slower for one of the two systems.
func (race Race) unevenSpeed(rival string) (warning string) {
	ours, theirs := race.gauges(Kontiki, false), race.gauges(rival, false)
	if !ours.measured() || !theirs.measured() {
		return ""
	}
	slower, faster, ratio := rival, Kontiki, stats.Median(theirs.Trials)/stats.Median(ours.Trials)
	if ratio < 1 {
		slower, faster, ratio = Kontiki, rival, stats.Median(ours.Trials)/stats.Median(theirs.Trials)
	}
	if ratio <= unevenness {
		return ""
	}
	return fmt.Sprintf("**The race was uneven:** the fixed task took %.0f%% longer for %s than for %s, so the ratios may flatter %[3]s.",
		math.Ceil(100*(ratio-1)), slower, faster)
}
