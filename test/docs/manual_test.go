package docs

import (
	"io/fs"
	"os"
	"path"
	"regexp"
	"slices"
	"strings"
	"testing"
	"testing/fstest"

	"github.com/google/go-cmp/cmp"
	"github.com/yuin/goldmark"
	"github.com/yuin/goldmark/ast"
	"github.com/yuin/goldmark/extension"
	table "github.com/yuin/goldmark/extension/ast"
	"github.com/yuin/goldmark/text"
)

const root = "../.."

// built lists the directories at the root that make and `make run` write to.
var built = []string{".cache", ".git", "bin", "data", "dist"}

// A page is what the checks need of one Markdown file.
type page struct {
	path     string
	headings []string
	links    []string   // with those of images
	spans    []string   // code within a line
	blocks   []string   // code in lines of its own
	rows     [][]string // of tables, heads included, as the text of each cell
}

// A manual is a source tree with its pages.
type manual struct {
	tree  fs.FS
	pages []page
}

func readManual(t *testing.T, tree fs.FS) manual {
	t.Helper()
	m := manual{tree: tree}
	err := fs.WalkDir(tree, ".", func(name string, entry fs.DirEntry, err error) error {
		switch {
		case err != nil:
			return err
		case entry.IsDir() && slices.Contains(built, name):
			return fs.SkipDir
		case path.Ext(name) != ".md":
			return nil
		}
		source, err := fs.ReadFile(tree, name)
		m.pages = append(m.pages, parse(name, source))
		return err
	})
	if err != nil || len(m.pages) == 0 {
		t.Fatalf("found %d pages: %v", len(m.pages), err)
	}
	return m
}

func realManual(t *testing.T) manual { return readManual(t, os.DirFS(root)) }

func fakeManual(t *testing.T, files map[string]string) manual {
	tree := fstest.MapFS{}
	for name, content := range files {
		tree[name] = &fstest.MapFile{Data: []byte(content)}
	}
	return readManual(t, tree)
}

// page is empty if there is none.
func (m manual) page(path string) page {
	if i := slices.IndexFunc(m.pages, func(p page) bool { return p.path == path }); i >= 0 {
		return m.pages[i]
	}
	return page{}
}

func parse(path string, source []byte) page {
	p := page{path: path}
	document := goldmark.New(goldmark.WithExtensions(extension.Table)).Parser().Parse(text.NewReader(source))
	visit(document, func(node ast.Node) {
		switch node := node.(type) {
		case *ast.Heading:
			p.headings = append(p.headings, textOf(node, source))
		case *ast.Link:
			p.links = append(p.links, string(node.Destination))
		case *ast.Image:
			p.links = append(p.links, string(node.Destination))
		case *ast.CodeSpan:
			p.spans = append(p.spans, textOf(node, source))
		case *ast.CodeBlock, *ast.FencedCodeBlock:
			p.blocks = append(p.blocks, string(node.Lines().Value(source)))
		case *table.TableHeader, *table.TableRow:
			var cells []string
			for cell := node.FirstChild(); cell != nil; cell = cell.NextSibling() {
				cells = append(cells, textOf(cell, source))
			}
			p.rows = append(p.rows, cells)
		}
	})
	return p
}

func visit(node ast.Node, f func(ast.Node)) {
	f(node)
	for child := node.FirstChild(); child != nil; child = child.NextSibling() {
		visit(child, f)
	}
}

var lineBreak = regexp.MustCompile(`\s*\n\s*`)

func textOf(node ast.Node, source []byte) string {
	var all []byte
	visit(node, func(node ast.Node) {
		if leaf, ok := node.(*ast.Text); ok {
			all = append(all, leaf.Value(source)...)
		}
	})
	return strings.TrimSpace(lineBreak.ReplaceAllString(string(all), " "))
}

func wantFaults(t *testing.T, got []string, want ...string) {
	t.Helper()
	if diff := cmp.Diff(strings.Join(want, "\n"), strings.Join(got, "\n")); diff != "" {
		t.Errorf("faults (-want +got):\n%s", diff)
	}
}

func wantNoFaults(t *testing.T, faults []string) {
	t.Helper()
	for _, fault := range faults {
		t.Error(fault)
	}
}
