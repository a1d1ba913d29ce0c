package report

import (
	"os"
	"path/filepath"
	"strings"
	"testing"
	"time"

	"github.com/google/go-cmp/cmp"
)

func sample() *Report {
	line := func(workload string, figure Figure, ours, theirs Result) Line {
		return Line{Workload: workload, Title: "the " + workload, Figure: figure, Results: map[string]Result{Kontiki: ours, "kafka": theirs}}
	}
	trials := func(values ...float64) Result { return Result{Trials: values} }
	return &Report{
		Began: time.Date(2026, 3, 4, 5, 6, 0, 0, time.UTC), Machine: "2 cores", Client: "franz-go", Scale: 1,
		Systems: []System{{Name: Kontiki, Description: "ours"}, {Name: "kafka", Description: "theirs"}},
		Races: []Race{{
			Name: "three", Title: "Three brokers",
			WarmUps: map[string]WarmUp{Kontiki: {Seconds: 20, Settled: true}, "kafka": {Seconds: 200}},
			Lines: []Line{
				line("writes", Figure{Name: "rate", HigherIsBetter: true, Target: 3}, trials(12000.4), trials(4000)),
				line("writes", Figure{Name: "CPU", Unit: "µs", Target: 5}, trials(80.01), trials(400)),
				line("launch", Figure{Name: "time", Unit: "s", Target: 15}, trials(9, 0.5, 0.25), trials(25)),
				line("latency", Figure{Name: "p50", Unit: "ms", Target: 3}, trials(2), trials(0.0123456)),
				line("kill", Figure{Name: "stall", Unit: "s", Target: 30}, Result{Trials: []float64{1}, Failure: "a|b `c`\nlog"}, trials(8)),
				line("freeze", Figure{Name: "stall", Unit: "s", Target: 2}, trials(3), Result{}),
			},
		}},
	}
}

func TestMarkdown(t *testing.T) {
	want := `- Date: 2026-03-04 05:06 UTC
- Machine: 2 cores
- Client: franz-go
- kontiki: ours
- kafka: theirs

### Three brokers: kontiki and kafka

| workload | figure | kontiki | kafka | times better | target | met |
|---|---|--:|--:|--:|--:|---|
| the writes | rate | 12000 | 4000 | 3.00 | 3 | yes |
|  | CPU | 80.0 µs | 400 µs | 4.99 | 5 | no |
| the launch | time | 0.500 s (0.250 to 9.00) | 25.0 s | 50.0 | 15 | yes |
| the latency | p50 | 2.00 ms | 0.0123 ms | 0.00617 | 3 | **no: behind** |
| the kill | stall | failed: ` + "`a\\|b 'c'`" + ` | 8.00 s |  | 30 | **no** |
| the freeze | stall | 3.00 s | not run |  | 2 |  |

Warm-up: kontiki 20 s, until its rate stopped improving; kafka 200 s, **cut off while its rate was still improving**.

### In all

- Targets against kafka: 2 met, 3 missed, 1 not measured
` + "  - three, `writes`: CPU\n  - three, `latency`: p50\n  - three, `kill`: stall\n"
	if diff := cmp.Diff(want, sample().Markdown()); diff != "" {
		t.Error(diff)
	}
}

func TestEachRivalGetsATable(t *testing.T) {
	for systems, want := range map[int]int{1: 1, 2: 1, 3: 2} {
		r := sample()
		r.Systems = append(r.Systems, System{Name: "kafka-tuned"})[:systems]
		if got := strings.Count(r.Markdown(), "### Three"); got != want {
			t.Errorf("%d systems gave %d tables, want %d", systems, got, want)
		}
	}
}

func TestChangedConditionsAreStated(t *testing.T) {
	r := sample()
	r.Scale, r.Properties = 0.1, map[string]string{"num.io.threads": "2"}
	for _, want := range []string{"**For tuning only:** sizes and durations are 0.1 times", "`num.io.threads=2`"} {
		if page := r.Markdown(); !strings.Contains(page, want) {
			t.Errorf("no %q in\n%s", want, page)
		}
	}
}

// withoutKafka is a later run, with only the second line of the sample and only Kontiki's result.
func withoutKafka() *Report {
	r := sample()
	r.Began = r.Began.AddDate(0, 1, 0)
	r.Systems = r.Systems[:1]
	r.Races[0].Lines = r.Races[0].Lines[1:2]
	r.Races[0].Lines[0].Results = map[string]Result{Kontiki: {Trials: []float64{40}}}
	return r
}

