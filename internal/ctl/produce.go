package ctl

import (
	"context"
	"errors"
	"fmt"
	"strings"

	"github.com/spf13/cobra"
	"github.com/twmb/franz-go/pkg/kerr"
	"github.com/twmb/franz-go/pkg/kgo"
	"github.com/twmb/franz-go/pkg/kmsg"
)

// The bounds that franz-go puts on a batch, given its default request size.
const (
	leastBatchBytes = 512
	mostBatchBytes  = 100 << 20
)

var (
	acksByName = map[string]kgo.Acks{"all": kgo.AllISRAcks(), "-1": kgo.AllISRAcks(), "1": kgo.LeaderAck(), "0": kgo.NoAck()}

	codecsByName = map[string]kgo.CompressionCodec{
		"none": kgo.NoCompression(), "gzip": kgo.GzipCompression(), "snappy": kgo.SnappyCompression(),
		"lz4": kgo.Lz4Compression(), "zstd": kgo.ZstdCompression(),
	}
)

type produceFlags struct {
	conn              connection
	key, keySeparator string
	headers           []string
	partition         int32
	acks, compression string
	asJSON            bool
}

func produceCommand() *cobra.Command {
	var f produceFlags
	cmd := &cobra.Command{
		Use:   "produce TOPIC",
		Short: "Write each line of standard input as a record",
		Long: `Write each line of standard input as a record.

Lines end in LF or CRLF, an empty line is an empty record, and a byte order mark at the start is dropped. A record must
fit the topic's max.message.bytes before compression. Keys choose partitions as in Kafka's Java producer. A topic that
does not exist is created, unless the broker has auto.create.topics.enable=false.

The exit status is 0 only if every line was acknowledged. At the first failure kctl stops reading, names the line, and
says how many records were written.`,
		Example: `  echo hello | kctl produce greetings
  kctl produce orders --key-separator : --header source=import --compression zstd < orders.txt`,
		Args: operands(1, 1),
		RunE: func(cmd *cobra.Command, args []string) error { return f.run(cmd, args[0]) },
	}
	flags := cmd.Flags()
	flags.StringVarP(&f.key, "key", "k", "", "the `KEY` of every record")
	flags.StringVarP(&f.keySeparator, "key-separator", "K", "", "split each line into key and value at the first `TEXT`; \\t is a tab")
	flags.StringArrayVarP(&f.headers, "header", "H", nil, "a header for every record, as `NAME=VALUE`; may be repeated")
	flags.Int32VarP(&f.partition, "partition", "p", 0, "write to this `PARTITION` alone")
	flags.StringVar(&f.acks, "acks", "all", "the `ACKS` to wait for: all, 1 (the leader's) or 0")
	flags.StringVarP(&f.compression, "compression", "z", "none", "the `CODEC`: none, gzip, snappy, lz4 or zstd")
	jsonFlag(cmd, &f.asJSON)
	f.conn.addFlags(cmd, defaultTimeout)
	demand(cmd, atMostOne, "key", "key-separator")
	return cmd
}

func (f *produceFlags) run(cmd *cobra.Command, topic string) error {
	format, err := f.lineFormat(cmd, topic)
	if err != nil {
		return err
	}
	options, err := f.clientOptions(cmd)
	if err != nil {
		return err
	}
	err = f.conn.withAdmin(cmd.Context(), func(ctx context.Context, a admin) (err error) {
		format.maxBytes, err = f.prepareTopic(ctx, cmd, a, topic)
		return err
	})
	if err != nil {
		return err
	}
	client, err := f.conn.client(cmd.Context(), append(options, kgo.ProducerBatchMaxBytes(int32(format.maxBytes)))...)
	if err != nil {
		return err
	}
	defer client.Close()

	if isTerminal(cmd.InOrStdin()) {
		cmd.PrintErrln("Type one record a line; end with Ctrl-D.")
	}
	written, err := produceLines(cmd.Context(), client, cmd.InOrStdin(), format)
	if late, ok := errors.AsType[*lateLine](err); ok {
		err = fmt.Errorf("%w: %s", err, f.whyLate(cmd.Context(), newAdmin(client), topic, late.partition))
	}
	switch {
	case f.asJSON:
		return errors.Join(err, writeJSON(cmd.OutOrStdout(), map[string]any{"topic": topic, "records": written}))
	case err != nil:
		return err
	case f.acks == "0":
		_, err = fmt.Fprintf(cmd.OutOrStdout(), "Sent %s to %s, unacknowledged.\n", count(written, "record"), topic)
	default:
		_, err = fmt.Fprintf(cmd.OutOrStdout(), "Wrote %s to %s.\n", count(written, "record"), topic)
	}
	return err
}

func (f *produceFlags) lineFormat(cmd *cobra.Command, topic string) (lineFormat, error) {
	format := lineFormat{
		template:     kgo.Record{Topic: topic, Partition: f.partition},
		keySeparator: []byte(strings.ReplaceAll(f.keySeparator, `\t`, "\t")),
	}
	if cmd.Flags().Changed("key") {
		format.template.Key = []byte(f.key)
	}
	headers, err := parseAssignments("--header", f.headers)
	for _, h := range headers {
		format.template.Headers = append(format.template.Headers, kgo.RecordHeader{Key: h.name, Value: []byte(h.value)})
	}
	return format, err
}

