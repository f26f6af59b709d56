package cli

import (
	"github.com/spf13/pflag"

	"sagent/agent"
)

func addUsersFlags(*pflag.FlagSet, *agent.UsersSettings) {}

func printUsersStatus(func(name string, text *string), *agent.UsersStatus) {}
