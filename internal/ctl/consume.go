package ctl

import (
	"bufio"
	"cmp"
	"context"
	"errors"
	"fmt"
	"slices"
	"strconv"
	"strings"
	"time"

	"github.com/spf13/cobra"
	"github.com/twmb/franz-go/pkg/kerr"
	"github.com/twmb/franz-go/pkg/kgo"
)

type consumeFlags struct {
	conn                 connection
	format               recordFormat
	offset               string
	fromBeginning, toEnd bool
	partition            int32
	onePartition         bool
	maxRecords           int
	group, protocol      string
	isolationLevel       string
}

func consumeCommand() *cobra.Command {
	var f consumeFlags
	cmd := &cobra.Command{
		Use:   "consume TOPIC",
		Short: "Print a topic's records",
		Long: `Print a topic's records, one a line. By default kctl starts at the end and waits for new ones until Ctrl-C.

On a terminal, control characters and invalid UTF-8 are shown as escapes such as \x1b; a pipe or a file gets the bytes as
they are. A null key or value prints as "null". With --json each record is one object. There a key, value or header value
that is not UTF-8 is given in base64, beside "keyEncoding" or "valueEncoding": "base64".

With --isolation-level read_committed, the records of aborted transactions are left out, and a partition ends at the first
record of a transaction that is still open. Transaction markers are never printed.

With --group, kctl joins a consumer group and shares the topic's partitions with its other members. It resumes from the
group's offsets, commits each record once it is printed, and leaves the group when it ends. --from-beginning and --offset
apply only where the group has no offset; a start at the end is committed, so that the next run misses nothing. --to-end
stops when the group, through any of its members, has read that far. A record in a pipe counts as printed, so take a few
with --max-messages, not with head.`,
		Example: `  kctl consume greetings --from-beginning
  kctl consume orders --partition 3 --offset 1200 --max-messages 10 --print-key --print-metadata
  kctl consume orders --to-end --json > orders.jsonl
  kctl consume orders --group billing --to-end`,
		Args: operands(1, 1),
		RunE: func(cmd *cobra.Command, args []string) error {
			err := f.run(cmd, args[0])
			if cmd.Context().Err() != nil && !f.toEnd && !errors.Is(err, errUncommitted) {
				return nil // Ctrl-C is how following a topic ends.
			}
			return err
		},
	}
	flags := cmd.Flags()
	flags.BoolVar(&f.fromBeginning, "from-beginning", false, "start at the first record, as --offset earliest does")
	flags.StringVarP(&f.offset, "offset", "o", "latest", "where to start: earliest, latest, or an `OFFSET` in one partition")
	flags.Int32VarP(&f.partition, "partition", "p", 0, "read this `PARTITION` alone")
	flags.IntVarP(&f.maxRecords, "max-messages", "n", 0, "stop after `N` records")
	flags.BoolVarP(&f.toEnd, "to-end", "e", false, "stop where the topic ends now; starts at the first record unless --offset is given")
	flags.StringVarP(&f.group, "group", "g", "", "read as a member of this consumer `GROUP`")
	flags.StringVar(&f.protocol, "group-protocol", classicGroup, "the `PROTOCOL` to join the group by: classic, or consumer (KIP-848) if the cluster offers it")
	flags.StringVar(&f.isolationLevel, "isolation-level", isolationLevels[readUncommitted], "the `LEVEL` at which to read transactions: read_uncommitted, or read_committed")
	flags.BoolVar(&f.format.key, "print-key", false, "print the key and a tab before the value")
	flags.BoolVar(&f.format.metadata, "print-metadata", false, "print the partition, offset, time and headers first, separated by tabs")
	jsonFlag(cmd, &f.format.asJSON)
	f.conn.addFlags(cmd, defaultTimeout)
	demand(cmd, atMostOne, "from-beginning", "offset")
	return cmd
}

