package test

import (
	"flag"
	"fmt"
	"go/ast"
	"go/importer"
	"go/parser"
	"go/token"
	"go/types"
	"io"
	"os"
	"os/exec"
	"slices"
	"strings"
	"testing"

	"github.com/google/go-cmp/cmp"
)

// exportedList has a line for each name that another module can use.
const exportedList = "testdata/exported.txt"

var update = flag.Bool("update", false, "add new names to "+exportedList)

func TestExportedNamesStay(t *testing.T) {
	data, err := os.ReadFile(exportedList)
	if err != nil {
		t.Fatal(err)
	}
	promised := strings.FieldsFunc(string(data), func(r rune) bool { return r == '\n' || r == '\r' })
	var exported []string
	for _, pkg := range publicPackages(t) {
		exported = append(exported, exportedNames(t, pkg)...)
	}

	if gone := without(promised, exported); len(gone) > 0 {
		t.Errorf("these names are gone or have changed, which breaks programs written against a release (docs/contributing.md):\n\t%s\n"+
			"Put them back. Only if no release has them, delete their lines from test/%s; -update never does.", strings.Join(gone, "\n\t"), exportedList)
	}
	switch added := without(exported, promised); {
	case len(added) == 0:
	case *update:
		all := slices.Sorted(slices.Values(slices.Concat(promised, added)))
		if err := os.WriteFile(exportedList, []byte(strings.Join(all, "\n")+"\n"), 0o600); err != nil {
			t.Fatal(err)
		}
	default:
		t.Errorf("these names are new, and once released they stay for good:\n\t%s\n"+
			"Unexport what no other package needs, and promise the rest: go test ./test -run TestExportedNamesStay -update", strings.Join(added, "\n\t"))
	}
}

func TestExportedNamesLeaveOutWhatCallersCannotSee(t *testing.T) {
	const source = `package p
		const Most, least = 2, 1
		var Hook = func(code int) (err error) { return nil }
		type Offset int64
		type Position = Offset
		type base struct{ Promoted, hidden int }
		func (base) Close() {}
		type Log struct { base; From, To Offset; size int }
		func (l *Log) Each(from, to Offset, visit func(at Offset) bool, tags ...string) {}
		func (l *Log) roll() {}
		type Source interface { Read(into []byte) (n int) }
		type Record interface { apply() }
		type Set[T comparable] map[T]bool
		func First[T any](items []T) T { return items[0] }`
	files := token.NewFileSet()
	file, err := parser.ParseFile(files, "p.go", source, 0)
	if err != nil {
		t.Fatal(err)
	}
	pkg, err := new(types.Config).Check("p", files, []*ast.File{file}, nil)
	if err != nil {
		t.Fatal(err)
	}
	want := []string{
		"p.First func[T any]([]T) T",
		"p.Hook var func(int) error",
		"p.Log type struct",
		"p.Log.Close method func()",
		"p.Log.Each pointer method func(Offset, Offset, func(Offset) bool, ...string)",
		"p.Log.From field Offset",
		"p.Log.Promoted field int",
		"p.Log.To field Offset",
		"p.Most const untyped int",
		"p.Offset type int64",
		"p.Position alias Offset",
		"p.Record type sealed interface",
		"p.Set type[T comparable] map[T]bool",
		"p.Source type interface{Read}",
		"p.Source.Read method func([]byte) int",
	}
	if diff := cmp.Diff(want, exportedNames(t, pkg)); diff != "" {
		t.Errorf("(-want +got):\n%s", diff)
	}
}

func without(lines, others []string) []string {
	return slices.DeleteFunc(slices.Clone(lines), func(line string) bool { return slices.Contains(others, line) })
}

// publicPackages loads, from the build cache, the packages that another module can import.
func publicPackages(t *testing.T) (packages []*types.Package) {
	t.Helper()
	args := []string{"list", "-export", "-f", "{{.ImportPath}} {{.Export}}"}
	for dir := range readImportGraph(t) {
		if parts := strings.Split(dir, "/"); !slices.Contains(parts, "internal") && !slices.Contains([]string{"test", "bench", "cmd"}, parts[0]) {
			args = append(args, modulePrefix+dir)
		}
	}
	list := exec.CommandContext(t.Context(), "go", args...)
	list.Stderr = t.Output()
	out, err := list.Output()
	if err != nil {
		t.Fatalf("go list: %v", err)
	}
	for line := range strings.Lines(string(out)) {
		path, compiled, _ := strings.Cut(strings.TrimSpace(line), " ")
		open := func(string) (io.ReadCloser, error) { return os.Open(compiled) }
		pkg, err := importer.ForCompiler(token.NewFileSet(), "gc", open).Import(path)
		if err != nil {
			t.Fatal(err)
		}
		packages = append(packages, pkg)
	}
	return packages
}

