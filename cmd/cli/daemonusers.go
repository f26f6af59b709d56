package cli

import (
	"fmt"

	"github.com/spf13/pflag"

	"sagent/agent"
	"sagent/agent/status"
)

func addUsersFlags(flags *pflag.FlagSet, s *agent.UsersSettings) {
	flags.StringVar(&s.File, "users", "", "apply this team `FILE` at start and whenever it changes")
	flags.StringVar(&s.Source, "users-source", agent.DefaultUsersSource, "the `NAME` under which that file manages its users")
	flags.StringVar(&s.FormerSource, "users-former-source", "", "take over the file's users from this earlier `NAME` of the source")
	flags.StringVar(&s.Fallback, "users-fallback", "", "keep the team as last applied at `PATH`, to restore the accounts that a bad file leaves out")
	flags.BoolVar(&s.Prune, "users-prune", false, "lock the users that the file has dropped")
	flags.BoolVar(&s.Adopt, "users-adopt", false, "let the file take over accounts that exist already")
}

func printUsersStatus(row func(name string, text *string), s *status.Users) {
	if s == nil {
		return
	}
	row("Users:", new(fmt.Sprintf("%s, %s", s.File, s.State)))
	for _, lines := range [][]string{s.Problems, s.Warnings} {
		for _, line := range lines {
			row("", &line)
		}
	}
	row("Hint:", s.Hint)
}
