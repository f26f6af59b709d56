package agent

import (
	"errors"
	"runtime"

	"sagent/agent/internal/jailfs"
)

// What a helper can do.
const (
	helpEnter = "enter" // DIR COMMAND...
	helpView  = "view"  // DIR COMMAND...
	helpAdmit = "admit"
)

func helperArgv(program, help string) []string { return []string{program, "daemon", "helper", help} }

// Helper does for the daemon what needs a process of its own. A program that
// calls Run must pass it the arguments that follow "daemon helper". They change between versions.
func Helper(args, env []string) error {
	runtime.LockOSThread()
	switch {
	case len(args) == 1 && args[0] == helpAdmit:
		return admitSession(env)
	case len(args) > 2 && args[0] == helpEnter:
		return becomeInJail(args[1], args[2:], env)
	case len(args) > 2 && args[0] == helpView:
		if err := jailfs.EnterView(args[1], viewDir); err != nil {
			return err
		}
		return become(args[2:], env)
	}
	return errors.New("only the daemon calls this")
}