func (f *consumeFlags) run(cmd *cobra.Command, name string) error {
	f.onePartition = cmd.Flags().Changed("partition")
	f.format.escape = isTerminal(cmd.OutOrStdout())
	if cmd.Flags().Changed("max-messages") && f.maxRecords < 1 {
		return fmt.Errorf("--max-messages %d: the least is 1", f.maxRecords)
	}
	from, err := f.startingPoint(cmd)
	if err != nil {
		return err
	}
	if err := f.checkGroupFlags(cmd, from); err != nil {
		return err
	}
	level, err := choose("isolation-level", f.isolationLevel, isolationLevels)
	if err != nil {
		return err
	}
	r := &reader{consumeFlags: f, cmd: cmd, out: bufio.NewWriter(cmd.OutOrStdout()), isolation: isolation(slices.Index(isolationLevels, level)),
		ends: make(map[int32]int64), reached: make(map[int32]int64)}
	err = f.conn.withAdmin(cmd.Context(), func(ctx context.Context, a admin) error { return r.prepare(ctx, a, name, from) })
	switch {
	case err != nil || r.finished():
		return err
	case f.group != "":
		return r.readAsMember(cmd.Context(), from)
	}
	r.client, err = f.conn.client(cmd.Context(), append(r.fetchOptions(), kgo.ConsumePartitions(map[string]map[int32]kgo.Offset{name: r.starts}))...)
	if err != nil {
		return err
	}
	defer r.client.Close()
	if f.format.escape && from == latestTimestamp {
		cmd.PrintErrln("Waiting for new records; --from-beginning shows the earlier ones.")
	}
	return r.read(cmd.Context())
}

func (r *reader) fetchOptions() []kgo.Opt {
	return []kgo.Opt{
		kgo.FetchMaxWait(500 * time.Millisecond),
		kgo.FetchIsolationLevel(r.isolation.forClient()),
		kgo.KeepControlRecords(), // A partition may end in one.
	}
}

// startingPoint is an offset, earliestTimestamp or latestTimestamp.
func (f *consumeFlags) startingPoint(cmd *cobra.Command) (int64, error) {
	if f.fromBeginning || (f.toEnd && !cmd.Flags().Changed("offset")) {
		return earliestTimestamp, nil
	}
	switch strings.ToLower(f.offset) {
	case "earliest", "beginning":
		return earliestTimestamp, nil
	case "latest", "end":
		return latestTimestamp, nil
	}
	offset, err := strconv.ParseInt(f.offset, 10, 64)
	if err != nil || offset < 0 {
		return 0, fmt.Errorf("--offset %q: want earliest, latest, or a number from 0", f.offset)
	}
	return offset, nil
}

// reader is one run of consume.
type reader struct {
	*consumeFlags
	cmd       *cobra.Command
	client    *kgo.Client
	topic     *topicState
	out       *bufio.Writer
	isolation isolation
	printed   int
	latest    map[int32]int64      // Where each partition ended when kctl began.
	starts    map[int32]kgo.Offset // Of the partitions that there is a reason to read, outside a group.

	// With --to-end: the ends of the partitions that are not finished, how far each has got, and when one last moved.
	ends, reached map[int32]int64
	progressed    time.Time
}

// prepare finds the partitions to read, and where to start and stop in each.
func (r *reader) prepare(ctx context.Context, a admin, name string, from int64) error {
	chosen := selection{name: nil}
	if r.onePartition {
		chosen[name] = []int32{r.partition}
	}
	topics, err := a.locate(ctx, chosen, r.conn.timeout)
	if err != nil {
		return err
	}
	r.topic = topics[0]
	if r.latest, err = r.findEnds(ctx, a); err != nil {
		return err
	}
	var committed map[topicPartition]int64
	if r.group != "" {
		if _, err := a.findCoordinator(ctx, r.group); err != nil {
			return err
		}
		if committed, err = a.committedOffsets(ctx, r.group); err != nil {
			return err
		}
	}
	r.starts, err = r.plan(from, committed)
	return err
}

func (r *reader) plan(from int64, committed map[topicPartition]int64) (map[int32]kgo.Offset, error) {
	if n := len(r.topic.Partitions); from >= 0 && n > 1 {
		return nil, fmt.Errorf("--offset %d needs --partition, since topic %q has %d partitions", from, r.topic.Name, n)
	}
	starts := make(map[int32]kgo.Offset)
	for _, p := range r.topic.Partitions {
		first, end := *p.StartOffset, r.latest[p.Partition]
		start := from
		offset, resumes := committed[topicPartition{r.topic.Name, p.Partition}]
		switch {
		case resumes:
			start = max(offset, first)
		case from == earliestTimestamp:
			start = first
		case from == latestTimestamp:
			start = end
		case from < first || from > *p.EndOffset:
			return nil, fmt.Errorf("--offset %d is outside partition %d of topic %q, which starts at %d and ends at %d",
				from, p.Partition, r.topic.Name, first, *p.EndOffset)
		}
		if r.toEnd {
			if start >= end {
				continue
			}
			r.ends[p.Partition], r.reached[p.Partition] = end, start
		}
		starts[p.Partition] = kgo.NewOffset().At(start)
	}
	return starts, nil
}

