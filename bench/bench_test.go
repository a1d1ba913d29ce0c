package main

import (
	"io"
	"slices"
	"strings"
	"testing"

	"github.com/twmb/franz-go/pkg/kgo"
)

func TestOptionsChoose(t *testing.T) {
	opts, err := parseOptions([]string{"-workloads", "Kill, memory", "-reuse", "kafka=a=b.json", "-set", "num.io.threads=2"}, io.Discard)
	if err != nil {
		t.Fatal(err)
	}
	if got, want := names(opts.workloads), "writes,bulk-16k,bulk-1m,memory,kill"; got != want {
		t.Errorf("workloads %s, want %s", got, want)
	}
	if got := names(opts.contestants); got != "kontiki" || opts.reuseFile != "a=b.json" || opts.properties["num.io.threads"] != "2" {
		t.Errorf("systems %s, reusing %s, with %v", got, opts.reuseFile, opts.properties)
	}
	for _, line := range emptyRace(shapes[1], opts.workloads).Lines {
		if line.Workload == "kill" || !line.Alone && line.Target != 1 {
			t.Errorf("one broker has the line %s, with target %v", line.Workload, line.Target)
		}
	}
}

func TestTheSecuredClusterSharesNoWorkload(t *testing.T) {
	for list, want := range map[string]string{"writes": "three,one", "tls-writes,strangers": "secured", "quotas,loiterers": "one"} {
		opts, err := parseOptions([]string{"-workloads", list}, io.Discard)
		if err != nil {
			t.Fatal(err)
		}
		if got := names(opts.shapes); got != want {
			t.Errorf("%s run on %s, want %s", list, got, want)
		}
	}
}

func TestKontikiAloneNeedsNoJavaUnlessItIsAskedFor(t *testing.T) {
	for args, want := range map[string]bool{"": true, "-systems kontiki": false, "-systems kontiki -workloads perf-test": true} {
		opts, err := parseOptions(strings.Fields(args), io.Discard)
		if err != nil {
			t.Fatal(err)
		}
		if got := slices.Contains(opts.workloads, perfToolsWorkload); got != want {
			t.Errorf("%q runs Kafka's tools: %v, want %v", args, got, want)
		}
	}
}

func TestBadOptionsAreNamed(t *testing.T) {
	for args, want := range map[string]string{
		"-workloads bulk":               `no workload is named "bulk": choose from launch,idle,`,
		"-systems kontiki kafka":        `unexpected argument "kafka"`,
		"-scale 0":                      "-scale is 0, and must be from 0.01 to 100",
		"-scale NaN":                    "-scale is NaN",
		"-reuse old.json":               "want a name, = and a value",
		"-clusters one -workloads kill": "none of the workloads kill runs on the cluster one",
	} {
		if _, err := parseOptions(strings.Fields(args), io.Discard); err == nil || !strings.Contains(err.Error(), want) {
			t.Errorf("%s: got %v, want %q", args, err, want)
		}
	}
}

func TestOwnershipSettlesOnEqualSharesAndCatchesAClash(t *testing.T) {
	o := newOwnership(2)
	o.apply(o.take, 0, []int32{0, 1})
	o.apply(o.release, 0, []int32{1})
	if o.closed {
		t.Error("settled while a member had nothing")
	}
	if o.apply(o.take, 1, []int32{1}); !o.closed || o.failure() != nil {
		t.Errorf("with a partition each: settled %v, failure %v", o.closed, o.failure())
	}
	if o.apply(o.take, 1, []int32{0}); o.failure() == nil {
		t.Error("a second owner went unnoticed")
	}
}

func TestTalliesCatchEveryKindOfHarm(t *testing.T) {
	type placed struct{ partition, offset, serial, size int64 }
	tallyOf := func(records ...placed) *tally {
		var sum tally
		for _, p := range records {
			record := &kgo.Record{Partition: int32(p.partition), Offset: p.offset, Value: make([]byte, p.size)}
			setSerial(record, p.serial)
			sum.add(record)
		}
		return &sum
	}
	first, second := placed{0, 0, 1, 100}, placed{0, 1, 2, 100}
	acknowledged := tallyOf(first, second)
	if err := checkTallies(acknowledged, tallyOf(second, first)); err != nil {
		t.Errorf("the same records in another order: %v", err)
	}
	for harm, consumed := range map[string]*tally{
		"lost":      tallyOf(first),
		"doubled":   tallyOf(first, second, placed{0, 2, 2, 100}),
		"swapped":   tallyOf(placed{0, 0, 2, 100}, placed{0, 1, 1, 100}),
		"moved":     tallyOf(first, placed{1, 1, 2, 100}),
		"cut short": tallyOf(first, placed{0, 1, 2, 99}),
	} {
		if checkTallies(acknowledged, consumed) == nil {
			t.Errorf("a %s record went unnoticed", harm)
		}
	}
}