func TestReusedFiguresKeepTheirDateThroughEveryCopy(t *testing.T) {
	path := filepath.Join(t.TempDir(), "bench.json")
	r := sample()
	for range 2 {
		if err := r.Save(path); err != nil {
			t.Fatal(err)
		}
		earlier, err := Load(path)
		if err != nil {
			t.Fatal(err)
		}
		r = withoutKafka()
		if err := r.Reuse(earlier, "kafka"); err != nil {
			t.Fatal(err)
		}
		for _, want := range []string{"| 40.0 µs | 400 µs | 10.0 | 5 | yes |", "**For tuning only:** the figures for kafka are reused from the run of 2026-03-04"} {
			if page := r.Markdown(); !strings.Contains(page, want) {
				t.Errorf("no %q in\n%s", want, page)
			}
		}
	}
}

func TestReuseRefusesWhatCannotBeCompared(t *testing.T) {
	if err := withoutKafka().Reuse(withoutKafka(), "kafka"); err == nil || !strings.Contains(err.Error(), "no results for kafka") {
		t.Errorf("a missing system gave %v", err)
	}
	r := withoutKafka()
	r.Scale = 0.5
	if err := r.Reuse(sample(), "kafka"); err == nil || !strings.Contains(err.Error(), "at scale 1, and this one is at 0.5") {
		t.Errorf("another scale gave %v", err)
	}
}

// withLimits has a ratio without a target, and lines that Kontiki runs alone.
func withLimits() *Report {
	r := sample()
	race := &r.Races[0]
	race.Lines = race.Lines[:1]
	race.Lines[0].Target = 0
	for _, line := range []struct {
		Figure
		Result
	}{
		{Figure{Name: "raw", Unit: "s"}, Result{Trials: []float64{2}}},
		{Figure{Name: "at", Unit: "s", Limit: 1.3}, Result{Trials: []float64{1.3}}},
		{Figure{Name: "over", Limit: 1.3}, Result{Trials: []float64{1.3001}}},
		{Figure{Name: "enough", Limit: 40, HigherIsBetter: true}, Result{Trials: []float64{41}}},
		{Figure{Name: "short", Limit: 40, HigherIsBetter: true}, Result{Trials: []float64{39.99}}},
		{Figure{Name: "broken", Limit: 1}, Result{Failure: "died"}},
		{Figure{Name: "skipped", Limit: 1}, Result{}},
	} {
		race.Lines = append(race.Lines, Line{Workload: "floor", Title: "the floor", Alone: true, Figure: line.Figure, Results: map[string]Result{Kontiki: line.Result}})
	}
	return r
}

func TestLimitsHaveATableOfTheirOwn(t *testing.T) {
	page := withLimits().Markdown()
	if want := "| the writes | rate | 12000 | 4000 | 3.00 |  |  |\n\nWarm-up"; !strings.Contains(page, want) {
		t.Errorf("no %q in\n%s", want, page)
	}
	want := `
| workload | figure | value | limit | met |
|---|---|--:|--:|---|
| the floor | raw | 2.00 s |  |  |
|  | at | 1.30 s | at most 1.3 s | yes |
|  | over | 1.31 | at most 1.3 | no |
|  | enough | 41.0 | at least 40 | yes |
|  | short | 39.9 | at least 40 | no |
|  | broken | failed: 'died' | at most 1 | **no** |
|  | skipped | not run | at most 1 |  |

### In all

- Limits: 2 met, 3 missed, 1 not measured
  - three, 'floor': over
  - three, 'floor': short
  - three, 'floor': broken
`
	_, got, _ := strings.Cut(page, "### Three brokers: kontiki alone\n")
	if diff := cmp.Diff(strings.ReplaceAll(want, "'", "`"), got); diff != "" {
		t.Error(diff)
	}
}

func TestASavedRunIsDrawnAsFarAsItHasFigures(t *testing.T) {
	dir := t.TempDir()
	r := sample()
	r.Scale = 0.5
	r.Races[0].Latencies = map[string][]Percentile{Kontiki: {{50, 0.5}, {99.9, 2}}}
	if err := r.Save(filepath.Join(dir, "run.json")); err != nil {
		t.Fatal(err)
	}
	saved, err := Load(filepath.Join(dir, "run.json"))
	if err != nil {
		t.Fatal(err)
	}
	names, err := saved.Draw(dir)
	if got, want := strings.Join(names, " "), "three-ratios-kafka.svg three-latency.svg"; got != want || err != nil {
		t.Fatalf("drew %s (%v), want %s", got, err, want)
	}
	for name, texts := range map[string]map[string]bool{
		names[0]: {">4.99<": true, ">failed<": true, ">freeze<": false, "(for tuning only)": true},
		names[1]: {">99.9<": true, ">99.99<": false, ">kontiki<": true, ">kafka<": false},
	} {
		image, err := os.ReadFile(filepath.Join(dir, name))
		if err != nil {
			t.Fatal(err)
		}
		for text, want := range texts {
			if strings.Contains(string(image), text) != want {
				t.Errorf("want %q to be in %s: %v", text, name, want)
			}
		}
	}
}
