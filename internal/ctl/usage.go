package ctl

import (
	"cmp"
	"errors"
	"fmt"
	"slices"
	"strings"

	"github.com/agnivade/levenshtein"
	"github.com/spf13/cobra"
	"github.com/spf13/pflag"
)

// mostTypos is how far a mistyped name may be from the one that is suggested for it.
const mostTypos = 3

// synonyms are the verbs that other tools use for the same act.
var synonyms = [][]string{
	{"describe", "show", "get", "info", "status"}, {"list", "ls", "moves"}, {"create", "add", "set"}, {"delete", "remove", "rm", "unset"},
}

func usageError(cmd *cobra.Command, err error) error {
	return fmt.Errorf("%w; see `%s --help`", err, cmd.CommandPath())
}

func refuseUnknownVerb(cmd *cobra.Command, args []string) error {
	if len(args) == 0 {
		return nil
	}
	if meant := commandMeant(cmd, args[0]); meant != "" {
		return fmt.Errorf("unknown command %q; did you mean `%s`?", args[0], meant)
	}
	return usageError(cmd, fmt.Errorf("unknown command %q", args[0]))
}

// commandMeant is what a word that is none of the noun's verbs is likely to stand for, or "".
func commandMeant(noun *cobra.Command, word string) string {
	if word == "version" && !noun.HasParent() {
		return "kctl --version"
	}
	var deeper []string
	for _, child := range noun.Commands() {
		if slices.ContainsFunc(synonyms, func(same []string) bool { return slices.Contains(same, word) && slices.Contains(same, child.Name()) }) {
			return child.CommandPath()
		}
		for _, grandchild := range child.Commands() {
			if grandchild.Name() == word {
				deeper = append(deeper, grandchild.CommandPath())
			}
		}
	}
	if len(deeper) == 1 {
		return deeper[0]
	}
	if near := noun.SuggestionsFor(word); len(near) > 0 {
		return noun.CommandPath() + " " + near[0]
	}
	return ""
}

// wantedByType says what a flag of each of pflag's types takes.
var wantedByType = map[string]string{
	"bool": "true or false", "duration": "a length of time with its unit, as in 30s or 5m",
	"int": "a whole number", "int16": "a whole number up to 32767", "int32": "a whole number up to 2147483647", "int64": "a whole number",
	"int32Slice": "whole numbers with commas between, as in 1,2,3",
}

// flagError words pflag's refusals as kctl's own are worded.
func flagError(cmd *cobra.Command, err error) error {
	if cmd.HasSubCommands() {
		return misplacedFlag(cmd, err)
	}
	if invalid, ok := errors.AsType[*pflag.InvalidValueError](err); ok {
		cause := invalid.Unwrap().Error()
		if wanted, ok := wantedByType[invalid.GetFlag().Value.Type()]; ok {
			cause = "want " + wanted
		}
		return fmt.Errorf("--%s %q: %s", invalid.GetFlag().Name, invalid.GetValue(), cause)
	}
	if bare, ok := errors.AsType[*pflag.ValueRequiredError](err); ok {
		return usageError(cmd, fmt.Errorf("--%s needs a value", bare.GetFlag().Name))
	}
	if stranger, ok := errors.AsType[*pflag.NotExistError](err); ok {
		return unknownFlag(cmd, stranger)
	}
	return usageError(cmd, err)
}

// misplacedFlag is for a noun. Flags belong to verbs, so the fault to name is the verb that is misspelt or missing.
func misplacedFlag(noun *cobra.Command, err error) error {
	if err := refuseUnknownVerb(noun, noun.Flags().Args()); err != nil {
		return err
	}
	var verbs []string
	for _, verb := range noun.Commands() {
		// Kafka's tools take their verbs as flags.
		if stranger, ok := errors.AsType[*pflag.NotExistError](err); ok && stranger.GetSpecifiedName() == verb.Name() {
			return fmt.Errorf("unknown flag --%s; did you mean `%s`?", verb.Name(), verb.CommandPath())
		}
		verbs = append(verbs, verb.Name())
	}
	return usageError(noun, fmt.Errorf("a command is missing or misspelt: want %s", alternatives(verbs)))
}

// unknownFlag shows the flag's name alone, since what follows it may be a password.
func unknownFlag(cmd *cobra.Command, stranger *pflag.NotExistError) error {
	name := stranger.GetSpecifiedName()
	if stranger.GetSpecifiedShortnames() != "" {
		return usageError(cmd, fmt.Errorf("unknown flag -%s", name))
	}
	if _, operands, _ := strings.Cut(cmd.Use, " "); strings.HasPrefix(strings.TrimPrefix(operands, "["), strings.ToUpper(name)) {
		return fmt.Errorf("unknown flag --%s: give its value as an argument; usage: %s", name, cmd.UseLine())
	}
	nearest, typos := "", min(mostTypos, len(name)/2)+1
	cmd.Flags().VisitAll(func(flag *pflag.Flag) {
		if distance := levenshtein.ComputeDistance(name, flag.Name); distance < typos {
			nearest, typos = flag.Name, distance
		} else if nearest == "" && strings.HasSuffix(flag.Name, "-"+name) {
			nearest = flag.Name
		}
	})
	if nearest != "" {
		return fmt.Errorf("unknown flag --%s; did you mean --%s?", name, nearest)
	}
	return usageError(cmd, fmt.Errorf("unknown flag --%s", name))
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

// given returns those of the flags that are on the command line, with their dashes. A switch that is set to false is not.
func given(cmd *cobra.Command, flags ...string) (spelt []string) {
	for _, flag := range flags {
		if f := cmd.Flags().Lookup(flag); f.Changed && (f.Value.Type() != "bool" || f.Value.String() == "true") {
			spelt = append(spelt, "--"+flag)
		}
	}
	return spelt
}

func atMostOne(cmd *cobra.Command, flags []string) error {
	if spelt := given(cmd, flags...); len(spelt) > 1 {
		return fmt.Errorf("%s does not go with %s; pass one of them", spelt[0], spelt[1])
	}
	return nil
}

func atLeastOne(cmd *cobra.Command, flags []string) error {
	switch {
	case len(given(cmd, flags...)) > 0:
		return nil
	case len(flags) == 1:
		return usageError(cmd, fmt.Errorf("--%s is missing", flags[0]))
	}
	spelt := make([]string, len(flags))
	for i, flag := range flags {
		spelt[i] = "--" + flag
	}
	return fmt.Errorf("pass one of %s", alternatives(spelt))
}

// oneFlagOf returns which of the flags was given, and fails unless just one was.
func oneFlagOf(cmd *cobra.Command, flags ...string) (string, error) {
	if err := cmp.Or(atLeastOne(cmd, flags), atMostOne(cmd, flags)); err != nil {
		return "", err
	}
	return strings.TrimPrefix(given(cmd, flags...)[0], "--"), nil
}

// demand holds the flags to a rule before cmd runs. Cobra's flag groups would refuse in words that no other error has.
func demand(cmd *cobra.Command, rule func(*cobra.Command, []string) error, flags ...string) {
	earlier := cmd.PreRunE
	cmd.PreRunE = func(cmd *cobra.Command, args []string) error {
		if earlier != nil {
			if err := earlier(cmd, args); err != nil {
				return err
			}
		}
		return rule(cmd, flags)
	}
}
