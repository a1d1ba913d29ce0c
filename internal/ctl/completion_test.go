package ctl

import (
	"net"
	"slices"
	"strings"
	"testing"

	"github.com/spf13/cobra"

	"github.com/kontiki-log/kontiki/kontikitest"
)

// offers gives what a shell is offered at the | in the line, and then the directive.
func offers(t *testing.T, line string, flags ...string) string {
	t.Helper()
	words := strings.Fields(line)
	last := len(words) - 1
	verb, _, err := newRoot().Find(words[:last])
	if err != nil {
		t.Fatal(err)
	}
	depth := strings.Count(verb.CommandPath(), " ")
	words[last] = strings.TrimSuffix(words[last], "|")
	args := slices.Concat([]string{cobra.ShellCompNoDescRequestCmd}, words[:depth], flags, words[depth:])
	var stdout, stderr strings.Builder
	if status := Main(t.Context(), args, nil, &stdout, &stderr); status != 0 {
		t.Fatalf("kctl %q: status %d: %s", args, status, &stderr)
	}
	return strings.Join(strings.Fields(stdout.String()), " ")
}

func TestCompletionAsksTheCluster(t *testing.T) {
	t.Parallel()
	c := kontikitest.Start(t, kontikitest.Options{Brokers: 1, Properties: map[string]string{
		"offsets.topic.num.partitions": "1", "broker.session.timeout.ms": "600000",
	}})
	u := newUser(t, c)
	u.expect("topic create orders offers payments --timeout=90s", "", 0)
	for _, group := range []string{"billing", "$(date)", "bell\a"} {
		u.expect("group reset-offsets "+group+" --topic orders --to-earliest --yes --timeout=90s", "", 0)
	}
	for line, want := range map[string]string{
		"topic describe |":                        "offers orders payments :4",
		"topic delete orders o|":                  "offers :4",
		"topic create |":                          ":4",
		"consume p|":                              "payments :4",
		"consume payments |":                      ":4",
		"consume payments --group |":              "billing :4",
		"group describe |":                        "billing :4",
		"group reset-offsets billing -t or|":      "orders :4",
		"node check-stop |":                       "1 101 :4",
		"node maintenance begin 10|":              "101 :4",
		"quorum remove |":                         "101 :4",
		"quorum remove 101 --directory-id |":      ":4",
		"node remove |":                           "1 :4",
		"config get --broker |":                   "1 :4",
		"config get --topic orders retention.m|":  "retention.ms :4",
		"config set -t orders a=b retention.m|":   "retention.ms= :6",
		"config set --topic missing retention.m|": ":4",
	} {
		if got := offers(t, line, u.bootstrap, "--timeout=90s"); got != want {
			t.Errorf("kctl %s offers %q, want %q", line, got, want)
		}
	}
	if got := offers(t, "node check-stop |", "--bootstrap-controller="+c.BootstrapControllers()[0], "--timeout=90s"); got != "1 101 :4" {
		t.Errorf("by way of a controller it offers %q", got)
	}
}

func TestCompletionGivesUpOnASilentCluster(t *testing.T) {
	t.Parallel()
	silent, err := net.Listen("tcp", "127.0.0.1:0")
	if err != nil {
		t.Fatal(err)
	}
	defer silent.Close()
	if got := offers(t, "topic describe |", "-b", silent.Addr().String()); got != ":4" {
		t.Errorf("it offers %q, want nothing, and no files", got)
	}
}

func TestCompletionWithoutACluster(t *testing.T) {
	for line, want := range map[string]string{
		"topic del|":                    "delete :4",
		"completion |":                  "bash fish zsh :4",
		"log dump a.log |":              ":0",
		"doctor --config |":             ":0",
		"dev --dir |":                   ":16",
		"storage format --cluster-id |": ":4",
		"produce orders --acks |":       "all 1 0 :4",
	} {
		if got := offers(t, line); got != want {
			t.Errorf("kctl %s offers %q, want %q", line, got, want)
		}
	}
}

func TestEveryCommandsHelpHasAnExample(t *testing.T) {
	var visit func(*cobra.Command)
	visit = func(cmd *cobra.Command) {
		var stdout, stderr strings.Builder
		Main(t.Context(), append(strings.Fields(cmd.CommandPath())[1:], "--help"), nil, &stdout, &stderr)
		_, examples, _ := strings.Cut(stdout.String(), "\nExamples:\n")
		if first, _, _ := strings.Cut(examples, "\n"); !strings.Contains(first, cmd.CommandPath()+" ") && !strings.HasSuffix(first, cmd.CommandPath()) {
			t.Errorf("the help of %s has no example of it:\n%s%s", cmd.CommandPath(), &stdout, &stderr)
		}
		for _, child := range cmd.Commands() {
			visit(child)
		}
	}
	visit(newRoot())
}
