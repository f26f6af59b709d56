package agent

import (
	"context"
	"errors"
	"fmt"
	"os"
	"os/exec"
	"path/filepath"
	"runtime"
	"strings"
	"syscall"

	"sagent/agent/internal/jailfs"
	"sagent/agent/internal/sackd"
	"sagent/agent/jail"
	"sagent/internal/hint"
)

// JailExec is a command to run in a jail.
type JailExec struct {
	Jail JailSettings
	// Auth is by default AuthSlurm if the container has a cached config.
	Auth Auth
	// Command is by default a login shell.
	Command, Env []string
	// Wait waits for a jail that is not filled.
	Wait bool
	// Apart mounts the jail anew even where a daemon has mounted it.
	Apart bool
	// Warn is told what is being waited for, and of mounts that the command must do without.
	Warn func(error)
}

// ExecError is a command that could not be started.
type ExecError struct {
	error
	// Status is 127 if it was not found, else 126.
	Status int
}

func (e ExecError) Unwrap() error { return e.error }

// Run replaces this process with the command, so it returns only an error.
// The calling thread may be in the jail by then.
func (x JailExec) Run() error {
	j, err := x.plan()
	if err != nil {
		return SettingError{err}
	}
	if proc, dir := daemonsJail(j.Dir); proc != "" && !x.Apart {
		runtime.LockOSThread()
		if err := jailfs.Join(proc); err != nil {
			return err
		}
		return becomeInJail(dir, x.Command, x.Env)
	}
	if err := j.check(); err != nil {
		return err
	}
	if filled, err := jail.Filled(j.Dir); !filled && !x.Wait {
		return unfilled(j.Dir, err)
	}
	if err := awaitMarker(context.Background(), j.Dir, func(err error) { x.Warn(fmt.Errorf("%w; waiting for it", err)) }); err != nil {
		return err
	}
	j.Secrets = append(j.Secrets, openKeys(x.Env)...)
	ns, err := jailfs.Open(j.Spec)
	if err != nil {
		return err
	}
	for _, m := range ns.States() {
		if m.Err != nil {
			x.Warn(m.Err)
		}
	}
	ns.Do(func() {
		if err = j.runHooks(ns.Dir, runHookHere); err == nil {
			err = becomeInJail(ns.Dir, x.Command, x.Env)
		}
	})
	return err
}

func (x JailExec) plan() (*jailPlan, error) {
	usual := AuthMunge
	if exists(sackd.RunDir + "/conf/slurm.conf") {
		usual = AuthSlurm
	}
	auth, err := x.Auth.settle(usual)
	if err != nil {
		return nil, err
	}
	j, err := newJailPlan(x.Jail, x.Env, auth)
	if err == nil && exists(sssdConf) {
		j.SSSDConf = sssdConf
	}
	return j, err
}

// openKeys finds the Slurm keys that any user could read. slurmd refuses such a
// key, so covering them takes nothing from it.
func openKeys(env environment) (open []string) {
	paths := []string{sackd.LocalKey, sackd.LocalJWKS}
	for _, name := range []string{"SAGENT_SLURM_KEY", "SAGENT_SLURM_JWKS", "SLURM_SACK_KEY", "SLURM_SACK_JWKS"} {
		paths = append(paths, env.get(name))
	}
	if daemon, err := QueryStatus(context.Background()); err == nil {
		paths = append(paths, daemon.Key.File)
	}
	for _, path := range paths {
		if info, err := os.Stat(path); err == nil && info.Mode()&0o004 != 0 && filepath.IsAbs(path) {
			open = append(open, path)
		}
	}
	return open
}

// AccountsRoot returns the root under which this container's users are made: a
// path to the running daemon's jail, with all its mounts, or else "/".
func AccountsRoot() string {
	if exists(jailRoot) && answers(statusSocket) {
		return jailRoot
	}
	return "/"
}

// daemonsJail returns the /proc directory of a daemon's namespace for the jail at given, and the jail's path in it.
func daemonsJail(given string) (proc, dir string) {
	link, _ := os.Readlink(jailRoot) // without it no daemon has a jail
	proc, dir, _ = strings.Cut(link, "/root")
	if actual, _ := filepath.EvalSymlinks(given); actual != dir {
		return "", ""
	}
	// The ids in the link are another process's if the daemon is dead, or in another pid namespace.
	if !strings.HasPrefix(proc, fmt.Sprintf("/proc/%d/", daemonPID())) {
		return "", ""
	}
	return proc, dir
}

// runHookHere keeps standard input and output for the command.
func runHookHere(argv, env []string) error {
	cmd := &exec.Cmd{Path: argv[0], Args: argv, Env: env, Dir: argv[1], Stdout: os.Stderr, Stderr: os.Stderr}
	err := cmd.Run()
	if errors.As(err, new(*exec.ExitError)) {
		return fmt.Errorf("%s: %w", argv[0], err)
	}
	return err
}

// becomeInJail must be called on a locked thread in the jail's namespace.
func becomeInJail(dir string, argv []string, env environment) error {
	if err := jailfs.Enter(dir); err != nil {
		return err
	}
	if len(argv) == 0 {
		if argv = []string{"bash", "-l"}; env.find("bash") == "" {
			argv[0] = "sh"
		}
	}
	path := argv[0]
	if !strings.Contains(path, "/") {
		path = env.find(path)
	}
	if !exists(path) {
		return ExecError{notFound("in the jail, the command", argv[0]), 127}
	}
	return become(path, argv, append(env.without("PWD"), "PWD=/"))
}

func become(path string, argv, env []string) error {
	err := syscall.Exec(path, argv, env)
	return ExecError{hint.With(fmt.Errorf("cannot run %s: %w", path, err),
		"check that it is executable and built for this system, or that a script starts with a #! line and has no CRLF line ends"), 126}
}
