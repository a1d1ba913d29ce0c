package ctl

import (
	"errors"
	"io"
	"maps"
	"slices"
	"strings"

	"github.com/spf13/cobra"

	"github.com/kontiki-log/kontiki/internal/restore"
)

func metadataConfirmCommand() *cobra.Command {
	var (
		flags            controllerFlags
		all, yes, asJSON bool
	)
	cmd := &cobra.Command{
		Use:   "confirm [TOPIC...] [--all] [--yes]",
		Short: "Let retention and compaction run on restored topics",
		Long: `After a restore, no topic is trimmed or compacted until its settings are confirmed: the backup's may be out of date, and an adopted
topic has none, so the defaults would apply. Without --yes, kctl lists the unconfirmed topics with their own settings. Correct those
and the cluster's defaults with kctl config set, then confirm. Records that the settings do not keep are then deleted.`,
		Example: `  kctl metadata confirm
  kctl metadata confirm orders payments --yes
  kctl metadata confirm --all --yes`,
		RunE: func(cmd *cobra.Command, names []string) error {
			if all && len(names) > 0 || yes && !all && len(names) == 0 {
				return usageError(cmd, errors.New("give either topics or --all"))
			}
			return flags.withControllers(cmd.Context(), func(c *controllers) error {
				topics, err := askController(cmd.Context(), c, restore.ConfirmTopics, restore.Confirmation{Topics: names, Commit: yes})
				switch {
				case err != nil:
					return err
				case len(topics) == 0:
					cmd.PrintErrln("Nothing is left to confirm.")
				case yes:
					defer cmd.PrintErrf("Confirmed %s.\n", count(len(topics), "topic"))
				default:
					defer cmd.PrintErrln("Nothing was changed. With --yes, records that these settings and the defaults do not keep are deleted.")
				}
				return writeUnconfirmed(cmd.OutOrStdout(), topics, asJSON)
			})
		},
	}
	flags.addFlags(cmd)
	cmd.Flags().BoolVar(&all, "all", false, "every unconfirmed topic")
	cmd.Flags().BoolVarP(&yes, "yes", "y", false, "confirm the settings")
	jsonFlag(cmd, &asJSON)
	return cmd
}

func writeUnconfirmed(w io.Writer, topics []restore.UnconfirmedTopic, asJSON bool) error {
	if asJSON {
		return writeJSON(w, append([]restore.UnconfirmedTopic{}, topics...))
	}
	if len(topics) == 0 {
		return nil
	}
	rows := table{{"TOPIC", "SETTINGS"}}
	for _, t := range topics {
		var settings []string
		for _, name := range slices.Sorted(maps.Keys(t.Config)) {
			settings = append(settings, name+"="+t.Config[name])
		}
		if settings == nil {
			settings = []string{"(the defaults)"}
		}
		rows = append(rows, []any{t.Name, strings.Join(settings, " ")})
	}
	return rows.write(w)
}
