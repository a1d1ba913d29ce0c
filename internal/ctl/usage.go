package ctl

import (
	"fmt"

	"github.com/spf13/cobra"
)

func refuseUnknownVerb(cmd *cobra.Command, args []string) error {
	if len(args) == 0 {
		return nil
	}
	if near := cmd.SuggestionsFor(args[0]); len(near) > 0 {
		return fmt.Errorf("unknown command %q; did you mean `%s %s`?", args[0], cmd.CommandPath(), near[0])
	}
	return usageError(cmd, fmt.Errorf("unknown command %q", args[0]))
}

func usageError(cmd *cobra.Command, err error) error {
	return fmt.Errorf("%w; see `%s --help`", err, cmd.CommandPath())
}

// operands accepts from least to most arguments, and shows the usage otherwise.
func operands(least, most int) cobra.PositionalArgs {
	return func(cmd *cobra.Command, args []string) error {
		switch {
		case len(args) < least:
			return fmt.Errorf("an argument is missing; usage: %s", cmd.UseLine())
		case len(args) > most:
			return fmt.Errorf("unexpected argument %q; usage: %s", args[most], cmd.UseLine())
		}
		return nil
	}
}

// oneFlagOf returns which of the flags was given, and fails unless just one was.
func oneFlagOf(cmd *cobra.Command, flags ...string) (string, error) {
	var given, spelt []string
	for _, flag := range flags {
		if f := cmd.Flags().Lookup(flag); f.Changed && (f.Value.Type() != "bool" || f.Value.String() == "true") {
			given = append(given, flag)
		}
		spelt = append(spelt, "--"+flag)
	}
	switch len(given) {
	case 0:
		return "", fmt.Errorf("pass one of %s", alternatives(spelt))
	case 1:
		return given[0], nil
	}
	return "", fmt.Errorf("--%s does not go with --%s; pass one of them", given[0], given[1])
}
