package ctl

import (
	"bytes"
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"os"
	"reflect"
	"slices"
	"unicode/utf8"
)

const maxPlanBytes = 64 << 20

// moveTarget is the replicas that a plan wants for one partition.
type moveTarget struct {
	topicPartition
	replicas []int32
	logDirs  []string // None, or one for each replica.
}

// readPlan reads the file at path, or stdin for "-".
func readPlan(path string, stdin io.Reader) ([]moveTarget, error) {
	source := stdin
	if path == "-" {
		path = "standard input"
	} else {
		file, err := os.Open(path)
		if err != nil {
			return nil, err
		}
		defer file.Close()
		source = file
	}
	text, err := io.ReadAll(io.LimitReader(source, maxPlanBytes+1))
	if err != nil {
		return nil, err
	}
	targets, err := parsePlan(text)
	if err != nil {
		return nil, fmt.Errorf("%s: %w", path, err)
	}
	return targets, nil
}

// parsePlan reads the JSON of kafka-reassign-partitions.
func parsePlan(text []byte) ([]moveTarget, error) {
	switch text = bytes.TrimPrefix(text, []byte("\ufeff")); {
	case len(text) > maxPlanBytes:
		return nil, fmt.Errorf("the plan is larger than the limit of %d bytes", maxPlanBytes)
	case bytes.HasPrefix(text, []byte{0xff, 0xfe}), bytes.HasPrefix(text, []byte{0xfe, 0xff}):
		return nil, errors.New("the plan is in UTF-16; save it as UTF-8")
	case len(bytes.TrimSpace(text)) == 0:
		return nil, errors.New("the plan is empty")
	}
	plan := struct {
		Version    int
		Partitions []struct {
			Topic     string
			Partition *int32
			Replicas  []*int32
			LogDirs   []string `json:"log_dirs"`
		}
	}{Version: 1}
	switch err := json.Unmarshal(text, &plan); {
	case err != nil:
		return nil, placeJSONError(text, err)
	case plan.Version != 1:
		return nil, fmt.Errorf("the plan has version %d, and the only one is 1", plan.Version)
	case len(plan.Partitions) == 0:
		return nil, errors.New(`the plan lists no "partitions"`)
	}
	targets := make([]moveTarget, len(plan.Partitions))
	for i, p := range plan.Partitions {
		if p.Topic == "" || p.Partition == nil || slices.Contains(p.Replicas, nil) {
			return nil, fmt.Errorf(`entry %d of "partitions" needs a "topic", a "partition" and numbers as "replicas"`, i+1)
		}
		targets[i] = moveTarget{topicPartition: topicPartition{p.Topic, *p.Partition}, logDirs: p.LogDirs}
		for _, id := range p.Replicas {
			targets[i].replicas = append(targets[i].replicas, *id)
		}
	}
	return targets, checkTargets(targets)
}

func placeJSONError(text []byte, err error) error {
	place := func(read int64) string {
		before := text[:max(read-1, 0)]
		line := before[bytes.LastIndexByte(before, '\n')+1:]
		return fmt.Sprintf("line %d, column %d", bytes.Count(before, []byte("\n"))+1, utf8.RuneCount(line)+1)
	}
	if syntax, ok := errors.AsType[*json.SyntaxError](err); ok {
		return fmt.Errorf("syntax error at %s: %w", place(syntax.Offset), err)
	}
	if mismatch, ok := errors.AsType[*json.UnmarshalTypeError](err); ok {
		wanted := map[reflect.Kind]string{
			reflect.Struct: "an object", reflect.Slice: "a list", reflect.String: "a string", reflect.Int: "a whole number", reflect.Int32: "a whole number below 2^31",
		}
		return fmt.Errorf("%s: want %s, not this %s", place(mismatch.Offset), wanted[mismatch.Type.Kind()], mismatch.Value)
	}
	return err
}

// checkTargets finds the faults that need no cluster to be seen.
func checkTargets(targets []moveTarget) error {
	seen := map[topicPartition]bool{}
	for _, t := range targets {
		sorted := slices.Sorted(slices.Values(t.replicas))
		for i := 1; i < len(sorted); i++ {
			if sorted[i] == sorted[i-1] {
				return fmt.Errorf("%s: the replicas name broker %d twice", t.name(), sorted[i])
			}
		}
		switch {
		case seen[t.topicPartition]:
			return fmt.Errorf("%s is in the plan twice", t.name())
		case len(t.replicas) == 0:
			return fmt.Errorf(`%s has no "replicas"`, t.name())
		case len(t.logDirs) > 0 && len(t.logDirs) != len(t.replicas):
			return fmt.Errorf(`%s has %s, and "log_dirs" lists %d`, t.name(), count(len(t.replicas), "replica"), len(t.logDirs))
		}
		seen[t.topicPartition] = true
	}
	return nil
}
