package ctl

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"io"
	"math"
	"slices"
	"strconv"
	"strings"

	"github.com/spf13/cobra"
	"github.com/twmb/franz-go/pkg/kmsg"
)

const resourceHelp = `RESOURCE is one of --topic, --group, --broker, --cluster and --broker-logger.`

func configCommand() *cobra.Command {
	cmd := noun("config", "Show and change the settings of topics, groups and brokers",
		configGetCommand(), configSetCommand(), configUnsetCommand())
	cmd.Aliases = []string{"configs"}
	return cmd
}

// resourceFlags are the flags that say whose settings are meant.
type resourceFlags struct {
	topic, group   string
	broker, logger int32
}

func (f *resourceFlags) addFlags(cmd *cobra.Command) {
	flags := cmd.Flags()
	flags.StringVarP(&f.topic, "topic", "t", "", "the settings of this `TOPIC`")
	flags.StringVarP(&f.group, "group", "g", "", "the settings of this `GROUP`")
	flags.Int32Var(&f.broker, "broker", 0, "the settings of the broker with this `ID`")
	flags.Bool("cluster", false, "the defaults for every broker")
	flags.Int32Var(&f.logger, "broker-logger", 0, "the log levels of the broker with this `ID`, which last until it restarts")
}

func (f *resourceFlags) resource(cmd *cobra.Command) (resource, error) {
	flag, err := oneFlagOf(cmd, "topic", "group", "broker", "cluster", "broker-logger")
	return map[string]resource{
		"topic":         {kmsg.ConfigResourceTypeTopic, f.topic},
		"group":         {kmsg.ConfigResourceTypeGroupConfig, f.group},
		"broker":        {kmsg.ConfigResourceTypeBroker, strconv.Itoa(int(f.broker))},
		"cluster":       {kmsg.ConfigResourceTypeBroker, ""},
		"broker-logger": {kmsg.ConfigResourceTypeBrokerLogger, strconv.Itoa(int(f.logger))},
	}[flag], err
}

func configGetCommand() *cobra.Command {
	var (
		conn        connection
		whose       resourceFlags
		all, asJSON bool
	)
	cmd := &cobra.Command{
		Use:   "get RESOURCE [NAME...]",
		Short: "Show settings and where their values come from",
		Long: `Show the named settings, or else all that do not come from the built-in defaults.

` + resourceHelp + ` SOURCE is the first of these that gives a
value: the topic or group itself, the broker, the cluster, the broker's properties file, the default. The cluster has only
the settings that were set for it.`,
		Example: `  kctl config get --topic orders
  kctl config get --broker 1 --all
  kctl config get --topic orders retention.ms --json | jq -r '.[0].value'`,
	}
	whose.addFlags(cmd)
	cmd.Flags().BoolVar(&all, "all", false, "show the settings that are at their defaults too")
	jsonFlag(cmd, &asJSON)
	conn.addFlags(cmd, defaultTimeout)

	cmd.RunE = func(cmd *cobra.Command, names []string) error {
		r, err := whose.resource(cmd)
		if err != nil {
			return err
		}
		return conn.withAdmin(cmd.Context(), func(ctx context.Context, a admin) error {
			settings, err := a.describeConfig(ctx, r)
			switch {
			case err != nil:
			case len(names) > 0:
				settings, err = pickSettings(r, settings, names)
			case !all:
				settings = slices.DeleteFunc(settings, func(s settingState) bool { return s.Source == defaultSource })
			}
			switch {
			case err != nil:
				return err
			case asJSON:
				return writeJSON(cmd.OutOrStdout(), settings)
			}
			return writeSettings(cmd.OutOrStdout(), settings)
		})
	}
	return cmd
}

func pickSettings(r resource, settings []settingState, names []string) ([]settingState, error) {
	picked, failures := make([]settingState, len(names)), make([]error, len(names))
	for i, name := range names {
		picked[i], failures[i] = findSetting(r, settings, strings.TrimSpace(name))
	}
	return picked, errors.Join(failures...)
}

// writeSettings puts the value last, since one long list would push a later column off the screen.
func writeSettings(w io.Writer, settings []settingState) error {
	rows := table{{"NAME", "SOURCE", "VALUE"}}
	for _, s := range settings {
		value := cmp.Or(fmt.Sprint(orAbsent(s.Value)), `""`)
		if s.Sensitive {
			value = "(hidden)"
		}
		rows = append(rows, []any{s.Name, s.Source, value})
	}
	return rows.write(w)
}

func configSetCommand() *cobra.Command {
	return changingConfig(&cobra.Command{
		Use:   "set RESOURCE NAME=VALUE...",
		Short: "Change settings",
		Long: `Change settings, with no restart. If one is refused, none is changed.

` + resourceHelp,
		Example: `  kctl config set --topic orders retention.ms=86400000 cleanup.policy=compact,delete
  kctl config set --cluster log.retention.ms=259200000 --dry-run
  kctl config set --group billing consumer.session.timeout.ms=50000
  kctl config set --broker-logger 1 root=DEBUG`,
	}, func(args []string) ([]assignment, []string, error) {
		set, err := parseAssignments("setting", args)
		return set, nil, err
	})
}

func configUnsetCommand() *cobra.Command {
	return changingConfig(&cobra.Command{
		Use:   "unset RESOURCE NAME...",
		Short: "Return settings to their defaults",
		Long: `Remove settings, so that the next source gives their values. If one is refused, none is removed.

` + resourceHelp,
		Example: `  kctl config unset --topic orders retention.ms cleanup.policy`,
	}, func(args []string) ([]assignment, []string, error) {
		if i := slices.IndexFunc(args, func(arg string) bool { return strings.Contains(arg, "=") }); i >= 0 {
			return nil, nil, fmt.Errorf("setting %q: want a name without a value", args[i])
		}
		return nil, args, nil
	})
}

// changingConfig completes a command whose arguments are settings to set or unset.
func changingConfig(cmd *cobra.Command, parse func(args []string) (set []assignment, unset []string, err error)) *cobra.Command {
	var (
		conn           connection
		whose          resourceFlags
		dryRun, asJSON bool
	)
	whose.addFlags(cmd)
	dryRunFlag(cmd, &dryRun)
	jsonFlag(cmd, &asJSON)
	conn.addFlags(cmd, defaultTimeout)

	cmd.Args = operands(1, math.MaxInt)
	cmd.RunE = func(cmd *cobra.Command, args []string) error {
		r, err := whose.resource(cmd)
		if err != nil {
			return err
		}
		set, unset, err := parse(args)
		if err != nil {
			return err
		}
		change := newConfigChange(r, set, unset, dryRun)
		return conn.withAdmin(cmd.Context(), func(ctx context.Context, a admin) error {
			if err := a.changeConfig(ctx, change); err != nil {
				return err
			}
			if asJSON {
				return writeJSON(cmd.OutOrStdout(), change)
			}
			return change.write(cmd.OutOrStdout())
		})
	}
	return cmd
}

func (c configChange) write(w io.Writer) error {
	set, unset := "Set", "Unset"
	if !c.Applied {
		set, unset = "Would set", "Would unset"
	}
	var lines table
	if len(c.Set) > 0 {
		lines = append(lines, []any{fmt.Sprintf("%s %s for %v.", set, strings.Join(c.Set, ", "), c.resource)})
	}
	if len(c.Unset) > 0 {
		lines = append(lines, []any{fmt.Sprintf("%s %s for %v.", unset, strings.Join(c.Unset, ", "), c.resource)})
	}
	return lines.write(w)
}
