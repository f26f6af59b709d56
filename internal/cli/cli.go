// Package cli is sagent's command line. Each command's file parses flags,
// calls one library package and prints. Only this package prints or decides an
// exit status.
package cli

import (
	"errors"
	"fmt"
	"io"
	"os"
	"path/filepath"
	"strings"

	"github.com/spf13/cobra"

	"sagent/internal/cli/prolog"
	"sagent/internal/hint"
	"sagent/internal/printable"
	"sagent/internal/version"
)

const (
	exitFailed  = 1
	exitUsage   = 2
	exitWarning = 3
)

// alias is another name of the binary, from the scripts that it replaces.
type alias struct {
	name    string
	command func(name string) *cobra.Command
}

var aliases = []alias{
	{"slurm_task_info", taskInfoCommand},
	{prolog.Script, taskInfoCommand},
	{"instance-login", instanceLoginCommand},
	{instanceLoginScript, instanceLoginCommand},
	{"createuser", createUserCommand},
	{"soperator-createuser", createUserCommand},
}

// Main runs the command that the program's name and arguments select, and
// returns the exit status. A task prolog does not get this far.
func Main() int {
	name := filepath.Base(os.Args[0])
	root := commandFor(name)
	root.SilenceErrors, root.SilenceUsage = true, true
	root.SetFlagErrorFunc(flagError)
	ran, err := root.ExecuteC()
	status := report(os.Stderr, ran, err)
	if asked, _ := ran.Flags().GetBool("help"); name == instanceLoginScript && (asked || errors.As(err, new(usageError))) {
		return exitFailed // as the script did
	}
	return status
}

func commandFor(name string) *cobra.Command {
	for _, a := range aliases {
		if a.name == name {
			cmd := a.command(name)
			cmd.Example = strings.ReplaceAll(cmd.Example, "sagent "+a.command("").Name(), name)
			cmd.CompletionOptions.DisableDefaultCmd = true
			return cmd
		}
	}
	return rootCommand()
}

func rootCommand() *cobra.Command {
	cobra.EnableCommandSorting = false
	var wantsVersion bool
	root := &cobra.Command{
		Use:   "sagent",
		Short: "A node agent for Slurm on Kubernetes",
		Long: `sagent is the entrypoint of Slurm login pods. It also tells users how their
tasks are bound, takes admins to the hosts under workers, and manages users.`,
		Example: `  sagent daemon --controller slurm.example.com --slurm-key /etc/slurm-auth/slurm.key
  sagent status
  sagent createuser alice --ssh-key-file alice.pub
  sagent help daemon`,
		Args: noCommand,
		RunE: func(cmd *cobra.Command, _ []string) error {
			if wantsVersion {
				printVersion(cmd, nil)
				return nil
			}
			cmd.SetOut(cmd.ErrOrStderr())
			_ = cmd.Help()
			return exitStatus(exitUsage)
		},
	}
	// cobra's own flag would need a template, which adds 2 MB to the binary.
	root.Flags().BoolVarP(&wantsVersion, "version", "v", false, "print the version")
	// Flags after a mistyped command are not the mistake to report.
	root.Flags().SetInterspersed(false)
	root.AddCommand(daemonCommand(), statusCommand(), taskInfoCommand(""), instanceLoginCommand(""), enterHostCommand(),
		createUserCommand(""), userCommand(), jailCommand(), doctorCommand(), installCommand(), versionCommand())
	root.SetHelpCommand(helpCommand())
	return root
}

func helpCommand() *cobra.Command {
	return &cobra.Command{
		Use:     "help [COMMAND]",
		Short:   "Explain a command",
		Example: "  sagent help daemon",
		RunE: func(cmd *cobra.Command, args []string) error {
			topic, rest, _ := cmd.Root().Find(args) // what it cannot find is in rest
			if err := noCommand(topic, rest); err != nil {
				return err
			}
			topic.InitDefaultHelpFlag()
			return topic.Help()
		},
	}
}

func versionCommand() *cobra.Command {
	return &cobra.Command{
		Use:     "version",
		Short:   "Print the version",
		Example: "  sagent version",
		Args:    noArgs,
		Run:     printVersion,
	}
}

func printVersion(cmd *cobra.Command, _ []string) {
	fmt.Fprintln(cmd.OutOrStdout(), "sagent", version.Version)
}

// exitStatus ends the program with nothing more to say.
type exitStatus int

func (s exitStatus) Error() string { return fmt.Sprintf("exit status %d", int(s)) }

// statusError is an error with an exit status of its own.
type statusError struct {
	error
	status int
}

func (e statusError) Unwrap() error { return e.error }

// report prints err with its hint, and returns the exit status.
func report(w io.Writer, cmd *cobra.Command, err error) int {
	if err == nil {
		return 0
	}
	if status, ok := errors.AsType[exitStatus](err); ok {
		return int(status)
	}
	status, next := exitFailed, hint.Of(err)
	if e, ok := errors.AsType[statusError](err); ok {
		status = e.status
	} else if errors.As(err, new(usageError)) {
		if status = exitUsage; next == "" {
			next = "see `" + cmd.CommandPath() + " --help`"
		}
	}
	printError(w, err, next)
	return status
}

func printError(w io.Writer, err error, next string) {
	fmt.Fprintln(w, "sagent:", safe(err.Error()))
	if next != "" {
		fmt.Fprintln(w, "hint:", safe(next))
	}
}

func printWarning(w io.Writer, err error) { fmt.Fprintln(w, "sagent: warning:", safe(err.Error())) }

// safe keeps text from elsewhere on one line and out of the terminal's controls.
func safe(text string) string { return printable.Line(strings.ReplaceAll(text, "\n", "; ")) }
