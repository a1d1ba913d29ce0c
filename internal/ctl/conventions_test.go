package ctl

import (
	"regexp"
	"slices"
	"strings"
	"testing"

	"github.com/spf13/cobra"
	"github.com/spf13/pflag"
)

// commands are the leaves of the tree by their paths, but for help, which is cobra's.
func commands() map[string]*cobra.Command {
	all := map[string]*cobra.Command{}
	for _, cmd := range leaves(newRoot()) {
		all[strings.TrimPrefix(cmd.CommandPath(), "kctl ")] = cmd
	}
	delete(all, "help")
	return all
}

func has(cmd *cobra.Command, flag string) bool { return cmd.Flags().Lookup(flag) != nil }

// followsKafka reports whether a flag is spelt as in Kafka's tool, so that its scripts carry over.
func followsKafka(path string, flag *pflag.Flag) bool {
	return path == "storage format" || strings.HasPrefix(path, "topic ") && flag.Name == "config" && flag.Shorthand == ""
}

func TestAFlagHasOneMeaning(t *testing.T) {
	// A list is of the same thing as one item.
	thing := regexp.MustCompile(`^[^\[,]*`)
	type use struct{ path, meaning string }
	first := map[string]use{}
	agree := func(spelling string, u use) {
		if other, seen := first[spelling]; !seen {
			first[spelling] = u
		} else if other.meaning != u.meaning {
			t.Errorf("%s is %q in %s, and %q in %s", spelling, u.meaning, u.path, other.meaning, other.path)
		}
	}
	for path, cmd := range commands() {
		cmd.Flags().VisitAll(func(flag *pflag.Flag) {
			if followsKafka(path, flag) {
				return
			}
			placeholder, _ := pflag.UnquoteUsage(flag)
			agree("--"+flag.Name, use{path, "-" + flag.Shorthand + " " + thing.FindString(placeholder)})
			if flag.Shorthand != "" {
				agree("-"+flag.Shorthand, use{path, flag.Name})
			}
		})
	}
}

func TestFlagsAreDescribedAlike(t *testing.T) {
	for path, cmd := range commands() {
		cmd.Flags().VisitAll(func(flag *pflag.Flag) {
			placeholder, usage := pflag.UnquoteUsage(flag)
			for rule, holds := range map[string]bool{
				"be lower-case words with dashes": regexp.MustCompile(`^[a-z]+(-[a-z]+)*$`).MatchString(flag.Name),
				"have a phrase as its help":       regexp.MustCompile(`^([a-z]|Kafka|ACL).*([^.]|\.\.\.)$`).MatchString(usage),
				"name its value in capitals":      placeholder == "" || regexp.MustCompile(`^[A-Z]`).MatchString(placeholder),
				"say whether it may be repeated":  strings.HasSuffix(usage, "; may be repeated") == (flag.Value.Type() == "stringArray"),
				"show that it takes a list":       !strings.HasSuffix(flag.Value.Type(), "Slice") || strings.HasSuffix(placeholder, ",..."),
				"use demand, not cobra's groups":  len(flag.Annotations) == 0,
			} {
				if !holds {
					t.Errorf("%s --%s should %s", path, flag.Name, rule)
				}
			}
		})
	}
}

func TestCommandsOfferTheSame(t *testing.T) {
	irreversible := []string{"delete", "remove", "abandon", "abort", "cancel", "trim"}
	for path, cmd := range commands() {
		hasNoResult := strings.HasPrefix(path, "completion ") || path == "dev" || path == "console"
		for rule, holds := range map[string]bool{
			"have a short phrase as its summary":    regexp.MustCompile(`^[A-Z].{0,78}[^.]$`).MatchString(cmd.Short),
			"have an example":                       strings.Contains(cmd.Example, "kctl "+path),
			"take --json":                           has(cmd, "json") || hasNoResult,
			"take --timeout and --command-config":   !has(cmd, "bootstrap-server") || has(cmd, "timeout") && has(cmd, commandConfigFlag),
			"take --controller-config":              !has(cmd, "bootstrap-controller") || has(cmd, controllerConfigFlag),
			"need --yes":                            !slices.Contains(irreversible, cmd.Name()) || has(cmd, "yes"),
			"take --yes or --dry-run, and not both": !has(cmd, "yes") || !has(cmd, "dry-run") || has(cmd, "abandon"),
			"be called describe, list or delete":    !slices.Contains([]string{"show", "status", "ls", "rm"}, cmd.Name()),
		} {
			if !holds {
				t.Errorf("%s should %s", path, rule)
			}
		}
	}
}