func (f *produceFlags) clientOptions(cmd *cobra.Command) ([]kgo.Opt, error) {
	acks, ok := acksByName[strings.ToLower(f.acks)]
	if !ok {
		return nil, fmt.Errorf("--acks %q: want all, 1 or 0", f.acks)
	}
	codec, ok := codecsByName[strings.ToLower(f.compression)]
	if !ok {
		return nil, fmt.Errorf("--compression %q: want none, gzip, snappy, lz4 or zstd", f.compression)
	}
	options := []kgo.Opt{
		kgo.RequiredAcks(acks),
		kgo.ProducerBatchCompression(codec),
		kgo.MaxBufferedBytes(mostBatchBytes),
		kgo.ProduceRequestTimeout(f.conn.patience()),
		kgo.RecordDeliveryTimeout(f.conn.timeout),
	}
	if acks == kgo.AllISRAcks() {
		// A record that times out is not sent again, so giving up doubles nothing.
		options = append(options, kgo.AllowIdempotentProduceCancellation())
	} else {
		options = append(options, kgo.DisableIdempotentWrite())
	}
	if cmd.Flags().Changed("partition") {
		options = append(options, kgo.RecordPartitioner(kgo.ManualPartitioner()))
	}
	return options, nil
}

// usualBatchBytes is within the default of max.message.bytes.
const usualBatchBytes = 1_000_000

// prepareTopic makes sure of the topic and the partition before any input is
// read, and returns the size of the largest batch that the topic takes.
func (f *produceFlags) prepareTopic(ctx context.Context, cmd *cobra.Command, a admin, name string) (int, error) {
	topic, err := a.describeTopic(ctx, name)
	if errors.Is(err, kerr.UnknownTopicOrPartition) {
		if err := createOnFirstUse(ctx, cmd, a, name); err != nil {
			return 0, err
		}
		// The broker that is asked may not have heard of the topic yet.
		for errors.Is(err, kerr.UnknownTopicOrPartition) && pause(ctx) {
			topic, err = a.describeTopic(ctx, name)
		}
	}
	if err != nil {
		return 0, err
	}
	if err := topic.checkPartition(f.partition); err != nil {
		return 0, err
	}
	limit, err := a.topicNumber(ctx, name, "max.message.bytes")
	if isWithheld(err) { // A producer's ACLs need not include DESCRIBE_CONFIGS.
		return usualBatchBytes, nil
	}
	return min(max(limit, leastBatchBytes), mostBatchBytes), err
}

// whyLate looks for the cause of a timeout, since the client retries in silence.
func (f *produceFlags) whyLate(ctx context.Context, a admin, name string, partition int32) string {
	ctx, cancel := context.WithTimeout(ctx, f.conn.patience())
	defer cancel()
	topic, err := a.describeTopic(ctx, name)
	if err != nil {
		return fmt.Sprintf("cannot learn why (%s); check that the brokers are running", plainCause(err))
	}
	if topic.checkPartition(partition) == nil {
		p := topic.Partitions[partition]
		if p.Leader == nil {
			return fmt.Sprintf("partition %d has no leader; start its brokers (%s)", partition, idList(p.Replicas))
		}
		if least, err := a.topicNumber(ctx, name, "min.insync.replicas"); err == nil && len(p.ISR) < min(least, len(p.Replicas)) {
			return fmt.Sprintf("partition %d has %s and min.insync.replicas is %d; start its brokers (%s)",
				partition, count(len(p.ISR), "in-sync replica"), least, idList(p.Replicas))
		}
		if full := fullDiskOf(ctx, a.raw, *p.Leader); full != "" {
			return full
		}
	}
	return fmt.Sprintf("see `kctl topic describe %s`, or raise --timeout", name)
}

// createOnFirstUse does what a producer's Metadata request would, but by
// CreateTopics, whose refusals say why.
func createOnFirstUse(ctx context.Context, cmd *cobra.Command, a admin, name string) error {
	cluster, err := a.BrokerMetadata(ctx)
	if err != nil {
		return err
	}
	enabled, err := a.settingValue(ctx, resource{kmsg.ConfigResourceTypeBroker, fmt.Sprint(cluster.Controller)}, "auto.create.topics.enable")
	if isWithheld(err) {
		return fmt.Errorf("topic %q does not exist; create it with `kctl topic create`", name)
	}
	if err != nil {
		return err
	}
	if !strings.EqualFold(enabled, "true") {
		return fmt.Errorf("topic %q does not exist, and auto.create.topics.enable is false; create it with `kctl topic create`", name)
	}
	created, err := topicCreation{partitions: clusterDefault, replicas: clusterDefault}.create(ctx, a, name)
	switch {
	case errors.Is(err, kerr.TopicAlreadyExists):
		return nil
	case err != nil:
		return err
	}
	return announceCreation(cmd.ErrOrStderr(), created)
}
