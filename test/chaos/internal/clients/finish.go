package clients

import (
	"context"
	"errors"
	"fmt"
	"maps"
	"slices"
	"time"

	"github.com/twmb/franz-go/pkg/kadm"
	"github.com/twmb/franz-go/pkg/kgo"

	"github.com/kontiki-log/kontiki/internal/devcluster"
	"github.com/kontiki-log/kontiki/test/chaos/internal/history"
)

// patience bounds each step of Finish, so that one which a bug holds up leaves time for the others.
const patience = 90 * time.Second

// Finish stops the clients and completes their history with what the cluster holds. The cluster must be
// healed and running, with no move under way; logDirs has each broker's. It returns a history even with an error.
func (l *Load) Finish(ctx context.Context, logDirs map[int32][]string) (*history.History, error) {
	var errs []error
	step := func(do func(context.Context) error) {
		ctx, cancel := context.WithTimeout(ctx, patience)
		defer cancel()
		errs = append(errs, do(ctx))
	}
	step(l.AwaitProgress)
	step(l.windDown)
	h := &l.history
	h.Length = l.now()

	client, err := kgo.NewClient(l.optionsAs(ctx, devcluster.Admin, "final", kgo.RequestTimeoutOverhead(10*time.Second))...)
	if err != nil {
		return h, err
	}
	defer client.Close()
	admin := kadm.NewClient(client)
	step(func(ctx context.Context) error {
		return retry(ctx, "waiting for transactions to end", func() error { return l.settle(ctx, admin) })
	})
	for _, g := range groupTopics {
		step(func(ctx context.Context) error {
			return retry(ctx, "fetching the offsets of "+g.group, func() error { return l.pollCommitted(ctx, client, g.group, g.topic) })
		})
	}
	if l.Tiered {
		step(func(ctx context.Context) error {
			return retry(ctx, "waiting for records to leave the disks", func() error { return l.noteLocalStarts(ctx, admin) })
		})
	}
	step(func(ctx context.Context) error { return l.readBack(ctx, false) })
	step(func(ctx context.Context) error { return l.readBack(ctx, true) })
	step(func(ctx context.Context) error {
		return retry(ctx, "comparing replicas", func() error { return l.readReplicas(ctx, admin, logDirs) })
	})
	return h, errors.Join(errs...)
}

func (l *Load) windDown(ctx context.Context) error {
	l.wind()
	inTime := context.AfterFunc(ctx, l.abandon)
	l.roles.Wait()
	if !inTime() {
		return fmt.Errorf("some client could not end what it had begun: %w", ctx.Err())
	}
	return nil
}

// settle notes the logs' ends and the transactions under way, and fails while any is open. It asks the
// partitions as well as the coordinators, since a transaction hangs when only the former know of it.
func (l *Load) settle(ctx context.Context, admin *kadm.Client) error {
	listed, err := admin.ListTransactions(ctx, nil, []string{"Ongoing", "PrepareCommit", "PrepareAbort"})
	if err != nil {
		return err
	}
	stable, err := listOffsets(ctx, admin.ListCommittedOffsets)
	if err != nil {
		return err
	}
	ends, err := listOffsets(ctx, admin.ListEndOffsets)
	if err != nil {
		return err
	}
	h := &l.history
	h.Unfinished = listed.TransactionalIDs()
	for id := range ends {
		h.Logs[id].End, h.Logs[id].Stable = ends[id], stable[id]
	}
	if len(h.Unfinished) > 0 || !maps.Equal(stable, ends) {
		return errors.New("some are still open")
	}
	return nil
}

// listOffsets returns an offset for every log, or an error.
func listOffsets(ctx context.Context, list func(context.Context, ...string) (kadm.ListedOffsets, error)) (map[history.LogID]int64, error) {
	listed, err := list(ctx, topics()...)
	if err = errors.Join(err, listed.Error()); err != nil {
		return nil, err
	}
	offsets := map[history.LogID]int64{}
	listed.Each(func(o kadm.ListedOffset) { offsets[logOf(o.Topic, o.Partition)] = o.Offset })
	if want := len(topics()) * partitions; len(offsets) != want {
		return nil, fmt.Errorf("got %d offsets for %d partitions", len(offsets), want)
	}
	return offsets, nil
}

// readBack reads every log up to its end. It asks for markers, since a log may end with one.
func (l *Load) readBack(ctx context.Context, committed bool) error {
	level, unread := kgo.ReadUncommitted(), map[history.LogID]int64{}
	if committed {
		level = kgo.ReadCommitted()
	}
	for id, log := range l.history.Logs {
		if committed {
			log.End = log.Stable
		}
		if log.End > 0 {
			unread[history.LogID(id)] = log.End
		}
	}
	client, err := kgo.NewClient(l.optionsAs(ctx, devcluster.Admin, "final", kgo.ConsumeTopics(topics()...), kgo.FetchIsolationLevel(level),
		kgo.KeepControlRecords(), kgo.RequestTimeoutOverhead(10*time.Second))...)
	if err != nil {
		return err
	}
	defer client.Close()
	for len(unread) > 0 {
		fetches := client.PollFetches(ctx)
		if err := fetches.Err(); err != nil {
			var names []string
			for _, id := range slices.Sorted(maps.Keys(unread)) {
				names = append(names, l.logs[id].String())
			}
			return fmt.Errorf("the final read of %v: %w", names, err)
		}
		for r := range fetches.RecordsAll() {
			id := logOf(r.Topic, r.Partition)
			entries := &l.history.Logs[id].All
			if committed {
				entries = &l.history.Logs[id].Committed
			}
			// A write that was given up on may still arrive, after the ends were noted.
			if r.Offset < unread[id] {
				*entries = append(*entries, entryOf(r))
			}
			if r.Offset+1 >= unread[id] {
				delete(unread, id)
			}
		}
	}
	return nil
}
