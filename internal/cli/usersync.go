package cli

import (
	"github.com/spf13/cobra"

	"sagent/agent"
	"sagent/internal/hint"
	"sagent/userctl"
)

// userSyncCommand is how the daemon syncs the pod's accounts with its state directory.
func userSyncCommand() *cobra.Command {
	return &cobra.Command{
		Use: "sync", Hidden: true, Args: noArgs,
		RunE: func(cmd *cobra.Command, _ []string) error {
			ctx, stop := untilSignal(cmd)
			defer stop()
			synced, err := userctl.Manager{Root: "/", Pod: agent.Pod()}.Sync(ctx)
			report := agent.SyncReport{Synced: synced}
			if err != nil {
				report.Error, report.Hint = err.Error(), hint.Of(err)
			}
			return printJSON(cmd.OutOrStdout(), report)
		},
	}
}
