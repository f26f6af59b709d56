package cli

import "github.com/spf13/cobra"

func jailPopulateCommand() *cobra.Command { return &cobra.Command{Use: "populate", Example: "  sagent help", Hidden: true} }
