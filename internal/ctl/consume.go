package ctl

import (
	"bufio"
	"context"
	"errors"
	"fmt"
	"maps"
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
}

func consumeCommand() *cobra.Command {
	var f consumeFlags
	cmd := &cobra.Command{
		Use:   "consume TOPIC",
		Short: "Print a topic's records",
		Long: `Print a topic's records, one a line. By default kctl starts at the end and waits for new ones until Ctrl-C.

On a terminal, control characters and invalid UTF-8 are shown as escapes such as \x1b; a pipe or a file gets the bytes as
they are. A null key or value prints as "null". With --json each record is one object. There a key, value or header value
that is not UTF-8 is given in base64, beside "keyEncoding" or "valueEncoding": "base64".`,
		Example: `  kctl consume greetings --from-beginning
  kctl consume orders --partition 3 --offset 1200 --max-messages 10 --print-key --print-metadata
  kctl consume orders --to-end --json > orders.jsonl`,
		Args: operands(1, 1),
		RunE: func(cmd *cobra.Command, args []string) error {
			err := f.run(cmd, args[0])
			if cmd.Context().Err() != nil && !f.toEnd {
				return nil // Ctrl-C is how following a topic ends.
			}
			return err
		},
	}
	flags := cmd.Flags()
	flags.BoolVar(&f.fromBeginning, "from-beginning", false, "start at the first record, as --offset earliest does")
	flags.StringVarP(&f.offset, "offset", "o", "latest", "where to start: earliest, latest, or an offset in one partition")
	flags.Int32VarP(&f.partition, "partition", "p", 0, "read this partition alone")
	flags.IntVarP(&f.maxRecords, "max-messages", "n", 0, "stop after this many records")
	flags.BoolVarP(&f.toEnd, "to-end", "e", false, "stop where the topic ends now; starts at the first record unless --offset is given")
	flags.BoolVar(&f.format.key, "print-key", false, "print the key and a tab before the value")
	flags.BoolVar(&f.format.metadata, "print-metadata", false, "print the partition, offset, time and headers first, separated by tabs")
	jsonFlag(cmd, &f.format.asJSON)
	f.conn.addFlags(cmd, defaultTimeout)
	cmd.MarkFlagsMutuallyExclusive("from-beginning", "offset")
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
	r := &reader{consumeFlags: f, cmd: cmd, out: bufio.NewWriter(cmd.OutOrStdout()), ends: make(map[int32]int64)}
	err = f.conn.withAdmin(cmd.Context(), func(ctx context.Context, a admin) (err error) {
		r.topic, err = f.locate(ctx, a, name)
		return err
	})
	if err != nil {
		return err
	}
	starts, err := r.plan(from)
	if err != nil || len(starts) == 0 {
		return err
	}
	r.client, err = f.conn.client(cmd.Context(),
		kgo.ConsumePartitions(map[string]map[int32]kgo.Offset{name: starts}),
		kgo.FetchMaxWait(500*time.Millisecond),
		kgo.KeepControlRecords(), // A partition may end in one.
	)
	if err != nil {
		return err
	}
	defer r.client.Close()
	if f.format.escape && from == latestTimestamp {
		cmd.PrintErrln("Waiting for new records; --from-beginning shows the earlier ones.")
	}
	return r.read(cmd.Context())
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

// locate returns the topic with only the partitions to read, once it has the
// offsets of them all. It waits out an election.
func (f *consumeFlags) locate(ctx context.Context, a admin, name string) (*topicState, error) {
	var unavailable error
	for {
		topic, err := a.describeTopic(ctx, name)
		if err != nil {
			if unavailable != nil && ctx.Err() != nil {
				return nil, unavailable
			}
			return nil, err
		}
		if f.onePartition {
			if err := topic.checkPartition(f.partition); err != nil {
				return nil, err
			}
			topic.Partitions = topic.Partitions[f.partition:][:1]
		}
		a.loadOffsets(ctx, topic)
		var silent []int32
		for _, p := range topic.Partitions {
			if p.StartOffset == nil || p.EndOffset == nil {
				silent = append(silent, p.Partition)
			}
		}
		if len(silent) == 0 {
			return topic, nil
		}
		unavailable = f.unavailable(name, silent)
		if !pause(ctx) {
			return nil, unavailable
		}
	}
}

func (f *consumeFlags) unavailable(topic string, partitions []int32) error {
	return fmt.Errorf("topic %q: no leader of partition %s answered within %v; see `kctl topic describe %s`",
		topic, idList(partitions), f.conn.timeout, topic)
}

// reader is one run of consume.
type reader struct {
	*consumeFlags
	cmd     *cobra.Command
	client  *kgo.Client
	topic   *topicState
	out     *bufio.Writer
	printed int
	ends    map[int32]int64 // With --to-end, of the partitions that are not finished.
}

// plan returns where to start in each partition that there is a reason to read.
func (r *reader) plan(from int64) (map[int32]kgo.Offset, error) {
	if n := len(r.topic.Partitions); from >= 0 && n > 1 {
		return nil, fmt.Errorf("--offset %d needs --partition, since topic %q has %d partitions", from, r.topic.Name, n)
	}
	starts := make(map[int32]kgo.Offset)
	for _, p := range r.topic.Partitions {
		first, end := *p.StartOffset, *p.EndOffset
		start := from
		switch {
		case from == earliestTimestamp:
			start = first
		case from == latestTimestamp:
			start = end
		case from < first || from > end:
			return nil, fmt.Errorf("--offset %d is outside partition %d of topic %q, which starts at %d and ends at %d",
				from, p.Partition, r.topic.Name, first, end)
		}
		if r.toEnd {
			if start >= end {
				continue
			}
			r.ends[p.Partition] = end
		}
		starts[p.Partition] = kgo.NewOffset().At(start)
	}
	return starts, nil
}

func (r *reader) finished() bool {
	return (r.maxRecords > 0 && r.printed == r.maxRecords) || (r.toEnd && len(r.ends) == 0)
}

func (r *reader) read(ctx context.Context) error {
	checked := time.Now()
	for !r.finished() {
		polling, cancel := context.WithTimeout(ctx, r.conn.timeout)
		fetches := r.client.PollFetches(polling)
		cancel()
		if err := r.print(fetches); err != nil {
			return err
		}
		switch {
		case r.finished():
		case ctx.Err() != nil:
			return errors.New("interrupted before the end of the topic")
		case r.toEnd && errors.Is(fetches.Err0(), context.DeadlineExceeded):
			return r.unavailable(r.topic.Name, slices.Sorted(maps.Keys(r.ends)))
		case !r.toEnd && time.Since(checked) >= r.conn.timeout:
			if err := r.checkTopic(ctx); err != nil {
				return err
			}
			checked = time.Now()
		}
	}
	return nil
}

func (r *reader) print(fetches kgo.Fetches) error {
	for record := range fetches.RecordsAll() {
		if r.finished() {
			break
		}
		if r.toEnd && !r.beforeEnd(record) || record.Attrs.IsControl() {
			continue
		}
		if err := r.format.write(r.out, record); err != nil {
			return err
		}
		r.printed++
	}
	if err := r.out.Flush(); err != nil {
		return err
	}
	for _, failure := range fetches.Errors() {
		if loss, ok := errors.AsType[*kgo.ErrDataLoss](failure.Err); ok {
			r.cmd.PrintErrln("kctl: warning:", loss)
		} else if failure.Topic != "" { // The end of a poll's context has none.
			return topicError(failure.Topic, failure.Err)
		}
	}
	return nil
}

// beforeEnd reports whether record was there when reading began, and stops
// reading its partition if no other was.
func (r *reader) beforeEnd(record *kgo.Record) bool {
	end, reading := r.ends[record.Partition]
	if reading && record.Offset >= end-1 {
		delete(r.ends, record.Partition)
		r.client.PauseFetchPartitions(map[string][]int32{record.Topic: {record.Partition}})
	}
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
		return fmt.Errorf("lost the cluster (%s); check that its brokers are running", plainCause(err))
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
