package cli

import (
	"context"

	"github.com/spf13/cobra"

	"sagent/userctl"
)

// changeOneUser completes a command whose only argument is a user's name.
func changeOneUser(cmd *cobra.Command, do func(userctl.Manager, context.Context, string) (userctl.Result, error)) *cobra.Command {
	var f accountFlags
	cmd.Args = oneArg("user name")
	cmd.RunE = func(cmd *cobra.Command, args []string) error {
		return f.change(cmd, func(ctx context.Context, m userctl.Manager) (userctl.Result, error) { return do(m, ctx, args[0]) })
	}
	f.addForChanging(cmd)
	return cmd
}

func userLockCommand() *cobra.Command {
	return changeOneUser(&cobra.Command{
		Use:     "lock NAME",
		Short:   "Stop a user from logging in, by password or by key",
		Long:    "Stop a user from logging in, by password or by key. Their files, sessions and\njobs are left alone.",
		Example: "  sagent user lock bob",
	}, userctl.Manager.Lock)
}

func userUnlockCommand() *cobra.Command {
	return changeOneUser(&cobra.Command{
		Use:     "unlock NAME",
		Short:   "Let a locked user log in again",
		Example: "  sagent user unlock bob",
	}, userctl.Manager.Unlock)
}

func userRemoveCommand() *cobra.Command {
	var how userctl.Removal
	cmd := &cobra.Command{
		Use:   "remove NAME",
		Short: "Remove a user, and keep their home unless told otherwise",
		Long: `Remove a user from the account files. Their uid is not handed out again, since
files may still have it. --delete-home follows no link and enters no mount.`,
		Example: "  sagent user remove bob\n  sagent user remove bob --delete-home --dry-run",
	}
	cmd.Flags().BoolVar(&how.DeleteHome, "delete-home", false, "delete the home and all in it")
	cmd.Flags().BoolVar(&how.Force, "force", false, "remove a system account, or a user who has processes here")
	return changeOneUser(cmd, func(m userctl.Manager, ctx context.Context, name string) (userctl.Result, error) {
		return m.Remove(ctx, name, how)
	})
}

func userRecoverCommand() *cobra.Command {
	var f accountFlags
	cmd := &cobra.Command{
		Use:     "recover",
		Short:   "Finish or discard a change that was cut off",
		Long:    "Finish or discard a change that was cut off, and clear its locks. Every other\nchange does this first, except that only this one goes on deleting a home.",
		Example: "  sagent user recover --root /mnt/jail",
		Args:    noArgs,
		RunE: func(cmd *cobra.Command, _ []string) error {
			return f.change(cmd, func(ctx context.Context, m userctl.Manager) (userctl.Result, error) { return m.Recover(ctx) })
		},
	}
	f.addForChanging(cmd)
	return cmd
}
