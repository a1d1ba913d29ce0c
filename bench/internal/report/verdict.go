package report

import (
	"math"

	"github.com/kontiki-log/kontiki/bench/internal/stats"
)

// A verdict is what a table says under "met".
type verdict string

const (
	undecided verdict = "" // nothing was asked, or a figure is lacking
	met       verdict = "yes"
	missed    verdict = "no"
	behind    verdict = "**no: behind**"
	failed    verdict = "**no**"
)

// rivals are the systems that Kontiki is compared with. A run without one still shows its targets against Kafka.
func (r *Report) rivals() (names []string) {
	for _, system := range r.Systems {
		if system.Name != Kontiki {
			names = append(names, system.Name)
		}
	}
	if len(names) == 0 {
		return []string{"kafka"}
	}
	return names
}

func (r Result) measured() bool { return r.Failure == "" && len(r.Trials) > 0 }

func (l Line) timesBetter(rival string) (times float64, known bool) {
	ours, theirs := l.Results[Kontiki], l.Results[rival]
	if !ours.measured() || !theirs.measured() {
		return 0, false
	}
	times = stats.Median(theirs.Trials) / stats.Median(ours.Trials)
	if l.HigherIsBetter {
		times = stats.Median(ours.Trials) / stats.Median(theirs.Trials)
	}
	return times, !math.IsNaN(times)
}

func (l Line) against(rival string) verdict {
	switch times, known := l.timesBetter(rival); {
	case l.Results[Kontiki].Failure != "":
		return failed
	case !known || l.Target == 0:
		return undecided
	case times >= l.Target:
		return met
	case times >= 1:
		return missed
	}
	return behind
}

func (l Line) withinLimit() verdict {
	result := l.Results[Kontiki]
	if result.Failure != "" {
		return failed
	}
	if !result.measured() || l.Limit == 0 {
		return undecided
	}
	if value := stats.Median(result.Trials); l.HigherIsBetter && value >= l.Limit || !l.HigherIsBetter && value <= l.Limit {
		return met
	}
	return missed
}
