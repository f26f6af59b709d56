package cli

import "github.com/spf13/cobra"

func userCommand() *cobra.Command { return &cobra.Command{Use: "user", Example: "  sagent user", Hidden: true} }