func (r *reader) finished() bool {
	return (r.maxRecords > 0 && r.printed == r.maxRecords) || (r.toEnd && len(r.ends) == 0)
}

func (r *reader) read(ctx context.Context) error {
	checked, wait := time.Now(), r.conn.timeout
	if r.progressed = checked; r.toEnd {
		wait = idleInterval
	}
	for !r.finished() {
		polling, cancel := context.WithTimeout(ctx, wait)
		fetches := r.client.PollFetches(polling)
		cancel()
		last, err := r.print(fetches)
		if err == nil && r.group != "" {
			err = r.commit(ctx, last)
		}
		if err = cmp.Or(err, r.checkFetches(fetches)); err != nil {
			return err
		}
		switch {
		case r.finished():
		case ctx.Err() != nil:
			err = errors.New("interrupted before the end of the topic")
		case r.toEnd && len(last) == 0:
			err = r.awaitEnds(ctx)
		case r.toEnd:
			r.progressed = time.Now() // A slow pipe is no fault of the cluster.
		case !r.toEnd && time.Since(checked) >= r.conn.timeout:
			err = r.checkTopic(ctx)
			checked = time.Now()
		}
		if err != nil {
			return err
		}
	}
	return nil
}

// print returns the last record of each partition that it dealt with, once they have all been written.
func (r *reader) print(fetches kgo.Fetches) (map[int32]*kgo.Record, error) {
	last := make(map[int32]*kgo.Record)
	for record := range fetches.RecordsAll() {
		if r.finished() {
			break
		}
		if r.toEnd && !r.beforeEnd(record) {
			continue
		}
		if last[record.Partition] = record; record.Attrs.IsControl() {
			continue
		}
		if err := r.format.write(r.out, record); err != nil {
			return nil, err
		}
		r.printed++
	}
	return last, r.out.Flush()
}

func (r *reader) checkFetches(fetches kgo.Fetches) error {
	for _, failure := range fetches.Errors() {
		if loss, ok := errors.AsType[*kgo.ErrDataLoss](failure.Err); ok {
			warn(r.cmd.ErrOrStderr(), "%v", loss)
		} else if failure.Topic != "" { // The end of a poll's context has none.
			return topicError(failure.Topic, failure.Err)
		} else if err := r.joinRefusal(failure.Err); err != nil {
			return err
		}
	}
	return nil
}

// beforeEnd reports whether record was there when reading began, and stops
// reading its partition if no other was.
func (r *reader) beforeEnd(record *kgo.Record) bool {
	end, reading := r.ends[record.Partition]
	r.reach(record.Partition, record.Offset+1)
	return reading && record.Offset < end
}

// checkTopic tells a quiet topic from a cluster or a topic that is gone, which
// the client would wait for in silence, and starts on partitions that are new.
func (r *reader) checkTopic(ctx context.Context) error {
	ctx, cancel := context.WithTimeout(ctx, r.conn.timeout)
	defer cancel()
	now, err := newAdmin(r.client).describeTopic(ctx, r.topic.Name)
	switch {
	case errors.Is(err, kerr.UnknownTopicOrPartition), err == nil && now.ID != r.topic.ID:
		return fmt.Errorf("topic %q was deleted", r.topic.Name)
	case err != nil:
		return lostCluster(err)
	case r.group != "":
		r.client.ForceMetadataRefresh() // The group assigns new partitions once its leader sees them.
		_, err = newAdmin(r.client).findCoordinator(ctx, r.group)
		return err
	case r.onePartition || len(now.Partitions) <= len(r.topic.Partitions):
		return nil
	}
	added := make(map[int32]kgo.Offset)
	for _, p := range now.Partitions[len(r.topic.Partitions):] {
		added[p.Partition] = kgo.NewOffset().AtStart()
	}
	r.client.AddConsumePartitions(map[string]map[int32]kgo.Offset{now.Name: added})
	r.topic = now
	return nil
}

func lostCluster(cause error) error {
	return fmt.Errorf("lost the cluster (%s); check that its brokers are running", plainCause(cause))
}
