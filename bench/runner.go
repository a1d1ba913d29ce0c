package main

import (
	"context"
	"errors"
	"fmt"
	"log"
	"os"
	"path/filepath"
	"slices"
	"syscall"
	"time"

	"github.com/kontiki-log/kontiki/bench/internal/host"
	"github.com/kontiki-log/kontiki/bench/internal/report"
	"github.com/kontiki-log/kontiki/bench/internal/stats"
)

// A workload that repeats gets leastTrials, or maxTrials if those took less than trialBudget.
// Both are odd, so that the median is a figure that was seen.
const (
	leastTrials, maxTrials = 3, 5
	trialBudget            = 12 * time.Second
)

// A runner takes one system, in one shape, through the workloads.
type runner struct {
	opts   *options
	dir    string
	system system
	shape  shape
	race   *report.Race

	cluster  *cluster // nil when there is none
	clusters int
	warmed   bool
	finished []*workload // on this cluster
}

// A trial is one run of one workload.
type trial struct {
	*cluster // nil if the workload wants none
	opts     *options
	// dir is for whatever the workload starts itself.
	dir    string
	record func(figure report.Figure, value float64)
	// race has the figures so far.
	race *report.Race
}

// earlier is a figure that a workload has recorded for this system.
func (t *trial) earlier(w *workload, figure report.Figure) (float64, error) {
	for _, line := range t.race.Lines {
		if trials := line.Results[t.system.name].Trials; line.Workload == w.name && line.Name == figure.Name && len(trials) > 0 {
			return stats.Median(trials), nil
		}
	}
	return 0, fmt.Errorf("%s has not measured its %s", w, figure.Name)
}

func (r *runner) runAll(ctx context.Context) (failures int) {
	defer r.discardCluster()
	for _, w := range r.opts.workloads {
		if !r.shape.suits(w) || w.alone && r.system.name != report.Kontiki || ctx.Err() != nil {
			continue
		}
		err := r.runTrials(ctx, w)
		if err != nil {
			failures++
			r.logf("%s failed: %v", w, err)
			r.markFailed(w, err)
		}
		r.finished = append(r.finished, w)
		if err != nil || w.spoils {
			r.discardCluster()
		}
	}
	return failures
}

func (r *runner) runTrials(ctx context.Context, w *workload) error {
	for _, earlier := range w.after {
		if !slices.Contains(r.finished, earlier) {
			return fmt.Errorf("it must follow %s on the same cluster", earlier)
		}
	}
	var spent time.Duration
	for trial := 1; trial <= maxTrials; trial++ {
		if err := r.provideCluster(ctx, w.needs); err != nil {
			return err
		}
		began := time.Now()
		if err := r.runTrial(ctx, w); err != nil {
			return err
		}
		if spent += time.Since(began); !w.repeats || trial == leastTrials && spent >= scaled(r.opts, trialBudget) {
			break
		}
	}
	return nil
}

func (r *runner) runTrial(ctx context.Context, w *workload) error {
	dir, err := os.MkdirTemp(r.dir, w.name+"-")
	if err != nil {
		return err
	}
	if !r.opts.keep {
		defer os.RemoveAll(dir)
	}
	if err := r.gauge(w.name, w.alone); err != nil {
		return err
	}
	t := &trial{cluster: r.cluster, opts: r.opts, dir: dir, race: r.race, record: func(f report.Figure, value float64) { r.record(w, f, value) }}
	timeout := r.opts.timeout
	if w.slow {
		timeout *= 3
	}
	work := func(ctx context.Context) error { return w.run(ctx, t) }
	if w != smallWritesWorkload && w != securedWritesWorkload { // whose load is the warm-up
		work = r.profiled(w, work)
	}
	if r.cluster == nil {
		ctx, cancel := context.WithTimeout(ctx, timeout)
		defer cancel()
		return work(ctx)
	}
	if err := r.cluster.supervise(ctx, timeout, work); err != nil || w.needs != warm || w.spoils {
		return err
	}
	return r.cluster.supervise(ctx, timeout, r.cluster.deleteTopics)
}

func (r *runner) provideCluster(ctx context.Context, needs readiness) (err error) {
	if needs == formatted || needs == absent {
		r.discardCluster()
	}
	if r.cluster == nil && needs != absent {
		r.clusters++
		dir := filepath.Join(r.dir, fmt.Sprintf("%s-%s-%d", r.system.name, r.shape, r.clusters))
		if r.cluster, err = formatCluster(ctx, dir, r.system, r.shape, r.opts.properties); err != nil {
			return fmt.Errorf("formatting: %w", err)
		}
		r.warmed, r.finished = false, nil
		if needs != formatted {
			if err := r.cluster.supervise(ctx, r.opts.timeout, r.cluster.launchAndAwait); err != nil {
				return fmt.Errorf("launching: %w", err)
			}
		}
	}
	if needs == warm && !r.warmed {
		if err := r.gauge("warm-up", false); err != nil {
			return err
		}
		if err := r.cluster.supervise(ctx, scaled(r.opts, longestWarmUp)+r.opts.timeout, r.profiled(smallWritesWorkload, r.warmUp)); err != nil {
			return fmt.Errorf("warming up: %w", err)
		}
		r.warmed = true
	}
	return nil
}

// gauge notes the machine's speed, which on a shared one may change between two systems' turns.
// The nodes stand still meanwhile, or a JVM that is compiling would pass for a slow machine.
func (r *runner) gauge(workload string, alone bool) error {
	paused := r.cluster.signalAll(syscall.SIGSTOP)
	took, err := host.Gauge()
	err = errors.Join(paused, err, r.cluster.signalAll(syscall.SIGCONT))
	if err != nil {
		return fmt.Errorf("gauging the machine: %w", err)
	}
	r.race.Gauges[r.system.name] = append(r.race.Gauges[r.system.name], report.Gauge{Workload: workload, Alone: alone, Millis: took.Seconds() * 1000})
	return nil
}

func (r *runner) discardCluster() {
	if r.cluster != nil {
		r.cluster.discard(r.opts.keep)
	}
	r.cluster, r.finished = nil, nil
}

func (r *runner) record(w *workload, figure report.Figure, value float64) {
	r.logf("%s: %s: %s", w, figure.Name, report.Quantity(value, figure.Unit))
	for _, line := range r.race.Lines {
		if line.Workload == w.name && line.Name == figure.Name {
			line.Results[r.system.name] = report.Result{Trials: append(line.Results[r.system.name].Trials, value)}
		}
	}
}

// markFailed voids every figure of a workload, since those that it did record went unverified.
func (r *runner) markFailed(w *workload, err error) {
	for _, line := range r.race.Lines {
		if line.Workload == w.name {
			line.Results[r.system.name] = report.Result{Failure: err.Error()}
		}
	}
}

func (r *runner) logf(format string, args ...any) {
	log.Printf("%s, %s: %s", r.system.name, r.shape, fmt.Sprintf(format, args...))
}
