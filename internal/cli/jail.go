package cli

import "github.com/spf13/cobra"

func jailCommand() *cobra.Command {
	cmd := &cobra.Command{Use: "jail", Example: "  sagent jail", Hidden: true}
	cmd.AddCommand(jailPopulateCommand(), jailExecCommand())
	return cmd
}
