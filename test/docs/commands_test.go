package docs

import (
	"fmt"
	"regexp"
	"slices"
	"strings"
	"testing"
)

// commandReference stands for kctl itself, since a test of internal/ctl keeps it current.
const commandReference = "docs/kctl.md"

func TestKctlLinesAreReal(t *testing.T) { wantNoFaults(t, realManual(t).wrongKctlLines()) }

func TestWrongKctlLinesAreFound(t *testing.T) {
	m := fakeManual(t, map[string]string{
		commandReference: "```\nkctl topic create NAME [flags]\n\n  -p, --partitions int   as --other says\n      --json\n```\n" +
			"```\nkctl help [command]\n```\n",
		"a.md": "`kctl`, `kctl topic`, `kctl --version`, `kctl topic create --json` and `kctl topic\ndrop`.\n" + "```sh\n" +
			"echo x | bin/kctl topic create t -p 3 --json=true 'a --quoted' | sort --reverse  # --comment\n" +
			"kctl: an error --message\n" +
			"kctl topic create \"$(kctl uuid)\" \\\n  --other\n" +
			"$ kctl topic create -x\n" +
			"kctl topic\n```\n",
	})
	wantFaults(t, m.wrongKctlLines(),
		"a.md: kctl topic drop: no such command",
		"a.md: kctl topic create: no flag --other",
		"a.md: kctl uuid: no such command",
		"a.md: kctl topic create: no flag -x",
		"a.md: kctl topic: no such command")
}

// commands gives the flags of each command, such as "kctl topic create".
type commands map[string][]string

var (
	usageLine = regexp.MustCompile(`^kctl( [a-z][a-z-]*)+`)
	flagLine  = regexp.MustCompile(`(?m)^ +(?:(-\w), )?(--[\w-]+)`)
)

func readCommands(reference page) commands {
	c := commands{}
	for _, block := range reference.blocks {
		// The other blocks are examples.
		if first, _, _ := strings.Cut(block, "\n"); strings.HasSuffix(first, "]") || slices.Contains(reference.headings, first) {
			name := usageLine.FindString(block)
			c[name] = append(c[name], "-h", "--help")
			for _, match := range flagLine.FindAllStringSubmatch(block, -1) {
				c[name] = append(c[name], match[1:]...)
			}
		}
	}
	return c
}

func (m manual) wrongKctlLines() (faults []string) {
	c := readCommands(m.page(commandReference))
	for _, p := range m.pages {
		if p.path == commandReference {
			continue // Its examples may use aliases, and internal/ctl parses them.
		}
		// Prose may speak of a whole family of commands.
		spans := slices.DeleteFunc(slices.Clone(p.spans), c.isFamily)
		for _, code := range slices.Concat(spans, p.blocks) {
			for _, words := range invocations(code) {
				if fault := c.check(words); fault != "" {
					faults = append(faults, p.path+": "+fault)
				}
			}
		}
	}
	return faults
}

func (c commands) isFamily(words string) bool {
	for name := range c {
		if strings.HasPrefix(name, words+" ") {
			return true
		}
	}
	return false
}

var (
	kctlWord     = regexp.MustCompile(`(?m)(?:^|[ (/])(kctl) `)
	quoted       = regexp.MustCompile(`'[^'\n]*'|"[^"\n]*"`)
	endOfCommand = regexp.MustCompile(`[\n|;&)]| #|$`)
)

// invocations returns the words of each run of kctl in some lines of shell. It is no shell's parser,
// which would refuse the output and the placeholders that stand among them.
func invocations(code string) (all [][]string) {
	code = strings.ReplaceAll(code, "\\\n", " ")
	for _, match := range kctlWord.FindAllStringSubmatchIndex(code, -1) {
		rest := quoted.ReplaceAllString(code[match[2]:], "QUOTED")
		all = append(all, strings.Fields(rest[:endOfCommand.FindStringIndex(rest)[0]]))
	}
	return all
}

var flagWord = regexp.MustCompile(`^--?[a-z][\w-]*`)

func (c commands) check(words []string) (fault string) {
	if len(words) == 2 && slices.Contains([]string{"--help", "--version"}, words[1]) {
		return ""
	}
	for n := range words {
		name := strings.Join(words[:n+1], " ")
		if flags, ok := c[name]; ok {
			for _, word := range words[n+1:] {
				if flag := flagWord.FindString(word); flag != "" && !slices.Contains(flags, flag) {
					return fmt.Sprintf("%s: no flag %s", name, flag)
				}
			}
			return ""
		}
	}
	return strings.Join(words, " ") + ": no such command"
}
