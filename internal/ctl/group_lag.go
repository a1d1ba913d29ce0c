package ctl

import (
	"cmp"
	"context"
	"errors"
	"maps"
	"slices"
	"time"

	"github.com/twmb/franz-go/pkg/kadm"
	"github.com/twmb/franz-go/pkg/kerr"
	"golang.org/x/sync/errgroup"
)

const (
	// groupsAtOnce bounds the groups that are being described at one time.
	groupsAtOnce = 16
	// A lag of up to trailingMarkers is looked into. Each takes markerBytes in a log.
	trailingMarkers, markerBytes = 64, 78
)

// groupPartition is a partition that a group has an offset for, or has assigned.
type groupPartition struct {
	topicPartition
	CommittedOffset *int64  `json:"committedOffset"`
	EndOffset       *int64  `json:"endOffset"`
	Lag             *int64  `json:"lag"`
	Member          *string `json:"member"`
}

func (a admin) committedOffsets(ctx context.Context, group string) (map[topicPartition]int64, error) {
	var fetched kadm.OffsetResponses
	err := ofGroups.outwait(ctx, func() (err error) {
		fetched, err = a.FetchOffsets(ctx, group)
		return err
	})
	if err != nil && !errors.Is(err, kerr.GroupIDNotFound) {
		return nil, groupError(group, err)
	}
	committed := make(map[topicPartition]int64)
	for _, o := range fetched.Sorted() {
		switch {
		case errors.Is(o.Err, kerr.UnknownTopicID), errors.Is(o.Err, kerr.UnknownTopicOrPartition): // Just deleted.
		case o.Err != nil:
			return nil, groupError(group, topicError(o.Topic, o.Err))
		case o.At >= 0:
			committed[topicPartition{o.Topic, o.Partition}] = o.At
		}
	}
	return committed, nil
}

func (g *groupState) setPartitions(committed map[topicPartition]int64) {
	partitions := make(map[topicPartition]groupPartition)
	for tp, offset := range committed {
		partitions[tp] = groupPartition{topicPartition: tp, CommittedOffset: &offset}
	}
	for _, m := range g.Members {
		for topic, indexes := range m.Assignment {
			for _, index := range indexes {
				tp := topicPartition{topic, index}
				partitions[tp] = groupPartition{topicPartition: tp, CommittedOffset: partitions[tp].CommittedOffset, Member: &m.ID}
			}
		}
	}
	g.Partitions = slices.AppendSeq([]groupPartition{}, maps.Values(partitions))
	slices.SortFunc(g.Partitions, func(a, b groupPartition) int { return a.compare(b.topicPartition) })
}

// describeGroups returns the named groups, or all, with their lag and in order of name,
// beside what went wrong with the others. A partition's leader may be silent for patience.
func (a admin) describeGroups(ctx context.Context, names []string, patience time.Duration) ([]*groupState, error) {
	var listed []groupSummary
	var incomplete error
	if len(names) == 0 {
		listed, incomplete = a.listGroups(ctx, nil, nil)
	}
	for _, g := range listed {
		names = append(names, g.Name)
	}
	names = slices.Compact(slices.Sorted(slices.Values(names)))
	groups, failures := make([]*groupState, len(names)), make([]error, len(names))
	var describing errgroup.Group
	describing.SetLimit(groupsAtOnce)
	for i, name := range names {
		describing.Go(func() error {
			if g, err := a.describeGroup(ctx, name); err == nil {
				groups[i] = g
			} else if listed == nil || !errors.Is(err, kerr.GroupIDNotFound) { // A listed group may be gone by now.
				failures[i] = err
			}
			return nil
		})
	}
	_ = describing.Wait() // The failures are kept one by one.
	groups = slices.DeleteFunc(groups, func(g *groupState) bool { return g == nil })

	// The ends are read after the commits, so that no commit is past its end. A group
	// without a coordinator may have used up the time, which must not cost the others.
	ctx, cancel := context.WithTimeout(context.WithoutCancel(ctx), patience)
	defer cancel()
	topics, err := a.topicsOf(ctx, groups)
	ends := a.listOffsets(ctx, topics, latestTimestamp)
	for _, g := range groups {
		describing.Go(func() error {
			g.setLag(ends, a.pastMarkers(ctx, g, topics, ends))
			return nil
		})
	}
	_ = describing.Wait()
	return groups, errors.Join(append(failures, incomplete, err)...)
}

func (a admin) topicsOf(ctx context.Context, groups []*groupState) ([]*topicState, error) {
	var names []string
	for _, g := range groups {
		for _, p := range g.Partitions {
			names = append(names, p.Topic)
		}
	}
	return a.existingTopics(ctx, names)
}

// pastMarkers gives the group's offsets that are nearly at the end, each moved past the transaction markers that follow it.
// A consumer commits the offset after its last record, and would otherwise seem to lag for ever.
func (a admin) pastMarkers(ctx context.Context, g *groupState, topics []*topicState, ends map[topicPartition]int64) map[topicPartition]int64 {
	positions := make(map[topicPartition]int64)
	for _, p := range g.Partitions {
		if end := ends[p.topicPartition]; p.CommittedOffset != nil && *p.CommittedOffset < end && end-*p.CommittedOffset <= trailingMarkers {
			positions[p.topicPartition] = *p.CommittedOffset
		}
	}
	a.skipUnreadable(ctx, topics, positions, readUncommitted, trailingMarkers*markerBytes)
	return positions
}

func (g *groupState) setLag(ends, pastMarkers map[topicPartition]int64) {
	for i := range g.Partitions {
		p := &g.Partitions[i]
		if p.EndOffset = lookUp(ends, p.topicPartition); p.EndOffset != nil && p.CommittedOffset != nil {
			// A commit past the end must not hide the lag of other partitions.
			if p.Lag = new(max(*p.EndOffset-*p.CommittedOffset, 0)); pastMarkers[p.topicPartition] >= *p.EndOffset {
				*p.Lag = 0
			}
		}
	}
	if known, silent := g.sumLag(); silent == 0 {
		g.TotalLag = &known
	}
}

// sumLag gives the lag that is known, and the number of partitions whose end is not.
func (g *groupState) sumLag() (known int64, silent int) {
	for _, p := range g.Partitions {
		known += *cmp.Or(p.Lag, new(int64))
		if p.EndOffset == nil {
			silent++
		}
	}
	return known, silent
}
