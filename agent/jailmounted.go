package agent

import (
	"sync/atomic"

	"sagent/agent/internal/jailfs"
	"sagent/agent/internal/supervise"
	"sagent/sshd"
)

// mountedJail is the daemon's jail. The methods of a nil one leave things as they are without a jail.
type mountedJail struct {
	ns         *jailfs.Namespace
	view       *jailfs.View // nil without sshd
	given      string       // the directory, as the admin named it
	sftpServer string
	slurmUID   int
	// slurmFault says why Slurm's commands cannot run there, or is "".
	slurmFault string
	// accountFault says why sshd's user cannot be put back, or is nil.
	accountFault atomic.Pointer[string]
}

// root is where the accounts are.
func (j *mountedJail) root() string {
	if j == nil {
		return "/"
	}
	return jailRoot
}

// inside makes c run in the jail.
func (j *mountedJail) inside(c supervise.Command) supervise.Command { return j.through(helpEnter, c) }

// beneath makes c run where sshd does: see jailfs.EnterView.
func (j *mountedJail) beneath(c supervise.Command) supervise.Command { return j.through(helpView, c) }

func (j *mountedJail) through(help string, c supervise.Command) supervise.Command {
	if j != nil {
		c.Around = j.ns.Do
		c = helped(c, help, j.ns.Dir)
	}
	return c
}

func (j *mountedJail) confine(source sshd.Source) sshd.Source {
	if j == nil {
		return source
	}
	return source.InJail(j.given, j.sftpServer)
}

// addTo puts the jail's state into s, and returns the faults that last.
func (j *mountedJail) addTo(s *Status) (present []string) {
	if j == nil {
		return nil
	}
	s.Jail = &JailStatus{Dir: j.given, State: "ready"}
	for _, m := range j.ns.States() {
		status := MountStatus{Path: m.Target, Source: orNull(m.Source), Mounted: m.Err == nil}
		if m.Err != nil {
			status.Error, present = new(m.Err.Error()), append(present, m.Err.Error())
		}
		s.Jail.Mounts = append(s.Jail.Mounts, status)
	}
	if fault := j.accountFault.Load(); fault != nil {
		present = append(present, *fault)
	}
	return append(present, j.slurmFault)
}

// forSSHD is the path by which sshd finds one of the container's files.
func (j *mountedJail) forSSHD(path string) string {
	if j == nil {
		return path
	}
	return jailfs.InView(path)
}
