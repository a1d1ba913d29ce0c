package ctl

import (
	"context"
	"errors"
	"fmt"
	"maps"
	"math"
	"os"
	"os/signal"
	"slices"
	"syscall"

	"github.com/spf13/cobra"
	"github.com/twmb/franz-go/pkg/kerr"
	"github.com/twmb/franz-go/pkg/kgo"
	"github.com/twmb/franz-go/pkg/kmsg"
)

func (f *consumeFlags) checkGroupFlags(cmd *cobra.Command, from int64) error {
	changed := cmd.Flags().Changed
	switch {
	case !changed("group") && changed("group-protocol"):
		return errors.New("--group-protocol goes only with --group")
	case !changed("group"):
		return nil
	case f.group == "":
		return errors.New("--group is empty: want a group's name")
	case f.onePartition:
		return errors.New("--partition does not go with --group, since the group assigns the partitions")
	case from >= 0:
		return fmt.Errorf("--offset %d does not go with --group, which resumes from its own offsets; move them with `kctl group reset-offsets`", from)
	}
	var err error
	f.protocol, err = choose("group-protocol", f.protocol, groupTypes)
	return err
}

// readAsMember is read for a member of a group, which it joins and then leaves.
func (r *reader) readAsMember(ctx context.Context, from int64) error {
	// Otherwise a closed pipe ends the process, and the group waits out its session.
	brokenPipe := make(chan os.Signal, 1)
	signal.Notify(brokenPipe, syscall.SIGPIPE)
	defer signal.Stop(brokenPipe)

	// The client outlives Ctrl-C, to commit and to leave.
	life, abandon := context.WithCancel(context.WithoutCancel(ctx))
	defer abandon()
	var err error
	if r.client, err = r.conn.client(ctx, append(r.memberOptions(from), kgo.WithContext(life))...); err != nil {
		return err
	}
	if r.format.escape && !r.toEnd {
		r.cmd.PrintErrf("Joining group %s; leave with Ctrl-C.\n", printable(r.group))
	}
	err = r.read(ctx)

	r.client.AllowRebalance()
	leaving, cancel := context.WithTimeout(life, r.conn.patience())
	defer cancel()
	if failure := r.client.LeaveGroupContext(leaving); failure != nil && err == nil {
		warn(r.cmd.ErrOrStderr(), "could not leave the group, which will wait for this member's session to end: %s", plainCause(failure))
	}
	abandon()
	r.client.Close()
	return err
}

func (r *reader) memberOptions(from int64) []kgo.Opt {
	options := append(r.fetchOptions(),
		kgo.ConsumerGroup(r.group),
		kgo.ConsumeTopics(r.topic.Name),
		kgo.ConsumeResetOffset(kgo.NewOffset().AtStart()),
		kgo.DisableAutoCommit(),
		kgo.BlockRebalanceOnPoll(),        // A partition stays ours from the poll to the commit.
		kgo.RequestRetries(math.MaxInt32), // The timeout is the bound, so that a commit outlasts an election.
	)
	if from == latestTimestamp {
		options = append(options, startAtEnds(r.topic, r.latest)...)
	}
	if r.protocol == consumerGroup {
		return append(options, kgo.ServerSideBalancer(), kgo.Balancers(kgo.StickyBalancer())) // The uniform assignor.
	}
	// Every other client's default is among these.
	return append(options, kgo.Balancers(kgo.RangeBalancer(), kgo.RoundRobinBalancer(), kgo.CooperativeStickyBalancer()))
}

// startAtEnds starts the partitions that the group has no offset for where they
// ended when kctl began. It commits that, or the next run would skip to a later end.
func startAtEnds(topic *topicState, ends map[int32]int64) []kgo.Opt {
	commit := func(ctx context.Context, client *kgo.Client, resp *kmsg.OffsetFetchResponse) error {
		var skipped []*kgo.Record
		for _, t := range resp.Topics {
			for _, p := range t.Partitions {
				if end, ok := ends[p.Partition]; ok && p.ErrorCode == 0 && p.Offset == noOffset {
					skipped = append(skipped, &kgo.Record{Topic: topic.Name, Partition: p.Partition, Offset: end - 1, LeaderEpoch: -1})
				}
			}
		}
		return client.CommitRecords(ctx, skipped...)
	}
	start := func(_ context.Context, offsets map[string]map[int32]kgo.Offset) (map[string]map[int32]kgo.Offset, error) {
		for partition, offset := range offsets[topic.Name] {
			if end, ok := ends[partition]; ok && offset.EpochOffset().Offset < 0 {
				offsets[topic.Name][partition] = kgo.NewOffset().At(end)
			}
		}
		return offsets, nil
	}
	return []kgo.Opt{kgo.OnOffsetsFetched(commit), kgo.AdjustFetchOffsetsFn(start)}
}

// errUncommitted is a failure even after Ctrl-C.
var errUncommitted = errors.New("the last records were printed but not committed, so the group will read them again")

// commit moves the group past the last record that was printed of each partition.
func (r *reader) commit(ctx context.Context, last map[int32]*kgo.Record) error {
	defer r.client.AllowRebalance()
	if len(last) == 0 {
		return nil
	}
	ctx, cancel := context.WithTimeout(context.WithoutCancel(ctx), r.conn.timeout)
	defer cancel()
	if err := r.client.CommitRecords(ctx, slices.Collect(maps.Values(last))...); err != nil {
		return groupError(r.group, fmt.Errorf("%w (%s)", errUncommitted, plainCause(err)))
	}
	return nil
}

// joinRefusal returns why the group will never admit this member, or nil if
// err is one after which the client joins again.
func (r *reader) joinRefusal(err error) error {
	refusal, ok := errors.AsType[*kerr.Error](err)
	if !ok || refusal.Retriable {
		return nil
	}
	switch refusal {
	case kerr.UnknownMemberID, kerr.IllegalGeneration, kerr.RebalanceInProgress, kerr.FencedMemberEpoch, kerr.StaleMemberEpoch:
		return nil
	case kerr.InconsistentGroupProtocol, kerr.GroupIDNotFound:
		return fmt.Errorf("group %q has members that kctl cannot join by the %s protocol; see `kctl group describe`", r.group, r.protocol)
	}
	return groupError(r.group, err)
}

// followOthers notes how far the group has read, through any of its members.
func (r *reader) followOthers(ctx context.Context) error {
	ctx, cancel := context.WithTimeout(ctx, r.conn.timeout)
	defer cancel()
	committed, err := newAdmin(r.client).committedOffsets(ctx, r.group)
	if err != nil && !coordinatorIsMoving(err) {
		return lostCluster(err)
	}
	for partition := range r.ends {
		r.reach(partition, committed[topicPartition{r.topic.Name, partition}])
	}
	return err
}

func (r *reader) stalledGroup() error {
	return fmt.Errorf("group %q read nothing of %s for %v: another member holds on to it, or it has no leader; see `kctl group describe`, or raise --timeout",
		r.group, partitionList(selection{r.topic.Name: slices.Sorted(maps.Keys(r.ends))}), r.conn.timeout)
}
