package ctl

import (
	"context"
	"errors"
	"fmt"
	"io"

	"github.com/spf13/cobra"
	"github.com/twmb/franz-go/pkg/kmsg"

	"github.com/kontiki-log/kontiki/internal/wire"
)

func topicAlterCommand() *cobra.Command {
	var (
		conn           connection
		partitions     int32
		set, unset     []string
		dryRun, asJSON bool
	)
	cmd := &cobra.Command{
		Use:   "alter TOPIC",
		Short: "Add partitions to a topic, or change its settings",
		Long: `Add partitions to a topic, or change its settings. Every change is checked before any is made.

Partitions can be added but never removed. Records stay where they are, so after partitions are added a key's new records
may go to another partition than its old ones.`,
		Example: `  kctl topic alter orders --partitions 24
  kctl topic alter orders --config retention.ms=86400000 --delete-config segment.ms --dry-run`,
		Args: operands(1, 1),
	}
	flags := cmd.Flags()
	flags.Int32Var(&partitions, "partitions", 0, "have `N` partitions in all")
	flags.StringArrayVar(&set, "config", nil, "a topic setting, as `NAME=VALUE`; may be repeated")
	flags.StringSliceVar(&unset, "delete-config", nil, "settings to return to their defaults, as `NAME,...`")
	dryRunFlag(cmd, &dryRun)
	jsonFlag(cmd, &asJSON)
	conn.addFlags(cmd, defaultTimeout)

	cmd.RunE = func(cmd *cobra.Command, args []string) error {
		assignments, err := parseAssignments("--config", set)
		if err != nil {
			return err
		}
		alteration := topicAlteration{configChange: newConfigChange(resource{kmsg.ConfigResourceTypeTopic, args[0]}, assignments, unset, dryRun)}
		if flags.Changed("partitions") {
			alteration.Partitions = &partitions
		} else if alteration.isEmpty() {
			return usageError(cmd, errors.New("pass --partitions, --config or --delete-config"))
		}
		return conn.withAdmin(cmd.Context(), func(ctx context.Context, a admin) error {
			if err := a.alterTopic(ctx, &alteration); err != nil {
				return err
			}
			if asJSON {
				return writeJSON(cmd.OutOrStdout(), alteration)
			}
			return alteration.write(cmd.OutOrStdout())
		})
	}
	return cmd
}

// topicAlteration is what alter does, and its JSON.
type topicAlteration struct {
	configChange
	Partitions      *int32 `json:"partitions,omitempty"`
	AddedPartitions int32  `json:"addedPartitions"`
}

// alterTopic takes a request for each kind of change, so it has the cluster check
// the partitions before the settings are changed.
func (a admin) alterTopic(ctx context.Context, t *topicAlteration) error {
	name := t.resource.name
	topic, err := a.describeTopic(ctx, name)
	if err != nil {
		return err
	}
	if have := int32(len(topic.Partitions)); t.Partitions != nil && *t.Partitions != have {
		if *t.Partitions < have {
			return fmt.Errorf("--partitions %d: topic %q has %d, and partitions cannot be removed", *t.Partitions, name, have)
		}
		t.AddedPartitions = *t.Partitions - have
		if err := a.growTopic(ctx, name, *t.Partitions, true); err != nil {
			return err
		}
	}
	if !t.isEmpty() {
		if err := a.changeConfig(ctx, t.configChange); err != nil {
			return err
		}
	}
	if t.AddedPartitions == 0 || !t.Applied {
		return nil
	}
	err = a.growTopic(ctx, name, *t.Partitions, false)
	if err != nil && !t.isEmpty() {
		return fmt.Errorf("changed the settings, but not the partitions: %w", err)
	}
	return err
}

func (a admin) growTopic(ctx context.Context, name string, partitions int32, dryRun bool) error {
	update := a.UpdatePartitions
	if dryRun {
		update = a.ValidateUpdatePartitions
	}
	responses, err := update(ctx, int(partitions), name)
	if err != nil {
		return err
	}
	grown, err := responses.On(name, nil)
	if err == nil {
		err = wire.ErrorFor(wire.Code(grown.Err), &grown.ErrMessage)
	}
	if err != nil {
		return topicError(name, err)
	}
	return nil
}

func (t topicAlteration) write(w io.Writer) error {
	if err := t.configChange.write(w); err != nil || t.Partitions == nil {
		return err
	}
	name, added := printable(t.resource.name), count(t.AddedPartitions, "partition")
	var err error
	switch {
	case t.AddedPartitions == 0:
		_, err = fmt.Fprintf(w, "Topic %s already has %s.\n", name, count(*t.Partitions, "partition"))
	case !t.Applied:
		_, err = fmt.Fprintf(w, "Would add %s to topic %s, making %d.\n", added, name, *t.Partitions)
	default:
		_, err = fmt.Fprintf(w, "Added %s to topic %s, making %d.\n", added, name, *t.Partitions)
	}
	return err
}
