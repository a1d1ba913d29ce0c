package ctl

import (
	"go/ast"
	"go/parser"
	"go/token"
	"io/fs"
	"path/filepath"
	"reflect"
	"regexp"
	"strconv"
	"strings"
	"testing"
)

// eachNode visits the syntax of the product's code in and beneath dirs.
func eachNode(t *testing.T, visit func(file string, node ast.Node), dirs ...string) {
	for _, dir := range dirs {
		err := filepath.WalkDir(dir, func(path string, _ fs.DirEntry, err error) error {
			if err != nil || !strings.HasSuffix(path, ".go") || strings.HasSuffix(path, "_test.go") {
				return err
			}
			file, err := parser.ParseFile(token.NewFileSet(), path, nil, parser.SkipObjectResolution)
			if err == nil {
				for node := range ast.Preorder(file) {
					visit(path, node)
				}
			}
			return err
		})
		if err != nil {
			t.Fatal(err)
		}
	}
}

// textOf is "" for anything but a string literal.
func textOf(node ast.Node) string {
	literal, ok := node.(*ast.BasicLit)
	if !ok || literal == nil || literal.Kind != token.STRING {
		return ""
	}
	text, _ := strconv.Unquote(literal.Value)
	return text
}

func TestJSONKeysAreSpeltAlike(t *testing.T) {
	camelCase := regexp.MustCompile(`^[a-z]+([A-Z][a-z]+)*$`)
	unwanted := regexp.MustCompile(`(Millis|Seconds|At|Time)$|^(time|since|dryRun|changed|error|settings)$`)
	eachNode(t, func(file string, node ast.Node) {
		field, ok := node.(*ast.Field)
		if !ok {
			return
		}
		key, _, _ := strings.Cut(reflect.StructTag(textOf(field.Tag)).Get("json"), ",")
		isKafkas, isSwitch := key == "log_dirs", key == "logAppendTime"
		if key != "" && key != "-" && !isKafkas && !isSwitch && (!camelCase.MatchString(key) || unwanted.MatchString(key)) {
			t.Errorf("%s has the key %q; want camel case, with Timestamp or Ms for time, and applied, problem and config for those", file, key)
		}
	}, ".", "../health", "../history", "../moveapi", "../restore", "../wire")
}

func TestHeadingsAreSpeltAlike(t *testing.T) {
	heading := regexp.MustCompile(`^[A-Z]+(-[A-Z]+)*$`)
	vague := regexp.MustCompile(`^(ID|BYTES|SETTINGS)$`)
	eachNode(t, func(file string, node ast.Node) {
		rows, ok := node.(*ast.CompositeLit)
		if !ok || len(rows.Elts) == 0 || file == "quorum_survey.go" { // It stands in for the table of kafka-metadata-quorum.
			return
		}
		kind, _ := rows.Type.(*ast.Ident)
		row, _ := rows.Elts[0].(*ast.CompositeLit)
		if kind == nil || kind.Name != "table" || row == nil || len(row.Elts) < 2 || strings.HasSuffix(textOf(row.Elts[0]), ":") {
			return
		}
		for _, cell := range row.Elts {
			if text := textOf(cell); !heading.MatchString(text) || vague.MatchString(text) {
				t.Errorf("%s has the heading %q; want one word in capitals, and NODE, SIZE and CONFIG for those", file, text)
			}
		}
	}, ".")
}

func TestInvitationsHaveOneAuthor(t *testing.T) {
	eachNode(t, func(file string, node ast.Node) {
		if text := textOf(node); strings.Contains(strings.ToLower(text), "pass --yes") && file != "proposal.go" {
			t.Errorf("%s should leave it to invite to say %q", file, text)
		}
	}, ".")
}

// A remedy is pasted by someone in trouble, so the command that it names must exist, with its flags.
func TestMessagesNameRealCommands(t *testing.T) {
	advice, root := regexp.MustCompile("`kctl ([^`]*)"), newRoot()
	eachNode(t, func(file string, node ast.Node) {
		for _, match := range advice.FindAllStringSubmatch(textOf(node), -1) {
			cmd, rest, _ := root.Find(strings.Fields(match[1]))
			cmd.InitDefaultHelpFlag()
			for _, word := range rest {
				flag, isFlag := strings.CutPrefix(word, "--")
				if isFlag && !has(cmd, flag) || !isFlag && cmd.HasSubCommands() {
					t.Errorf("%s names `kctl %s`, but %s has no %s", file, match[1], cmd.CommandPath(), word)
				}
			}
		}
	}, "..", "../../quorum", "../../server", "../../replica", "../../logstore")
}
