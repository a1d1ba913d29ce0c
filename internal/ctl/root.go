package ctl

import (
	"context"
	"fmt"
	"io"
	"strings"

	"github.com/spf13/cobra"
	"github.com/spf13/pflag"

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
	root.SetFlagErrorFunc(flagError)
	root.InitDefaultHelpCmd()
	help, _, _ := root.Find([]string{"help"})
	help.Short, help.Long, help.Example = "Show a command's help, as --help does", "", "  kctl help topic create"
	addCompletions(root)
	hideEmptyLists(root)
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

// hideEmptyLists keeps "(default [])" out of the help of cmd and of all beneath it.
func hideEmptyLists(cmd *cobra.Command) {
	for _, child := range cmd.Commands() {
		hideEmptyLists(child)
	}
	cmd.Flags().VisitAll(func(flag *pflag.Flag) {
		if flag.Value.Type() == "int32Slice" && flag.DefValue == "[]" {
			flag.DefValue = ""
		}
	})
}
