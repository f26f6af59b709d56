package cli

import (
	"errors"
	"fmt"
	"slices"
	"strings"

	"github.com/spf13/cobra"
	"github.com/spf13/pflag"

	"sagent/internal/hint"
	"sagent/sshd/keys"
)

// usageError is a mistake on the command line.
type usageError struct{ error }

func (e usageError) Unwrap() error { return e.error }

func misuse(message, next string) error {
	return usageError{hint.With(errors.New(message), next)}
}

func noArgs(_ *cobra.Command, args []string) error {
	if len(args) == 0 {
		return nil
	}
	return unexpected(args[0], "")
}

// unexpected refuses an argument. Without next, the hint points to the help.
func unexpected(arg, next string) error {
	if strings.IndexAny(arg, "\u2013\u2014\u2212") == 0 {
		next = "an editor or a chat has changed its dashes; type them again"
	}
	return misuse(fmt.Sprintf("unexpected argument %q", arg), next)
}

func noCommand(cmd *cobra.Command, args []string) error {
	if len(args) == 0 {
		return nil
	}
	next := "see `" + cmd.CommandPath() + " --help`"
	if meant := likelyCommand(cmd, args[0]); meant != nil {
		next = "did you mean `" + meant.CommandPath() + "`?"
	}
	return misuse(fmt.Sprintf("unknown command %q", args[0]), next)
}

// showCommands answers a command that is only a name for those below it.
func showCommands(cmd *cobra.Command, _ []string) error {
	cmd.SetOut(cmd.ErrOrStderr())
	_ = cmd.Help()
	return exitStatus(exitUsage)
}

func flagError(cmd *cobra.Command, err error) error {
	if keys.HoldsPrivate(err.Error()) { // it starts with dashes, like a flag
		return misuse("an argument is a private key", "keep it secret, and give the .pub file")
	}
	if unknown, ok := errors.AsType[*pflag.NotExistError](err); ok {
		return unknownFlag(cmd, unknown)
	}
	if bare, ok := errors.AsType[*pflag.ValueRequiredError](err); ok {
		value, _ := pflag.UnquoteUsage(bare.GetFlag())
		name := "--" + bare.GetFlag().Name
		return misuse(name+" needs an argument", "write "+name+" "+value)
	}
	if bad, ok := errors.AsType[*pflag.InvalidValueError](err); ok {
		name, cause := "--"+bad.GetFlag().Name, errors.Unwrap(bad).Error()
		if bad.GetFlag().Value.Type() == "bool" {
			return misuse(fmt.Sprintf("bad %s %q", name, bad.GetValue()), "give "+name+" alone, or "+name+"=false")
		} else if bad.GetFlag().Value.Type() == "int" {
			cause = "not a number"
		}
		return misuse(fmt.Sprintf("bad %s %q: %s", name, bad.GetValue(), cause), "")
	}
	return usageError{err}
}

func unknownFlag(cmd *cobra.Command, unknown *pflag.NotExistError) error {
	typed, dashes := unknown.GetSpecifiedName(), "--"
	// "-controller" reads as a row of short flags.
	if row := unknown.GetSpecifiedShortnames(); row != "" {
		typed, _, _ = strings.Cut(row, "=")
		dashes = "-"
	}
	next := ""
	if slices.ContainsFunc(cmd.Commands(), func(sub *cobra.Command) bool { return sub.Flags().Lookup(typed) != nil }) {
		next = "put it after the command: " + cmd.CommandPath() + " COMMAND --" + typed
	} else if name := likelyFlag(cmd, typed); name != "" {
		next = "did you mean --" + name + "?"
	}
	return misuse("unknown flag: "+dashes+typed, next)
}
