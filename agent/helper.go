package agent

import (
	"cmp"
	"errors"
	"fmt"
	"runtime"
	"slices"
	"syscall"

	"sagent/agent/internal/jailfs"
	"sagent/agent/internal/supervise"
	"sagent/internal/hint"
)

// What a helper can do.
const (
	helpEnter        = "enter" // DIR COMMAND...
	helpView         = "view"  // DIR COMMAND...
	helpAs           = "as"    // UID:GID COMMAND...
	helpAdmit        = "admit"
	helpPrivsep      = "add-privsep-user"
	helpInternalKeys = "internal-keys" // ROOT
)

// ownExecutable is this binary, even after an upgrade has replaced its file.
const ownExecutable = "/proc/self/exe"

func helperArgv(program, help string) []string { return []string{program, "daemon", "helper", help} }

// helped has a helper do what Go cannot do between fork and exec.
func helped(c supervise.Command, help, how string) supervise.Command {
	c.Path, c.Argv = ownExecutable, slices.Concat(helperArgv("sagent", help), []string{how}, c.Argv)
	return c
}

func switchUser(c supervise.Command) supervise.Command {
	ids := fmt.Sprintf("%d:%d", c.User.Uid, c.User.Gid)
	c.User = nil
	return helped(c, helpAs, ids)
}

// Helper does for the daemon what needs a process of its own. A program that
// calls Run must pass it the arguments that follow "daemon helper". They change between versions.
func Helper(args, env []string) error {
	runtime.LockOSThread()
	switch {
	case len(args) == 1 && args[0] == helpAdmit:
		return admitSession(env)
	case len(args) == 1 && args[0] == helpPrivsep:
		return createPrivsepUser()
	case len(args) == 2 && args[0] == helpInternalKeys:
		return printInternalKeys(args[1])
	case len(args) < 3:
	case args[0] == helpEnter:
		return becomeInJail(args[1], args[2:], env)
	case args[0] == helpView:
		if err := jailfs.EnterView(args[1], viewDir); err != nil {
			return err
		}
		return become(args[2], args[2:], env)
	case args[0] == helpAs:
		var uid, gid int
		if _, err := fmt.Sscanf(args[1], "%d:%d", &uid, &gid); err != nil {
			break
		}
		if err := cmp.Or(syscall.Setgroups(nil), syscall.Setgid(gid), syscall.Setuid(uid)); err != nil {
			return hint.With(fmt.Errorf("cannot become uid %d: %w", uid, err), "give the container the capabilities SETUID and SETGID")
		}
		return become(args[2], args[2:], env)
	}
	return hint.With(errors.New("only the daemon calls its helper"), "see `sagent daemon --help`")
}
