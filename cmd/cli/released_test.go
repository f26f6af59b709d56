package cli

import (
	"os"
	"slices"
	"strings"
	"testing"

	"github.com/spf13/cobra"
	"github.com/spf13/pflag"
)

// What has been released may grow, and never shrink. UPDATE=1 adds what is new to the list.

func TestReleasedCommandsStay(t *testing.T) {
	have := commandLines(rootCommand())
	for _, a := range aliases {
		have = append(have, commandLines(commandFor(a.name))...)
	}
	keeps(t, "testdata/released/commands.txt", have)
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
