package ctl

import (
	"cmp"
	"context"
	"errors"
	"maps"
	"math"
	"slices"
	"strings"
	"sync/atomic"
	"time"

	"github.com/twmb/franz-go/pkg/kerr"
	"github.com/twmb/franz-go/pkg/kmsg"

	"github.com/kontiki-log/kontiki/internal/batch"
	"github.com/kontiki-log/kontiki/internal/console"
)

// What one reading may spend on the times of unread records.
const (
	datingRounds        = 32
	datingPartitions    = 500 // In one round.
	datingPartitionSize = 8 << 10
	datingBytes         = 16 << 20
	datingExpandedBytes = 64 << 20
	datingWait          = time.Second
	// datingLife is how long a time is remembered. Retention may delete the record meanwhile.
	datingLife = time.Minute
)

func (c *consoleCluster) Groups(ctx context.Context) (console.Groups, error) {
	return using(ctx, &c.admins, func(bounded context.Context, a admin) (all console.Groups, err error) {
		a.fetched = new(atomic.Int64) // Pages of records have budgets of their own.
		groups, incomplete := a.describeGroups(bounded, nil, c.conn.patience())
		if len(groups) == 0 && incomplete != nil && !isDenial(incomplete) {
			return all, incomplete
		}
		all.Incomplete = firstFailure(incomplete)
		all.Undated = c.firstUnread.update(ctx, a, groups, c.conn.patience())
		all.BytesRead = int(a.fetched.Load())
		now := time.Now()
		for _, g := range groups {
			all.List = append(all.List, c.shownGroup(g, now))
		}
		return all, nil
	})
}

// firstFailure stands for those of any number of groups. It passes over the lack of a right to describe
// the coordinators' topic, which only serves to check that the list is whole.
func firstFailure(joined error) error {
	all, ok := joined.(interface{ Unwrap() []error })
	if !ok {
		return joined
	}
	for _, err := range all.Unwrap() {
		if !isDenial(err) || !strings.Contains(err.Error(), offsetsTopic) {
			return err
		}
	}
	return nil
}

func (c *consoleCluster) shownGroup(g *groupState, now time.Time) console.Group {
	shown := console.Group{Name: g.Name, Type: g.Type, State: g.State, Protocol: g.Protocol, Coordinator: g.Coordinator.ID}
	for _, m := range g.Members {
		shown.Members = append(shown.Members, console.Member{
			ID: m.ID, Instance: *cmp.Or(m.InstanceID, new("")), Client: m.ClientID, Host: m.Host, Assignment: m.assignmentCell(),
		})
	}
	for _, p := range g.Partitions {
		position := console.Position{
			Topic: p.Topic, Partition: p.Partition, Committed: p.CommittedOffset, End: p.EndOffset, Lag: p.Lag, Member: *cmp.Or(p.Member, new("")),
		}
		if isBehind(p) {
			position.Age = c.firstUnread.known[commit{p.topicPartition, *p.CommittedOffset}].age(now)
		}
		shown.Partitions = append(shown.Partitions, position)
	}
	return shown
}

func isBehind(p groupPartition) bool { return p.Lag != nil && *p.Lag > 0 }

// commit is an offset that some group has committed.
type commit struct {
	topicPartition
	offset int64
}

// dated is what was found from a commit on. Its zero value is that nothing is known.
type dated struct {
	lookedAt, written time.Time
	// end is the log's at the time. One that has since shrunk may be another topic's.
	end int64
	// nothingLeft says that retention has deleted all that was unread, or that it was only markers.
	nothingLeft bool
}

func (d dated) age(now time.Time) *time.Duration {
	switch {
	case d.nothingLeft:
		return new(time.Duration)
	case d.written.IsZero():
		return nil
	}
	return new(max(now.Sub(d.written), 0)) // The producer's clock may be ahead.
}

// firstUnread keeps the times of the records that groups are to read next, so that a group which stands still costs little.
type firstUnread struct {
	known map[commit]dated
	// denied has the topics that may not be read, which are left alone for a while to spare the audit log.
	denied map[string]denial
}

type denial struct {
	at  time.Time
	err error
}

// lookup is the search for the first record from a commit on. It has got to position.
type lookup struct {
	commit
	position, end int64
}

