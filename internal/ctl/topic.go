package ctl

import (
	"context"
	"errors"
	"fmt"
	"io"
	"math"

	"github.com/spf13/cobra"
	"github.com/twmb/franz-go/pkg/kerr"

	"github.com/kontiki-log/kontiki/internal/wire"
	"github.com/kontiki-log/kontiki/metadata"
)

// clusterDefault leaves a count of CreateTopics to the cluster.
const clusterDefault = -1

func topicCommand() *cobra.Command {
	cmd := noun("topic", "Create, inspect, change and delete topics",
		topicCreateCommand(), topicListCommand(), topicDescribeCommand(), topicAlterCommand(), topicTrimCommand(), topicDeleteCommand())
	cmd.Aliases = []string{"topics"}
	return cmd
}

// topicSummary is a topic in the JSON of create and list.
type topicSummary struct {
	Name              string `json:"name"`
	ID                string `json:"id"`
	Partitions        int32  `json:"partitions"`
	ReplicationFactor int16  `json:"replicationFactor"`
}

var errNoController = errors.New("no controller answered in time, and the change may yet be made; check `kctl quorum describe --status`")

// topicError words the cluster's refusal of something that concerns a topic.
func topicError(topic string, err error) error {
	switch {
	case errors.Is(err, kerr.UnknownTopicOrPartition):
		return wire.Errorf(kerr.UnknownTopicOrPartition, "topic %q does not exist; see `kctl topic list`", topic)
	case errors.Is(err, kerr.TopicAlreadyExists):
		return wire.Errorf(kerr.TopicAlreadyExists, "topic %q already exists; pass --if-not-exists to accept that", topic)
	case errors.Is(err, kerr.RequestTimedOut):
		return fmt.Errorf("topic %q: %w", topic, errNoController)
	}
	return fmt.Errorf("topic %q: %w", topic, err)
}

type topicCreation struct {
	partitions int32
	replicas   int16
	settings   map[string]*string
}

func (t topicCreation) create(ctx context.Context, a admin, name string) (topicSummary, error) {
	responses, err := a.CreateTopics(ctx, t.partitions, t.replicas, t.settings, name)
	if err != nil {
		return topicSummary{}, err
	}
	created, err := responses.On(name, nil)
	if err == nil {
		err = wire.ErrorFor(wire.Code(created.Err), &created.ErrMessage)
	}
	if err != nil {
		return topicSummary{}, topicError(name, err)
	}
	return topicSummary{name, metadata.UUID(created.ID).String(), created.NumPartitions, created.ReplicationFactor}, nil
}

func announceCreation(w io.Writer, t topicSummary) error {
	_, err := fmt.Fprintf(w, "Created topic %s with %s and replication factor %d.\n",
		printable(t.Name), count(t.Partitions, "partition"), t.ReplicationFactor)
	return err
}

func topicCreateCommand() *cobra.Command {
	var (
		conn                connection
		creation            topicCreation
		settings            []string
		ifNotExists, asJSON bool
	)
	cmd := &cobra.Command{
		Use:   "create TOPIC...",
		Short: "Create topics",
		Example: `  kctl topic create orders --partitions 12
  kctl topic create audit --replication-factor 3 --config retention.ms=604800000 --if-not-exists`,
		Args: operands(1, math.MaxInt),
	}
	flags := cmd.Flags()
	flags.Int32Var(&creation.partitions, "partitions", clusterDefault, "create `N` partitions; -1 takes the cluster's num.partitions")
	flags.Int16VarP(&creation.replicas, "replication-factor", "r", clusterDefault, "keep `N` copies of each partition; -1 takes the cluster's default.replication.factor")
	flags.StringArrayVar(&settings, "config", nil, "a topic setting, as `NAME=VALUE`; may be repeated")
	flags.BoolVar(&ifNotExists, "if-not-exists", false, "leave a topic that exists as it is, and succeed")
	jsonFlag(cmd, &asJSON)
	conn.addFlags(cmd, defaultTimeout)

	cmd.RunE = func(cmd *cobra.Command, names []string) error {
		assignments, err := parseAssignments("--config", settings)
		if err != nil {
			return err
		}
		creation.settings = make(map[string]*string)
		for _, s := range assignments {
			creation.settings[s.name] = &s.value
		}
		return conn.withAdmin(cmd.Context(), func(ctx context.Context, a admin) error {
			created := []topicSummary{}
			var failures []error
			for _, name := range names {
				topic, err := creation.create(ctx, a, name)
				switch {
				case err == nil && asJSON:
					created = append(created, topic)
				case err == nil:
					failures = append(failures, announceCreation(cmd.OutOrStdout(), topic))
				case !ifNotExists || !errors.Is(err, kerr.TopicAlreadyExists):
					failures = append(failures, err)
				}
			}
			if asJSON {
				failures = append(failures, writeJSON(cmd.OutOrStdout(), created))
			}
			return errors.Join(failures...)
		})
	}
	return cmd
}

func topicListCommand() *cobra.Command {
	var (
		conn   connection
		asJSON bool
	)
	cmd := &cobra.Command{
		Use:   "list",
		Short: "List topics",
		Example: `  kctl topic list
  kctl topic list --json | jq -r '.[].name'`,
		Args: operands(0, 0),
	}
	jsonFlag(cmd, &asJSON)
	conn.addFlags(cmd, defaultTimeout)

	cmd.RunE = func(cmd *cobra.Command, _ []string) error {
		return conn.withAdmin(cmd.Context(), func(ctx context.Context, a admin) error {
			topics, err := a.describeTopics(ctx)
			if err != nil {
				return err
			}
			a.settleFactors(ctx, topics, conn.patience()/2)
			summaries := []topicSummary{}
			rows := table{{"TOPIC", "PARTITIONS", "REPLICATION-FACTOR"}}
			for _, t := range topics {
				summaries = append(summaries, topicSummary{t.Name, t.ID, int32(len(t.Partitions)), t.ReplicationFactor})
				rows = append(rows, []any{t.Name, len(t.Partitions), t.ReplicationFactor})
			}
			if asJSON {
				return writeJSON(cmd.OutOrStdout(), summaries)
			}
			return rows.write(cmd.OutOrStdout())
		})
	}
	return cmd
}

func topicDeleteCommand() *cobra.Command {
	var f deletionFlags
	cmd := &cobra.Command{
		Use:     "delete TOPIC...",
		Short:   "Delete topics and their records",
		Long:    "Delete topics and their records. Without --yes, kctl only checks. A name is taken as it is written, never as a pattern.",
		Example: `  kctl topic delete orders --yes`,
		Args:    operands(1, math.MaxInt),
		RunE: func(cmd *cobra.Command, names []string) error {
			return f.run(cmd, deletion{
				what: "topic", loss: "every record", check: admin.checkTopicExists, remove: admin.deleteTopic, absent: []error{kerr.UnknownTopicOrPartition},
			}, names)
		},
	}
	f.addFlags(cmd, "succeed if a topic does not exist")
	return cmd
}

func (a admin) deleteTopic(ctx context.Context, name string) error {
	responses, err := a.DeleteTopics(ctx, name)
	if err != nil {
		return err
	}
	deleted, err := responses.On(name, nil)
	if err == nil {
		err = wire.ErrorFor(wire.Code(deleted.Err), &deleted.ErrMessage)
	}
	if err != nil {
		return topicError(name, err)
	}
	return nil
}

func (a admin) checkTopicExists(ctx context.Context, name string) error {
	_, err := a.describeTopic(ctx, name)
	return err
}
