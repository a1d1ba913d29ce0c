package config

import (
	"flag"
	"fmt"
	"maps"
	"os"
	"slices"
	"strings"
	"testing"

	"github.com/google/go-cmp/cmp"
)

var update = flag.Bool("update", false, "rewrite the tables of docs/settings.md")

const (
	referencePath   = "../../docs/settings.md"
	referenceMarker = "<!-- The rest is generated: go test ./internal/config -update -->\n"
)

func TestReferencePageIsCurrent(t *testing.T) {
	page, err := os.ReadFile(referencePath)
	if err != nil {
		t.Fatal(err)
	}
	prose, tables, _ := strings.Cut(string(page), referenceMarker)
	if *update {
		if err := os.WriteFile(referencePath, []byte(prose+referenceMarker+referenceTables()), 0o644); err != nil {
			t.Fatal(err)
		}
	} else if diff := cmp.Diff(tables, referenceTables()); diff != "" {
		t.Errorf("docs/settings.md is stale; run go test ./internal/config -update\n%s", diff)
	}
}

func referenceTables() string {
	var b strings.Builder
	b.WriteString("\n## Node settings\n\n| Name | Default | Values | Read by | Live | Meaning |\n|---|---|---|---|---|---|\n")
	for _, name := range slices.Sorted(maps.Keys(nodeSettings)) {
		if d := nodeSettings[name]; d.topicName == "" && d.groupName == "" && !standsInForTopicDefault(d) {
			fallback := code(d.fallback)
			if d.kafkaDefault != "" {
				fallback += fmt.Sprintf(" (Kafka: %s)", code(d.kafkaDefault))
			}
			fmt.Fprintf(&b, "| `%s` | %s | %s | %s | %s | %s |\n", name, fallback, brief(d.allowed), d.scope, yesOrNo[d.isLive], d.help+prefixesOf(d))
		}
	}
	b.WriteString("\n## Topic settings\n\n| Name | Default from the first that is set | Default | Values | Meaning |\n|---|---|---|---|---|\n")
	for _, name := range slices.Sorted(maps.Keys(topicSettings)) {
		d := topicSettings[name]
		var sources []string
		for s := d; s != nil; s = s.standIn {
			sources = append(sources, code(s.Name))
		}
		fmt.Fprintf(&b, "| `%s` | %s | %s | %s | %s |\n", name, strings.Join(sources, ", "), code(new(Config).inForce(d)), brief(d.allowed), d.help)
	}
	b.WriteString("\nThese have no default in a node's file:\n\n| Name | Values | Meaning |\n|---|---|---|\n")
	for _, name := range slices.Sorted(maps.Keys(topicOnlySettings)) {
		d := topicOnlySettings[name]
		values := code(d.fallback) + " only"
		if !strings.HasPrefix(d.help, "Has no effect") {
			values = brief(d.allowed)
		}
		fmt.Fprintf(&b, "| `%s` | %s | %s |\n", name, values, d.help)
	}
	b.WriteString("\n## Group settings\n\nThey apply to groups of the consumer protocol, within the bounds that the node settings give.\n")
	b.WriteString("\n| Name | Default from | That is live | Default | Meaning |\n|---|---|---|---|---|\n")
	for _, name := range slices.Sorted(maps.Keys(groupSettings)) {
		d := groupSettings[name]
		fmt.Fprintf(&b, "| `%s` | `%s` | %s | %s | %s |\n", name, d.Name, yesOrNo[d.isLive], code(d.fallback), d.help)
	}
	b.WriteString("\n## Settings that stop start-up\n\n| Name | Without it |\n|---|---|\n")
	for _, name := range slices.Sorted(maps.Keys(guards)) {
		fmt.Fprintf(&b, "| `%s` | %s |\n", name, guards[name].danger)
	}
	b.WriteString("\nSo does every `ssl.`, `sasl.`, `security.` or other security setting that is not on this page, with or without a listener's prefix.\n")
	return b.String()
}

func prefixesOf(d *declaration) string {
	switch {
	case d.isPerMechanism:
		return " Takes a listener's or a mechanism's prefix."
	case d.isPerListener:
		return " Takes a listener's prefix."
	}
	return ""
}

var yesOrNo = map[bool]string{true: "yes", false: "no"}

func standsInForTopicDefault(d *declaration) bool {
	_, ok := topicNameFor(d.Name)
	return ok
}

func code(text string) string {
	switch text {
	case "":
		return "none"
	case unlimited, unlimitedRate:
		return "no limit"
	}
	return "`" + text + "`"
}

var brief = strings.NewReplacer("a whole number from ", "", "2147483647", "2^31-1", ", the only choice that Kontiki supports", " only").Replace
