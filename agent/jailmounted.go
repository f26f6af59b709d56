package agent

import (
	"context"
	"log/slog"
	"os"
	"strings"
	"sync/atomic"
	"time"

	"sagent/agent/internal/jailfs"
	"sagent/agent/internal/supervise"
	"sagent/internal/hint"
	"sagent/sshd"
)

const (
	mendInterval = time.Second
	// thoroughInterval is how often the jail is looked at although it seems unchanged.
	thoroughInterval = 30 * time.Second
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

// keep undoes what other pods, and admins in the jail, do to what sessions need.
func (j *mountedJail) keep(ctx context.Context, log *slog.Logger) {
	logged, keepForSSHD := map[string]string{}, j.sshdKeeper(ctx, log)
	every(ctx, mendInterval, func() {
		if mended := j.ns.Mend(); len(mended) > 0 {
			log.Warn("mounted again what was missing in the jail: " + strings.Join(mended, ", "))
		}
		for _, m := range j.ns.States() {
			if m.Err == nil {
				delete(logged, m.Target)
			} else if logged[m.Target] != m.Err.Error() {
				logged[m.Target] = m.Err.Error()
				log.Error(m.Err.Error(), "hint", hint.Of(m.Err))
			}
		}
		keepForSSHD()
	})
}

// sshdKeeper returns one round of the work for sshd. What fails in it is tried again in a later one.
func (j *mountedJail) sshdKeeper(ctx context.Context, log *slog.Logger) func() {
	if j.view == nil {
		return func() {}
	}
	var (
		seen   int64
		seenAt time.Time
		lacked bool
	)
	return func() {
		// Sessions share /run, and sshd looks for this directory at each connection.
		_ = makePrivsepDir()
		// Unpacking an archive at / gives the top the archive's owner and mode.
		if checkTop(j.ns.Dir) != nil && os.Chown(j.ns.Dir, 0, -1) == nil && closeTop(j.ns.Dir) == nil {
			log.Warn("gave the jail's top directory back to root, with mode 0755, since sshd would refuse every login")
		}
		stamp := j.view.Stamp()
		if stamp == seen && !lacked && time.Since(seenAt) < thoroughInterval {
			return
		}
		seen, seenAt = stamp, time.Now()
		// A new directory may hold homes.
		_ = j.view.Update()
		// Purging openssh-server in the jail removes the user. It takes two
		// rounds, so that a file which an editor is still writing is left alone.
		lacks := lacksPrivsepUser()
		var fault string
		if lacks && lacked {
			if err := addPrivsepUser(ctx); err != nil {
				fault = "nobody can log in, since the jail lacks the user sshd: " + err.Error()
				if old := j.accountFault.Load(); old == nil || *old != fault {
					log.Error(fault, "hint", hint.Of(err))
				}
			}
		}
		j.accountFault.Store(orNull(fault))
		lacked = lacks
	}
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
