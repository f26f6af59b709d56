package jailmount

import (
	"errors"
	"os"
	"slices"
	"strings"

	"sagent/agent/internal/environ"
	"sagent/agent/internal/helper"
	"sagent/agent/internal/jailfs"
	"sagent/agent/internal/rundir"
	"sagent/agent/internal/supervise"
	"sagent/internal/paths"
	"sagent/sshd"
)

// The helpers with which a command gets into the jail. Their arguments are the jail's directory and the command.
const (
	EnterHelper = "enter"
	ViewHelper  = "view"
)

// Root is a path to the accounts: the jail with all its mounts, or "/".
func (j *Jail) Root() string {
	if j == nil {
		return "/"
	}
	return rundir.JailRoot
}

func (j *Jail) report() holderReport {
	j.mu.Lock()
	defer j.mu.Unlock()
	return j.last
}

// Dir is the jail's directory, without symlinks.
func (j *Jail) Dir() string { return j.report().Dir }

// Mounts must not be changed.
func (j *Jail) Mounts() []jailfs.State { return j.report().Mounts }

// SlurmUID is the Slurm user's uid in the jail, or -1 without a jail.
func (j *Jail) SlurmUID() int {
	if j == nil {
		return -1
	}
	return j.report().SlurmUID
}

// HolderPID is 0 while there is no holder.
func (j *Jail) HolderPID() int {
	if j == nil {
		return 0
	}
	j.mu.Lock()
	defer j.mu.Unlock()
	if j.holder == nil {
		return 0
	}
	return j.holder.PID
}

// Remounted gets a value when a new holder has mounted the jail. Its repairs reach only what starts after that.
func (j *Jail) Remounted() <-chan struct{} {
	if j == nil {
		return nil
	}
	return j.remounted
}

func (j *Jail) forker() (*supervise.Forker, error) {
	j.mu.Lock()
	defer j.mu.Unlock()
	if j.holder == nil {
		return nil, errors.New("the jail is not mounted")
	}
	return j.holder.forker, nil
}

// WithMounts makes c run among the container's files, where the jail has its mounts.
func (j *Jail) WithMounts(c supervise.Command) supervise.Command {
	if j != nil {
		c.Via = j.forker
	}
	return c
}

// Inside makes c run in the jail.
func (j *Jail) Inside(c supervise.Command) supervise.Command { return j.wrap(EnterHelper, c) }

// InSSHDRoot makes c run where sshd does: see jailfs.EnterView.
func (j *Jail) InSSHDRoot(c supervise.Command) supervise.Command { return j.wrap(ViewHelper, c) }

func (j *Jail) wrap(name string, c supervise.Command) supervise.Command {
	if j != nil {
		c.Path, c.Argv = helper.Executable, slices.Concat(helper.Argv("sagent", name), []string{j.Dir()}, c.Argv)
	}
	return j.WithMounts(c)
}

// Confine has sshd put its sessions in the jail.
func (j *Jail) Confine(source sshd.Source) sshd.Source {
	if j == nil {
		return source
	}
	return source.InJail(j.config.Dir, j.report().SFTPServer)
}

// ForSSHD is the path by which sshd finds one of the container's files.
func (j *Jail) ForSSHD(path string) string {
	if j == nil {
		return path
	}
	return jailfs.InView(path)
}

// Enter is the main function of EnterHelper.
func Enter(args []string) error {
	if len(args) < 2 {
		return helper.ErrMisuse
	}
	return ExecIn(args[0], args[1:], os.Environ())
}

// EnterView is the main function of ViewHelper.
func EnterView(args []string) error {
	if len(args) < 2 {
		return helper.ErrMisuse
	} else if err := jailfs.EnterView(args[0], viewDir); err != nil {
		return err
	}
	return helper.Exec(args[1], args[1:], os.Environ())
}

// ExecIn replaces this process with a command in the jail, by default a login
// shell. It must be called on a locked thread that has the jail's mounts.
func ExecIn(dir string, argv []string, env environ.List) error {
	if err := jailfs.Enter(dir); err != nil {
		return err
	}
	if len(argv) == 0 {
		if argv = []string{"bash", "-l"}; env.Find("bash") == "" {
			argv[0] = "sh"
		}
	}
	path := argv[0]
	if !strings.Contains(path, "/") {
		path = env.Find(path)
	}
	if !paths.Exists(path) {
		return helper.ExecError{Err: environ.NotFound("in the jail, the command", argv[0]), Status: 127}
	}
	return helper.Exec(path, argv, append(env.Without("PWD"), "PWD=/"))
}
