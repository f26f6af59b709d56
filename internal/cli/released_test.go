package cli

import (
	"fmt"
	"go/importer"
	"go/token"
	"go/types"
	"io"
	"os"
	"os/exec"
	"slices"
	"strings"
	"testing"

	"github.com/spf13/cobra"
	"github.com/spf13/pflag"
)

// What has been released may grow, and never shrink. UPDATE=1 adds what is new to the lists.

func TestReleasedCommandsStay(t *testing.T) {
	have := commandLines(rootCommand())
	for _, a := range aliases {
		have = append(have, commandLines(commandFor(a.name))...)
	}
	keeps(t, "testdata/released/commands.txt", have)
}

func TestReleasedGoAPIStays(t *testing.T) {
	listing, err := exec.CommandContext(t.Context(), "go", "list", "-trimpath", "-export", "-deps", "-f", "{{.ImportPath}} {{.Export}}", "sagent/internal/cli").Output()
	if err != nil {
		t.Fatal("go list:", err)
	}
	compiled := map[string]string{}
	for line := range strings.Lines(string(listing)) {
		path, file, _ := strings.Cut(strings.TrimSpace(line), " ")
		compiled[path] = file
	}
	loader := importer.ForCompiler(token.NewFileSet(), "gc", func(path string) (io.ReadCloser, error) { return os.Open(compiled[path]) })
	var have []string
	for path := range compiled {
		if strings.HasPrefix(path, "sagent/") && !strings.Contains(path, "/internal/") {
			pkg, err := loader.Import(path)
			if err != nil {
				t.Fatal(err)
			}
			have = append(have, apiLines(pkg)...)
		}
	}
	keeps(t, "testdata/released/api.txt", have)
}

func TestALossIsNoticed(t *testing.T) {
	released := commandLines(rootCommand())
	root := rootCommand()
	status, _, _ := root.Find([]string{"status"})
	status.Flags().Lookup("json").NoOptDefVal = ""
	status.Flags().Bool("new", false, "")
	version, _, _ := root.Find([]string{"version"})
	root.RemoveCommand(version)
	if got := lost(released, commandLines(root)); !slices.Equal(got, []string{"sagent status --json", "sagent version"}) {
		t.Errorf("lost %q", got)
	}
}

func lost(released, have []string) []string {
	return slices.DeleteFunc(slices.Clone(released), func(line string) bool { return slices.Contains(have, line) })
}

func keeps(t *testing.T, list string, have []string) {
	text, err := os.ReadFile(list)
	if err != nil {
		t.Fatal(err)
	}
	released := strings.FieldsFunc(string(text), func(r rune) bool { return r == '\n' })
	for _, line := range lost(released, have) {
		t.Errorf("this was released, and is gone or has changed: %s", line)
	}
	if os.Getenv("UPDATE") != "" {
		all := slices.Compact(slices.Sorted(slices.Values(append(released, have...))))
		if err := os.WriteFile(list, []byte(strings.Join(all, "\n")+"\n"), 0o644); err != nil {
			t.Fatal(err)
		}
	}
}

func commandLines(cmd *cobra.Command) []string {
	if cmd.Hidden {
		return nil
	}
	lines := []string{cmd.CommandPath()}
	cmd.Flags().VisitAll(func(f *pflag.Flag) {
		if f.Hidden {
			return
		}
		value := ""
		if f.NoOptDefVal == "" {
			value = " VALUE"
		}
		if lines = append(lines, cmd.CommandPath()+" --"+f.Name+value); f.Shorthand != "" {
			lines = append(lines, cmd.CommandPath()+" -"+f.Shorthand+value)
		}
	})
	for _, sub := range cmd.Commands() {
		lines = append(lines, commandLines(sub)...)
	}
	return lines
}

func apiLines(pkg *types.Package) (lines []string) {
	for _, name := range pkg.Scope().Names() {
		if !token.IsExported(name) {
			continue
		}
		path := pkg.Path() + "." + name
		switch object := pkg.Scope().Lookup(name).(type) {
		case *types.TypeName:
			lines = append(lines, typeLines(path, object.Type())...)
		case *types.Const:
			lines = append(lines, fmt.Sprintf("%s const %s = %s", path, typeText(object.Type()), object.Val().ExactString()))
		default:
			lines = append(lines, path+" "+typeText(object.Type()))
		}
	}
	return lines
}

// typeLines has a line for each field and method, so that one can be added. It follows an alias.
func typeLines(path string, t types.Type) (lines []string) {
	if fields, ok := t.Underlying().(*types.Struct); ok {
		lines = append(lines, path+" struct")
		for i := range fields.NumFields() {
			if f := fields.Field(i); f.Exported() {
				lines = append(lines, strings.TrimSpace(path+"."+f.Name()+" "+typeText(f.Type())+" "+fields.Tag(i)))
			}
		}
	} else {
		lines = append(lines, path+" type "+typeText(t.Underlying()))
	}
	for method := range types.NewMethodSet(types.NewPointer(t)).Methods() {
		if method.Obj().Exported() {
			lines = append(lines, path+"."+method.Obj().Name()+" "+typeText(method.Type()))
		}
	}
	return lines
}

// typeText leaves out what callers cannot depend on: the names of parameters and of internal packages.
func typeText(t types.Type) string {
	if f, ok := t.(*types.Signature); ok {
		unnamed := func(tuple *types.Tuple) *types.Tuple {
			var all []*types.Var
			for v := range tuple.Variables() {
				all = append(all, types.NewParam(token.NoPos, nil, "", v.Type()))
			}
			return types.NewTuple(all...)
		}
		t = types.NewSignatureType(nil, nil, nil, unnamed(f.Params()), unnamed(f.Results()), f.Variadic())
	}
	return types.TypeString(t, func(p *types.Package) string {
		if strings.Contains(p.Path(), "/internal/") {
			return ""
		}
		return p.Name()
	})
}
