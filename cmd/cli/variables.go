package cli

import (
	"fmt"
	"os"
	"strings"

	"github.com/spf13/pflag"

	"sagent/internal/shellwords"
)

func variableOf(f *pflag.Flag) string {
	return "SAGENT_" + strings.ToUpper(strings.ReplaceAll(f.Name, "-", "_"))
}

// applyVariables gives each flag that was left out the value of its SAGENT_*
// variable. That of a repeatable flag is split into words.
func applyVariables(flags *pflag.FlagSet) (first error) {
	flags.VisitAll(func(f *pflag.Flag) {
		// A YAML block or an env file from Windows leaves a line end on the value.
		value := strings.TrimSpace(os.Getenv(variableOf(f)))
		if f.Changed || f.Name == "help" || value == "" || first != nil {
			return
		}
		if err := setFromVariable(flags, f, value); err != nil {
			first = misuse(fmt.Sprintf("bad %s: %v", variableOf(f), err), "it takes what --"+f.Name+" takes; see `sagent help daemon`")
		}
	})
	return first
}

func setFromVariable(flags *pflag.FlagSet, f *pflag.Flag, value string) (err error) {
	values := []string{value}
	switch f.Value.Type() {
	case "stringArray":
		if values, err = shellwords.Split(value); err != nil {
			return err
		}
	case "bool":
		switch strings.ToLower(value) {
		case "yes", "on":
			values[0] = "true"
		case "no", "off":
			values[0] = "false"
		}
	}
	for _, value := range values {
		if err := flags.Set(f.Name, value); err != nil {
			return err
		}
	}
	return nil
}
