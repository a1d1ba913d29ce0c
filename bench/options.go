package main

import (
	"errors"
	"flag"
	"fmt"
	"io"
	"os"
	"slices"
	"strings"
	"time"

	"github.com/kontiki-log/kontiki/bench/internal/report"
)

type options struct {
	contestants []contestant
	shapes      []shape
	workloads   []*workload
	properties  map[string]string

	scale                  float64
	timeout                time.Duration
	binDir, dir, jsonFile  string
	plotDir, profileDir    string
	redrawFile             string
	keep                   bool
	reuseSystem, reuseFile string
}

func parseOptions(args []string, usage io.Writer) (*options, error) {
	opts := &options{properties: map[string]string{}}
	flags := flag.NewFlagSet("bench", flag.ContinueOnError)
	flags.SetOutput(usage)
	systemList := flags.String("systems", "kontiki,kafka", "which systems to run, of "+names(contestants))
	shapeList := flags.String("clusters", names(shapes), "which clusters to race")
	workloadList := flags.String("workloads", names(workloads), "which workloads to run")
	flags.Float64Var(&opts.scale, "scale", 1, "multiplies sizes and durations; 0.1 gives a quick run")
	flags.DurationVar(&opts.timeout, "timeout", 5*time.Minute, "when to give up on a workload")
	flags.StringVar(&opts.binDir, "bin", "bin", "`directory` of kbroker and kcontroller")
	flags.StringVar(&opts.dir, "dir", os.TempDir(), "`directory` for the clusters' data; a full run needs 24 GiB")
	flags.StringVar(&opts.jsonFile, "json", "bin/bench-"+time.Now().Format("20060102-150405")+".json", "`file` to write the results to")
	flags.StringVar(&opts.plotDir, "plots", "bin/plots", "`directory` to draw the plots in")
	flags.StringVar(&opts.redrawFile, "redraw", "", "run nothing: print the tables and draw the plots of an earlier run's JSON `file`")
	flags.StringVar(&opts.profileDir, "profile", "", "for tuning: save profiles of a Kontiki broker and of the client, for each workload, in `directory`")
	flags.BoolVar(&opts.keep, "keep", false, "keep every cluster's data and logs")
	flags.Func("set", "give every node the property `name=value`; may be repeated",
		pair(func(name, value string) { opts.properties[name] = value }))
	flags.Func("reuse", "for tuning: copy the figures of `system=file.json` from an earlier run, and do not run it",
		pair(func(system, file string) { opts.reuseSystem, opts.reuseFile = system, file }))
	if err := flags.Parse(args); err != nil {
		return nil, err
	}
	if flags.NArg() > 0 {
		return nil, fmt.Errorf("unexpected argument %q: lists are separated by commas", flags.Arg(0))
	}
	if inRange := 0.01 <= opts.scale && opts.scale <= 100; !inRange {
		return nil, fmt.Errorf("-scale is %v, and must be from 0.01 to 100", opts.scale)
	}

	var errs [3]error
	opts.contestants, errs[0] = choose("system", contestants, *systemList)
	opts.shapes, errs[1] = choose("cluster", shapes, *shapeList)
	opts.workloads, errs[2] = choose("workload", workloads, *workloadList)
	opts.workloads = withPrerequisites(opts.workloads)
	opts.contestants = slices.DeleteFunc(opts.contestants, func(c contestant) bool { return c.name == opts.reuseSystem })
	if len(opts.contestants) == 1 && opts.contestants[0].name == report.Kontiki && opts.reuseSystem == "" && *workloadList == names(workloads) {
		// A look at Kontiki alone needs no Java, unless this one is asked for by name.
		opts.workloads = slices.DeleteFunc(opts.workloads, func(w *workload) bool { return w == perfToolsWorkload })
	}
	opts.shapes = slices.DeleteFunc(opts.shapes, func(s shape) bool { return !slices.ContainsFunc(opts.workloads, s.suits) })
	if err := errors.Join(errs[:]...); err != nil {
		return nil, err
	}
	if len(opts.shapes) == 0 {
		return nil, fmt.Errorf("none of the workloads %s runs on the cluster %s", *workloadList, *shapeList)
	}
	return opts, nil
}

func pair(set func(name, value string)) func(string) error {
	return func(text string) error {
		name, value, found := strings.Cut(text, "=")
		if !found || name == "" {
			return errors.New("want a name, = and a value")
		}
		set(name, value)
		return nil
	}
}

// choose picks the items that a comma-separated list names, and keeps them in their own order.
func choose[T fmt.Stringer](kind string, all []T, list string) ([]T, error) {
	wanted := strings.Split(strings.ToLower(strings.ReplaceAll(list, " ", "")), ",")
	for _, name := range wanted {
		if !slices.ContainsFunc(all, func(item T) bool { return item.String() == name }) {
			return nil, fmt.Errorf("no %s is named %q: choose from %s", kind, name, names(all))
		}
	}
	return slices.DeleteFunc(slices.Clone(all), func(item T) bool { return !slices.Contains(wanted, item.String()) }), nil
}

func names[T fmt.Stringer](items []T) string {
	var all []string
	for _, item := range items {
		all = append(all, item.String())
	}
	return strings.Join(all, ",")
}

// scaled applies -scale to a size or a duration.
func scaled[N ~int | ~int64](opts *options, n N) N {
	return max(N(float64(n)*opts.scale), 1)
}
