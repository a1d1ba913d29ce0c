package ctl

import (
	"context"
	"io"
	"regexp"
	"strconv"
	"strings"
	"time"

	"github.com/spf13/cobra"
)

// completionTimeout is how long a press of Tab may hold up the shell.
const completionTimeout = 2 * time.Second

// inertWord matches what no shell expands or splits. Any client can choose a group's name or a transactional ID.
var inertWord = regexp.MustCompile(`^[\pL\pN_][\pL\pN_.@:+=/-]*$`)

type candidate struct{ word, about string }

// fromCluster asks the cluster that the line names. A failure offers nothing: there is nowhere to report it.
func fromCluster(list func(context.Context, *cobra.Command, *controllerFlags) ([]candidate, error)) cobra.CompletionFunc {
	return func(cmd *cobra.Command, _ []string, typed string) (offered []cobra.Completion, directive cobra.ShellCompDirective) {
		directive = cobra.ShellCompDirectiveNoFileComp
		flags, f := cmd.Flags(), controllerFlags{connection: connection{timeout: completionTimeout}}
		// Without the flag, the list stays empty and nobody is asked.
		f.bootstrap, _ = flags.GetStringSlice("bootstrap-server")
		if flags.Changed("bootstrap-controller") {
			f.controllers, _ = flags.GetStringSlice("bootstrap-controller")
		}
		if flags.Changed("timeout") {
			f.timeout, _ = flags.GetDuration("timeout")
		}
		if readCredentials(cmd, io.Discard) != nil {
			return nil, directive
		}
		ctx, cancel := context.WithTimeout(cmd.Context(), f.timeout)
		defer cancel()
		candidates, _ := list(ctx, cmd, &f)
		for _, c := range candidates {
			if strings.HasPrefix(c.word, typed) && inertWord.MatchString(c.word) {
				offered = append(offered, cobra.CompletionWithDesc(c.word, c.about))
				if strings.HasSuffix(c.word, "=") {
					directive |= cobra.ShellCompDirectiveNoSpace
				}
			}
		}
		return offered, directive
	}
}

func topicCandidates(ctx context.Context, _ *cobra.Command, f *controllerFlags) (found []candidate, err error) {
	err = f.withAdmin(ctx, func(ctx context.Context, a admin) error {
		topics, err := a.ListTopics(ctx)
		for _, name := range topics.Names() {
			found = append(found, candidate{word: name})
		}
		return err
	})
	return found, err
}

func groupCandidates(ctx context.Context, _ *cobra.Command, f *controllerFlags) (found []candidate, err error) {
	err = f.withAdmin(ctx, func(ctx context.Context, a admin) error {
		groups, err := a.listGroups(ctx, nil, nil)
		for _, g := range groups {
			found = append(found, candidate{word: g.Name})
		}
		return err
	})
	return found, err
}

func transactionCandidates(ctx context.Context, _ *cobra.Command, f *controllerFlags) (found []candidate, err error) {
	err = f.withAdmin(ctx, func(ctx context.Context, a admin) error {
		ids, err := a.listTransactionalIDs(ctx, nil)
		for _, id := range ids {
			found = append(found, candidate{word: id})
		}
		return err
	})
	return found, err
}

// completeNode offers the nodes that a command can act on.
func completeNode(cmd *cobra.Command, args []string, typed string) ([]cobra.Completion, cobra.ShellCompDirective) {
	role := map[string]string{"kctl quorum remove": "controller", "kctl node remove": "broker", "kctl node drain": "broker",
		"kctl node cordon": "broker", "kctl node uncordon": "broker"}
	return nodesOfRole(role[cmd.CommandPath()])(cmd, args, typed)
}

// nodesOfRole offers every node if role is empty.
func nodesOfRole(role string) cobra.CompletionFunc {
	return fromCluster(func(ctx context.Context, _ *cobra.Command, f *controllerFlags) (found []candidate, err error) {
		err = f.withControllers(ctx, func(c *controllers) error {
			nodes, err := c.nodes(ctx)
			for _, n := range nodes.Nodes {
				about := n.Role
				if inertWord.MatchString(n.Host) {
					about += " on " + n.Host
				}
				if strings.Contains(n.Role, role) {
					found = append(found, candidate{strconv.Itoa(int(n.ID)), about})
				}
			}
			return err
		})
		return found, err
	})
}

func settingCandidates(ctx context.Context, cmd *cobra.Command, f *controllerFlags) (found []candidate, err error) {
	var whose resourceFlags
	whose.topic, _ = cmd.Flags().GetString("topic")
	whose.group, _ = cmd.Flags().GetString("group")
	whose.broker, _ = cmd.Flags().GetInt32("broker")
	whose.logger, _ = cmd.Flags().GetInt32("broker-logger")
	r, err := whose.resource(cmd)
	if err != nil {
		return nil, err
	}
	suffix := ""
	if strings.Contains(cmd.Use, "NAME=VALUE") {
		suffix = "="
	}
	err = f.withAdmin(ctx, func(ctx context.Context, a admin) error {
		settings, err := a.describeConfig(ctx, r)
		for _, s := range settings {
			found = append(found, candidate{word: s.Name + suffix})
		}
		return err
	})
	return found, err
}
