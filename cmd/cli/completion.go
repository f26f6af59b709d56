package cli

import (
	"fmt"

	"github.com/spf13/cobra"
)

// addCompletionCommand gives cobra's own the manners of the others.
func addCompletionCommand(root *cobra.Command) {
	root.InitDefaultCompletionCmd()
	cmd, _, _ := root.Find([]string{"completion"})
	cmd.Short, cmd.Long = "Print the script that completes commands in a shell", ""
	cmd.Example = "  source <(sagent completion bash)\n  sagent completion zsh >~/.zfunc/_sagent"
	cmd.Args, cmd.RunE = noCommand, showCommands
	for _, shell := range cmd.Commands() {
		shell.Short, shell.Long, shell.Args = "Print the script for "+shell.Name(), "", noArgs
		switch shell.Name() {
		case "bash":
			shell.Long = "Print the script for bash. It needs the package bash-completion."
			shell.Example = "  source <(sagent completion bash)\n  sagent completion bash >/etc/bash_completion.d/sagent"
			shell.PostRun = completeAliases
		case "zsh":
			shell.Example = "  sagent completion zsh >~/.zfunc/_sagent"
		case "fish":
			shell.Example = "  sagent completion fish >~/.config/fish/completions/sagent.fish"
		default:
			shell.Example = "  sagent completion powershell | Out-String | Invoke-Expression"
		}
	}
}

// completeAliases leaves alone a name that is another program's. Completing
// runs the program, and PostgreSQL's createuser would take the request for a role.
func completeAliases(cmd *cobra.Command, _ []string) {
	for _, a := range aliases {
		fmt.Fprintf(cmd.OutOrStdout(), "if [[ $(type -P %[1]s) -ef $(type -P sagent) ]]; then complete -o default -F __start_sagent %[1]s; fi\n", a.name)
	}
}
