package ctl

import (
	"flag"
	"fmt"
	"os"
	"strings"
	"testing"

	"github.com/google/go-cmp/cmp"
	"github.com/spf13/cobra"
)

var update = flag.Bool("update", false, "rewrite docs/kctl.md")

const referencePath = "../../docs/kctl.md"

const referenceHead = `# kctl

<!-- Generated from the help of each command by: go test ./internal/ctl -run Reference -update -->

'kctl' runs, uses and inspects a cluster. It prints tables for people and, with '--json', JSON for scripts. On failure
it prints one line on standard error and exits with status 1.

Commands that talk to a cluster try every '--bootstrap-server' address at once. They fail at once if all refuse the
connection, and within '--timeout' if none answers.

For a secured cluster, '--command-config' takes the properties file of a Java client, and reads its 'security.protocol',
'ssl.*', 'sasl.*' and 'config.providers'. Some commands also talk to the controllers: where their listener needs other
settings, give those with '--controller-config'. See [security.md](security.md).

| in every command | |
|---|---|
| Flags | A name or a letter has one meaning throughout, except where 'storage format' and '--config' on topics follow the tools of Kafka. |
| '--yes' | A change that cannot be undone needs it. Without it, 'kctl' checks and shows the change, says 'Nothing was changed', and exits with 0 unless it would be refused. |
| '--dry-run' | The same, for a change that can be undone and so is made at once. |
| Tables | Sizes have binary units, times are in UTC, and '-' is a cell with no value. Remarks and warnings go to standard error. |
| JSON | One value on one line; a command that reports as it goes prints one a line. Keys are in camel case. Sizes are in bytes, a key that ends in 'Ms' is a length of time, and a 'timestamp' is in milliseconds since 1970. With '--yes' or '--dry-run' on offer, 'applied' is false if nothing was changed. |

| command | does |
|---|---|
`

func leaves(cmd *cobra.Command) []*cobra.Command {
	if !cmd.HasSubCommands() {
		return []*cobra.Command{cmd}
	}
	var all []*cobra.Command
	for _, child := range cmd.Commands() {
		all = append(all, leaves(child)...)
	}
	return all
}

func reference() string {
	var index, sections strings.Builder
	for _, cmd := range leaves(newRoot()) {
		path := cmd.CommandPath()
		fmt.Fprintf(&index, "| [`%s`](#%s) | %s |\n", path, strings.ReplaceAll(path, " ", "-"), cmd.Short)
		about := cmd.Long
		if about == "" {
			about = cmd.Short + "."
		}
		fmt.Fprintf(&sections, "\n## %s\n\n%s\n\n```\n%s\n", path, strings.ReplaceAll(about, "<", `\<`), cmd.UseLine())
		if cmd.HasLocalFlags() {
			fmt.Fprintf(&sections, "\n%s", cmd.LocalFlags().FlagUsages())
		}
		fmt.Fprintf(&sections, "```\n\n```sh%s\n```\n", strings.ReplaceAll("\n"+cmd.Example, "\n  ", "\n"))
	}
	return strings.ReplaceAll(referenceHead, "'", "`") + index.String() + sections.String()
}

func TestReferenceIsCurrent(t *testing.T) {
	want := reference()
	if *update {
		if err := os.WriteFile(referencePath, []byte(want), 0o644); err != nil {
			t.Fatal(err)
		}
	}
	got, err := os.ReadFile(referencePath)
	if err != nil {
		t.Fatal(err)
	}
	if diff := cmp.Diff(want, string(got)); diff != "" {
		t.Errorf("docs/kctl.md is stale; run `go test ./internal/ctl -run Reference -update` (-want +got):\n%s", diff)
	}
}

func TestEveryExampleParses(t *testing.T) {
	for _, cmd := range leaves(newRoot()) {
		for line := range strings.SplitSeq(cmd.Example, "\n") {
			_, invocation, _ := strings.Cut(line, "kctl ")
			if end := strings.IndexAny(invocation, "|<>"); end >= 0 {
				invocation = invocation[:end]
			}
			found, args, err := newRoot().Find(strings.Fields(invocation))
			if err != nil || found.CommandPath() != cmd.CommandPath() {
				t.Errorf("%s: example %q runs %s (%v)", cmd.CommandPath(), line, found.CommandPath(), err)
				continue
			}
			if err := found.ParseFlags(args); err != nil {
				t.Errorf("example %q: %v", line, err)
			}
		}
	}
}
