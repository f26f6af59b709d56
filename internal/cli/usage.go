package cli

import (
	"errors"
	"fmt"
	"slices"
	"strconv"
	"strings"
	"time"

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
	if len(args) > 0 {
		return usageError{fmt.Errorf("unexpected argument %q", args[0])}
	}
	return nil
}

func noCommand(cmd *cobra.Command, args []string) error {
	if len(args) == 0 {
		return nil
	}
	var names []string
	for _, sub := range cmd.Commands() {
		names = append(names, sub.Name())
	}
	next := "see `" + cmd.CommandPath() + " --help`"
	if name := closest(args[0], names); name != "" {
		next = "did you mean `" + cmd.CommandPath() + " " + name + "`?"
	}
	return misuse(fmt.Sprintf("unknown command %q", args[0]), next)
}

func flagError(cmd *cobra.Command, err error) error {
	if keys.HoldsPrivate(err.Error()) { // it starts with dashes, like a flag
		return misuse("an argument is a private key", "keep it secret, and give the .pub file")
	}
	unknown, ok := errors.AsType[*pflag.NotExistError](err)
	if !ok {
		return usageError{err}
	}
	var names []string
	cmd.Flags().VisitAll(func(f *pflag.Flag) { names = append(names, f.Name) })
	typed := unknown.GetSpecifiedName()
	// "-controller" reads as a row of short flags.
	if row := unknown.GetSpecifiedShortnames(); row != "" {
		typed, _, _ = strings.Cut(row, "=")
		err = fmt.Errorf("unknown flag: -%s", typed)
	}
	if name := closest(typed, names); name != "" {
		return usageError{hint.With(err, "did you mean --"+name+"?")}
	}
	return usageError{err}
}

// closest returns the name that typed most likely stands for, or "".
func closest(typed string, names []string) string {
	typed = strings.ToLower(typed)
	if len(typed) < 2 || len(typed) > 64 {
		return ""
	}
	best, bestDistance := "", 2+len(typed)/4
	for _, name := range names {
		distance := editDistance(typed, name)
		if len(typed) >= 3 && strings.Contains(name, typed) {
			distance = min(distance, 1)
		}
		if distance < bestDistance {
			best, bestDistance = name, distance
		}
	}
	return best
}

// editDistance is Levenshtein's. cobra has one, but only for commands.
func editDistance(a, b string) int {
	row := make([]int, len(b)+1)
	for j := range row {
		row[j] = j
	}
	for i := range len(a) {
		diagonal := row[0]
		row[0]++
		for j := range len(b) {
			swap := diagonal
			if a[i] != b[j] {
				swap++
			}
			diagonal, row[j+1] = row[j+1], min(swap, row[j]+1, row[j+1]+1)
		}
	}
	return row[len(b)]
}

// oneOf checks the value of a flag that has a few choices.
func oneOf(flag, value string, choices ...string) error {
	if slices.Contains(choices, value) {
		return nil
	}
	return misuse(fmt.Sprintf("bad --%s %q", flag, value), "use one of: "+strings.Join(choices, ", "))
}

// decimal is a number flag. pflag's own would read a uid of 0401 as octal.
type decimal struct{ to **int }

func (d decimal) Type() string { return "N" }

func (d decimal) String() string {
	if *d.to == nil {
		return ""
	}
	return strconv.Itoa(**d.to)
}

func (d decimal) Set(text string) error {
	n, err := strconv.Atoi(text)
	if err != nil {
		return errors.New("not a number")
	}
	*d.to = &n
	return nil
}

// seconds is a duration flag that takes a bare number as ssh, clush and pdsh do.
type seconds struct{ to *time.Duration }

func (s seconds) Type() string { return "TIME" }

func (s seconds) String() string {
	if *s.to == 0 {
		return ""
	}
	return s.to.String()
}

func (s seconds) Set(text string) error {
	if strings.Trim(text, "0123456789.") == "" {
		text += "s"
	}
	d, err := time.ParseDuration(text)
	if err != nil || d < 0 {
		return errors.New("not a time such as 30, 30s or 5m")
	}
	*s.to = d
	return nil
}
