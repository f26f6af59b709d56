package cli

import (
	"errors"
	"fmt"
	"io"
	"strings"

	"github.com/spf13/cobra"

	"sagent/internal/hint"
	"sagent/internal/printable"
)

const (
	exitFailed  = 1
	exitUsage   = 2
	exitWarning = 3
)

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
