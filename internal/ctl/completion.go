package ctl

import (
	"io"
	"slices"
	"strings"

	"github.com/spf13/cobra"
	"github.com/spf13/pflag"
)

func completionCommand() *cobra.Command {
	return noun("completion", "Print a shell's completion script",
		completionScriptCommand("bash", "~/.local/share/bash-completion/completions/kctl", "It needs the bash-completion package.",
			func(root *cobra.Command, w io.Writer) error { return root.GenBashCompletionV2(w, true) }),
		completionScriptCommand("zsh", `"${fpath[1]}/_kctl"`, "It needs compinit in ~/.zshrc.", (*cobra.Command).GenZshCompletion),
		completionScriptCommand("fish", "~/.config/fish/completions/kctl.fish", "New shells load it by themselves.",
			func(root *cobra.Command, w io.Writer) error { return root.GenFishCompletion(w, true) }))
}

func completionScriptCommand(shell, path, remark string, generate func(*cobra.Command, io.Writer) error) *cobra.Command {
	return &cobra.Command{
		Use:   shell,
		Short: "Print the completion script for " + shell,
		Long: "Print the completion script for " + shell + ", which the packages install. " + remark + `

Topics, groups, transactional IDs, nodes and settings come from the cluster that the line names so far, if it answers within ` + completionTimeout.String() + ".",
		Example: "  kctl completion " + shell + " > " + path,
		Args:    operands(0, 0),
		RunE:    func(cmd *cobra.Command, _ []string) error { return generate(cmd.Root(), cmd.OutOrStdout()) },
	}
}

// placeholders says how to complete the words in capitals of a usage line or a flag's help.
var placeholders = map[string]cobra.CompletionFunc{
	"TOPIC":                 fromCluster(topicCandidates),
	"TOPIC[:PARTITION,...]": fromCluster(topicCandidates),
	"GROUP":                 fromCluster(groupCandidates),
	"TRANSACTIONAL-ID":      fromCluster(transactionCandidates),
	"ID":                    completeNode,
	"RESOURCE":              fromCluster(settingCandidates),
	"FILE":                  cobra.FixedCompletions(nil, cobra.ShellCompDirectiveDefault),
}

// flagCompletions is by the flag's name, and comes before placeholders.
var flagCompletions = map[string]cobra.CompletionFunc{
	"acks":            choices("all", "1", "0"),
	"broker":          nodesOfRole("broker"),
	"broker-logger":   nodesOfRole("broker"),
	"cluster-id":      cobra.NoFileCompletions,
	"directory-id":    cobra.NoFileCompletions,
	"compression":     choices("none", "gzip", "snappy", "lz4", "zstd"),
	"dir":             cobra.FixedCompletions(nil, cobra.ShellCompDirectiveFilterDirs),
	"group-protocol":  choices(groupTypes...),
	"isolation-level": choices(isolationLevels...),
	"offset":          choices("earliest", "latest"),
	"state":           choices(groupStates...),
	"type":            choices(groupTypes...),
}

func choices(words ...string) cobra.CompletionFunc {
	return cobra.FixedCompletions(words, cobra.ShellCompDirectiveNoFileComp)
}

// addCompletions derives what to complete from the help of cmd and of all beneath it, so
// that a new command needs no code for it.
func addCompletions(cmd *cobra.Command) {
	for _, child := range cmd.Commands() {
		addCompletions(child)
	}
	if cmd.ValidArgsFunction == nil && !cmd.HasSubCommands() {
		cmd.ValidArgsFunction = completeOperand
	}
	cmd.Flags().VisitAll(func(flag *pflag.Flag) {
		complete, ok := flagCompletions[flag.Name]
		if !ok {
			placeholder, _ := pflag.UnquoteUsage(flag)
			complete = completionOf(placeholder)
		}
		_ = cmd.RegisterFlagCompletionFunc(flag.Name, complete) // It fails if the command has chosen for itself.
	})
}

func completionOf(placeholder string) cobra.CompletionFunc {
	if complete, ok := placeholders[placeholder]; ok {
		return complete
	}
	return cobra.NoFileCompletions
}

// completeOperand goes by the first word after the verb, as in "delete TOPIC...".
func completeOperand(cmd *cobra.Command, args []string, typed string) ([]cobra.Completion, cobra.ShellCompDirective) {
	_, usage, _ := strings.Cut(cmd.Use, " ")
	first, _, _ := strings.Cut(usage, " ")
	placeholder, repeats := strings.CutSuffix(strings.Trim(first, "[]"), "...")
	// What is created or added is not listed yet. Any number of settings follow the flag that RESOURCE stands for.
	if cmd.Name() == "create" || cmd.Name() == "add" || len(args) > 0 && !repeats && placeholder != "RESOURCE" {
		return nil, cobra.ShellCompDirectiveNoFileComp
	}
	found, directive := completionOf(placeholder)(cmd, args, typed)
	return slices.DeleteFunc(found, func(c cobra.Completion) bool {
		word, _, _ := strings.Cut(c, "\t")
		return slices.Contains(args, word)
	}), directive
}
