package ctl

import (
	"cmp"
	"errors"
	"io"

	"github.com/spf13/cobra"

	"github.com/kontiki-log/kontiki/internal/restore"
)

func metadataConfirmCommand() *cobra.Command {
	var (
		flags            controllerFlags
		all, yes, asJSON bool
	)
	cmd := &cobra.Command{
		Use:   "confirm [TOPIC...]",
		Short: "Let retention and compaction run on restored topics",
		Long: `After a restore, no topic is trimmed or compacted until its settings are confirmed: the backup's may be out of date, and an adopted
topic has none, so the defaults would apply. Without --yes, kctl lists the unconfirmed topics with their own settings. Correct those
and the cluster's defaults with kctl config set, then confirm. Records that the settings do not keep are then deleted.`,
		Example: `  kctl metadata confirm
  kctl metadata confirm orders payments --yes
  kctl metadata confirm --all --yes`,
		RunE: func(cmd *cobra.Command, names []string) error {
			if all && len(names) > 0 || yes && !all && len(names) == 0 {
				return usageError(cmd, errors.New("pass either topics or --all"))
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
					defer invite(cmd, "confirm topics by name or with --all, and delete the records that these settings and the defaults do not keep")
				}
				if asJSON {
					return writeJSON(cmd.OutOrStdout(), map[string]any{"applied": yes, "topics": append([]restore.UnconfirmedTopic{}, topics...)})
				}
				return writeUnconfirmed(cmd.OutOrStdout(), topics)
			})
		},
	}
	flags.addFlags(cmd)
	cmd.Flags().BoolVar(&all, "all", false, "every unconfirmed topic")
	yesFlag(cmd, &yes, "confirm the settings")
	jsonFlag(cmd, &asJSON)
	return cmd
}

func writeUnconfirmed(w io.Writer, topics []restore.UnconfirmedTopic) error {
	if len(topics) == 0 {
		return nil
	}
	rows := table{{"TOPIC", "CONFIG"}}
	for _, t := range topics {
		rows = append(rows, []any{t.Name, cmp.Or(settingList(t.Config), "(the defaults)")})
	}
	return rows.write(w)
}
