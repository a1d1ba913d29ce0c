package ctl

import (
	"context"
	"errors"
	"fmt"
	"maps"
	"slices"

	"github.com/twmb/franz-go/pkg/kerr"
	"github.com/twmb/franz-go/pkg/kmsg"
)

// coordinated is a kind of thing that the leaders of an internal topic look after.
type coordinated struct{ things, topic string }

var (
	ofGroups       = coordinated{"groups", offsetsTopic}
	ofTransactions = coordinated{"transactions", transactionsTopic}
)

// coordinatorIsMoving reports whether err is one that an election, or the load that follows it, ends.
func coordinatorIsMoving(err error) bool {
	return errors.Is(err, kerr.CoordinatorNotAvailable) || errors.Is(err, kerr.NotCoordinator) || errors.Is(err, kerr.CoordinatorLoadInProgress)
}

// outwait repeats f while the coordinator is moving. If time runs out,
// it returns the cluster's last reason, which says more than the deadline does.
func (c coordinated) outwait(ctx context.Context, f func() error) error {
	var reason error
	for {
		err := f()
		switch {
		case coordinatorIsMoving(err):
			reason = err
		case err == nil || reason == nil || ctx.Err() == nil:
			return err
		}
		if !pause(ctx) {
			return fmt.Errorf("no coordinator answered in time (%w); see `kctl topic describe %s`", reason, c.topic)
		}
	}
}

// list sends req to every broker, and gathers what read finds in the answers, beside their
// error codes. An error beside the list says which brokers' parts are missing.
func list[R kmsg.Response, T any](ctx context.Context, a admin, c coordinated, req kmsg.Request, read func(R) ([]T, int16)) (all []T, err error) {
	err = c.outwait(ctx, func() error {
		all = []T{}
		// Clients are steered away from an overdue broker, which keeps its part until it is fenced. The
		// live ones are read first, so that one which is fenced meanwhile is still missed.
		unasked, err := a.registeredBrokers(ctx)
		maps.DeleteFunc(unasked, func(_ int32, isLive bool) bool { return !isLive })
		var failures []error
		if err != nil {
			failures = append(failures, fmt.Errorf("%s may be missing, since the brokers could not be listed: %s", c.things, plainCause(err)))
		}
		for _, shard := range a.raw.RequestSharded(ctx, req) {
			delete(unasked, shard.Meta.NodeID)
			if shard.Err != nil {
				failures = append(failures, fmt.Errorf("broker %d did not list its %s: %s", shard.Meta.NodeID, c.things, plainCause(shard.Err)))
				continue
			}
			some, code := read(shard.Resp.(R))
			if err := kerr.ErrorForCode(code); err != nil {
				failures = append(failures, fmt.Errorf("broker %d did not list its %s: %w", shard.Meta.NodeID, c.things, err))
			}
			all = append(all, some...)
		}
		if len(failures) == 0 { // Otherwise there may be another reason why one was not asked.
			for _, id := range slices.Sorted(maps.Keys(unasked)) {
				failures = append(failures, fmt.Errorf("broker %d did not list its %s: its heartbeats are overdue; see `kctl cluster health`", id, c.things))
			}
		}
		return errors.Join(failures...)
	})
	return all, err
}

// coordinatorEpochs returns the leader epoch of each partition of the internal topic, or nil if there
// is no such topic yet. It fails if there are things that no broker would list.
func (a admin) coordinatorEpochs(ctx context.Context, c coordinated) (epochs []int32, err error) {
	topic, err := a.describeTopic(ctx, c.topic)
	switch {
	case errors.Is(err, kerr.UnknownTopicOrPartition):
		return nil, nil
	case err != nil:
		return nil, err
	}
	missing := 0
	for _, p := range topic.Partitions {
		if epochs = append(epochs, p.LeaderEpoch); p.Leader == nil {
			missing++
		}
	}
	if missing > 0 {
		err = fmt.Errorf("%s may be missing, since there is no leader for %s of %s; see `kctl topic describe %[3]s`",
			c.things, count(missing, "partition"), c.topic)
	}
	return epochs, err
}
