package main

import (
	"context"
	"errors"
	"flag"
	"fmt"
	"log"
	"os"
	"os/signal"
	"path/filepath"
	"runtime"
	"runtime/debug"
	"slices"
	"strings"
	"syscall"
	"time"

	"github.com/kontiki-log/kontiki/bench/internal/host"
	"github.com/kontiki-log/kontiki/bench/internal/relay"
	"github.com/kontiki-log/kontiki/bench/internal/report"
	"github.com/kontiki-log/kontiki/internal/kafkapeer"
)

func main() {
	relay.MainIfAsked()
	beFarReaderIfAsked()
	log.SetFlags(log.Ltime)
	opts, err := parseOptions(os.Args[1:], os.Stderr)
	if errors.Is(err, flag.ErrHelp) {
		return
	}
	if err == nil && opts.redrawFile != "" {
		err = redraw(opts)
	} else if err == nil {
		err = run(opts)
	}
	if err != nil {
		fmt.Fprintln(os.Stderr, "bench:", err)
		os.Exit(1)
	}
}

func run(opts *options) error {
	ctx, stop := signal.NotifyContext(context.Background(), os.Interrupt, syscall.SIGTERM, syscall.SIGHUP)
	defer stop()
	signal.Ignore(syscall.SIGPIPE) // or a closed pipe would leave the clusters' data behind
	// The client shares the cores with the cluster, so it should collect garbage seldom.
	debug.SetGCPercent(400)

	results, systems, err := prepare(ctx, opts)
	if err != nil {
		return err
	}
	dir, err := os.MkdirTemp(opts.dir, "kontiki-bench-")
	if err != nil {
		return err
	}
	if opts.keep {
		defer log.Printf("data and logs are in %s", dir)
	} else {
		defer os.RemoveAll(dir)
	}

	failures := 0
	for i, shape := range opts.shapes {
		for _, system := range systems {
			r := runner{opts: opts, dir: dir, system: system, shape: shape, race: &results.Races[i]}
			failures += r.runAll(ctx)
		}
	}

	fmt.Print(results.Markdown())
	if err := results.Save(opts.jsonFile); err != nil {
		return err
	}
	log.Printf("results are in %s", opts.jsonFile)
	if err := draw(results, opts.plotDir); err != nil {
		return err
	}
	if failures > 0 {
		return fmt.Errorf("workloads that failed: %d", failures)
	}
	return context.Cause(ctx)
}

func redraw(opts *options) error {
	results, err := report.Load(opts.redrawFile)
	if err != nil {
		return err
	}
	fmt.Print(results.Markdown())
	return draw(results, opts.plotDir)
}

func draw(results *report.Report, dir string) error {
	files, err := results.Draw(dir)
	if len(files) > 0 {
		log.Printf("plots are in %s: %s", dir, strings.Join(files, ", "))
	}
	return err
}

// prepare finds out what is missing before anything is measured, and lays out the empty report.
func prepare(ctx context.Context, opts *options) (*report.Report, []system, error) {
	if _, err := os.Stat(filepath.Dir(opts.jsonFile)); err != nil {
		return nil, nil, fmt.Errorf("nowhere to write -json %s: %w", opts.jsonFile, err)
	}
	if err := os.MkdirAll(opts.plotDir, 0o755); err != nil {
		return nil, nil, fmt.Errorf("nowhere to draw -plots: %w", err)
	}
	machine, err := host.Describe(opts.dir)
	if err != nil {
		return nil, nil, err
	}
	results := &report.Report{
		Began: time.Now(), Machine: machine, Client: "franz-go " + clientVersion() + ", " + runtime.Version(),
		Scale: opts.scale, Properties: opts.properties, Profiled: opts.profileDir != "",
	}
	for _, shape := range opts.shapes {
		results.Races = append(results.Races, emptyRace(shape, opts.workloads))
	}
	if slices.Contains(opts.workloads, perfToolsWorkload) {
		if _, err := kafkapeer.Fetch(ctx); err != nil {
			return nil, nil, fmt.Errorf("the workload %s runs Kafka's tools: %w", perfToolsWorkload, err)
		}
	}
	var systems []system
	for _, contestant := range opts.contestants {
		system, err := contestant.install(ctx, opts)
		if err != nil {
			return nil, nil, err
		}
		system.name = contestant.name
		systems = append(systems, system)
		results.Systems = append(results.Systems, report.System{Name: system.name, Description: system.description})
	}
	if opts.reuseSystem != "" {
		earlier, err := report.Load(opts.reuseFile)
		if err != nil {
			return nil, nil, err
		}
		if err := results.Reuse(earlier, opts.reuseSystem); err != nil {
			return nil, nil, fmt.Errorf("%s: %w", opts.reuseFile, err)
		}
	}
	return results, systems, nil
}

func clientVersion() string {
	if build, ok := debug.ReadBuildInfo(); ok {
		for _, module := range build.Deps {
			if module.Path == "github.com/twmb/franz-go" {
				return module.Version
			}
		}
	}
	return "of unknown version"
}