// exportedNames describes a package's names, fields and methods, sorted, one a line.
func exportedNames(t *testing.T, pkg *types.Package) []string {
	l := listing{t: t, pkg: pkg}
	for _, name := range pkg.Scope().Names() {
		if !token.IsExported(name) {
			continue
		}
		switch object := pkg.Scope().Lookup(name).(type) {
		case *types.Const:
			l.add(name, "const "+types.TypeString(object.Type(), l.qualify))
		case *types.Var:
			l.add(name, "var "+l.spell(object.Type()))
		case *types.Func:
			s := object.Signature()
			plain := types.NewSignatureType(nil, nil, nil, s.Params(), s.Results(), s.Variadic())
			l.add(name, "func"+l.typeParameters(s.TypeParams())+strings.TrimPrefix(l.spell(plain), "func"))
		case *types.TypeName:
			l.add(name, l.declaration(object.Type()))
			l.addMethods(name, types.Unalias(object.Type()))
			l.addFields(name, object.Type())
		}
	}
	slices.Sort(l.lines)
	return l.lines
}

type listing struct {
	t     *testing.T
	pkg   *types.Package
	lines []string
}

func (l *listing) add(name, description string) {
	l.lines = append(l.lines, fmt.Sprintf("%s.%s %s", strings.TrimPrefix(l.pkg.Path(), modulePrefix), name, description))
}

func (l *listing) declaration(of types.Type) string {
	if alias, ok := of.(*types.Alias); ok {
		return "alias " + l.spell(alias.Rhs())
	}
	head := "type" + l.typeParameters(of.(*types.Named).TypeParams())
	switch underlying := of.Underlying().(type) {
	case *types.Struct:
		return head + " struct"
	case *types.Interface:
		// A new method breaks those who implement an interface, so it changes this line too, unless nobody else can.
		var names []string
		for m := range underlying.Methods() {
			if !m.Exported() {
				return head + " sealed interface"
			}
			names = append(names, m.Name())
		}
		return fmt.Sprintf("%s interface{%s}", head, strings.Join(names, "; "))
	}
	return head + " " + l.spell(of.Underlying())
}

func (l *listing) addMethods(name string, of types.Type) {
	ofValue, all := types.NewMethodSet(of), types.NewMethodSet(types.NewPointer(of))
	if types.IsInterface(of) {
		all = ofValue
	}
	for m := range all.Methods() {
		kind := "method "
		if ofValue.Lookup(m.Obj().Pkg(), m.Obj().Name()) == nil {
			kind = "pointer method "
		}
		if m.Obj().Exported() {
			l.add(name+"."+m.Obj().Name(), kind+l.spell(m.Type()))
		}
	}
}

// addFields looks into an embedded struct only if it is unexported. Any other is a field like the rest.
func (l *listing) addFields(name string, of types.Type) {
	if pointer, ok := of.(*types.Pointer); ok {
		of = pointer.Elem()
	}
	fields, ok := of.Underlying().(*types.Struct)
	if !ok {
		return
	}
	for f := range fields.Fields() {
		switch {
		case f.Exported() && f.Embedded():
			l.add(name+"."+f.Name(), "embedded "+l.spell(f.Type()))
		case f.Exported():
			l.add(name+"."+f.Name(), "field "+l.spell(f.Type()))
		case f.Embedded():
			l.addFields(name, f.Type())
		}
	}
}

func (l *listing) typeParameters(list *types.TypeParamList) string {
	if list.Len() == 0 {
		return ""
	}
	var each []string
	for p := range list.TypeParams() {
		each = append(each, p.Obj().Name()+" "+l.spell(p.Constraint()))
	}
	return "[" + strings.Join(each, ", ") + "]"
}

// spell writes a type without the names of parameters and results, however deep they are.
func (l *listing) spell(of types.Type) string {
	// The compiler gives some results names like #rv1, which do not parse.
	expr, err := parser.ParseExpr(strings.ReplaceAll(types.TypeString(of, l.qualify), "#", "_"))
	if err != nil {
		l.t.Fatalf("%v: %v", of, err)
	}
	for node := range ast.Preorder(expr) {
		if f, ok := node.(*ast.FuncType); ok {
			for _, list := range []*ast.FieldList{f.Params, f.Results} {
				for i := range list.NumFields() { // TypeString gives each name a type of its own.
					list.List[i].Names = nil
				}
			}
		}
	}
	return types.ExprString(expr)
}

func (l *listing) qualify(pkg *types.Package) string {
	if pkg == l.pkg {
		return ""
	}
	return pkg.Name()
}
