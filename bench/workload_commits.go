package main

import (
	"cmp"
	"context"
	"fmt"
	"slices"
	"time"

	"github.com/twmb/franz-go/pkg/kadm"

	"github.com/kontiki-log/kontiki/bench/internal/report"
)

const (
	committingGroups    = 64
	committedPartitions = 4
	commitRounds        = 5
	commitRound         = 3 * time.Second
)

var (
	commitRate = report.Figure{Name: "commits a second", HigherIsBetter: true, Target: 1}

	commitsWorkload = &workload{
		name: "commits", title: "64 groups, each one commit of 4 offsets at a time",
		figures: []report.Figure{commitRate},
		run:     runCommits, needs: warm,
	}
)

// A committer is a client with a group of its own.
type committer struct {
	admin        *kadm.Client
	topic        *topic
	group        string
	acknowledged int64 // counts its commits
}

// runCommits counts the fastest round, since the first are also the warm-up of this path.
func runCommits(ctx context.Context, t *trial) error {
	topic, err := t.readyTopic(ctx, committedPartitions)
	if err != nil {
		return err
	}
	committers := make([]*committer, committingGroups)
	for i := range committers {
		client, err := t.newClient()
		if err != nil {
			return err
		}
		defer client.Close()
		committers[i] = &committer{admin: kadm.NewClient(client), topic: topic, group: fmt.Sprintf("%s-%d", topic.name, i)}
	}
	// The first commit has the cluster create its offsets topic.
	if err := together(ctx, committers, func(ctx context.Context, c *committer) error {
		return retry(ctx, "a coordinator", func() error { return c.commit(ctx) })
	}); err != nil {
		return err
	}
	commit := func(ctx context.Context, c *committer) error { return c.commit(ctx) }
	rates := make([]float64, commitRounds)
	for i := range rates {
		if rates[i], err = rateOf(ctx, committers, scaled(t.opts, commitRound), commit); err != nil {
			return err
		}
	}
	t.record(commitRate, slices.Max(rates))
	return together(ctx, committers, func(ctx context.Context, c *committer) error { return c.verify(ctx) })
}

// offsetOf differs for every partition of every commit.
func offsetOf(commit int64, partition int32) int64 {
	return commit*committedPartitions + int64(partition)
}

func (c *committer) commit(ctx context.Context) error {
	var offsets kadm.Offsets
	for p := range c.topic.partitions {
		offsets.AddOffset(c.topic.name, p, offsetOf(c.acknowledged+1, p), -1)
	}
	if err := c.admin.CommitAllOffsets(ctx, c.group, offsets); err != nil {
		return fmt.Errorf("committing for %s: %w", c.group, err)
	}
	c.acknowledged++
	return nil
}

func (c *committer) verify(ctx context.Context) error {
	stored, err := c.admin.FetchOffsets(ctx, c.group)
	if err := cmp.Or(err, stored.Error()); err != nil {
		return fmt.Errorf("fetching the offsets of %s: %w", c.group, err)
	}
	for p := range c.topic.partitions {
		if got, _ := stored.Lookup(c.topic.name, p); got.At != offsetOf(c.acknowledged, p) {
			return fmt.Errorf("%s has offset %d for partition %d, but %d was acknowledged", c.group, got.At, p, offsetOf(c.acknowledged, p))
		}
	}
	return nil
}
