package agent

import (
	"context"
	"log/slog"
	"slices"
	"strings"
	"time"

	"sagent/agent/internal/jailfs"
	"sagent/agent/internal/supervise"
	"sagent/internal/hint"
	"sagent/sshd"
)

const mendInterval = time.Second

// mountedJail is the daemon's jail. The methods of a nil one leave things as they are without a jail.
type mountedJail struct {
	ns         *jailfs.Namespace
	view       *jailfs.View // nil without sshd
	given      string       // the directory, as the admin named it
	sftpServer string
	slurmUID   int
}

// root is where the accounts are.
func (j *mountedJail) root() string {
	if j == nil {
		return "/"
	}
	return JailRoot
}

// inside makes c run in the jail.
func (j *mountedJail) inside(c supervise.Command) supervise.Command { return j.through(helpEnter, c) }

// beneath makes c run where sshd does: see jailfs.EnterView.
func (j *mountedJail) beneath(c supervise.Command) supervise.Command { return j.through(helpView, c) }

// through has a helper do what Go cannot do between fork and exec.
func (j *mountedJail) through(help string, c supervise.Command) supervise.Command {
	if j != nil {
		c.Path, c.Argv, c.Around = "/proc/self/exe", slices.Concat(helperArgv("sagent", help), []string{j.ns.Dir}, c.Argv), j.ns.Do
	}
	return c
}

func (j *mountedJail) confine(source sshd.Source) sshd.Source {
	if j == nil {
		return source
	}
	return source.InJail(j.given, j.sftpServer)
}

// keep mends the mounts, and shows sshd new directories, in which there may be homes.
func (j *mountedJail) keep(ctx context.Context, log *slog.Logger) {
	logged := map[string]string{}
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
		if j.view != nil {
			_ = j.view.Update() // the links that sshd started with stay
		}
	})
}

// every calls f now and then at each interval, until ctx ends.
func every(ctx context.Context, interval time.Duration, f func()) {
	ticker := time.NewTicker(interval)
	defer ticker.Stop()
	for ctx.Err() == nil {
		f()
		select {
		case <-ctx.Done():
		case <-ticker.C:
		}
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
	return present
}