// update looks up the largest lags first, and leaves the rest unknown when its budget is spent.
func (f *firstUnread) update(ctx context.Context, a admin, groups []*groupState, patience time.Duration) error {
	ctx, cancel := context.WithTimeout(ctx, patience)
	defer cancel()
	wanted := f.keepWanted(groups)
	var names []string
	for _, l := range wanted {
		names = append(names, l.Topic)
	}
	topics, err := a.existingTopics(ctx, slices.Compact(slices.Sorted(slices.Values(names))))
	if err != nil {
		return err
	}
	bytesRead := 0
	starts, _ := a.askLeaders(ctx, topics, earliestTimestamp, patience/2)
	for _, l := range wanted {
		l.position = max(l.offset, starts[l.topicPartition])
	}
	for round := 0; round < datingRounds && bytesRead < datingBytes && ctx.Err() == nil; round++ {
		asked, positions := f.nextRound(wanted)
		if len(asked) == 0 {
			break
		}
		a.fetchAt(ctx, topics, positions, readUncommitted, datingPartitionSize, datingWait, func(tp topicPartition, p *kmsg.FetchResponseTopicPartition) {
			bytesRead += len(p.RecordBatches)
			if err := kerr.ErrorForCode(p.ErrorCode); isDenial(err) {
				f.denied[tp.Topic] = denial{time.Now(), topicError(tp.Topic, err)}
			} else if l := asked[tp]; err != nil {
				f.known[l.commit] = dated{}
			} else if written, found := l.advance(p.RecordBatches); found {
				f.known[l.commit] = dated{lookedAt: time.Now(), written: written, end: l.end}
			}
		})
	}
	if len(f.denied) == 0 {
		return nil
	}
	return f.denied[slices.Min(slices.Collect(maps.Keys(f.denied)))].err
}

// keepWanted forgets what no group needs any more, and returns what is lacking.
func (f *firstUnread) keepWanted(groups []*groupState) (wanted []*lookup) {
	before, seen := f.known, map[commit]bool{}
	f.known = map[commit]dated{}
	if f.denied == nil {
		f.denied = map[string]denial{}
	}
	maps.DeleteFunc(f.denied, func(_ string, d denial) bool { return time.Since(d.at) > console.DeniedRest })
	for _, g := range groups {
		for _, p := range g.Partitions {
			if !isBehind(p) {
				continue
			}
			at := commit{p.topicPartition, *p.CommittedOffset}
			if d := before[at]; time.Since(d.lookedAt) < datingLife && d.end <= *p.EndOffset {
				f.known[at] = d
			} else if !seen[at] {
				seen[at], wanted = true, append(wanted, &lookup{commit: at, end: *p.EndOffset})
			}
		}
	}
	slices.SortStableFunc(wanted, func(a, b *lookup) int { return cmp.Compare(b.end-b.offset, a.end-a.offset) })
	return wanted
}

// nextRound has one position for each partition, as a fetch must.
func (f *firstUnread) nextRound(wanted []*lookup) (asked map[topicPartition]*lookup, positions map[topicPartition]int64) {
	asked, positions = map[topicPartition]*lookup{}, map[topicPartition]int64{}
	for _, l := range wanted {
		switch _, done := f.known[l.commit]; {
		case done, f.denied[l.Topic].err != nil:
		case l.position >= l.end:
			f.known[l.commit] = dated{nothingLeft: true} // Not remembered, since the next record may come at any time.
		case asked[l.topicPartition] == nil && len(asked) < datingPartitions:
			asked[l.topicPartition], positions[l.topicPartition] = l, l.position
		}
	}
	return asked, positions
}

// advance passes over markers, which a consumer's commit stops short of. The time is zero for a record that has none, or cannot be read.
func (l *lookup) advance(batches []byte) (written time.Time, found bool) {
	for {
		b, rest, err := batch.Next(batches)
		if err != nil {
			return written, !errors.Is(err, batch.ErrShort)
		}
		if !b.IsControl() {
			if r, found, err := b.FirstAtOrAfter(math.MinInt64, l.position, datingExpandedBytes); found && r.Timestamp != batch.NoTimestamp {
				return time.UnixMilli(r.Timestamp), true
			} else if found || err != nil {
				return written, true
			}
		}
		l.position, batches = max(l.position, b.NextOffset()), rest
	}
}
