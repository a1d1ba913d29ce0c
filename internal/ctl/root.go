package ctl

import (
	"context"
	"fmt"
	"io"
	"slices"
	"strings"

	"github.com/spf13/cobra"

	"github.com/kontiki-log/kontiki/internal/config"
	"github.com/kontiki-log/kontiki/internal/daemon"
)

// Main runs kctl with the arguments that follow the program's name and returns
// its exit status. The end of ctx is the user's request to stop.
func Main(ctx context.Context, args []string, stdin io.Reader, stdout, stderr io.Writer) int {
	root := newRoot()
	root.SetArgs(args)
	root.SetIn(stdin)
	root.SetOut(stdout)
	root.SetErr(stderr)
	if err := root.ExecuteContext(ctx); err != nil {
		if isDenial(err) {
			err = fmt.Errorf("%w%s", err, askForRights)
		}
		fmt.Fprintln(stderr, "kctl:", printable(strings.ReplaceAll(err.Error(), "\n", "; ")))
		return 1
	}
	return 0
}

func newRoot() *cobra.Command {
	root := noun("kctl", "Run, use and inspect a Kontiki cluster",
		doctorCommand(), completionCommand(),
		devCommand(), consoleCommand(), storageCommand(), topicCommand(), partitionCommand(), produceCommand(), consumeCommand(),
		groupCommand(), txnCommand(), configCommand(), nodeCommand(), clusterCommand(), quorumCommand(), logCommand(), debugCommand(),
		metadataCommand(), featureCommand(), diskCommand(), aclCommand(), userCommand(), quotaCommand())
	root.Version = daemon.Version()
	root.SetVersionTemplate("kctl {{.Version}}\n") // As the servers print theirs.
	root.PersistentPreRunE = func(cmd *cobra.Command, _ []string) error { return readCredentials(cmd, cmd.ErrOrStderr()) }
	root.SilenceErrors = true
	root.SilenceUsage = true
	root.SetFlagErrorFunc(usageError)
	root.InitDefaultHelpCmd()
	help, _, _ := root.Find([]string{"help"})
	help.Short, help.Long, help.Example = "Show a command's help, as --help does", "", "  kctl help topic create"
	addCompletions(root)
	return root
}

// noun groups verbs, and shows the first example of each. Unlike a bare cobra
// group it fails on an unknown verb, so that a typo cannot pass in a script.
func noun(name, short string, verbs ...*cobra.Command) *cobra.Command {
	cmd := &cobra.Command{
		Use:                        name,
		Short:                      short,
		SuggestionsMinimumDistance: 2,
		Args:                       refuseUnknownVerb,
		RunE:                       func(cmd *cobra.Command, _ []string) error { return cmd.Help() },
		// The flags belong to the verb, so a misspelt verb is the fault to name.
		FParseErrWhitelist: cobra.FParseErrWhitelist{UnknownFlags: true},
	}
	var examples []string
	for _, verb := range verbs {
		first, _, _ := strings.Cut(verb.Example, "\n")
		examples = append(examples, first)
	}
	cmd.Example = strings.Join(examples, "\n")
	cmd.AddCommand(verbs...)
	return cmd
}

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

// assignment is an argument of the form name=value.
type assignment struct{ name, value string }

func parseAssignments(what string, texts []string) ([]assignment, error) {
	parsed := make([]assignment, len(texts))
	for i, text := range texts {
		name, value, found := strings.Cut(text, "=")
		if name = strings.TrimSpace(name); !found || name == "" {
			return nil, fmt.Errorf("%s %q: want name=value", what, config.NameOnly(text))
		}
		parsed[i] = assignment{name, value}
	}
	return parsed, nil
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

// choose returns the choice that a flag's value names in any letter case.
func choose(flag, value string, choices []string) (string, error) {
	i := slices.IndexFunc(choices, func(choice string) bool { return strings.EqualFold(choice, strings.TrimSpace(value)) })
	if i < 0 {
		return "", fmt.Errorf("--%s %q: want %s", flag, value, alternatives(choices))
	}
	return choices[i], nil
}

// chooseEach replaces each value with its choice.
func chooseEach(flag string, values, choices []string) (err error) {
	for i := 0; i < len(values) && err == nil; i++ {
		values[i], err = choose(flag, values[i], choices)
	}
	return err
}
