package cli

import "github.com/spf13/cobra"

// Commands returns the definition that help is printed from, under each name
// of the binary, with sagent first. The packages' links, man pages and
// completions are made from it.
func Commands() []*cobra.Command {
	root := rootCommand()
	root.InitDefaultHelpCmd()
	root.InitDefaultCompletionCmd()
	all := []*cobra.Command{root}
	for _, a := range aliases {
		all = append(all, commandFor(a.name))
	}
	return all
}
