package cli

import "github.com/spf13/cobra"

func jailExecCommand() *cobra.Command { return &cobra.Command{Use: "exec", Example: "  sagent help", Hidden: true} }
