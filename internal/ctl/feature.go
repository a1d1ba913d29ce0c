package ctl

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"maps"
	"slices"
	"strings"

	"github.com/spf13/cobra"
	"github.com/twmb/franz-go/pkg/kmsg"

	"github.com/kontiki-log/kontiki/internal/config"
	"github.com/kontiki-log/kontiki/internal/wire"
)

// The upgrade types of UpdateFeatures (KIP-778) that kctl sends.
const (
	featureUpgrade       int8 = 1
	featureSafeDowngrade int8 = 2
)

func featureCommand() *cobra.Command {
	return noun("feature", "Show and change the feature levels that let two releases run side by side",
		featureListCommand(), featureUpgradeCommand(), featureDowngradeCommand())
}

func featureListCommand() *cobra.Command {
	var (
		flags  controllerFlags
		asJSON bool
	)
	cmd := &cobra.Command{
		Use:   "list",
		Short: "Show each feature's level, and which nodes hold it back",
		Long: `Show each feature's level in force. SUPPORTED is the levels at which every node can run, NEWEST the highest that any
node supports, and HELD-BACK-BY the nodes that do not support that one. A broker that is down counts as it last registered.`,
		Example: `  kctl feature list`,
		Args:    operands(0, 0),
	}
	flags.addFlags(cmd)
	jsonFlag(cmd, &asJSON)
	cmd.RunE = func(cmd *cobra.Command, _ []string) error {
		return flags.withControllers(cmd.Context(), func(c *controllers) error {
			state, err := askController(cmd.Context(), c, wire.DescribeFeatures, struct{}{})
			if err != nil {
				return err
			}
			if asJSON {
				return writeJSON(cmd.OutOrStdout(), state)
			}
			for _, id := range state.SilentControllers {
				warn(cmd.ErrOrStderr(), "controller %d does not answer, and no level can be raised until it does", id)
			}
			rows := table{{"FEATURE", "LEVEL", "SUPPORTED", "NEWEST", "HELD-BACK-BY"}}
			for _, f := range state.Features {
				rows = append(rows, []any{f.Name, f.Level, fmt.Sprintf("%d-%d", f.Min, f.Max), f.Newest, cmp.Or(strings.Join(f.HeldBackBy, ", "), absent)})
			}
			return rows.write(cmd.OutOrStdout())
		})
	}
	return cmd
}

func featureUpgradeCommand() *cobra.Command {
	var (
		update      = featureUpdate{kind: featureUpgrade}
		all, dryRun bool
	)
	cmd := &cobra.Command{
		Use:   "upgrade (--all | FEATURE=LEVEL...)",
		Short: "Raise feature levels, once every node supports them",
		Long: `Raise feature levels, all together or not at all. The controller refuses, and names the nodes, unless every registered
broker and every controller supports them.

From then on, a release that lacks a level cannot join the cluster. kontiki.metadata.version can never be lowered again.`,
		Example: `  kctl feature upgrade --all
  kctl feature upgrade group.version=1 --dry-run`,
	}
	update.addFlags(cmd)
	cmd.Flags().BoolVar(&all, "all", false, "raise every feature to the highest level that any node supports")
	dryRunFlag(cmd, &dryRun)
	cmd.RunE = func(cmd *cobra.Command, args []string) error {
		wanted, err := config.ParseLevels(strings.Join(args, ","))
		if err != nil {
			return err
		}
		if all == (len(wanted) > 0) {
			return usageError(cmd, errors.New("pass either --all or FEATURE=LEVEL"))
		}
		return update.run(cmd, wanted, !dryRun)
	}
	return cmd
}

func featureDowngradeCommand() *cobra.Command {
	var (
		update = featureUpdate{kind: featureSafeDowngrade}
		yes    bool
	)
	cmd := &cobra.Command{
		Use:   "downgrade FEATURE=LEVEL...",
		Short: "Lower feature levels, or turn features off with level 0",
		Long: `Lower feature levels, all together or not at all. Clients that depend on a level fail once it is gone: at group.version=0,
those with group.protocol=consumer. No data is deleted. Without --yes, kctl only checks.`,
		Example: `  kctl feature downgrade group.version=0 --yes`,
	}
	update.addFlags(cmd)
	yesFlag(cmd, &yes, "lower the levels")
	cmd.RunE = func(cmd *cobra.Command, args []string) error {
		wanted, err := config.ParseLevels(strings.Join(args, ","))
		if err != nil {
			return err
		}
		if len(wanted) == 0 {
			return usageError(cmd, errors.New("name a feature and its new level"))
		}
		if err = update.run(cmd, wanted, yes); err == nil && !yes {
			invite(cmd, "lower the levels, after which clients that depend on the present ones fail")
		}
		return err
	}
	return cmd
}

// featureUpdate is what upgrade and downgrade share.
type featureUpdate struct {
	controllerFlags
	kind   int8
	asJSON bool
}

func (u *featureUpdate) addFlags(cmd *cobra.Command) {
	u.controllerFlags.addFlags(cmd)
	jsonFlag(cmd, &u.asJSON)
}

// levelChanges is the JSON of upgrade and downgrade.
type levelChanges struct {
	Applied bool          `json:"applied"`
	Changes []levelChange `json:"changes"`
}

type levelChange struct {
	Feature string `json:"feature"`
	From    int16  `json:"from"`
	To      int16  `json:"to"`
}

// run takes no wanted levels to mean the newest of all features.
func (u *featureUpdate) run(cmd *cobra.Command, wanted map[string]int16, apply bool) error {
	return u.withControllers(cmd.Context(), func(c *controllers) error {
		state, err := askController(cmd.Context(), c, wire.DescribeFeatures, struct{}{})
		if err != nil {
			return err
		}
		all, result := len(wanted) == 0, levelChanges{Applied: apply, Changes: []levelChange{}}
		for _, f := range state.Features {
			if all && f.Newest > f.Level {
				wanted[f.Name] = f.Newest
			}
			if level, ok := wanted[f.Name]; ok && level != f.Level {
				result.Changes = append(result.Changes, levelChange{f.Name, f.Level, level})
			}
		}
		if err := u.send(cmd.Context(), c, wanted, apply); err != nil {
			return err
		}
		if u.asJSON {
			return writeJSON(cmd.OutOrStdout(), result)
		}
		return result.describe().write(cmd.OutOrStdout())
	})
}

func (u *featureUpdate) send(ctx context.Context, c *controllers, wanted map[string]int16, apply bool) error {
	req := kmsg.NewPtrUpdateFeaturesRequest()
	req.ValidateOnly = !apply
	for _, name := range slices.Sorted(maps.Keys(wanted)) {
		req.FeatureUpdates = append(req.FeatureUpdates, kmsg.UpdateFeaturesRequestFeatureUpdate{Feature: name, MaxVersionLevel: wanted[name], UpgradeType: u.kind})
	}
	ctx, cancel := context.WithTimeout(ctx, c.conn.timeout)
	defer cancel()
	answer, err := c.Do(ctx, req)
	if err != nil {
		return err
	}
	resp := answer.(*kmsg.UpdateFeaturesResponse)
	return wire.ErrorFor(resp.ErrorCode, resp.ErrorMessage)
}

func (l levelChanges) describe() (lines table) {
	for _, change := range l.Changes {
		verb := "can go"
		if l.Applied {
			verb = "went"
		}
		lines = append(lines, []any{fmt.Sprintf("%s %s from %d to %d.", change.Feature, verb, change.From, change.To)})
	}
	if lines == nil {
		return table{{"No level needs to change."}}
	}
	return lines
}
