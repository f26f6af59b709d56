package cli

import (
	"os"

	"github.com/spf13/cobra"

	"sagent/agent/instance"
)

func enterHostCommand() *cobra.Command {
	var r instance.Request
	var check bool
	var session int
	cmd := &cobra.Command{
		Use:   "enter-host [flags] [-c COMMAND | -- ARGV...]",
		Short: "On a worker, open a shell or run a command on its host",
		Long: `This is the worker's half of instance-login. It also works on its own, as under
kubectl exec. Anyone but root goes through sudo.`,
		Example: `  sagent enter-host
  sagent enter-host -- dmesg
  sagent enter-host --check`,
		DisableFlagsInUseLine: true,
		RunE: func(cmd *cobra.Command, args []string) error {
			if err := setArgv(cmd, &r, args); err != nil {
				return err
			}
			status, err := instance.NotReached, error(nil)
			switch {
			case os.Geteuid() != 0:
				status, err = instance.AgainAsRoot(r.HostProc, os.Args[1:])
			case check:
				if _, err = instance.CheckHost(r.HostProc); err == nil {
					status = 0
				}
			default:
				status, err = instance.Enter(r, session, func(err error) { printWarning(os.Stderr, err) })
			}
			if err != nil {
				return statusError{err, status}
			}
			return exitStatus(status)
		},
	}
	flags := cmd.Flags()
	flags.SortFlags = false
	addRequestFlags(cmd, &r)
	flags.BoolVar(&check, "check", false, "only see that the host can be entered")
	flags.StringVar(&r.From, "from", "", "the `PLACE` that the host's journal names as the origin")
	flags.IntVar(&session, "session", 0, "stop the command when the process with this `PID` ends")
	return cmd
}
